"""Reads the policies that earlier releases stored.

One of format 1 does not list its `observations`. It saw the context unscaled and clamped or, in a
goal or reach task, not at all.
"""

from pathlib import Path
from typing import Any

from torch.nn import functional as F

from ..core.stamps import Stamp
from ..models.dynamics import Dynamics
from .task.interface import OBSERVATION_LIMIT
from .task.terms import reading_scale

SAW_THE_CONTEXT = ("nrd.rl.tasks.tracking.", "nrd.rl.tasks.channels.")
BLIND = ("nrd.rl.tasks.goal.", "nrd.rl.tasks.reach.")
FIRST_LAYERS = {"actor": "mean.0", "critic": "module.0"}


def migrated_weights(stored: dict[str, Any], folder: Path, model: Dynamics) -> dict[str, Any]:
    """The checkpoint of a policy's folder, with first layers that take today's observation."""
    count, task = len(model.abstraction.context), _task_of(folder)
    if "observations" in stored or "actor" not in stored or not count:
        return stored
    mean, std = reading_scale(model)[:, -count:].cpu()
    is_clamped = mean.abs() + std > OBSERVATION_LIMIT
    for network in FIRST_LAYERS.keys() & stored.keys():
        state, layer = stored[network], FIRST_LAYERS[network]
        weight, bias = state[f"{layer}.weight"], state[f"{layer}.bias"]
        if task.startswith(BLIND):
            state[f"{layer}.weight"] = F.pad(weight, (0, count))
        elif task.startswith(SAW_THE_CONTEXT):
            bias += weight[:, -count:] @ mean.clamp(-OBSERVATION_LIMIT, OBSERVATION_LIMIT)
            weight[:, -count:] *= std.masked_fill(is_clamped, 0.0)
    stored["sizes"][0] = stored["actor"]["mean.0.weight"].shape[1]
    return stored


def misses_the_context(stored: dict[str, Any], folder: Path, model: Dynamics) -> bool:
    """Whether a policy was trained without a context that it should have seen."""
    count = len(model.abstraction.context)
    if "observations" in stored or not count:
        return False
    mean, std = reading_scale(model)[:, -count:]
    return _task_of(folder).startswith(BLIND) or bool((mean.abs() + std > OBSERVATION_LIMIT).any())


def _task_of(folder: Path) -> str:
    stamp = Stamp.read(folder)
    return stamp.settings["task"]["class_path"] if stamp else ""
