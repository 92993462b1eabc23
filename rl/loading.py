"""Loads policies, environments and controllers from a run folder or a shipped study.

What was trained is loaded with the task that it was trained in, whatever the study says now.
"""

from collections.abc import Mapping
from copy import deepcopy
from os import PathLike
from pathlib import Path
from typing import Any

import torch
from tensordict.nn import TensorDictModule

from ..core.classes import instantiate, load_class
from ..core.console import notice
from ..core.errors import check_known, require, require_extra
from ..core.files import Config
from ..core.remembered import stored_study
from ..core.runs import command_for, find_run
from ..core.stamps import Stamp
from ..core.studies import merge
from ..core.trust import require_trust
from ..datamodules.datamodule import ENOUGH_ROWS, load_split
from ..datamodules.store import EpisodeStore
from ..models.checkpoint import BEST, load_checkpoint, read_model
from ..models.devices import choose_device
from ..models.dynamics import Dynamics
from ..models.loading import Channels, built_on_model, open_model, open_uncertainty
from ..models.uncertainty import Uncertainty
from .controllers.base import Controller, Setup
from .controllers.policy import Actor
from .controllers.specs import Spec, controller_specs, lead_policy, listed_specs
from .deploy.live import LiveController
from .env import TaskEnv
from .learners.base import Learner, Training
from .learners.training import read_weights
from .novelty import Novelty, UncertaintySettings
from .task.task import build_task

RECIPE = ("task", "uncertainty", "method", "controllers")
"""The settings that a controller is built from."""

Source = str | PathLike


def load_policy(source: Source, name: str | None = None) -> TensorDictModule:
    """A trained policy, from `observation` to `action`. It runs none of the run's own code.

    Args:
        name: By default the first of `transfer.controllers` that is a trained policy.
    """
    run = find_run(source)
    spec = find_spec(run, name)
    require(spec.folder, f"{spec.name} is not a trained policy. Use load_controller for it.")
    stored = built_on_model(run / str(spec.folder), "train-policy")
    require(holds_a_policy(stored.folder), f"{spec.name} is not a trained policy. Name another.")
    actor = Actor.of(read_weights(stored.folder / Learner.file, read_model(run / "model" / BEST)))
    return TensorDictModule(actor.deterministic(), in_keys=["observation"], out_keys=["action"])


def make_env(
    source: Source,
    num_envs: int = 1024,
    device: str | torch.device = "cpu",
    compiled: bool | None = None,
    trust: bool = False,
) -> TaskEnv:
    """The training environment of a run: that of its policy or, if it has none, of its study.

    Args:
        compiled: By default as the study's `compile` says. It takes a few seconds the first time.
        trust: Allows code that the run names, and that you have never run.
    """
    require(num_envs > 0, f"num_envs is {num_envs}. Set it above 0.")
    if compiled is None:
        compiled = stored_study(source)["compile"]
    return load_training(source, device, compiled, trust).env(num_envs)


def make_gym_env(source: Source, num_envs: int | None = None, **options: Any) -> Any:
    """`make_env` as a Gymnasium `Env` or, with `num_envs`, as a `VectorEnv`. It takes the same."""
    require_extra("gym", "make_gym_env", "gymnasium")
    from .gym import LearnedEnv, LearnedVectorEnv

    if num_envs is None:
        return LearnedEnv(make_env(source, 1, **options))
    return LearnedVectorEnv(make_env(source, num_envs, **options))


def load_training(
    source: Source, device: str | torch.device = "cpu", compiled: bool = False, trust: bool = False
) -> Training:
    """What a learner needs of a run: its model, its task, and its training episodes."""
    run = find_run(source)
    spec = find_spec(run, None)
    stamp = Stamp.read(run / str(spec.folder))
    recipe = _recipe(run, spec, bool(stamp and stamp.complete), trust)
    model = open_model(run / "model", compiled, trust).to(choose_device(device))
    episodes = load_split(EpisodeStore.open(run / "data"), model.abstraction, "train", ENOUGH_ROWS)
    uncertainty = run_uncertainty(run, model) if _settings(recipe).is_used else None
    return Training(setup_of(recipe, model, uncertainty, compiled), episodes)


def load_controller(
    source: Source, name: str | None = None, trust: bool = False, task: str | None = None
) -> LiveController:
    """A controller for your own loop, already warmed up.

    Args:
        name: `ppo`, `mppi`, `classical` or one of the study's `controllers`; by default the first
            of `transfer.controllers` that is a trained policy.
        trust: Allows code that the run names, and that you have never run.
        task: One of the study's named `tasks`.
    """
    run = find_run(source)
    spec = find_spec(run, name)
    folder = run / spec.folder if spec.folder else None
    recipe = _recipe(run, spec, bool(folder and Stamp.read(folder)), trust)
    require_trust(options := task_options(stored_study(run), task), run, trust)
    recipe = with_options(recipe, options)
    is_timed = getattr(controller_class(recipe), "is_timed", False)
    compiled = is_timed and stored_study(run)["compile"]
    model = open_model(run / "model", compiled, trust)
    uncertainty = run_uncertainty(run, model)
    setup = setup_of(recipe, model, uncertainty, compiled)
    controller = build_controller(recipe, setup, folder)
    live = LiveController(
        setup, controller, Channels.of(run / "model", model.abstraction), uncertainty
    )
    readings, reference = setup.task.interface.example(1)
    live.set_reference(reference[0])
    for _ in range(3):
        live.act(readings[0])
    live.reset()
    return live


def setup_of(
    recipe: Mapping[str, Any], model: Dynamics, uncertainty: Uncertainty | None, compiled: bool
) -> Setup:
    """Join the `task` and the `uncertainty` settings of a stamp to a model, on its device."""
    settings, novelty = _settings(recipe), None
    if settings.is_used:
        require(uncertainty, "uncertainty.penalty and cut_off need the run's data or its estimate.")
        assert uncertainty is not None
        novelty = Novelty(uncertainty, settings)
    return Setup(model, build_task(recipe["task"], model).to(model.device), novelty, compiled)


def task_options(config: Config, name: str | None) -> Config:
    """Those of one of a study's named `tasks`; with no name, none."""
    check_known("task", filter(None, [name]), config["tasks"])
    return config["tasks"].get(name, {})


def with_options(recipe: Config, options: Config) -> Config:
    """The recipe with some of its task's arguments changed."""
    return merge(recipe, {"task": {"init_args": options}}) if options else recipe


def controller_class(recipe: Mapping[str, Any]) -> Any:
    """The controller or the learner that a stamp names."""
    return load_class(recipe["method"]["class_path"])


def build_controller(recipe: Mapping[str, Any], setup: Setup, folder: Path | None) -> Controller:
    """The controller that a stamp names. A learner's comes from its weights in `folder`."""
    ((name, init_args),) = recipe["controllers"].items()
    kind = controller_class(recipe)
    if not issubclass(kind, Learner):
        spec = recipe["method"] | {"init_args": init_args}
        return instantiate(spec, f"controllers.{name}", setup, kind=Controller)
    assert folder is not None
    require(
        Stamp.read(folder),
        f"{name} is not trained yet. List it in transfer.controllers, and run `nrd train-policy`.",
    )
    return kind.controller(setup, read_weights(folder / kind.file, setup.model), **init_args)


def stored_recipe(folder: Path, trust: bool = False) -> Config:
    """The settings that made a controller's folder, once it proves to be of the run's model."""
    stored = built_on_model(folder, "train-policy")
    return {key: stored.settings(key, trust) for key in RECIPE}


def find_spec(run: Path, name: str | None) -> Spec:
    """The controller of that name, or by default the first listed one that is a trained policy."""
    config = stored_study(run)
    specs = controller_specs(config)
    if name is not None:
        check_known("controller", [name], specs)
        return specs[name]
    trained = (s for s in listed_specs(config) if s.folder and holds_a_policy(run / s.folder))
    return next(trained, lead_policy(config))


def holds_a_policy(folder: Path) -> bool:
    """Whether a learner has left a network there."""
    file = folder / Learner.file
    return file.is_file() and "actor" in load_checkpoint(file)


def _recipe(run: Path, spec: Spec, is_stored: bool, trust: bool) -> Config:
    config = stored_study(run)
    task = config["task"] | {"plant": config["plant"]}
    if not is_stored:
        recipe = {"task": task, "uncertainty": config["uncertainty"], **spec.settings}
        require_trust(recipe, run, trust)
        return recipe
    recipe = stored_recipe(run / str(spec.folder), trust)
    if recipe["task"]["init_args"].get("controls") != task["init_args"].get("controls"):
        notice(
            f"{spec.name} keeps the controls that it was trained with. To use the study's new "
            f"ones, run `{command_for('run', run)}`."
        )
    return recipe


def _settings(recipe: Mapping[str, Any]) -> UncertaintySettings:
    given = recipe["uncertainty"] if isinstance(recipe.get("uncertainty"), dict) else {}
    return UncertaintySettings(True, given.get("penalty"), given.get("cut_off"))


def run_uncertainty(run: Path, model: Dynamics) -> Uncertainty | None:
    """The run's estimate or, if it has made none, one of where its data ends."""
    if (stamp := Stamp.read(run / "uncertainty")) and stamp.complete:
        return open_uncertainty(run / "uncertainty", model)
    if not EpisodeStore.exists(run / "data"):
        return None
    store = EpisodeStore.open(run / "data")
    train, validation = (
        load_split(store, model.abstraction, split, ENOUGH_ROWS).with_mirror_images()
        for split in ("train", "validation")
    )
    tensors = Uncertainty.fit(deepcopy(model).cpu(), train, validation, 1).tensors
    return Uncertainty(model, **{name: value.to(model.device) for name, value in tensors.items()})
