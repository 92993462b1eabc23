"""Each table's time, in seconds. Tables without one join another by row."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...core.errors import UserError, require
from .log import Log, check_readable, matches
from .names import SECONDS, standard_unit, words
from .notes import Notes, some
from .options import ReadOptions
from .table import Column, Table

TIME_WORDS = {"time", "timestamp", "stamp", "datetime", "timeus", "timems"}
SHORT_NAMES = {"t", "ts"}
EPOCH = (6e8, 4e9)  # 1989 to 2096
NO_TIME = "none"


@dataclass(frozen=True)
class Clock:
    column: Column | None
    """Without one, the row's number stands in."""
    scale: float

    def read(self, rows: range) -> np.ndarray:
        ticks = self.column.read(rows) if self.column else np.arange(rows.start, rows.stop)
        return ticks * self.scale


def TimeOptions(columns=(), unit=None, rate=None):  # until its callers have moved
    return ReadOptions(time=list(columns), time_unit=unit, rate=rate)


def set_clocks(log: Log, options: ReadOptions, notes: Notes) -> dict[Table, Clock]:
    """Leaves `log` with only tables that have a clock."""
    columns = {table: time_column(table, options.time_columns) for table in log.tables}
    timed = {table: column for table, column in columns.items() if column}
    for wanted in options.time_columns if NO_TIME not in options.time_columns else []:
        if not any(
            matches(table.columns, name) for table in timed for name in options.time_columns
        ):
            log.need(wanted, "--time")
    clocks = {table: clock_of(table, column, options, notes) for table, column in timed.items()}
    if not clocks:
        longest = max(log.tables, key=lambda table: table.rows)
        names = "with --time" if longest.has_names else "and the others with --columns"
        if options.rate is None:
            raise UserError(
                f"{log.name} has no column that looks like time. Name it {names}, "
                "or give the rate of the rows with --rate."
            )
        notes.add(f"No time column, so rows are taken to come at {options.rate:g} Hz", log.name)
        clocks = {longest: Clock(None, 1 / options.rate)}
    for table in (table for table in log.tables if table not in clocks):
        _join_by_row(table, list(clocks), notes)
    log.tables = list(clocks)
    return clocks


def time_column(table: Table, wanted: Sequence[str]) -> Column | None:
    if NO_TIME in wanted:
        return None
    found = next(filter(None, (matches(table.columns, name) for name in wanted)), [])
    if not found and table.received:
        return table.received
    if not found:
        filled = [column for column in table.columns if column.filled]
        found = (
            [column for column in filled if _bare_name(column) in TIME_WORDS | SHORT_NAMES]
            or [column for column in filled if column.is_date]
            or [column for column in filled if _may_be_time(column)]
        )
    require(
        len(found) < 2,
        f"{table.origin} has several columns that could be its time: "
        f"{some(column.name for column in found)}. Choose one with --time.",
    )
    return found[0] if found else None


def _bare_name(column: Column) -> str:
    *stem, last = words(column.name) or [""]
    return "_".join(stem if stem and standard_unit(last) in SECONDS else [*stem, last])


def _may_be_time(column: Column) -> bool:
    """Named like `sim_time` or `millis`, and running forwards, as `cycle_time` does not."""
    named = TIME_WORDS & {*words(column.name)} or standard_unit(column.name) in SECONDS
    return bool(named and np.mean(np.diff(_first_values(column), prepend=-np.inf) > 0) > 0.8)


def _first_values(column: Column) -> np.ndarray:
    values = column.read(range(min(column.rows, 100_000)))
    return values[np.isfinite(values)]


def clock_of(table: Table, column: Column, options: ReadOptions, notes: Notes) -> Clock:
    check_readable(column, table, "--time")
    unit = (
        "s"
        if column.is_date or table.received
        else options.time_unit or _unit(table, column, options)
    )
    if not table.received:
        form = "as dates" if column.is_date else f"in {unit}"
        notes.add(f"Time is '{column.name}', {form}", table.origin)
    return Clock(column, SECONDS[unit])


def _unit(table: Table, column: Column, options: ReadOptions) -> str:
    last_word = (words(column.name) or [""])[-1].removeprefix("time")
    if (stated := column.unit or standard_unit(last_word)) in SECONDS:
        return stated
    values = _first_values(column)
    steps = np.diff(values)
    step = float(np.median(steps[steps > 0])) if (steps > 0).any() else 0.0
    for unit, scale in SECONDS.items():
        # Microseconds since boot can be as large as epoch seconds, but their steps give them away.
        if len(values) and EPOCH[0] < values[0] * scale < EPOCH[1] and step * scale <= 10:
            return unit
    if step < 1 and not column.unit:
        return "s"
    for unit, scale in SECONDS.items():
        if options.rate and not column.unit and 0.9 < step * scale * options.rate < 1.1:
            return unit
    raise UserError(
        f"{table.origin}: '{column.name}' advances by {step:g} {column.unit or 'units'} a row. "
        f"Say what it counts with --time-unit {'|'.join(SECONDS)}, or give --time none and --rate."
    )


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
    partner.columns += table.columns
    partner.breaks += table.breaks
    if not table.has_names:
        partner.has_names, partner.origin = False, table.origin
