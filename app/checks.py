"""Finds a command's mistakes before anything is saved, moved or computed."""

from dataclasses import asdict
from itertools import product

import torch

from ..chrono_bridge.simulator import Simulator
from ..core.classes import load_class
from ..core.errors import UserError, check_known, require
from ..core.studies import find_file
from ..datamodules.paths import read_path
from ..models.devices import choose_device
from ..models.dynamics import Dynamics
from ..models.module import DynamicsModule
from ..models.rigid_body import RigidBody
from ..rl.classical import Classical
from ..rl.task import build_task
from ..rl.tasks.tracking import PathTracking
from .lightning import check_trainer
from .run import Run
from .settings import DEFAULT


def check_needs(run: Run, command: str, needs: list[str]) -> None:
    """A command that cannot make a result again must not set it aside."""
    if command == "refine":
        require(run.study.task.class_path, "This study has no policy to refine. Declare a task.")
        require(run.has_simulator, f"`nrd refine` needs a simulator. {run.why_no_simulator()}")
        require(
            run.study.trainer.get("devices", 1) == 1,
            "`nrd refine` fits on one device. Set --trainer.devices=1.",
        )
    for name in needs:
        if name in run.stale and name not in run.current:
            hint = " For other references, use --transfer.seed." if command == "transfer" else ""
            raise UserError(
                f"`nrd {command}` needs the {name} of {run.folder}, which these settings would "
                f"outdate ({run.stale[name]}). Use `nrd run` to make it again.{hint}"
            )


def check_settings(run: Run, will_record: bool) -> None:
    study = run.study
    check_trainer(run.config)
    choose_device(study.device)
    if will_record and run.has_simulator:
        check_scene(run)
    elif store := run.dataset():
        study.abstraction.check(store.channels)
        actions = store.source.actions or list(store.channels)
        check_known("action", study.abstraction.action, actions, "abstraction.action")
        require(store.rate == study.rate, f"The data's rate is {store.rate} Hz. Set `rate` to it.")
    model = DynamicsModule(asdict(study.abstraction), study.rate, **asdict(study.model)).dynamics
    check_recovery(model)
    if study.task.class_path:
        for option, condition in product([DEFAULT, *study.tasks], study.all_conditions):
            task = build_task(study.task_spec(option, condition), model)
        for name in study.transfer.references:
            require(
                isinstance(task, PathTracking),
                f"transfer.references holds paths, which the {task.name} task does not follow.",
            )
            read_path(find_file(name), model.dt)
    if study.rollout.rigid_body:
        RigidBody(study.rollout.rigid_body, model)
    if law := study.classical.class_path:
        require(issubclass(load_class(law), Classical), f"{law} must derive from nrd.rl.Classical.")


def check_scene(run: Run) -> None:
    study = run.study
    for condition in study.transfer_conditions:
        with Simulator(run.scene(condition)) as simulator:
            simulator.check_settings()
    for condition in study.collect.conditions:
        with Simulator(run.scene(condition)) as simulator:
            scene = simulator.describe()
        study.collect.manoeuvres.check(scene.actions)
        study.abstraction.check(scene.units)
        check_known("action", study.abstraction.action, scene.actions, "abstraction.action")


def check_recovery(model: Dynamics) -> None:
    roles = model.abstraction
    size = len(roles.recovered_channels)
    try:
        shape = model.recover(torch.zeros(1, size), torch.zeros(1, 2, len(roles.state))).shape
    except (RuntimeError, IndexError, ValueError):
        shape = None
    require(
        shape == (1, 1, size),
        "abstraction.recovered has the wrong number of channels or inputs for "
        f"{type(model.recovery).__name__}: {model.recovery.__doc__}".partition("\n")[0],
    )
