"""Episodes in memory, as one table of an abstraction's channels."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from .abstraction import Abstraction
from .store import Episode, EpisodeStore


class Rows(NamedTuple):
    """Rows of the table, split by role. Each part is (..., channels of that role)."""

    state: Tensor
    recovered: Tensor
    context: Tensor
    action: Tensor

    @classmethod
    def split(cls, rows: Tensor, abstraction: Abstraction) -> "Rows":
        roles = abstraction.state, abstraction.recovered_channels, abstraction.context
        sizes = [len(names) for names in roles]
        return cls(*rows.split([*sizes, rows.shape[-1] - sum(sizes)], dim=-1))


@dataclass(frozen=True)
class Episodes:
    """Episodes end to end, in physical units and with their angles unwrapped."""

    abstraction: Abstraction
    rate: float
    entries: list[Episode]
    table: Tensor  # (rows, abstraction.channels)
    logged: bool = False
    """From a real robot. A simulator's episodes begin at rest, with idle commands."""

    @classmethod
    def load(
        cls, store: EpisodeStore, abstraction: Abstraction, entries: Sequence[Episode]
    ) -> "Episodes":
        """Leaves out the episodes that failed before their first step."""
        entries = [entry for entry in entries if entry.rows > 1]
        channels = abstraction.channels
        angles = [index for index, name in enumerate(channels) if name in abstraction.angles]
        table = np.empty((sum(entry.rows for entry in entries), len(channels)), np.float32)
        row = 0
        for entry in entries:
            array = store.read_array(entry, channels)
            array[:, angles] = np.unwrap(array[:, angles], axis=0)
            table[row : row + entry.rows] = array
            row += entry.rows
        return cls(abstraction, store.rate, entries, torch.from_numpy(table), store.logged)

    def __len__(self) -> int:
        return len(self.entries)

    @cached_property
    def lengths(self) -> Tensor:
        return torch.tensor([entry.rows for entry in self.entries], dtype=torch.long)

    @cached_property
    def first_rows(self) -> Tensor:
        return self.lengths.cumsum(0) - self.lengths

    @cached_property
    def episode_of_row(self) -> Tensor:
        return torch.arange(len(self)).repeat_interleave(self.lengths)

    def tables(self) -> tuple[Tensor, ...]:
        return self.table.split(self.lengths.tolist())

    def by_condition(self) -> dict[str, "Episodes"]:
        groups = {}
        for name in sorted({entry.condition for entry in self.entries}):
            keep = torch.tensor([entry.condition == name for entry in self.entries])
            entries = [entry for entry in self.entries if entry.condition == name]
            table = self.table[keep[self.episode_of_row]]
            groups[name] = replace(self, entries=entries, table=table)
        return groups

    def with_mirror_images(self) -> "Episodes":
        reflection = self.abstraction.reflection()
        if reflection is None:
            return self
        order, signs = reflection
        table = torch.cat([self.table, self.table[:, order] * torch.tensor(signs)])
        return replace(self, entries=self.entries * 2, table=table)

    def start_rows(self, before: int, after: int) -> Tensor:
        """Rows with at least `before` rows before and `after` rows after them in their episode."""
        episode = self.episode_of_row
        offset = torch.arange(len(self.table)) - self.first_rows[episode]
        fits = (offset >= before) & (offset + after < self.lengths[episode])
        return fits.nonzero()[:, 0]

    def rows_after(self, rows: Tensor) -> Tensor:
        """How many follow each row in its episode."""
        return (self.first_rows + self.lengths - 1)[self.episode_of_row[rows]] - rows

    def commands_before(self, rows: Tensor) -> Tensor:
        """(len(rows), actions): those that led to each row."""
        commands = Rows.split(self.windows(rows, 1, 0)[:, 0], self.abstraction).action
        return commands if self.logged else commands * ~torch.isin(rows, self.first_rows)[:, None]

    def stretches(self, steps: int) -> tuple[Tensor, Tensor]:
        """The first rows and the steps of test references, of `steps` where the episode allows.

        They are a simulator's openings, or stretches all along a log.
        """
        rows = self.first_rows
        if self.logged:
            whole = self.start_rows(0, steps)
            later = whole[(whole - rows[self.episode_of_row[whole]]) % steps == 0]
            rows = torch.cat([rows, later]).unique()
        return rows, self.rows_after(rows).clamp(max=steps)

    def windows(self, rows: Tensor, before: int, after: int) -> Tensor:
        """(len(rows), before + 1 + after, channels) around rows that `start_rows` gave.

        The one padding rule: before an episode begins, its first row stands repeated.
        """
        first = self.first_rows[self.episode_of_row[rows]]
        return self.table[
            (rows[:, None] + torch.arange(-before, after + 1)).maximum(first[:, None])
        ]
