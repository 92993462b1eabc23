"""What terms and controllers are given, and what episodes begin from and leave behind."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ...datamodules.maps import Maps
from ...datamodules.store import Columns

ENDLESS = 2**22  # steps; exact in float32
MAP = "map"  # in the memory of a case that lies on a map: which one
EPISODE = "episode"  # in that of a case that is not yet prepared: the one that it begins in

Memory = dict[str, Tensor]
"""All that a task remembers, batch first. It always holds `steps`, the steps left in the episode,
and `controls` (B, C), the last value of each control."""


class State(NamedTuple):
    """A batch of episodes at one step."""

    readings: Tensor  # (B, R), in physical units
    memory: Memory
    tables: dict[str, Tensor]  # shared by all episodes; memories point into them
    command: Tensor  # (B, A), the last one that reached the plant
    before: Memory | None = None  # the memory a step earlier, which only rewards are given


Term = Callable[[State], Tensor]
"""A reward (B,), or whether each episode has failed or succeeded (B,).

One that holds tensors is a module, or a method of a part of the interface, and so moves with it.
"""
Observation = Callable[[State], Tensor | Sequence[Tensor]]
"""A term that gives one tensor (B, ...) or several, which saves joining them twice."""


class Cases(NamedTuple):
    """The episodes that an environment can begin."""

    start: Tensor  # (N, R) readings
    memory: Memory  # (N, ...)
    tables: dict[str, Tensor]

    def __len__(self) -> int:
        return len(self.start)

    def select(self, rows: Tensor | list[int]) -> "Cases":
        """Those in some rows, or under a mask."""
        memory = {key: value[rows] for key, value in self.memory.items()}
        return Cases(self.start[rows], memory, self.tables)

    def lasting(self, steps: int) -> "Cases":
        """The same, each cut short after so many steps."""
        memory = self.memory | {"steps": self.memory["steps"].clamp(max=steps)}
        return Cases(self.start, memory, self.tables)

    def on(self, maps: Maps | None, episode: Tensor) -> "Cases":
        """The same, each in an `episode` (N,), and on its maps if there are any."""
        memory = self.memory | {EPISODE: episode}
        if maps is None:
            return Cases(self.start, memory, self.tables)
        return Cases(self.start, memory | {MAP: episode}, self.tables | maps._asdict())

    def to(self, device: torch.device) -> "Cases":
        """The same on a device."""
        memory = {key: value.to(device) for key, value in self.memory.items()}
        tables = {key: value.to(device) for key, value in self.tables.items()}
        return Cases(self.start.to(device), memory, tables)


class Replay(NamedTuple):
    """A finished episode: what the plant reported, the commands, and the task's own channels."""

    columns: Columns
    failure: str | None

    @property
    def rows(self) -> int:
        return len(next(iter(self.columns.values())))

    def table(self, names: Sequence[str]) -> np.ndarray:
        """Some channels side by side, as (rows, channels)."""
        return np.stack([self.columns[name] for name in names], axis=1)

    def rows_lived(self, state: Sequence[str]) -> int:
        """The rows without the copies of the last one that fill up a failed episode."""
        if not self.failure:
            return self.rows
        changes = np.flatnonzero(np.diff(self.table(state), axis=0).any(1))
        return int(changes[-1]) + 2 if len(changes) else min(1, self.rows)


def filled(start: Tensor, value: int) -> Tensor:
    """A count (N,) that is the same for each of the cases that begin at `start`."""
    return torch.zeros_like(start[:, 0], dtype=torch.long) + value
