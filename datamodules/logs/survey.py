"""What a log holds, before any column has a role."""

import numpy as np

from ...core.console import duration
from ...core.errors import UserError
from .clocks import clock_of
from .dropouts import Commands, find_dropouts
from .log import Log
from .notes import Notes, some
from .options import ReadOptions
from .signals import Signal, round_rate
from .table import Column, Table
from .times import time_column
from .wraps import count_wraps, wrapping_bits

HEADER = ["column", "unit", "values", "min", "mean", "max"]


def describe_time(table: Table, notes: Notes) -> str:
    """The table's length and rate, as the end of a sentence; empty if it has no clear time."""
    notes.add("No header, so name the columns with --columns", table.origin, not table.has_names)
    try:
        if (column := time_column(table, ())) is None:
            notes.add("No time column (see --time and --rate)", table.origin, table.has_names)
            return ""
        times = clock_of(table, column, ReadOptions(), Notes()).read(range(table.rows))
    except UserError as error:
        notes.add("Time is not clear", str(error))
        return ""
    steps = np.diff(times[np.isfinite(times)])
    notes.add("Time goes back {} times", table.origin, (steps < 0).sum())
    notes.add("Time stands still {} times", table.origin, (steps == 0).sum())
    if not (steps > 0).any():
        return ""
    elapsed = np.append(0, steps[steps > 0].cumsum())
    ticks = Signal(elapsed, elapsed)
    notes.add("Time has {} gaps", table.origin, (steps > ticks.longest_step).sum())
    return f", {duration(elapsed[-1])} at {round_rate(ticks.rate()):g} Hz by '{column.name}'"


def survey_columns(log: Log, notes: Notes) -> list[list[str]]:
    """A row of `HEADER` for each column. What looks wrong goes to `notes`."""
    rows = []
    for column, name in log.names().items():
        values = column.read()
        values, figures = values[np.isfinite(values)], ["", "", ""]
        if column.labels:
            figures[-1] = f"text: {some(repr(label[:20]) for label in column.labels)}"
        elif len(values):
            figures = [f"{figure:.4g}" for figure in (values.min(), values.mean(), values.max())]
            notes.add("These columns never vary", name, values.min() == values.max())
            notes.add("These wrap like angles (see --angles)", name, count_wraps(values))
            notes.add("These wrap like integers (see --bits)", name, bool(wrapping_bits(values)))
        if column.labels is None:
            _note_dropouts(column, name, notes)
        notes.add("{} cells have no value", name, column.rows - column.filled)
        notes.add("Cannot be read", str(column.fault), bool(column.fault))
        rows.append([name, column.unit, str(column.filled), *figures])
    return rows


def _note_dropouts(column: Column, name: str, notes: Notes) -> None:
    """Name a dropout in a column that otherwise always moves, as a sensor's does."""
    signal = Signal.from_rows(np.arange(column.rows, dtype=float), column.read())
    spans = find_dropouts(signal, Commands(np.empty(0), np.empty(0))).spans
    spans = spans[np.isfinite(spans).all(1)]
    other_repeats = (np.diff(signal.values) == 0).sum() - np.diff(spans).sum()
    if len(spans) and other_repeats < len(signal) / 100:
        notes.add("These freeze or drop out", f"{name} from row {spans[0, 0] + 1:.0f}")
