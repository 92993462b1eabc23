"""Episodes as one table of an abstraction's channels."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from .abstraction import Abstraction, Image
from .maps import Maps
from .store import Episode, EpisodeStore
from .tables import joined

MIRRORED_TOGETHER = 1 << 16  # rows

Ground = Callable[[Tensor], Tensor]
"""From the readings (B, R) of some rollouts to the same, with what their poses look up."""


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


class Spans:
    """The rows of several ranges in turn, without a list of them all."""

    def __init__(self, first_rows: Tensor, counts: Tensor) -> None:
        self.ends = counts.cumsum(0)
        self.shifts = first_rows - (self.ends - counts)

    def __len__(self) -> int:
        return int(self.ends[-1]) if len(self.ends) else 0

    def __getitem__(self, places: Tensor) -> Tensor:
        return places + self.shifts[torch.searchsorted(self.ends, places, right=True)]

    def spread(self, at_most: int | None = None) -> Tensor:
        """All of the rows, or `at_most` of them, evenly apart."""
        if at_most is None or len(self) <= at_most:
            return self[torch.arange(len(self))]
        return self[torch.linspace(0, len(self) - 1, at_most).long().clamp(max=len(self) - 1)]


@dataclass(frozen=True)
class Episodes:
    """Episodes end to end, in physical units and with their angles unwrapped."""

    abstraction: Abstraction
    rate: float
    entries: list[Episode]
    table: Tensor  # (rows, abstraction.channels)
    logged: bool = False
    """From a real robot. A simulator's episodes begin at rest, with idle commands."""
    maps: Maps | None = None
    """Of each episode, if the abstraction looks any up."""

    @classmethod
    def load(
        cls, store: EpisodeStore, abstraction: Abstraction, entries: Sequence[Episode]
    ) -> "Episodes":
        """Read the entries from the store, except those that failed before their first step."""
        entries = [entry for entry in entries if entry.rows > 1]
        channels, layers, maps = abstraction.channels, abstraction.layers, list[Maps]()
        recorded = [channels.index(name) for name in abstraction.recorded]
        angles = [index for index, name in enumerate(channels) if name in abstraction.angles]

        def read(entry: Episode) -> Tensor:
            array = np.zeros((entry.rows, len(channels)), np.float32)
            array[:, recorded] = store.read_array(entry, abstraction.recorded)
            array[:, angles] = np.unwrap(array[:, angles], axis=0)
            rows = torch.from_numpy(array)
            if not layers:
                return rows
            maps.append(Maps.of(store.read_maps(entry), layers, store.path(entry)))
            return maps[-1].looked_up(abstraction, torch.zeros(len(rows), dtype=torch.long), rows)

        table = joined(map(read, entries), sum(entry.rows for entry in entries), len(channels))
        return cls(
            abstraction, store.rate, entries, table, store.logged, Maps.join(maps) if maps else None
        )

    @classmethod
    def join(cls, parts: Sequence["Episodes"]) -> "Episodes":
        """The episodes of several stores, one after another."""
        if len(parts) == 1:
            return parts[0]
        tables = [part.table for part in parts]
        table = joined(tables, sum(map(len, tables)), tables[0].shape[1])
        maps = parts[0].maps and Maps.join([part.maps for part in parts if part.maps])
        entries = [entry for part in parts for entry in part.entries]
        return replace(parts[0], entries=entries, table=table, maps=maps)

    def __len__(self) -> int:
        return len(self.entries)

    def length_of(self, share: float, condition: str | None = None) -> int:
        """The greatest length that episodes with this share of the rows reach."""
        rows = [entry.rows for entry in self.entries if condition in (None, entry.condition)]
        return int(np.quantile(rows, 1 - share, weights=rows, method="inverted_cdf"))

    @cached_property
    def lengths(self) -> Tensor:
        return torch.tensor([entry.rows for entry in self.entries], dtype=torch.long)

    @cached_property
    def first_rows(self) -> Tensor:
        return self.lengths.cumsum(0) - self.lengths

    def episode_of(self, rows: Tensor) -> Tensor:
        """The index of the episode that holds each row."""
        return torch.searchsorted(self.first_rows, rows.contiguous(), right=True) - 1

    def tables(self) -> tuple[Tensor, ...]:
        """Each episode's rows, (rows, channels)."""
        return self.table.split(self.lengths.tolist())

    def by_condition(self) -> dict[str, "Episodes"]:
        """The episodes of each condition, by its name."""
        groups = {}
        for name in sorted({entry.condition for entry in self.entries}):
            entries = [entry for entry in self.entries if entry.condition == name]
            pairs = zip(self.entries, self.tables(), strict=True)
            parts = (table for entry, table in pairs if entry.condition == name)
            table = joined(parts, sum(entry.rows for entry in entries), self.table.shape[1])
            maps = self.maps and self.maps.select(
                torch.tensor([entry.condition == name for entry in self.entries])
            )
            groups[name] = replace(self, entries=entries, table=table, maps=maps)
        return groups

    def with_mirror_images(self) -> "Episodes":
        """These episodes and then their mirror images, if the abstraction has a mirror."""
        reflection = self.abstraction.reflection()
        return self.with_images([reflection] if reflection else [])

    def with_images(self, images: Sequence[Image]) -> "Episodes":
        """These episodes, and then each image of them."""
        if not images:
            return self
        parts, count = self.table.split(MIRRORED_TOGETHER), 1 + len(images)
        copies = (part[:, order] * torch.tensor(signs) for order, signs in images for part in parts)
        table = joined(chain(parts, copies), count * len(self.table), self.table.shape[1])
        if maps := self.maps:
            position = self.abstraction.indices(self.abstraction.recovered_channels[:2])
            flips = torch.tensor(
                [[1.0, 1.0], *([signs[i] for i in position] for _, signs in images)]
            )
            flips = flips.repeat_interleave(len(self), 0)
            maps = maps.select(torch.arange(len(self)).repeat(count), flips[:, None, None])
        return replace(self, entries=self.entries * count, table=table, maps=maps)

    def ground(self, rows: Tensor) -> Ground | None:
        """That of rollouts which begin at these rows, if there are maps."""
        if not (maps := self.maps):
            return None
        episode = self.episode_of(rows)
        return lambda readings: maps.looked_up(self.abstraction, episode, readings.cpu()).to(
            readings
        )

    def starts(self, before: int, after: int, condition: str | None = None) -> Spans:
        """Rows with at least `before` rows before and `after` rows after them in their episode."""
        counts = (self.lengths - before - after).clamp(min=0)
        if condition is not None:
            counts *= torch.tensor([entry.condition == condition for entry in self.entries])
        return Spans(self.first_rows + before, counts)

    def rows_after(self, rows: Tensor) -> Tensor:
        """How many rows follow each of `rows` in its episode."""
        return (self.first_rows + self.lengths - 1)[self.episode_of(rows)] - rows

    def commands_before(self, rows: Tensor) -> Tensor:
        """The commands (len(rows), actions) that led to each row."""
        commands = Rows.split(self.windows(rows, 1, 0)[:, 0], self.abstraction).action
        return commands if self.logged else commands * ~torch.isin(rows, self.first_rows)[:, None]

    def stretches(self, steps: int) -> tuple[Tensor, Tensor]:
        """The first rows and the steps of test references, of `steps` where the episode allows.

        They are a simulator's openings, or stretches all along a log.
        """
        rows = self.first_rows
        if self.logged:
            whole = self.starts(0, steps).spread()
            later = whole[(whole - rows[self.episode_of(whole)]) % steps == 0]
            rows = torch.cat([rows, later]).unique()
        return rows, self.rows_after(rows).clamp(max=steps)

    def windows(self, rows: Tensor, before: int, after: int) -> Tensor:
        """(len(rows), before + 1 + after, channels) around rows that `starts` gave.

        The one padding rule: before an episode begins, its first row stands repeated.
        """
        first = self.first_rows[self.episode_of(rows)]
        return self.table[
            (rows[:, None] + torch.arange(-before, after + 1)).maximum(first[:, None])
        ]
