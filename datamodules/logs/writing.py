"""Resamples segments, one channel at a time, and writes them as episodes."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from uuid import uuid4

import numpy as np

from ...core.errors import require
from ..store import Episode, EpisodeStore
from .angles import count_wraps, unwrapped
from .notes import Notes
from .roles import Roles
from .runs import Run
from .segments import Segment
from .signals import Signal
from .table import Column

EPISODE_CELLS = 1_000_000
FAR_FROM_ORIGIN = 10_000.0
"""In m. The store's float32 is coarser than a millimetre beyond this."""


@dataclass
class Writer:
    store: EpisodeStore
    roles: Roles
    interpolate_actions: bool
    scratch: Path
    notes: Notes
    origin: dict[str, float] = field(default_factory=dict)
    """What is taken off the position channels."""

    def write(self, segments: list[Segment]) -> None:
        by_run: dict[Run, list[Segment]] = defaultdict(list)
        for segment in segments:
            by_run[segment.run] += self._short_enough(segment)
        digits = len(str(sum(map(len, by_run.values()))))
        places: dict[str, dict[str, object]] = {}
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
        origin = {name: offset for name, offset in self.origin.items() if offset}
        self.store.source.episodes, self.store.source.origin = places, origin

    def _short_enough(self, segment: Segment) -> Iterator[Segment]:
        """The store holds a whole episode in memory."""
        longest = max(EPISODE_CELLS // len(self.store.channels), 10_000)
        pieces = -(-len(segment) // longest)
        self.notes.add(
            f"Cut {{}} times to keep episodes within {longest:,} rows", segment.run.name, pieces - 1
        )
        for piece in range(pieces):
            first, stop = (end * len(segment) // pieces for end in (piece, piece + 1))
            yield replace(segment, ticks=segment.ticks[first:stop])

    def _resampled(self, run: Run, name: str, parts: list[Segment]) -> Column:
        signal = self._signal(run, name)
        hold, column = self._is_held(name, signal), Column(self.scratch / uuid4().hex)
        for part in parts:
            column.append(signal.at(part.start, part.ticks, self.store.rate, hold))
        return column

    def _signal(self, run: Run, name: str) -> Signal:
        column, notes = run.source.channels[name], self.notes
        signal = run.signal(column)
        values = signal.values
        require(
            abs(values).max() < np.finfo(np.float32).max,
            f"{run.name}: '{name}' reaches {abs(values).max():.3g}, which is no measurement. "
            f"Empty those cells, or leave the column out with --drop {name}.",
        )
        if name in self.roles.angles:
            in_degrees = name in self.roles.degrees or column.unit == "deg"
            doubtful = not in_degrees and not column.unit and abs(values).max() > 2.02 * np.pi
            values = unwrapped(values, in_degrees, name, run.name)
            notes.add("Turned from degrees into radians", name, in_degrees)
            notes.add("Taken as radians, though beyond a full turn (see --degrees)", name, doubtful)
            notes.add("Unwrapped {} jumps", name, count_wraps(signal.values))
        elif name in self.roles.pose:
            far = round(values[0]) if abs(values[0]) > FAR_FROM_ORIGIN else 0.0
            values = values - self.origin.setdefault(name, float(far))
            notes.add(
                "Moved the origin near the path, to keep precision", name, bool(self.origin[name])
            )
        elif name in self.roles.state:
            notes.add(
                "WARNING: wraps like an angle; if it is one, add --angles",
                name,
                count_wraps(values),
            )
        if name in self.roles.sources and 0 < np.ptp(values) < 1e-4 * abs(values).max():
            notes.add("WARNING: varies too little for float32; take its offset off", name)
        return replace(signal, values=values)

    def _is_held(self, name: str, signal: Signal) -> bool:
        if name in self.roles.action:
            return not self.interpolate_actions
        if name in self.roles.measured:
            return False
        # Flags, counters and wrapped angles have no values in between.
        return bool((signal.values == signal.values.round()).all() or count_wraps(signal.values))
