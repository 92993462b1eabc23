"""Replays a rollout's compiled steps as CUDA graphs, which saves launching each kernel."""

from collections.abc import Callable
from functools import partial
from typing import Any

from tensordict.nn import CudaGraphModule
from torch import Tensor

from .rollout import Rollout

WARM_UP_CALLS = 4


def graphed(step: Callable[..., Any], rollout: Rollout) -> Callable[..., Any]:
    """`step(rollout, ...)` as a graph. The rollout must be pinned, and on a learned plant."""
    return CudaGraphModule(partial(in_place, step, rollout), WARM_UP_CALLS)


def pin(rollout: Rollout) -> None:
    """Give each of its tensors memory of its own, for `in_place` to write to."""
    rollout.put({key: tensor.clone() for key, tensor in rollout.tensors().items()})


def in_place(step: Callable[..., Any], rollout: Rollout, *inputs: Tensor) -> Any:
    """A step that leaves the state in the tensors that held it, since a graph knows no others."""
    pinned = rollout.tensors()
    results = step(rollout, *inputs)
    # A new value may be another's old tensor, so all are read before any is written.
    changes = {key: new.clone() for key, new in rollout.tensors().items() if new is not pinned[key]}
    for key, new in changes.items():
        pinned[key].copy_(new)
    rollout.put(pinned)
    return results
