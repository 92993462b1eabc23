"""Resamples segments, one channel at a time, and writes them as episodes."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ...core.errors import require
from ..store import Episode, EpisodeStore
from .notes import Notes
from .options import EpisodeOptions
from .roles import Roles
from .runs import Run
from .segments import Segment
from .signals import Signal
from .table import LARGEST_VALUE, Column
from .wraps import continuous, count_wraps

EPISODE_CELLS = 1_000_000
FAR_FROM_ORIGIN = 10_000.0
"""In m. The store's float32 is coarser than a millimetre beyond this."""
LEAST_VARIATION = 1e-4
"""Of a channel's size. Below it, float32 leaves about a thousand levels."""


@dataclass(frozen=True)
class Writer:
    """Fills a store with episodes."""

    store: EpisodeStore
    roles: Roles
    options: EpisodeOptions
    averaged: Sequence[str]
    """The channels whose mean over the last step is taken."""
    notes: Notes

    def write(self, segments: list[Segment]) -> None:
        """Write the episodes, and delete each log's columns once they are no longer needed."""
        by_run: dict[Run, list[Segment]] = defaultdict(list)
        for segment in segments:
            by_run[segment.run] += self._short_enough(segment)
        for name in self.roles.scaled:
            self._choose_origin(name, list(by_run))
        digits = len(str(sum(map(len, by_run.values()))))
        places, waiting = self.store.source.episodes, Counter(run.source.log for run in by_run)
        for run, parts in by_run.items():
            columns = {name: self._resampled(run, name, parts) for name in self.store.channels}
            stem, row = re.sub(r"[^\w-]+", "_", Path(run.source.log.name).stem)[:60], 0
            for part in parts:
                id, rows = f"{len(places):0{digits}}-{stem}", range(row, row + len(part))
                values = {name: column.read(rows) for name, column in columns.items()}
                self.store.add(Episode(id, part.split, family=run.family), values, index=False)
                start = part.start + part.ticks.start / self.store.rate
                places[id], row = {"log": run.name, "start_s": start}, rows.stop
            for column in columns.values():
                column.file.unlink()
            waiting[run.source.log] -= 1
            if not waiting[run.source.log]:
                run.source.log.discard()

    def _short_enough(self, segment: Segment) -> Iterator[Segment]:
        """Cut a segment into pieces, since the store holds a whole episode in memory."""
        longest = max(EPISODE_CELLS // len(self.store.channels), 10_000)
        pieces = -(-len(segment) // longest)
        self.notes.add(
            f"Cut {{}} times to keep episodes within {longest:,} rows", segment.run.name, pieces - 1
        )
        for piece in range(pieces):
            first, stop = (end * len(segment) // pieces for end in (piece, piece + 1))
            yield replace(segment, ticks=segment.ticks[first:stop])

    def _choose_origin(self, name: str, runs: list[Run]) -> None:
        """Take an offset off a channel that float32 would otherwise blur."""
        extents = []
        for run in runs:
            values = continuous(run, name, self.roles).values
            extents.append((values[0], values.min(), values.max()))
        firsts, lows, highs = np.transpose(extents)
        size = max(-lows.min(), highs.max())
        require(
            size < LARGEST_VALUE,
            f"{runs[np.argmax(highs - lows)].name}: '{name}' reaches {size:.3g}, which is no "
            "measurement. Empty those cells.",
        )
        is_far = name in self.roles.pose and abs(firsts[0]) > FAR_FROM_ORIGIN
        is_narrow = 0 < highs.max() - lows.min() < LEAST_VARIATION * size
        if (is_far or is_narrow) and name not in self.roles.angles + self.roles.action:
            self.store.source.origin[name] = float(round(firsts[0]) if is_far else firsts[0])
            self.notes.add("Took an offset off, to keep precision", name)
        elif is_narrow:
            require(
                highs.max() - lows.min() > LEAST_VARIATION * size / 10
                or name in self.roles.accepted,
                f"{runs[0].name}: '{name}' stays within {highs.max() - lows.min():.3g} of "
                f"{firsts[0]:.10g}, which float32 cannot resolve. Take that offset off the logs, "
                f"or if it is meant to be constant, give --accept {name}.",
            )

    def _resampled(self, run: Run, name: str, parts: list[Segment]) -> Column:
        signal, rate = continuous(run, name, self.roles, self.notes), self.store.rate
        hold, origin = self._is_held(name, signal), self.store.source.origin.get(name, 0.0)
        column = next(iter(run.rows)).blank_column()
        early = self.options.feedthrough and name in self.roles.action  # it acts on the next row
        for times in (part.times(rate) + early / rate for part in parts):
            is_mean = name in self.averaged
            values = signal.means(times, 1 / rate) if is_mean else signal.at(times, rate, hold)
            column.append(values - origin)
        return column

    def _is_held(self, name: str, signal: Signal) -> bool:
        if name in self.roles.action:
            return not self.options.interpolate_actions
        if name in self.roles.measured:
            return False
        # Flags, counters and wrapped angles have no values in between.
        return bool((signal.values == signal.values.round()).all() or count_wraps(signal.values))
