"""Puts the tables of a log on one clock, in seconds. Tables without a time join another by row."""

from dataclasses import dataclass, replace

import numpy as np

from ...core.errors import UserError, require, unknown
from .log import Log, check_readable
from .names import SECONDS, key
from .notes import Notes, some
from .options import ReadOptions
from .reference import LATENCY, Reference
from .table import Column, Table
from .times import (
    NO_TIME,
    advances,
    is_named_as_time,
    named_times,
    time_column,
    time_unit,
    why_no_clock,
)

DISAGREEMENT = 0.25
"""In s. The most by which the age of the stamps may differ between topics."""


@dataclass(frozen=True)
class Clock:
    """The time of each row of a table."""

    column: Column | None
    """Without one, the row's number stands in."""
    scale: float
    seconds: Column | None = None
    """The times, if they had to be changed."""

    def read(self, rows: range) -> np.ndarray:
        """In seconds; NaN for a row without a time."""
        if self.seconds:
            return self.seconds.read(rows)
        ticks = self.column.read(rows) if self.column else np.arange(rows.start, rows.stop)
        return ticks * self.scale

    def changed(self, table: Table, times: np.ndarray) -> "Clock":
        seconds = table.blank_column()
        seconds.append(times)
        return replace(self, seconds=seconds)


def set_clocks(log: Log, options: ReadOptions, notes: Notes) -> dict[Table, Clock]:
    """The clock of each table. Leaves `log` with only tables that have one."""
    wanted = options.time
    if wanted and NO_TIME not in wanted:
        if not any(named_times(table, wanted) for table in log.tables):
            log.need(wanted[0], "--time")
        log.tables = [part for table in log.tables for part in _split_by_stamp(table, wanted)]
    clocks: dict[Table, Clock] = {}
    for table in list(log.tables):
        try:
            if column := _own_time(table, wanted):
                clocks[table] = clock_of(table, column, options, notes)
        except UserError as error:
            _leave_out(log, table, error, notes)
    clocks = clocks or _clock_of_rows(log, options, notes)
    for table in [table for table in log.tables if table not in clocks]:
        try:
            _join_by_row(table, list(clocks), notes)
        except UserError as error:
            _leave_out(log, table, error, notes)
    log.tables = list(clocks)
    given = _add_offsets(log, clocks, options)
    _align(log, clocks, given, options, notes)
    return clocks


def _leave_out(log: Log, table: Table, error: UserError, notes: Notes) -> None:
    """Only a table that is used must have a time."""
    if log.may_need(table) or len(log.tables) == 1:
        raise error
    log.leave_out(table, str(error), notes)


def _own_time(table: Table, wanted: list[str]) -> Column | None:
    column = time_column(table, wanted)
    if column and table.received and not advances(column):  # a header that nobody filled in
        return table.received
    return column


def _split_by_stamp(table: Table, wanted: list[str]) -> list[Table]:
    """One table for each part of a message that has its own stamp, as the frames of /tf do."""
    stamps = named_times(table, wanted)
    scopes = {stamp.name.removesuffix("header.stamp"): stamp for stamp in stamps}
    if len(stamps) < 2 or not all(scope.endswith(".") for scope in scopes):
        return [table]
    parts = []
    for scope in scopes:
        parts.append(table.sibling(origin=f"{table.origin}, {scope.rstrip('.')}"))
        parts[-1].adopt([column for column in table.columns if column.name.startswith(scope)])
    return parts


def clock_of(table: Table, column: Column, options: ReadOptions, notes: Notes) -> Clock:
    """The clock that a column gives."""
    check_readable(column, table, "--time")
    if column is not table.received and not advances(column):
        raise UserError(f"{table.origin}: {why_no_clock(column)}")
    unit = time_unit(table, column, options)
    if not table.received:
        form = "as dates" if column.is_date else f"in {unit}"
        notes.add(f"Time is '{column.name}', {form}", table.origin)
    return Clock(column, SECONDS[unit])


def _clock_of_rows(log: Log, options: ReadOptions, notes: Notes) -> dict[Table, Clock]:
    longest = max(log.tables, key=lambda table: (log.may_need(table), table.rows))
    if options.rate is None:
        for column in longest.columns:
            if column.filled and is_named_as_time(column) and not advances(column):
                raise UserError(f"{longest.origin}: {why_no_clock(column)}")
        names = "with --time" if longest.has_names else "and the others with --columns"
        raise UserError(
            f"{log.name} has no column that looks like time. Name it {names}, "
            "or give the rate of the rows with --rate."
        )
    notes.add(f"No time column, so rows are taken to come at {options.rate:g} Hz", log.name)
    return {longest: Clock(None, 1 / options.rate)}


def _join_by_row(table: Table, timed: list[Table], notes: Notes) -> None:
    partners = [other for other in timed if other.rows - table.rows in (0, 1)]
    require(
        len(partners) == 1,
        f"{table.origin} has no time for its {table.rows} rows of "
        f"{some(column.name for column in table.columns)}. To join by row, exactly one table must "
        f"have as many rows or one more: {some(f'{t.origin} has {t.rows}' for t in timed)}. "
        "Name its time with --time or --columns, or move it away.",
    )
    partner, name = partners[0], table.origin.rpartition("/")[2]
    short = ", but for the last row, which it lacks" if partner.rows > table.rows else ""
    notes.add(f"Joined by row{short}", name)
    for column in table.columns:
        column.pad(partner.rows)
    partner.adopt(table.columns)
    partner.breaks += table.breaks
    if not table.has_names:
        partner.has_names, partner.origin = False, table.origin


def _add_offsets(log: Log, clocks: dict[Table, Clock], options: ReadOptions) -> set[Table]:
    """Apply `--clock-offset`, and give the tables that it names."""
    given = set()
    for name, seconds in options.offsets().items():
        tables = [t for t in clocks if key(name) in (key(t.group), key(t.origin.split("/")[-1]))]
        if not tables:
            raise unknown("file or topic", name, [t.group for t in clocks], log.name)
        for table in tables:
            clocks[table] = clocks[table].changed(table, _times(table, clocks[table]) + seconds)
        given |= set(tables)
    return given


def _times(table: Table, clock: Clock) -> np.ndarray:
    return clock.read(range(table.rows))


def _align(
    log: Log, clocks: dict[Table, Clock], given: set[Table], options: ReadOptions, notes: Notes
) -> None:
    """Move the tables that have only a time of receipt to the clock of the stamps, or of /clock."""
    receipts = _receipts(clocks, options)
    stamped = [t for t in receipts if clocks[t].column is not receipts[t].column]
    references = [
        Reference.of(table, _times(table, receipts[table]), _times(table, clocks[table]))
        for table in stamped
    ]
    references = [reference for reference in references if len(reference.shown)]
    used = [reference for reference in references if log.may_need(reference.table)] or references
    # The topic whose stamps are freshest on receipt shows the robot's clock best.
    freshest = max(used, key=Reference.lead_over, default=None)
    simulated = _simulated_time(clocks) if stamped or not options.time else None
    if simulated and not (freshest and abs(freshest.lead_over(simulated)) > DISAGREEMENT):
        freshest = simulated
    if freshest is None:
        return
    apart = {r.table: r for r in references if abs(r.lead_over(freshest)) > DISAGREEMENT}
    for table, reference in apart.items():
        if log.may_need(table) and not {table, freshest.table} & given:
            lag = -reference.lead_over(freshest)
            raise UserError(
                f"The stamps of {table.origin} are {lag:.3g} s behind those of "
                f"{freshest.table.origin}. If they come from two clocks, give --clock-offset "
                f"{table.group}={lag:.3g}; if its messages are that late, give {table.group}=0."
            )
    agree = not freshest.drifts and -LATENCY <= freshest.lead_over() <= LATENCY / 10
    how = "drifts from" if freshest.drifts else f"is {freshest.lead_over():+.3g} s from"
    for table, receipt in receipts.items():
        is_astray = table in apart and not log.may_need(table)
        if table not in given and (is_astray or (table not in stamped and not agree)):
            clocks[table] = clocks[table].changed(table, freshest.convert(_times(table, receipt)))
            remark = f"Moved to the clock of '{freshest.table.group}', which {how} the recorder's"
            notes.add(remark, table.origin)


def _receipts(clocks: dict[Table, Clock], options: ReadOptions) -> dict[Table, Clock]:
    """The recorder's clock in each table: of a bag, or of topics that were echoed to files."""
    if len(clocks) < 2:
        return {}
    if any(table.received for table in clocks):
        return {table: Clock(table.received, 1.0) for table in clocks if table.received}
    try:
        columns = {table: time_column(table, ()) for table in clocks if options.time}
        if len({column.name if column else None for column in columns.values()}) > 1:
            return {}
        return {t: clock_of(t, column, options, Notes()) for t, column in columns.items() if column}
    except UserError:  # then --time was given to settle that
        return {}


def _simulated_time(clocks: dict[Table, Clock]) -> Reference | None:
    for table in clocks:
        ticks = [column for column in table.columns if column.name == "clock"]
        if table.group == "clock" and table.received and ticks and table.rows > 1:
            return Reference.of(table, table.received.read(), ticks[0].read())
    return None
