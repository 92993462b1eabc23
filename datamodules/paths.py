"""A user's path in the plane, from a CSV file of x and y with a time or a speed."""

from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from scipy.interpolate import (
    Akima1DInterpolator,
    CubicHermiteSpline,
    PchipInterpolator,
    PPoly,
    make_smoothing_spline,
)

from ..core.errors import UserError, require
from .logs.clocks import TimeOptions, clock_of, time_column
from .logs.delimited import TextOptions
from .logs.log import Log, read_log
from .logs.notes import Notes
from .logs.table import Column, Table

NAMES = {
    "x": ("x", "x_m", "pos_x", "pos_x_m"),
    "y": ("y", "y_m", "pos_y", "pos_y_m"),
    "speed": ("speed", "v", "velocity", "vx", "speed_mps", "v_mps", "vx_mps"),
}
METRES = {"": 1.0, "m": 1.0, "cm": 0.01, "mm": 0.001, "km": 1000.0, "ft": 0.3048}
METRES_A_SECOND = {"": 1.0, "m/s": 1.0, "km/h": 1 / 3.6, "kph": 1 / 3.6, "kmh": 1 / 3.6}
METRES_A_SECOND["mph"] = 0.44704
LARGEST_FILE = 100 << 20
MOST_STEPS = 1_000_000
ARC_SAMPLES = 20_000
SMOOTHING_S = 0.08  # rounded positions would otherwise show as jolts in the acceleration


def read_path(file: Path, dt: float) -> np.ndarray:
    """Positions (T, 2) in m, every `dt` seconds, on a smooth curve through the file's points."""
    require(file.stat().st_size <= LARGEST_FILE, f"{file} is over 100 MB. Thin its rows out.")
    with TemporaryDirectory() as scratch:
        log = read_log(file, str(file), Path(scratch), TextOptions(), Notes())
        table = log.tables[0]
        require(table.rows > 1, f"{file} has only one point. A path needs two or more.")
        points = np.stack([_values(log, axis, METRES) for axis in "xy"], axis=1)
        require(np.ptp(points, axis=0).any(), f"{file} never moves. Check its x and y.")
        # Shape and timing are kept apart: one spline through both would overshoot, or reverse.
        distances, position_at = _curve(points - points[0])
        if clock := time_column(table, ()):
            times = _whole(table, clock) * _seconds_per_tick(table, clock)
            for row in np.flatnonzero(np.diff(times) <= 0)[:1]:
                raise UserError(f"{table.place(row + 1)}: time does not advance. Mend that row.")
            covered = PchipInterpolator(times - times[0], distances)
        else:
            covered = _timed_by_speed(table, distances, _values(log, "speed", METRES_A_SECOND))
    seconds = covered.x[-1]
    require(
        2 <= seconds / dt + 1e-6 <= MOST_STEPS,
        f"{file} lasts {seconds:g} s. A path must last from {2 * dt:g} to {MOST_STEPS * dt:g} s. "
        "Check its units.",
    )
    grid = dt * np.arange(int(seconds / dt + 1e-6) + 1)
    return points[0] + _smoothed(grid, position_at(covered(grid)))


def _lengths(points: np.ndarray) -> np.ndarray:
    return np.append(0, np.linalg.norm(np.diff(points, axis=0), axis=1).cumsum())


def _curve(points: np.ndarray) -> tuple[np.ndarray, Callable[[np.ndarray], np.ndarray]]:
    """Each point's distance along a curve through them all, and the position at any distance."""
    chords = _lengths(points)
    knots, rows = np.unique(chords, return_index=True)
    spline = (Akima1DInterpolator if len(knots) > 2 else PchipInterpolator)(knots, points[rows])
    fine = np.union1d(knots, np.linspace(0, knots[-1], ARC_SAMPLES))
    arcs = _lengths(spline(fine))
    return np.interp(chords, fine, arcs), lambda along: spline(np.interp(along, arcs, fine))


def _smoothed(times: np.ndarray, points: np.ndarray) -> np.ndarray:
    if len(times) < 5:
        return points
    weight = SMOOTHING_S**4 / (times[1] - times[0])
    return np.stack([make_smoothing_spline(times, v, lam=weight)(times) for v in points.T], axis=1)


def _values(log: Log, role: str, units: dict[str, float]) -> np.ndarray:
    table = log.tables[0]
    name = next((name for name in NAMES[role] if log.find(name, "the path")), None)
    require(
        name,
        f"{log.name} has no column '{role}'. Its first line must name x, y, and time or speed.",
    )
    column = log.need(str(name), "the path")
    require(
        column.unit.lower() in units,
        f"{log.name}: '{column.name}' is in {column.unit}. Use {', '.join(filter(None, units))}.",
    )
    return _whole(table, column) * units[column.unit.lower()]


def _whole(table: Table, column: Column) -> np.ndarray:
    values = column.read()
    for row in np.flatnonzero(np.isnan(values))[:1]:
        raise UserError(f"{table.place(row)}: '{column.name}' has no number. Mend that row.")
    return values


def _seconds_per_tick(table: Table, clock: Column) -> float:
    """Waypoints may lie seconds apart, so a time without a unit is in seconds, or an epoch."""
    plain = not clock.unit and abs(clock.read()).max() < 1e8
    return clock_of(table, clock, TimeOptions(unit="s" if plain else None), Notes()).scale


def _timed_by_speed(table: Table, distances: np.ndarray, speeds: np.ndarray) -> PPoly:
    """The distance at any time, at constant acceleration between points. Repeats are dropped."""
    distances, rows = np.unique(distances, return_index=True)
    speeds = speeds[rows]
    mean_speeds = (speeds[:-1] + speeds[1:]) / 2
    for row in rows[(speeds < 0) | np.append(False, mean_speeds == 0)][:1]:
        raise UserError(f"{table.place(row)}: the speed must be above 0 to get there. Mend it.")
    times = np.append(0, np.cumsum(np.diff(distances) / mean_speeds))
    return CubicHermiteSpline(times, distances, speeds)
