"""Checks that the rows of a table are one series: not several sensors in turn, on a fine clock."""

import shlex
from collections.abc import Iterable, Sequence

import numpy as np

from ...core.errors import UserError
from .clocks import Clock
from .filters import Filter
from .log import Log
from .names import INSTANCE_WORDS, words
from .notes import Notes, some
from .table import Column, Table

SAMPLE_ROWS = 20_000
MOST_INSTANCES = 32
FEWEST_TURNS = 10


def separate_instances(
    log: Log,
    clocks: dict[Table, Clock],
    used: Iterable[Column],
    filters: Sequence[Filter],
    notes: Notes,
) -> None:
    """Where sensors take turns in a table, keep the rows that `--keep` chooses, or else refuse.

    The other rows lose their time in `clocks`, so that every row keeps its number.
    """
    for condition in filters:
        column = log.need(condition.column, "--keep", text_too=True)
        table = log.table_of(column)
        values, times = column.read(), clocks[table].read(range(table.rows))
        if _take_turns(values[np.isfinite(times)]):
            kept = condition.holds(column, range(table.rows)) == 1
            if clocks[table].column is None:  # --rate is that of the rows that are left
                times = (kept.cumsum() - 1) * clocks[table].scale
            clocks[table] = clocks[table].changed(table, np.where(kept, times, np.nan))
            notes.add(f"Took the {{}} rows with {condition} alone", table.origin, kept.sum())
    signals = list(used)
    for table, clock in clocks.items():
        if own := [column for column in signals if column.table is table]:
            _check_one_sensor(table, clock, own)
            _check_resolution(table, clock, own)


def _take_turns(ids: np.ndarray) -> bool:
    """Whether a few values alternate, each at a steady pace."""
    ids = ids[np.isfinite(ids)]
    values = np.unique(ids)
    if not 1 < len(values) <= MOST_INSTANCES:
        return False
    steady = 0
    for value in values:
        gaps = np.diff(np.flatnonzero(ids == value))
        if len(gaps) >= FEWEST_TURNS and (usual := np.median(gaps)) > 1:
            steady += np.mean((gaps > 1) & (gaps < 2 * usual)) > 0.7
    return steady > 0


def _check_one_sensor(table: Table, clock: Clock, signals: list[Column]) -> None:
    timed = np.flatnonzero(np.isfinite(clock.read(range(table.rows))))
    if not len(timed):
        return
    # From the middle, since a second sensor may start late.
    start = max(int(timed[len(timed) // 2]) - SAMPLE_ROWS // 2, 0)
    rows = range(table.rows)[start : start + SAMPLE_ROWS]
    times = clock.read(rows)
    others = set(table.columns) - {*signals, clock.column}
    markers = [c for c in table.columns if c in others and c.filled and _take_turns(c.read(rows))]
    for marker in sorted(markers, key=lambda column: not _names_an_instance(column)):
        for signal in signals:
            ids, values = marker.read(rows), signal.read(rows)
            present = np.isfinite(times + ids + values)
            ids, values, moments = ids[present], values[present], times[present]
            if _take_turns(ids) and (
                _jumps_between(ids, values)
                or (_names_an_instance(marker) and not _is_even(moments))
            ):
                raise _blended(table, marker, signal, ids)


def _names_an_instance(column: Column) -> bool:
    return bool(INSTANCE_WORDS & {*words(column.name)[-1:]})


def _is_even(times: np.ndarray) -> bool:
    """Rows at even steps may come from one sensor, with a counter beside it."""
    short, long = np.quantile(np.diff(times), [0.1, 0.9])
    return bool(short > long / 2)


def _jumps_between(ids: np.ndarray, values: np.ndarray) -> bool:
    """Whether a sample is much nearer to the last one of its own id than to the row above."""
    order = ids.argsort(kind="stable")
    same = np.diff(ids[order]) == 0
    rows, last = order[1:][same], order[:-1][same]
    rows, last = rows[rows - last > 1], last[rows - last > 1]
    own, above = abs(values[rows] - values[last]), abs(values[rows] - values[rows - 1])
    return bool(np.median(above) > 2 * np.median(own) and np.median(own) + np.mean(own) > 0)


def _blended(table: Table, marker: Column, signal: Column, ids: np.ndarray) -> UserError:
    labels = list(marker.labels or [])
    names = [labels[int(id)] if labels else f"{id:.15g}" for id in np.unique(ids)]
    name = marker.full_name if table.received else marker.name
    return UserError(
        f"{table.origin}: the samples of '{signal.name}' come in turn from {len(names)} sources, "
        f"which '{marker.name}' tells apart ({some(names)}). "
        f"Choose one, as in --keep {shlex.quote(f'{name}=={names[0]}')}."
    )


def _check_resolution(table: Table, clock: Clock, signals: list[Column]) -> None:
    if clock.column is None:
        return
    times = clock.read(range(table.rows))
    for signal in signals:
        values = signal.read()
        present = np.isfinite(times) & np.isfinite(values)
        lost = (np.diff(times[present]) == 0) & (np.diff(values[present]) != 0)
        if lost.sum() > max(present.sum() / 3, 2):
            row = int(np.flatnonzero(present)[1:][lost][0])
            raise UserError(
                f"{table.place(row)}: the clock '{clock.column.name}' is too coarse. "
                f"{lost.sum():,} of {present.sum():,} rows repeat the time above them. Write it "
                "with more digits, or give --time none and --rate."
            )
