"""Which column of a table holds its time, and in which unit."""

import re
from collections.abc import Sequence

import numpy as np

from ...core.errors import UserError, require
from .choice import matches
from .names import SECONDS, TIME_WORDS, standard_unit, words
from .notes import some
from .options import ReadOptions
from .table import Column, Table

NO_TIME = "none"
SHORT_NAMES = {"t", "ts"}
EPOCH = (6e8, 4e9)  # 1989 to 2096
PLAUSIBLE_STEPS = (2e-5, 0.249)
"""In s. An unmarked step of 0.5 is more often 2 kHz in ms than 2 Hz, and a tiny one is in days."""
LAST_WORD = re.compile(r"(.*?)[._]?([^\W_]+)")


def join_split_times(table: Table) -> None:
    """Make one column, `stamp`, of whole seconds and their fraction: `stamp.sec`, `stamp.nsec`."""
    parts: dict[str, dict[str, Column]] = {}
    for column in table.columns:
        match = LAST_WORD.fullmatch(column.name)
        if match and (unit := standard_unit(match[2])) in SECONDS and _holds_numbers(column):
            parts.setdefault(match[1], {})[unit] = column
    for stem, units in parts.items():
        whole = units.pop("s", None)
        if whole is None or len(units) != 1:
            continue
        [(unit, fraction)] = units.items()
        seconds, rest = whole.read(), fraction.read() * SECONDS[unit]
        name = stem if TIME_WORDS & {*words(stem)} else f"{stem}_time".lstrip("_")
        is_taken = any(column.name == name for column in table.columns)
        if not (is_taken or (seconds % 1 > 0).any() or ((rest < 0) | (rest >= 1)).any()):
            joined = table.add(f"{name} (s)")
            joined.aliases = [whole.name, fraction.name]
            joined.append(seconds + rest)
            table.columns.remove(whole)
            table.columns.remove(fraction)


def _holds_numbers(column: Column) -> bool:
    return bool(column.filled and column.labels is None and not column.fault)


def named_times(table: Table, wanted: Sequence[str]) -> list[Column]:
    """The columns that the first fitting name of `--time` means."""
    return next(filter(None, (matches(table.columns, name) for name in wanted)), [])


def time_column(table: Table, wanted: Sequence[str]) -> Column | None:
    """The column that `--time` names, or else the one that looks like time."""
    if NO_TIME in wanted:
        return None
    found = named_times(table, wanted)
    if not found and table.received:
        return table.received
    if not found:
        filled = [column for column in table.columns if column.filled]
        found = (
            [column for column in filled if is_named_as_time(column) and advances(column)]
            or [column for column in filled if column.is_date and advances(column)]
            or [column for column in filled if _may_be_time(column)]
        )
    require(
        len(found) < 2,
        f"{table.origin} has several columns that could be its time: "
        f"{some(column.name for column in found)}. Choose one with --time.",
    )
    return found[0] if found else None


def is_named_as_time(column: Column) -> bool:
    *stem, last = words(column.name) or [""]
    bare = "_".join(stem if stem and standard_unit(last) in SECONDS else [*stem, last])
    return bare in TIME_WORDS | SHORT_NAMES


def _may_be_time(column: Column) -> bool:
    """Named like `sim_time` or `millis`, and running forwards, as `cycle_time` does not."""
    if not (TIME_WORDS & {*words(column.name)} or standard_unit(column.name) in SECONDS):
        return False
    rises = np.diff(first_values(column), prepend=-np.inf) > 0
    return advances(column) and bool(rises.mean() > 0.8)


def advances(column: Column) -> bool:
    """Whether it can be a clock. A step, written once or measured in each row, is none."""
    values = first_values(column)
    if column.rows < 2 or not _holds_numbers(column) or not len(values):
        return True  # what is wrong is said elsewhere
    steps = np.diff(values)
    if not steps.any():
        return False
    moves = steps[steps != 0]
    wavers = len(moves) > 20 and 0.3 < np.mean(moves < 0) < 0.7
    return not (wavers and np.ptp(np.quantile(values, [0.05, 0.95])) < 10 * np.median(abs(moves)))


def why_no_clock(column: Column) -> str:
    """What to tell of a column that does not advance."""
    step = float(np.median(first_values(column)))
    scale = SECONDS.get(column.unit, 1.0)
    rate = f"--rate {1 / (step * scale):.4g}" if 0 < step * scale <= 1 else "--rate"
    return (
        f"'{column.name}' stays at {step:g}, so it is no clock. "
        f"If rows come at a steady step, give {rate} and no --time."
    )


def first_values(column: Column) -> np.ndarray:
    values = column.read(range(min(column.rows, 100_000)))
    return values[np.isfinite(values)]


def time_unit(table: Table, column: Column, options: ReadOptions) -> str:
    """What the column counts: a key of `SECONDS`."""
    if column.is_date or column is table.received or (table.received and column.unit == "s"):
        return "s"
    last_word = (words(column.name) or [""])[-1].removeprefix("time")
    if (stated := options.time_unit or column.unit or standard_unit(last_word)) in SECONDS:
        return stated
    values = first_values(column)
    steps = np.diff(values)
    if not (steps > 0).any():
        return "s"
    # Rows that share a time, as those of several sensors do, say nothing of its unit.
    step = float(np.median(steps[steps > 0]))
    mean_step = step * np.mean(steps > 0)
    for unit, scale in SECONDS.items():
        # Microseconds since boot can be as large as epoch seconds, but their steps give them away.
        if EPOCH[0] < values[0] * scale < EPOCH[1] and mean_step * scale <= 10:
            return unit
    if not column.unit:
        if PLAUSIBLE_STEPS[0] < step < PLAUSIBLE_STEPS[1]:
            return "s"
        for unit, scale in SECONDS.items():
            if options.rate and 0.9 < step * scale * options.rate < 1.1:
                return unit
    rates = "" if column.unit else f": {1 / step:.4g} Hz in s, or {1000 / step:.4g} Hz in ms"
    raise UserError(
        f"{table.origin}: '{column.name}' advances by {step:g} {column.unit or 'units'} a row"
        f"{rates}. Say what it counts with --time-unit {'|'.join(SECONDS)}, or give --time none "
        "and --rate."
    )
