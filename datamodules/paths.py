"""A user's path in the plane: a smooth, timed curve through the points of a file.

Within this module a position is a complex number x + iy, in m.
"""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.interpolate import (
    Akima1DInterpolator,
    CubicHermiteSpline,
    PchipInterpolator,
    PPoly,
    make_smoothing_spline,
)

from ..core.errors import UserError, require
from .waypoints import Waypoints, read_waypoints

MOST_STEPS = 1_000_000
ARC_SAMPLES = 20_000
SMOOTHING_S = 0.08  # rounded positions would otherwise show as jolts in the acceleration
NEAR = 0.5  # m; a smaller move may be a repeated point, or a roll back at a stop
REPEAT_SHARE = 0.05  # of the steps on either side, below which a step is a repeat
TURNING_BACK = np.radians(150)
CLEAN = 0.001  # m of noise
RUN_UP_ACCELERATION = 1.5  # m/s^2
AT_REST = 0.3  # m/s


@dataclass(frozen=True)
class Route:
    """A timed path in its file's own frame, and how it sets off."""

    positions: np.ndarray  # (T, 2) in m, every dt
    dt: float
    heading: float  # rad
    speed: float  # m/s

    def from_rest(self, pose: np.ndarray) -> tuple[np.ndarray, int]:
        """Move and turn the positions to begin at a robot that stands at `pose` (x, y, yaw).

        A route that begins at speed gets a straight run-up. Also returns the run-up's rows.
        """
        points = _complex(self.positions - self.positions[0]) * np.exp(-1j * self.heading)
        rows = round(self.speed / RUN_UP_ACCELERATION / self.dt) if self.speed > AT_REST else 0
        run_up = self.speed * self.dt * np.arange(rows + 1) ** 2 / (2 * max(rows, 1))
        points = np.concatenate([run_up[:-1], run_up[-1] + points])
        return _pairs(complex(*pose[:2]) + points * np.exp(1j * pose[2])), rows


def read_route(file: Path, dt: float) -> Route:
    """Read a path's file, and sample it every `dt` seconds. `docs/paths.md` has the rules."""
    waypoints = read_waypoints(file)
    points = _complex(waypoints.points - waypoints.points[0])
    # Shape and timing are kept apart: one spline through both would overshoot, or reverse.
    distances, position_at = _curve(points)
    if waypoints.times is None:
        times, covered = _timed_by_speed(waypoints, distances)
    else:
        times, covered = waypoints.times, PchipInterpolator(waypoints.times, distances)
    require(
        2 <= times[-1] / dt + 1e-6 <= MOST_STEPS,
        f"{file} lasts {times[-1]:g} s. A path must last from {2 * dt:g} to {MOST_STEPS * dt:g} s. "
        "Check its units.",
    )
    noise = _noise(times, points)
    if (row := _turning_back(points, noise)) is not None:
        raise UserError(
            f"{waypoints.place(row)}: the path turns back, and the vehicle only drives forwards. "
            "End the path there, or add points that lead round a bend."
        )
    grid = dt * np.arange(int(times[-1] / dt + 1e-6) + 1)
    positions = _smoothed(grid, position_at(covered(grid)))
    heading, speed = _setting_off(_complex(positions - positions[0]), dt, noise)
    return Route(waypoints.points[0] + positions, dt, heading, speed)


def _complex(pairs: np.ndarray) -> np.ndarray:
    return pairs @ np.array([1, 1j])


def _pairs(points: np.ndarray) -> np.ndarray:
    return np.stack([points.real, points.imag], axis=1)


def _lengths(points: np.ndarray) -> np.ndarray:
    return np.append(0, np.abs(np.diff(points)).cumsum())


def _curve(points: np.ndarray) -> tuple[np.ndarray, Callable[[np.ndarray], np.ndarray]]:
    """Each point's distance along a curve through them, and the position (x, y) at any distance."""
    chords = _lengths(points)
    rows = np.unique(chords, return_index=True)[1]
    rows = rows[~_repeats(points[rows])]
    knots = _lengths(points[rows])
    interpolator = Akima1DInterpolator if len(knots) > 2 else PchipInterpolator
    spline = interpolator(knots, _pairs(points[rows]))
    fine = np.union1d(knots, np.linspace(0, knots[-1], ARC_SAMPLES))
    arcs = _lengths(_complex(spline(fine)))
    distances = np.interp(chords, chords[rows], np.interp(knots, fine, arcs))
    return distances, lambda along: spline(np.interp(along, arcs, fine))


def _repeats(points: np.ndarray) -> np.ndarray:
    """Which points all but repeat an earlier one. The way to them would bend the whole curve."""
    span = np.abs(points).max()
    steps = np.concatenate([[span], np.abs(np.diff(points)), [span]])  # step i leads to point i
    repeats = np.zeros(len(points), bool)
    for first in np.flatnonzero(steps[1:] < REPEAT_SHARE * steps[:-1]):
        spread = 0.0
        for last in range(first + 1, len(points)):
            spread = max(spread, abs(points[last] - points[first]))
            if spread > min(NEAR, REPEAT_SHARE * steps[first]):
                break
            if spread < REPEAT_SHARE * steps[last + 1]:
                repeats[first + 1 : last + 1] = True
                break
    return repeats


def _timed_by_speed(waypoints: Waypoints, distances: np.ndarray) -> tuple[np.ndarray, PPoly]:
    """Each point's time, and the distance at any time, at constant acceleration between points."""
    speeds, steps = waypoints.speeds, np.diff(distances)
    assert speeds is not None
    mean_speeds = (speeds[:-1] + speeds[1:]) / 2
    stuck = np.append(False, (mean_speeds == 0) & (steps > NEAR))
    for row in np.flatnonzero((speeds < 0) | stuck)[:1]:
        raise UserError(f"{waypoints.place(row)}: the speed must be above 0 to get there. Mend it.")
    times = np.append(0, np.cumsum(steps / np.where(mean_speeds > 0, mean_speeds, np.inf)))
    require(times[-1] > 0, f"{waypoints.place(1)}: the speed must be above 0. Mend it.")
    rows = np.unique(times, return_index=True)[1]
    return times, CubicHermiteSpline(times[rows], distances[rows], speeds[rows])


def _noise(times: np.ndarray, points: np.ndarray) -> float:
    """The scatter of a recorded trace along each axis, in m. Sparse waypoints have none."""
    times, rows = np.unique(times, return_index=True)
    if len(times) < 20 or np.median(np.diff(times)) > 1.1:
        return 0.0
    # Fourth divided differences cancel the motion. Of unit length, they keep the noise's size.
    windows = sliding_window_view(times, 5)
    gaps = [np.delete(windows, i, axis=1) - windows[:, i, None] for i in range(5)]
    weights = 1 / np.stack([gap.prod(axis=1) for gap in gaps], axis=1)
    weights /= np.linalg.norm(weights, axis=1, keepdims=True)
    left = (weights * sliding_window_view(points[rows], 5)).sum(axis=1)
    return float(np.median(np.abs(left)) / np.sqrt(np.log(4)))  # the median of a Rayleigh variable


def _turning_back(points: np.ndarray, noise: float) -> int | None:
    """The first row at which the path reverses, over legs too long for noise to explain."""
    shortest = max(10 * noise, min(NEAR, np.abs(points).max() / 20))
    ends, end = [0], points[0]
    for row, point in enumerate(points.tolist()):
        if abs(point - end) >= shortest:
            ends.append(row)
            end = point
    legs = np.diff(points[ends])
    for leg in np.flatnonzero(np.abs(np.angle(legs[1:] / legs[:-1])) > TURNING_BACK)[:1]:
        first, last = ends[leg], ends[leg + 2]
        return first + int((points[first:last] / legs[leg]).real.argmax())
    return None


def _smoothed(times: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    if len(times) < 5:
        return pairs
    weight = SMOOTHING_S**4 / (times[1] - times[0])
    return np.stack([make_smoothing_spline(times, v, lam=weight)(times) for v in pairs.T], axis=1)


def _setting_off(points: np.ndarray, dt: float, noise: float) -> tuple[float, float]:
    """The first heading and speed of positions that begin at 0, and come every `dt` seconds."""
    # The error from noise falls with the length looked at, and that from bends grows as its square.
    length = 0.1 if noise < CLEAN else 18 * noise ** (1 / 3)
    end = int(np.argmax(np.abs(points) > min(length, np.abs(points).max() / 2)))
    chord = float(np.angle(points[end]))
    if noise < CLEAN or end < 4:
        return chord, abs(points[1]) / dt
    along, across = _pairs(points[: end + 1] * np.exp(-1j * chord)).T
    heading = chord + np.arctan(np.polyfit(along, across, 2)[1])
    early = along[: max(5, round(2 / dt))]
    speed = np.polyfit(dt * np.arange(len(early)), early, 2)[1]
    return float(heading), float(speed) if speed > 4 * noise else 0.0
