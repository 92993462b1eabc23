"""Finds a command's mistakes before anything is saved, moved or computed."""

from collections.abc import Callable, Collection
from itertools import product

import torch

from ..chrono_bridge.budget import Budget
from ..chrono_bridge.dataset import check_scenes
from ..chrono_bridge.replay import check_controls
from ..chrono_bridge.simulator import Simulator
from ..core.classes import load_class
from ..core.errors import check_known, require
from ..core.files import as_config
from ..core.graph import Result
from ..core.trust import require_trust
from ..datamodules.logs.audit import check_roles
from ..datamodules.store import EpisodeStore
from ..models.checkpoint import BEST, load_checkpoint
from ..models.devices import choose_device
from ..models.dynamics import Dynamics
from ..models.evaluation import check_free_run
from ..models.fit import read_matching
from ..models.rigid_body import RigidBody
from ..rl.controllers.base import Controller, Setup
from ..rl.learners.base import Learner
from ..rl.loading import build_controller
from ..rl.task.task import Task, build_task
from .lightning import check_trainer
from .results.model import fit_of, parsed
from .run import Run
from .study import DEFAULT, Study

TASK_SECTIONS = ("task", "tasks", "conditions", "classical", "controllers")


def check_study(
    run: Run, planned: Collection[Result], with_task: bool, dry_run: bool = False
) -> None:
    """Refuse settings, code and data that the `planned` results could not be made from."""
    study, config, owner = run.study, run.request.config, run.request.source or run.folder
    sections = ["abstraction", "trainer", "optimizer", "lr_scheduler"]
    sections += TASK_SECTIONS if with_task else []
    require_trust({key: config[key] for key in sections}, owner)
    check_trainer(config)
    choose_device(study.device)

    names = {result.name for result in planned}
    store = None if run.data.name in names else run.dataset()
    controls = any("task" in r.settings for r in planned if r.name != run.abstractions.name)
    if store:
        _check_data(study, store, fits=run.model.name in names, controls=controls)
    if run.model.name not in names and (folder := run.graph.finished(run.model)):
        rate = load_checkpoint(folder / BEST)["hyper_parameters"]["rate"]
        require(rate == study.rate, f"The model's rate is {rate:g} Hz. Set `rate` to it.")
    if run.model.name in names:
        parsed(run.model.settings).check_memory()
        if store:
            extra = (run.graph.locate(result) for result in list(run.all_data.values())[1:])
            stores = [store, *map(EpisodeStore.open, filter(None, extra))]
            fit_of(run.model.settings, stores, run.resources).check()
        if (start := run.model.needs.get("init_from")) and (folder := run.graph.locate(start)):
            read_matching(folder / BEST, parsed(run.model.settings), study.rate)
    model = Dynamics(study.abstraction, study.rate, study.model.architecture)
    _check_recovery(model)
    if study.rollout.rigid_body:
        RigidBody(study.rollout.rigid_body, model)
    tasks = _checked_tasks(study, model) if with_task and study.task.class_path else {}
    if tasks and "rounds" in names:
        collect = study.collect
        budget_of(study).check(len(collect.planned()) * round(collect.seconds * study.rate))
    if not dry_run:
        for result in planned:
            require_trust(as_config(result.settings), owner)
        if study.has_simulator and any(
            "scene" in r.settings or r.name == "rounds" for r in planned
        ):
            _check_scenes(run, tasks if controls else {}, store)


def budget_of(study: Study) -> Budget:
    """That of its rounds."""
    model, conditions = (
        Dynamics(study.abstraction, study.rate, study.model.architecture),
        study.collect.conditions,
    )
    tasks = [build_task(study.task_spec(condition=name), model) for name in conditions]
    return Budget(study.refine, study.rate, max(task.protocol.steps for task in tasks), len(tasks))


def _check_data(study: Study, store: EpisodeStore, fits: bool, controls: bool) -> None:
    roles = study.abstraction
    roles.check(store.channels)
    check_known(
        "action", roles.action, store.source.actions or store.channels, "abstraction.action"
    )
    require(store.rate == study.rate, f"The data's rate is {store.rate} Hz. Set `rate` to it.")
    if fits and study.rollout.free_run:
        check_free_run(store, study.rollout.free_run)
    if fits or controls:
        check_roles(store, [*roles.state, *roles.context], roles.action, control=controls)


def _check_recovery(model: Dynamics) -> None:
    roles = model.abstraction
    size = len(roles.recovered_channels)
    shape = _shape_of(model.recover, torch.zeros(1, size), torch.zeros(1, 2, len(roles.state)))
    require(
        shape == (1, 1, size),
        "abstraction.recovered has the wrong number of channels or inputs for "
        f"{type(model.recovery).__name__}: {model.recovery.__doc__}".partition("\n")[0],
    )
    if not model.implied:
        return
    before, action = torch.ones(1, len(model.implied)), torch.zeros(1, len(roles.action))
    inputs = torch.zeros(1, 2, len(model.recovery_inputs))
    require(
        _shape_of(model.recovery.implied, before, inputs, action, 1.0) == before.shape,
        f"abstraction.recovered.implies does not suit its rule: {model.recovery.__doc__}",
    )


def _shape_of(function: Callable[..., torch.Tensor], *arguments: object) -> torch.Size | None:
    try:
        return function(*arguments).shape
    except (RuntimeError, IndexError, ValueError):
        return None


def _checked_tasks(study: Study, model: Dynamics) -> dict[tuple[str, str], Task]:
    """Each option under each condition, once every listed controller proves to fit the task."""
    variants = product([DEFAULT, *study.tasks], study.all_conditions)
    tasks = {names: build_task(study.task_spec(*names), model) for names in variants}
    setup = Setup(model, tasks[DEFAULT, DEFAULT])
    require(
        not study.transfer.references or setup.task.protocol.follows_routes,
        f"transfer.references holds paths, which the {setup.task.name} task does not follow.",
    )
    for spec in study.listed:
        kind = load_class(spec.class_path)
        require(
            issubclass(kind, Controller | Learner),
            f"{spec.class_path} must derive from nrd.rl.Controller or nrd.rl.Learner.",
        )
        if issubclass(kind, Learner):
            kind.check(setup, **spec.init_args)
        else:
            build_controller(spec.settings, setup, None)
    return tasks


def _check_scenes(run: Run, tasks: dict[tuple[str, str], Task], store: EpisodeStore | None) -> None:
    study, collect = run.study, run.study.collect
    conditions = [*collect.conditions, *study.transfer_conditions]
    recording = study.recording(conditions)
    require_trust(recording, run.request.source or run.folder)
    scenes = {name: run.resources.scene(recording, name) for name in conditions}
    for name in study.transfer_conditions:
        with Simulator(scenes[name]) as simulator:
            simulator.check_settings()
    recorded = {name: scenes[name] for name in collect.conditions}
    for name, scene in check_scenes(recorded, collect, study.abstraction).items():
        for option in [DEFAULT, *study.tasks] if tasks else []:
            check_controls(tasks[option, name], scene)
        recorded_by = store.source.simulator if store else None
        require(
            recorded_by in (None, scene.simulator),
            f"{run.folder} holds data of {recorded_by}, and the scene is now {scene.simulator}. "
            "Record it again, into another --out.",
        )
