"""Replays an arena's compiled steps as CUDA graphs, which saves launching each kernel."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map

from ..core.console import notice
from ..models.compiled import Compiled

if TYPE_CHECKING:
    from .env import Arena

WARM_UP_CALLS = 3
ARENA_STATE = ("readings", "true_readings", "memory", "true_memory", "command")


def state_of(arena: "Arena") -> dict[str, Any]:
    """Every tensor that a step on a learned plant may replace."""
    plant = {key: getattr(arena.plant, key) for key in ("readings", "cache")}
    return {key: getattr(arena, key) for key in ARENA_STATE} | {"plant": plant}


def set_state(arena: "Arena", state: dict[str, Any]) -> None:
    vars(arena).update({key: state[key] for key in ARENA_STATE})
    vars(arena.plant).update(state["plant"])


def pin(arena: "Arena") -> None:
    """Give each tensor of the state memory of its own, for `in_place` to write to."""
    set_state(arena, tree_map(torch.clone, state_of(arena)))


def in_place(step: Callable[..., Any], arena: "Arena", *inputs: Tensor) -> Any:
    """A step that leaves the state in the tensors that held it, since a graph knows no others."""
    pinned = state_of(arena)
    results = step(arena, *inputs)
    changes: list[tuple[Tensor, Tensor]] = []

    def note(old: Tensor, new: Tensor) -> None:
        if old is not new:
            changes.append((old, new.clone()))

    # A new value may be another's old tensor, so all are read before any is written.
    tree_map(note, pinned, state_of(arena))
    for old, new in changes:
        old.copy_(new)
    set_state(arena, pinned)
    return results


class Graphed:
    """Captures a compiled step of one pinned arena on its first call."""

    def __init__(self, step: Compiled) -> None:
        self.step, self.tried = step, False
        self.graph: torch.cuda.CUDAGraph | None = None

    def __call__(self, arena: "Arena", *inputs: Tensor) -> Any:
        if not self.tried:
            self.tried = True
            with torch.cuda.device(inputs[0].device):
                self._capture(arena, inputs)
        if self.graph is None:
            return in_place(self.step, arena, *inputs)
        for pinned, given in zip(self.inputs, inputs, strict=True):
            pinned.copy_(given)
        self.graph.replay()
        return tree_map(torch.clone, self.results)

    def _capture(self, arena: "Arena", inputs: tuple[Tensor, ...]) -> None:
        self.inputs, state = [tensor.clone() for tensor in inputs], state_of(arena)
        saved = [tensor.clone() for tensor in tree_leaves(state)]
        try:
            self._warm_up(arena)
        except RuntimeError as error:  # as when a user's task reads a value on the host
            reason = str(error).partition("\n")[0]
            notice(f"Running without a CUDA graph, which is slower: {reason}")
        else:
            self.graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(self.graph):
                self.results = in_place(self.step, arena, *self.inputs)
        set_state(arena, state)
        for tensor, value in zip(tree_leaves(state), saved, strict=True):
            tensor.copy_(value)

    def _warm_up(self, arena: "Arena") -> None:
        """Raises if the step waits for the GPU, since a capture that fails cannot be undone."""
        mode, aside = torch.cuda.get_sync_debug_mode(), torch.cuda.Stream()
        aside.wait_stream(torch.cuda.current_stream())
        try:
            with torch.cuda.stream(aside):
                for _ in range(WARM_UP_CALLS):
                    in_place(self.step, arena, *self.inputs)
                torch.cuda.set_sync_debug_mode("error")
                in_place(self.step, arena, *self.inputs)
        finally:
            torch.cuda.set_sync_debug_mode(mode)
            torch.cuda.current_stream().wait_stream(aside)

    def __reduce__(self) -> tuple[type, tuple]:
        return Graphed, (self.step,)
