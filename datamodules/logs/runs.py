"""Cuts a log into runs: stretches in which time goes forwards and the split stays the same."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from ...core.errors import require, unknown
from .clocks import Clock
from .filters import Filter
from .log import Log
from .names import key
from .notes import Notes, some
from .selection import SPLIT_NAMES, Selection
from .signals import Signal
from .table import Column, Table

RUN_COLUMNS = [
    name + suffix
    for name in ("episode", "run", "trial", "trajectory")
    for suffix in ("_id", "_index", "")
]
FAMILY_COLUMNS = ["scenario_family", "family"]
RESTART_STEPS = 5
"""Time that goes back by fewer steps is a row out of order."""


@dataclass(frozen=True)
class Source:
    """A log, with its clocks and the column of each channel."""

    log: Log
    clocks: dict[Table, Clock]
    channels: dict[str, Column]
    """Those with a role come first."""


@dataclass(frozen=True, eq=False)
class Run:
    source: Source
    rows: dict[Table, range]
    split: str
    family: str = ""

    @property
    def name(self) -> str:
        table, rows = next(iter(self.rows.items()))
        part = f"@{rows.start}:{rows.stop}" if len(rows) < table.rows else ""
        return self.source.log.name + part

    def signal(self, column: Column, condition: Filter | None = None) -> Signal:
        """A column's samples or, with a condition, whether each meets it."""
        table = self.source.log.table_of(column)
        rows = self.rows[table]
        values = condition.holds(column, rows) if condition else column.read(rows)
        return Signal.from_rows(self.source.clocks[table].read(rows), values)


def cut_runs(
    source: Source, selection: Selection, run_column: str | None, notes: Notes
) -> Iterator[Run]:
    log = source.log
    main = log.table_of(next(iter(source.channels.values())))
    require(
        selection.is_whole or len(log.tables) == 1,
        f"{log.name} has several clocks, so @START:STOP has no one meaning. Use --keep on a time.",
    )
    marker = log.need(run_column, "--run", text_too=True) if run_column else None
    starts = {table: _starts(source, table, marker, notes) for table in log.tables}
    starts = {main: starts[main]} | starts
    for table in [t for t in starts if len(starts[t]) != len(starts[main]) and not log.may_need(t)]:
        log.leave_out(table, f"{table.origin} holds {len(starts.pop(table)) - 1} runs", notes)
    require(
        len({len(rows) for rows in starts.values()}) == 1,
        f"The tables of {log.name} hold different numbers of runs: "
        f"{some(f'{table.origin} {len(rows) - 1}' for table, rows in starts.items())}. "
        "Check --time and --run, or give each run a folder.",
    )
    splits, families = _named(main, ["split"]), _named(main, FAMILY_COLUMNS)
    for split, block in selection.blocks(main.rows):
        for ends in zip(*map(pairwise, starts.values()), strict=True):
            rows = {table: range(*end) for table, end in zip(starts, ends, strict=True)}
            first, stop = max(block.start, rows[main].start), min(block.stop, rows[main].stop)
            if first < stop:
                own = _split_at(main, splits, first) if split == "train" else split
                family = families.label(first) if families else ""
                yield Run(source, rows | {main: range(first, stop)}, own, family)


def _named(table: Table, names: list[str]) -> Column | None:
    columns = {key(column.name): column for column in table.columns if column.filled}
    return next((columns[name] for name in names if name in columns), None)


def _split_at(table: Table, splits: Column | None, row: int) -> str:
    name = splits.label(row).lower() if splits and splits.labels else ""
    if name and name not in SPLIT_NAMES:
        raise unknown("split", name, SPLIT_NAMES, table.place(row))
    return SPLIT_NAMES.get(name, "train")


def _starts(source: Source, table: Table, marker: Column | None, notes: Notes) -> list[int]:
    """The first row of each run, and the table's end."""
    starts = {0, *table.breaks, table.rows}
    notes.add("Cut {} times where the file starts another run", table.origin, len(starts) - 2)
    if not (marker and marker.table is table):
        marker = None if table.received else _named(table, RUN_COLUMNS)
    splits = None if table.received else _named(table, ["split"])
    for column in filter(None, [marker, splits if splits and splits.labels else None]):
        values = column.identities()
        rows = np.flatnonzero(np.isfinite(values))
        changes = set(rows[1:][np.diff(values[rows]) != 0].tolist()) - starts
        notes.add(f"Cut {{}} times where '{column.name}' changes", table.origin, len(changes))
        starts |= changes
    restarts = set(_restarts(source, table)) - starts
    notes.add("Cut {} times where time goes back", table.origin, len(restarts))
    return sorted(starts | restarts)


def _restarts(source: Source, table: Table) -> Iterator[int]:
    """Judged by one channel, since rows of different topics need not be in order."""
    times = source.clocks[table].read(range(table.rows))
    lead = next((column for column in source.channels.values() if column.table is table), None)
    present = np.isfinite(times) & (np.isfinite(lead.read()) if lead else True)
    steps = np.diff(times[present])
    if (steps < 0).any():
        require(
            (steps > 0).sum() >= (steps < 0).sum(),
            f"{table.origin}: time mostly runs backwards. Sort the rows, or check --time.",
        )
        rows = np.flatnonzero(present)
        for index in np.flatnonzero(steps < -RESTART_STEPS * np.median(steps[steps > 0])):
            between = np.arange(rows[index], rows[index + 1] + 1)
            between = between[np.isfinite(times[between])]
            yield int(between[1 + np.diff(times[between]).argmin()])
