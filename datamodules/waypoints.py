"""Reads the points of a user's path from a table of x and y, with a time or a speed."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..core.errors import UserError, require
from .logs.clocks import clock_of
from .logs.names import SECONDS, key
from .logs.notes import Notes, some
from .logs.options import ReadOptions
from .logs.single import opened
from .logs.table import Column, Table
from .logs.times import time_column

METRES = {"m": 1.0, "cm": 0.01, "mm": 0.001, "km": 1000.0, "ft": 0.3048}
METRES_A_SECOND = {
    **dict.fromkeys(["m/s", "mps"], 1.0),
    **dict.fromkeys(["km/h", "kph", "kmh"], 1 / 3.6),
    "mph": 0.44704,
}
# Patterns for a column's name, in the order of preference. `{}` is the axis.
POSITION = ("{}", "(.*_)?(pos|position|pose|point|translation)_{}")
VELOCITY = ("(.*_)?v_?{}", "(.*_)?(vel|velocity|linear)_{}")
SPEED = ("speed", "v", "velocity", "(target|ref|ground|gps)_speed")
LATITUDE = ("(.*_)?lat(itude)?",)

MOST_POINTS = 1_000_000
SMALLEST_SPAN = 1.0  # m; a degree of latitude is 111 km
LIKELY_SPEEDS = (0.05, 150.0)  # m/s; beyond them, a unit is off by a thousand
PROJECT = "Project latitude and longitude to metres, and save a CSV file of x, y and time."


@dataclass(frozen=True)
class Waypoints:
    """A file's rows in m and s. It has either `times` or `speeds`."""

    points: np.ndarray  # (N, 2)
    times: np.ndarray | None
    speeds: np.ndarray | None
    place: Callable[[int], str]
    """The file and line of a row, for messages."""


def read_waypoints(file: Path) -> Waypoints:
    """Read a path's file, and refuse one whose numbers cannot be in the units that it implies."""
    with file.open("rb") as stream:
        require(b"<gpx" not in stream.read(4096), f"{file} seems to be a GPX track. {PROJECT}")
    notes = Notes()
    with opened(file, notes, "Save it as plain CSV of x, y, and time or speed.") as log:
        table = log.tables[0]
        for line in notes.lines():
            require("broken last line" not in line, f"{line}. A path needs it: mend that line.")
        require(table.rows > 1, f"{file} has only one point. A path needs two or more.")
        require(table.rows <= MOST_POINTS, f"{file} has over {MOST_POINTS:,} rows. Thin them out.")
        points, in_stated_units = _points(table)
        lines = table.lines.read() if table.lines else np.arange(table.rows)
        word = "line" if table.lines else "row"

        def place(row: int) -> str:
            return f"{file}, {word} {lines[row]:.0f}"

        clock = time_column(table, ())
        if clock is None:
            return Waypoints(points, None, _speeds(table), place)
        times = _times(table, clock)
        if not (in_stated_units and (clock.is_date or _unit(clock, SECONDS))):
            _check_pace(file, points, times)
        return Waypoints(points, times, None, place)


def _points(table: Table) -> tuple[np.ndarray, bool]:
    """Positions (N, 2) in m, and whether the header states their unit."""
    x, y = (_find(table, POSITION, axis) for axis in "xy")
    if x is None or y is None:
        require(not _find(table, LATITUDE), f"{table.origin} has no x and y. {PROJECT}")
        raise _missing(table, "y" if x else "x")
    points = np.stack([_values(table, column, METRES) for column in (x, y)], axis=1)
    span, stated = np.ptp(points, axis=0).max(), bool(_unit(x, METRES))
    require(span > 0, f"{table.origin} never moves. Check its x and y.")
    require(
        stated or span >= SMALLEST_SPAN or np.abs(points).max() > 360,
        f"{table.origin} spans only {span:.2g} m, so x and y seem to be in degrees. {PROJECT} "
        "If they are metres, name them 'x (m)' and 'y (m)'.",
    )
    return points, stated


def _speeds(table: Table) -> np.ndarray:
    """In m/s. Alone, vx is the speed; beside vy, it is one component of the velocity."""
    if speed := _find(table, SPEED):
        return _values(table, speed, METRES_A_SECOND)
    vx, vy = (_find(table, VELOCITY, axis) for axis in "xy")
    if vx is None:
        raise _missing(table, "speed")
    along = _values(table, vx, METRES_A_SECOND)
    return np.hypot(along, _values(table, vy, METRES_A_SECOND)) if vy else along


def _times(table: Table, clock: Column) -> np.ndarray:
    """From 0, in s. Waypoints may lie seconds apart, so small plain numbers are seconds."""
    ticks = _numbers(table, clock)
    for row in np.flatnonzero(np.diff(ticks) <= 0)[:1]:
        raise UserError(f"{table.place(row + 1)}: time does not advance. Mend that row.")
    plain = not _unit(clock, SECONDS) and np.abs(ticks).max() < 1e8
    options = ReadOptions(time_unit="s" if plain else None)
    return (ticks - ticks[0]) * clock_of(table, clock, options, Notes()).scale


def _check_pace(file: Path, points: np.ndarray, times: np.ndarray) -> None:
    # The speed at which half of the distance is covered, which waits and jumps leave alone.
    steps = np.linalg.norm(np.diff(points, axis=0), axis=1)
    speed = np.quantile(steps / np.diff(times), 0.5, weights=steps, method="inverted_cdf")
    require(
        LIKELY_SPEEDS[0] <= speed <= LIKELY_SPEEDS[1],
        f"{file} moves at {speed:.2g} m/s. Check its units, and state them in its header, "
        "as in 'x (mm),y (mm),time (ms)'.",
    )


def _find(table: Table, patterns: tuple[str, ...], axis: str = "") -> Column | None:
    """The column whose name, without a unit at its end, fits the earliest pattern."""
    units = "|".join(map(key, METRES | METRES_A_SECOND))
    for pattern in patterns:
        name = re.compile(f"{pattern.format(axis)}(_({units}))?")
        found = [column for column in table.columns if name.fullmatch(key(column.name))]
        require(
            len(found) < 2,
            f"{table.origin} has several columns for one value: "
            f"{some(column.name for column in found)}. Keep one of them.",
        )
        if found:
            return found[0]
    return None


def _missing(table: Table, name: str) -> UserError:
    return UserError(
        f"{table.origin} has no column '{name}'. Its first line must name x, y, and time or speed."
    )


def _unit(column: Column, known: dict[str, float]) -> str:
    """The unit that a heading states, as `x (mm)` and `x_mm` do. Empty if it states none."""
    name = f"_{key(column.name)}"
    at_the_end = (unit for unit in known if name.endswith(f"_{key(unit)}"))
    return next(at_the_end, column.unit.lower())


def _values(table: Table, column: Column, known: dict[str, float]) -> np.ndarray:
    unit = _unit(column, known)
    fix = PROJECT if unit == "deg" else f"Use {', '.join(known)}."
    require(not unit or unit in known, f"{table.origin}: '{column.name}' is in {unit}. {fix}")
    return _numbers(table, column) * known.get(unit, 1.0)


def _numbers(table: Table, column: Column) -> np.ndarray:
    require(not column.fault, str(column.fault))
    if column.labels:
        raise UserError(
            f"{table.origin}: '{column.name}' holds text ({some(column.labels)}). "
            "Give plain numbers."
        )
    values = column.read()
    for row in np.flatnonzero(~(np.abs(values) < 1e20))[:1]:
        raise UserError(f"{table.place(row)}: '{column.name}' has no number. Mend that row.")
    return values
