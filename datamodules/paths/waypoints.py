"""Reads the points of a user's path, with any times or speeds, from a table or a GPX file."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ...core.errors import UserError, require
from ..logs.clocks import clock_of
from ..logs.names import SECONDS, key
from ..logs.notes import Notes, some
from ..logs.options import ReadOptions
from ..logs.single import opened
from ..logs.table import Column, Table
from ..logs.times import time_column
from .earth import LocalPlane
from .gpx import is_gpx, read_gpx
from .traces import pace

METRES = {"m": 1.0, "cm": 0.01, "mm": 0.001, "km": 1000.0, "ft": 0.3048}
METRES_A_SECOND = {
    **dict.fromkeys(["m/s", "mps"], 1.0),
    **dict.fromkeys(["km/h", "kph", "kmh"], 1 / 3.6),
    "mph": 0.44704,
}
DEGREES = dict.fromkeys(["deg", "degrees"], 1.0) | {"rad": 180 / np.pi}
# Patterns for a column's name, in the order of preference. `{}` is the axis.
POSITION = ("{}", "(.*_)?(pos|position|pose|point|translation)_{}")
VELOCITY = ("(.*_)?v_?{}", "(.*_)?(vel|velocity|linear)_{}")
SPEED = ("speed", "v", "velocity", "(target|ref|ground|gps)_speed")
HEIGHT = (*POSITION, "alt(itude)?", "ele(vation)?", "height", ".*_(alt(itude)?|height)")
LATITUDE = ("lat(itude)?", ".*_lat(itude)?")
LONGITUDE = ("(lon|lng|long|longitude)", ".*_(lon|lng|long|longitude)")

MOST_POINTS = 1_000_000
SMALLEST_SPAN = 1.0  # m; a degree of latitude is 111 km
LONGEST_STEP = 100_000.0  # m between two places; a receiver without a fix writes 0, 0
LIKELY_SPEEDS = (0.05, 150.0)  # m/s; beyond them, a unit is off by a thousand
RENAME = "If they are longitude and latitude, name them 'lon' and 'lat'."


@dataclass(frozen=True)
class Waypoints:
    """A file's rows, each array (N,). Times are in s from 0, and speeds in m/s."""

    file: Path
    points: np.ndarray
    heights: np.ndarray
    """In m. They are 0 unless the file has some, and was read as a path in space."""
    times: np.ndarray | None
    speeds: np.ndarray | None
    plane: LocalPlane | None
    """That of the points, if the file has latitude and longitude."""
    row_word: str
    row_numbers: np.ndarray

    def row_name(self, row: int) -> str:
        """A row as the file's reader counts it, such as `line 4`."""
        return f"{self.row_word} {self.row_numbers[row]:.0f}"

    def place(self, row: int) -> str:
        """The file and the row, for messages."""
        return f"{self.file}, {self.row_name(row)}"


def read_waypoints(file: Path, in_space: bool = False) -> Waypoints:
    """Read a path's file, and refuse one whose numbers cannot be in the units that it implies."""
    return (_from_gpx if is_gpx(file) else _from_table)(file, in_space)


def _from_gpx(file: Path, in_space: bool) -> Waypoints:
    latitudes, longitudes, heights, times = read_gpx(file)
    _check_count(file, len(latitudes))
    points, plane = _projected(latitudes, longitudes, lambda row: f"{file}, point {row + 1}")
    if not in_space or np.isnan(heights).all():
        heights = np.zeros(len(points))
    for row in np.flatnonzero(~np.isfinite(heights))[:1]:
        raise UserError(f"{file}, point {row + 1} has no elevation. Give all points one, or none.")
    _check_moves(file, points, heights)
    return Waypoints(file, points, heights, times, None, plane, "point", 1 + np.arange(len(points)))


def _from_table(file: Path, in_space: bool) -> Waypoints:
    notes = Notes()
    with opened(file, notes, "Save it as plain CSV of x, y, and any time or speed.") as log:
        table = log.tables[0]
        for line in notes.lines():
            require("broken last line" not in line, f"{line}. A path needs it: mend that line.")
        _check_count(file, table.rows)
        z = _find(table, HEIGHT, "z") if in_space else None
        heights = _values(table, z, METRES) if z else np.zeros(table.rows)
        points, plane, in_stated_units = _points(table, heights)
        rows = ("line", table.lines.read()) if table.lines else ("row", np.arange(table.rows))
        clock = time_column(table, ())
        if clock is None:
            return Waypoints(file, points, heights, None, _speeds(table, bool(z)), plane, *rows)
        times = _times(table, clock)
        if not (in_stated_units and (clock.is_date or _unit(clock, SECONDS))):
            reach = np.abs(points - points[0])
            _check_pace(
                file, reach + 1j * heights if np.ptp(heights) > reach.max() else points, times
            )
        return Waypoints(file, points, heights, times, None, plane, *rows)


def _points(table: Table, heights: np.ndarray) -> tuple[np.ndarray, LocalPlane | None, bool]:
    """The positions, their plane if they are on the Earth, and whether their unit is stated."""
    x, y = (_find(table, POSITION, axis) for axis in "xy")
    if x and y:
        points = _values(table, x, METRES) + 1j * _values(table, y, METRES)
        _check_moves(table.origin, points, heights)
        span, stated = max(np.ptp(points.real), np.ptp(points.imag)), bool(_unit(x, METRES))
        is_climb = heights.any() and (not span or np.abs(points).max() < SMALLEST_SPAN)
        if stated or is_climb or span >= SMALLEST_SPAN or np.abs(points).max() > 360:
            return points, None, stated
    latitude, longitude = _find(table, LATITUDE), _find(table, LONGITUDE)
    if latitude and longitude:
        degrees = (_values(table, column, DEGREES) for column in (latitude, longitude))
        points, plane = _projected(next(degrees), next(degrees), table.place)
        _check_moves(table.origin, points, heights)
        return points, plane, True
    if x and y:
        raise UserError(
            f"{table.origin} spans only {span:.2g} m, so x and y seem to be in degrees. {RENAME} "
            "If they are metres, name them 'x (m)' and 'y (m)'."
        )
    missing = "y" if x else "lon" if latitude else "lat" if longitude else "x"
    raise UserError(
        f"{table.origin} has no column '{missing}'. "
        "Its first line must name x and y, or lat and lon."
    )


def _projected(
    latitudes: np.ndarray, longitudes: np.ndarray, place: Callable[[int], str]
) -> tuple[np.ndarray, LocalPlane]:
    """Degrees as positions in the plane about the first of them."""
    for row in np.flatnonzero(~((np.abs(latitudes) <= 90) & (np.abs(longitudes) <= 360)))[:1]:
        raise UserError(
            f"{place(row)}: latitude {latitudes[row]:.10g} and longitude {longitudes[row]:.10g} "
            "are no place on Earth. Give both in decimal degrees, as in 45.1234567."
        )
    plane = LocalPlane(float(latitudes[0]), float(longitudes[0]))
    with np.errstate(invalid="ignore"):  # the far side of the Earth is not in the plane
        points = plane.metres(latitudes, longitudes)
        jumps = ~(np.abs(np.diff(points)) < LONGEST_STEP)
    for row in np.flatnonzero(jumps)[:1]:
        raise UserError(
            f"{place(row + 1)} is over {LONGEST_STEP / 1000:g} km from the point before it. "
            "Delete the points that the receiver wrote without a fix."
        )
    return points, plane


def _check_count(file: Path, count: int) -> None:
    require(
        count > 1, f"{file} has {'only one' if count else 'no'} point. A path needs two or more."
    )
    require(count <= MOST_POINTS, f"{file} has over {MOST_POINTS:,} points. Thin them out.")


def _check_moves(file: Path | str, points: np.ndarray, heights: np.ndarray) -> None:
    moves = (points != points[0]).any() or np.ptp(heights)
    require(moves, f"{file} never moves. Check its positions.")


def _speeds(table: Table, has_heights: bool) -> np.ndarray | None:
    """In m/s. Alone, vx is the speed; beside vy, it is one component of the velocity."""
    if speed := _find(table, SPEED):
        return _values(table, speed, METRES_A_SECOND)
    vx, *others = (_find(table, VELOCITY, axis) for axis in ("xyz" if has_heights else "xy"))
    if vx is None:
        return None
    parts = [_values(table, each, METRES_A_SECOND) for each in (vx, *others) if each]
    return np.linalg.norm(parts, axis=0) if parts[1:] else parts[0]


def _times(table: Table, clock: Column) -> np.ndarray:
    """From 0, in s. Waypoints may lie seconds apart, so small plain numbers are seconds."""
    ticks = _numbers(table, clock)
    for row in np.flatnonzero(np.diff(ticks) <= 0)[:1]:
        raise UserError(f"{table.place(row + 1)}: time does not advance. Mend that row.")
    plain = not _unit(clock, SECONDS) and np.abs(ticks).max() < 1e8
    options = ReadOptions(time_unit="s" if plain else None)
    return (ticks - ticks[0]) * clock_of(table, clock, options, Notes()).scale


def _check_pace(file: Path, points: np.ndarray, times: np.ndarray) -> None:
    speed = pace(times, points)
    require(
        LIKELY_SPEEDS[0] <= speed <= LIKELY_SPEEDS[1],
        f"{file} moves at {speed:.2g} m/s. Check its units, and state them in its header, "
        "as in 'x (mm),y (mm),time (ms)'.",
    )


def _find(table: Table, patterns: tuple[str, ...], axis: str = "") -> Column | None:
    """The column whose name, without a unit at its end, fits the earliest pattern."""
    units = "|".join(map(key, METRES | METRES_A_SECOND | DEGREES))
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


def _unit(column: Column, known: dict[str, float]) -> str:
    """The unit that a heading states, as `x (mm)` and `x_mm` do. Empty if it states none."""
    name = f"_{key(column.name)}"
    at_the_end = (unit for unit in known if name.endswith(f"_{key(unit)}"))
    return next(at_the_end, column.unit.lower())


def _values(table: Table, column: Column, known: dict[str, float]) -> np.ndarray:
    unit = _unit(column, known)
    fix = RENAME if unit == "deg" else f"Use {', '.join(known)}."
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
