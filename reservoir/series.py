"""Reads a user's own series from any table that `nrd import` can read."""

import re
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..core.console import notice
from ..core.errors import UserError, require
from ..datamodules.logs.log import Log, check_readable
from ..datamodules.logs.notes import Notes
from ..datamodules.logs.single import opened
from ..datamodules.logs.table import Column, Table
from ..datamodules.logs.times import time_column
from .settings import DataSettings

FEWEST_SCORED = 20
MOST_SAMPLES, MOST_COLUMNS = 200_000, 32
LARGEST_VALUE = 1e100  # its square is still finite
DAY = re.compile(r"\d{4}-\d\d(-\d\d)?")
GAP = 1.5  # times the usual step


class Series(NamedTuple):
    samples: np.ndarray  # (T, columns), oldest first
    notes: list[str]
    """On how its file was read."""


def usable_series(path: Path, data: DataSettings) -> Series:
    """Read a series, and refuse one that cannot be forecast and scored."""
    series, notes = read_series(path, data.columns)
    needed = data.washout + data.lag + 5 * (data.lag + FEWEST_SCORED)
    require(
        len(series) >= needed,
        f"{path} has {len(series)} samples, and needs {needed}. Lower data.washout or data.lag.",
    )
    require(np.ptp(series, axis=0).any(), f"Nothing varies in {path}. Check data.columns.")
    targets = series[data.washout + data.lag :]
    parts = split_in_time(len(series), data.lag, data.washout)
    require(
        all(np.ptp(targets[rows], axis=0).any() for rows in parts),
        f"{path} stands still throughout the part that trains, validates or tests. Trim it.",
    )
    notice("\n".join([f"{path}: {len(series):,} samples", *notes]))
    return Series(series, notes)


def split_in_time(samples: int, lag: int, washout: int) -> list[np.ndarray]:
    """The examples that train, validate and test: 60, 20 and 20%, with `lag` left out between."""
    count = samples - washout - lag
    train, validation, test = np.split(np.arange(count), [count * 3 // 5, count * 4 // 5])
    return [train[:-lag], validation[:-lag], test]


def read_series(path: Path, wanted: list[str]) -> Series:
    """Read the `wanted` columns of a table, or else all that hold numbers and are no clock."""
    require(path.is_file(), f"The series {path} does not exist. Check --task.")
    notes = Notes()
    with opened(path, notes, "Mend it, or save it as plain CSV.") as log:
        first = log.tables[0]
        on_one_line = first.rows == 1 and not first.has_names
        series = _one_line(first) if on_one_line else _columns(log, wanted, notes)
    return Series(series, [line.replace(str(path), path.name) for line in notes.lines()])


def _one_line(table: Table) -> np.ndarray:
    series = np.stack([c.read() if c.labels is None else [np.nan] for c in table.columns])
    for place in np.flatnonzero(~(np.abs(series) < LARGEST_VALUE))[:1]:
        raise UserError(f"{table.place(0)}: value {place + 1} is not usable. Fill the gap.")
    return series


def _columns(log: Log, wanted: list[str], notes: Notes) -> np.ndarray:
    columns = [log.need(name, "data.columns") for name in wanted]
    table = log.table_of(columns[0]) if columns else log.tables[0]
    require(
        table.rows <= MOST_SAMPLES,
        f"{table.origin} has {table.rows:,} samples. Cut it to {MOST_SAMPLES:,}.",
    )
    numeric = [column for column in table.columns if column.filled and not column.labels]
    clocks = [column for column in numeric if column not in columns and _is_clock(column, table)]
    columns = columns or [column for column in numeric if column not in clocks]
    require(columns, f"{table.origin} has no column of numbers besides its time. Check the file.")
    require(
        len(columns) <= MOST_COLUMNS,
        f"{table.origin} has {len(columns)} columns. Name at most {MOST_COLUMNS} with "
        "--data.columns=[a,b].",
    )
    for column in columns:
        check_readable(column, table, "data.columns")
        require(column in table.columns, f"{log.name} has data.columns in several tables. Use one.")
        notes.add(f"Forecasting '{column.name}'", table.origin)
    series = np.stack([column.read() for column in columns], axis=1)
    for row, index in np.argwhere(~(np.abs(series) < LARGEST_VALUE))[:1]:
        raise UserError(
            f"{table.place(row)}: '{columns[index].name}' has no usable value. Fill the gap, "
            "or name other columns with --data.columns=[a,b]."
        )
    clocks += filter(None, (_days(column, table) for column in table.columns))
    # In a file of one column, an empty line is a missing sample.
    clock = next(iter(clocks), table.lines if len(table.columns) == 1 else None)
    return series[:: _direction(clock, table, notes)] if clock and table.rows > 1 else series


def _days(column: Column, table: Table) -> Column | None:
    """For a column whose texts are mostly ISO days or months, each row's rank among them."""
    texts = list(column.labels or ())
    is_day = [bool(DAY.fullmatch(text)) for text in texts]
    if 2 * sum(is_day) <= len(texts):
        return None
    ranks = np.append(np.where(is_day, np.argsort(texts).argsort(), np.nan), np.nan)
    days = replace(table.blank_column(), name=column.name)
    days.append(ranks[np.nan_to_num(column.read(), nan=-1).astype(int)])
    return days


def _is_clock(column: Column, table: Table) -> bool:
    """Named like time, or counting evenly as an index or a year does."""
    steps = np.diff(column.read())
    counts = len(steps) and steps[0] and np.allclose(steps, steps[0], rtol=0.01, atol=0)
    return bool(counts or column.is_date or time_column(replace(table, columns=[column]), ()))


def _direction(clock: Column, table: Table, notes: Notes) -> int:
    """-1 if the newest sample comes first."""
    times = clock.read()
    for row in np.flatnonzero(np.isnan(times))[:1]:  # as a spreadsheet's row of totals has none
        raise UserError(f"{table.place(row)}: '{clock.name}' is no time. Mend or delete that row.")
    steps = np.diff(times)
    usual = np.median(steps[steps != 0]) if steps.any() else 0
    for row in np.flatnonzero(steps * usual < 0)[:1]:
        raise UserError(f"{table.place(row + 1)}: '{clock.name}' is out of order. Sort by it.")
    gaps, repeats = np.abs(steps) > GAP * abs(usual), steps == 0
    for row in np.flatnonzero(gaps)[:1]:
        notes.add("Joined up over {} gaps, from", table.place(row + 1), gaps.sum())
    for row in np.flatnonzero(repeats)[:1]:
        notes.add("{} rows repeat a time, from", table.place(row + 1), repeats.sum())
    notes.add("The newest sample comes first, so it is read backwards", table.origin, usual < 0)
    return -1 if usual < 0 else 1
