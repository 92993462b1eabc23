"""A path's line, with its legs and with whatever timing its file gives."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.interpolate import PchipInterpolator

from ...core.errors import UserError
from . import legs
from .line import Line, line_through
from .smoothing import Samples
from .timing import Covered, by_speeds
from .traces import KNOT_S, Trace, trace_of
from .waypoints import Waypoints

AT_REST = 0.3  # m/s
MOSTLY = 1.5  # times as far one way as the other


@dataclass(frozen=True)
class Course:
    """Distances are in m along the unfolded `line`, which begins near 0 + 0i."""

    line: Line
    rows: np.ndarray
    distances: np.ndarray
    """Of those `rows` of the file."""
    turns: list[int]
    """Where among them it turns back."""
    gears: np.ndarray
    """For each leg, 1 if it is driven forwards and -1 if backwards."""
    timing: tuple[float, Covered] | None
    """The duration in s and the distance at any time, if the file tells."""


def course_of(waypoints: Waypoints) -> Course:
    """Pass through exact points, and between noisy ones."""
    points, times = waypoints.points - waypoints.points[0], waypoints.times
    # Shape and timing are kept apart: one spline through both would overshoot, or reverse.
    if trace := trace_of(points, times):
        rows, (line, distances, turns) = trace.rows, trace.fitted()
    else:
        rows, shortest = np.arange(len(points)), legs.shortest_leg(points, 0.0)
        turns = legs.turning_points(points, shortest)
        line, distances = line_through(legs.unfolded(points, turns), shortest)
    gears = _gears(waypoints, rows, distances, turns)

    timing: tuple[float, Covered] | None = None
    if times is not None and trace:
        timing = times[-1], trace.covered(distances, turns)
    elif times is not None:
        timing = times[-1], _by_times(times, distances, turns)
    elif waypoints.speeds is not None:
        speeds = np.abs(waypoints.speeds[rows])
        if trace:
            timing = _by_noisy_speeds(trace, distances, turns, speeds, waypoints)
        else:
            speeds[turns] = 0
            timing = by_speeds(distances, speeds, waypoints.place)
    return Course(line, rows, distances, turns, gears, timing)


def _gears(
    waypoints: Waypoints, rows: np.ndarray, distances: np.ndarray, turns: list[int]
) -> np.ndarray:
    """By the signs of the speeds or, if none is negative, forwards first or mostly forwards."""
    gears = (-1.0) ** np.arange(len(turns) + 1)
    speeds = np.zeros(len(rows)) if waypoints.speeds is None else waypoints.speeds[rows]
    speeds[turns] = 0
    if speeds.min() > -AT_REST:
        lengths = np.diff(distances[[0, *turns, -1]])
        return -gears if lengths[1::2].sum() > MOSTLY * lengths[::2].sum() else gears
    leg = np.searchsorted(turns, np.arange(len(rows)))
    gears *= 1 if speeds @ gears[leg] > 0 else -1
    for row in rows[speeds * gears[leg] < -AT_REST][:1]:
        raise UserError(
            f"{waypoints.place(row)}: the speed's sign does not fit the path. It must be negative "
            "where the vehicle reverses, and change only where the path turns back. Mend it."
        )
    return gears


def _by_times(times: np.ndarray, distances: np.ndarray, turns: list[int]) -> Covered:
    """Interpolated there and back again, the distance comes to rest at each turn by itself."""
    there_and_back = PchipInterpolator(times, legs.unfolded(distances, turns))
    farthest = there_and_back(times[turns])
    return lambda at: legs.folded(there_and_back(at), np.searchsorted(times[turns], at), farthest)


def _by_noisy_speeds(
    trace: Trace, distances: np.ndarray, turns: list[int], speeds: np.ndarray, waypoints: Waypoints
) -> tuple[float, Covered]:
    """Rows that were logged at a steady rate give their times away, and with them the stands."""
    summed = np.append(0, np.cumsum(np.diff(trace.rows) * (speeds[:-1] + speeds[1:]) / 2))
    if summed[-1] > 0:
        period, start = np.polyfit(summed, distances, 1)
        misfit = np.std(start + period * summed - distances)
        if misfit < 2 * trace.fit.noise + 0.003 * np.ptp(distances):
            timed = replace(trace, clock=period * (trace.rows - trace.rows[0]))
            return timed.clock[-1], timed.covered(distances, turns)
    # Squared, a speed is smooth by distance even where it sets off.
    squares = Samples(trace.clock, speeds**2, KNOT_S).smoothed().spline(trace.clock)
    speeds = np.sqrt(squares.clip(min=0))
    speeds[turns] = 0
    distances = trace.covered(distances, [])(trace.clock)
    return by_speeds(distances, speeds, lambda row: waypoints.place(trace.rows[row]))
