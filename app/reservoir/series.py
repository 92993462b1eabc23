"""Reads a user's own series from any table that `nrd import` can read."""

import re
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from ...core.console import notice
from ...core.errors import UserError, require
from ...datamodules.logs.clocks import time_column
from ...datamodules.logs.delimited import TextOptions
from ...datamodules.logs.log import Log, check_readable, read_log
from ...datamodules.logs.notes import Notes
from ...datamodules.logs.table import Column, Table

MOST_SAMPLES, MOST_COLUMNS = 200_000, 32
LARGEST_VALUE = 1e100  # its square is still finite
DAY = re.compile(r"\d{4}-\d\d(-\d\d)?")
GAP = 1.5  # times the usual step


def read_series(path: Path, wanted: list[str]) -> np.ndarray:
    """(samples, columns), oldest first, and taken to be evenly spaced."""
    require(path.is_file(), f"The series {path} does not exist. Check --task.")
    notes = Notes()
    with TemporaryDirectory() as scratch:
        try:
            log = read_log(path, str(path), Path(scratch), TextOptions(), notes)
        except UserError as error:  # without its advice on the options of `nrd import`
            problem = re.sub(
                r"\. [^.]*--[a-z].*", ". Mend it, or save it as plain CSV.", str(error)
            )
            raise UserError(problem) from None
        first = log.tables[0]
        on_one_line = first.rows == 1 and not first.has_names
        series = _one_line(first) if on_one_line else _columns(log, wanted, notes)
    notice("\n".join([f"{path}: {len(series):,} samples", *notes.lines()]))
    return series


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
    for column in table.columns:
        if column.labels and all(map(DAY.fullmatch, column.labels)):
            days = np.array(list(column.labels)).argsort().argsort()  # by code, each one's rank
            clocks.append(replace(table.blank_column(), name=column.name))
            clocks[-1].append(days[np.nan_to_num(column.read()).astype(int)])
    # In a file of one column, an empty line is a missing sample.
    clock = next(iter(clocks), table.lines if len(table.columns) == 1 else None)
    return series[:: _direction(clock, table, notes)] if clock and table.rows > 1 else series


def _is_clock(column: Column, table: Table) -> bool:
    """Named like time, or counting evenly as an index or a year does."""
    steps = np.diff(column.read())
    counts = len(steps) and steps[0] and np.allclose(steps, steps[0], rtol=0.01, atol=0)
    return bool(counts or column.is_date or time_column(replace(table, columns=[column]), ()))


def _direction(clock: Column, table: Table, notes: Notes) -> int:
    """-1 if the newest sample comes first."""
    steps = np.diff(clock.read())
    usual = np.nanmedian(steps)
    for row in np.flatnonzero(steps * usual < 0)[:1]:
        raise UserError(f"{table.place(row + 1)}: '{clock.name}' is out of order. Sort by it.")
    for row in np.flatnonzero(np.abs(steps) > GAP * abs(usual))[:1]:
        notes.add("Samples are missing, and the series is joined up", table.place(row + 1))
    notes.add("The newest sample comes first, so it is read backwards", table.origin, usual < 0)
    return -1 if usual < 0 else 1
