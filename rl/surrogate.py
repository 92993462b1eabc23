"""Environments on the fast path: a task in frozen copies of a learned model."""

from os import PathLike

import torch

from ..core.errors import require
from ..core.runs import find_result
from ..core.studies import stored_study
from ..datamodules.datamodule import ENOUGH_ROWS, load_split
from ..datamodules.episodes import Episodes
from ..datamodules.store import INDEX, EpisodeStore
from ..models.checkpoint import load_dynamics
from ..models.devices import choose_device
from ..models.dynamics import Dynamics
from .caution import Caution, UncertaintySettings, load_caution
from .env import TaskEnv
from .plant import LearnedPlant
from .task import Task, build_task

SMALLEST_COMPILED_BATCH = 256


def training_env(
    model: Dynamics,
    task: Task,
    episodes: Episodes,
    num_envs: int,
    device: torch.device,
    compiled: bool,
    caution: Caution | None = None,
) -> TaskEnv:
    """Moves `model` and `task` to the device."""
    cases = task.training_cases(episodes.with_mirror_images(), torch.Generator().manual_seed(0))
    plant = LearnedPlant(model.to(device), num_envs)
    return TaskEnv(
        task.to(device), plant, cases.to(device), num_envs, compiled=compiled, caution=caution
    )


def training_episodes(source: str | PathLike, model: Dynamics) -> Episodes:
    store = EpisodeStore.open(find_result(source, f"data/{INDEX}", "nrd collect").parent)
    return load_split(store, model.abstraction, "train", ENOUGH_ROWS)


def make_env(
    source: str | PathLike,
    num_envs: int = 1024,
    device: str | torch.device = "cpu",
    compiled: bool | None = None,
) -> TaskEnv:
    """The training environment of a run folder or a shipped study.

    Compiling takes up to a minute the first time, so by default only batches of 256 or more are.
    """
    require(num_envs > 0, f"num_envs is {num_envs}. Set it above 0.")
    config = stored_study(source)
    if compiled is None:
        compiled = config["compile"] and num_envs >= SMALLEST_COMPILED_BATCH
    model = load_dynamics(source, fused=compiled)
    episodes = training_episodes(source, model)
    task = build_task(config["task"] | {"plant": config["plant"]}, model)
    device = choose_device(device)
    caution = load_caution(source, model.to(device), UncertaintySettings(**config["uncertainty"]))
    return training_env(model, task, episodes, num_envs, device, compiled, caution)
