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


def graphed(step: Callable[..., Any], rollout: Rollout) -> Callable[..., Any]:
    """`step(rollout, ...)` as a graph. The rollout must be pinned, and on a learned plant."""
    return CudaGraphModule(partial(in_place, step, rollout), WARM_UP_CALLS)


def pin(rollout: Rollout) -> None:
    """Give each of its tensors memory of its own, for `in_place` to write to."""
    rollout.put(*tree_map(torch.clone, (rollout.carry(), rollout.rings())))


def in_place(step: Callable[..., Any], rollout: Rollout, *inputs: Tensor) -> Any:
    """A step that leaves the state in the tensors that held it, since a graph knows no others."""
    pinned = rollout.carry(), rollout.rings()
    results = step(rollout, *inputs)
    changes: list[tuple[Tensor, Tensor]] = []

    def note(old: Tensor, new: Tensor) -> None:
        if old is not new:
            changes.append((old, new.clone()))

    # A new value may be another's old tensor, so all are read before any is written.
    tree_map(note, pinned, (rollout.carry(), rollout.rings()))
    for old, new in changes:
        old.copy_(new)
    rollout.put(*pinned)
    return results
