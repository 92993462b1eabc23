"""Episodes in memory, as one table of an abstraction's channels."""

from collections.abc import Sequence
from dataclasses import dataclass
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
        return cls(abstraction, store.rate, entries, torch.from_numpy(table))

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
            groups[name] = Episodes(self.abstraction, self.rate, entries, table)
        return groups

    def with_mirror_images(self) -> "Episodes":
        reflection = self.abstraction.reflection()
        if reflection is None:
            return self
        order, signs = reflection
        table = torch.cat([self.table, self.table[:, order] * torch.tensor(signs)])
        return Episodes(self.abstraction, self.rate, self.entries * 2, table)

    def start_rows(self, before: int, after: int) -> Tensor:
        """Rows with at least `before` rows before and `after` rows after them in their episode."""
        episode = self.episode_of_row
        offset = torch.arange(len(self.table)) - self.first_rows[episode]
        fits = (offset >= before) & (offset + after < self.lengths[episode])
        return fits.nonzero()[:, 0]

    def windows(self, rows: Tensor, before: int, after: int) -> Tensor:
        """(len(rows), before + 1 + after, channels) around rows that `start_rows` gave.

        The one padding rule: before an episode begins, its first row stands repeated.
        """
        first = self.first_rows[self.episode_of_row[rows]]
        return self.table[
            (rows[:, None] + torch.arange(-before, after + 1)).maximum(first[:, None])
        ]
