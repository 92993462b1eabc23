"""Replays a rollout's compiled steps as CUDA graphs, which saves launching each kernel."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from tensordict.nn import CudaGraphModule
from torch import Tensor
from torch.utils._pytree import tree_map

from .rollout import Rollout

WARM_UP_CALLS = 4
CHANGING = ("readings", "true_readings", "memory", "true_memory", "command", "reward_sums")


def graphed(step: Callable[..., Any], rollout: Rollout) -> Callable[..., Any]:
    """`step(rollout, ...)` as a graph. The rollout must be pinned, and on a learned plant."""
    return CudaGraphModule(partial(in_place, step, rollout), WARM_UP_CALLS)


def tensors_of(rollout: Rollout) -> dict[str, Any]:
    """Every tensor that a step on a learned plant may replace."""
    plant = {key: getattr(rollout.plant, key) for key in ("readings", "cache")}
    return {key: getattr(rollout, key) for key in CHANGING} | {"plant": plant}


def pin(rollout: Rollout) -> None:
    """Give each of those tensors memory of its own, for `in_place` to write to."""
    _put(rollout, tree_map(torch.clone, tensors_of(rollout)))


def in_place(step: Callable[..., Any], rollout: Rollout, *inputs: Tensor) -> Any:
    """A step that leaves the state in the tensors that held it, since a graph knows no others."""
    pinned = tensors_of(rollout)
    results = step(rollout, *inputs)
    changes: list[tuple[Tensor, Tensor]] = []

    def note(old: Tensor, new: Tensor) -> None:
        if old is not new:
            changes.append((old, new.clone()))

    # A new value may be another's old tensor, so all are read before any is written.
    tree_map(note, pinned, tensors_of(rollout))
    for old, new in changes:
        old.copy_(new)
    _put(rollout, pinned)
    return results


def _put(rollout: Rollout, tensors: dict[str, Any]) -> None:
    vars(rollout).update({key: tensors[key] for key in CHANGING})
    vars(rollout.plant).update(tensors["plant"])
