"""Recorded traces: how noisy they are, and the line and the timing that lie under the noise."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage
from scipy.interpolate import BSpline

from . import legs
from .line import Line, lengths
from .smoothing import DEGREE, Samples, Smoothing

CLEAN, CLEAN_IF_RARE = 1e-4, 3e-3  # m of noise
CLEAN_ACCELERATION = 0.01  # m/s^2
FEWEST_POINTS, MANY_POINTS = 20, 100
WIDEST_SCATTER = 1.5  # m
SPARSE_S, SPARSE_M = 2.1, 10.0  # points further apart are waypoints, and are taken as meant
DENSE_S = 0.3
CORRELATIONS = (0.0, 0.5, 0.8, 0.9, 0.95, 0.98)  # of one point's error with the next one's
KNOT_S = 0.2
COARSE_NOISE = 0.1  # m
LONGEST_HOLD_S = 1.1
STRAY, STRAY_PASSES = 5.0, 3  # times the usual miss, beyond which a fix is left out
SHORTEST_STAND_S = 1.0


@dataclass(frozen=True)
class Trace:
    """Noisy points, each at a time of `clock` in s, and a first fit to them."""

    rows: np.ndarray
    """Those of the file that it keeps."""
    clock: np.ndarray
    points: np.ndarray
    fit: Smoothing

    def fitted(self) -> tuple[Line, np.ndarray, list[int]]:
        """Its unfolded line, each point's distance along that, and the points where it turns back.

        The line is fitted by distance and not by time, so a vehicle that stands adds no wiggles.
        """
        rough = self.fit.spline(self.clock)
        shortest = legs.shortest_leg(rough, self.fit.noise)
        turns = legs.turning_points(rough, shortest)
        points = self.points.copy()
        points[turns] = rough[turns]
        points, along = legs.unfolded(points, turns), legs.unfolded(rough, turns)
        along = legs.progress(along, shortest)
        # Finer knots let an exact trace keep its corners, and coarser ones smooth further.
        fineness = np.clip(np.sqrt(self.fit.noise / COARSE_NOISE), 0.1, 1)
        samples = Samples(along, points, fineness * KNOT_S * pace(self.clock, along), turns)
        curve = samples.smoothed([self.fit.correlation]).spline
        line = Line(curve, samples.knots[DEGREE:-DEGREE])
        distances = line.distance_of(along)
        ahead = ((points - curve(along)) / line.direction(distances)).real
        return line, distances + ahead, turns

    def covered(self, distances: np.ndarray, turns: list[int]) -> BSpline:
        """The distance at any time. It never falls, and is constant in a stand and at a turn."""
        samples = Samples(self.clock, distances, KNOT_S, turns)
        fit, knots = samples.smoothed([self.fit.correlation]), samples.knots[DEGREE:-DEGREE]
        advances = np.diff(fit.spline(knots))
        doubt = 2 * fit.noise * np.sqrt(np.median(np.diff(self.clock)))  # m/s
        level = np.zeros(len(advances), bool)
        is_slow = ndimage.median_filter(advances, 7) < doubt * samples.spacing
        for (slow,) in ndimage.find_objects(ndimage.label(is_slow)[0]):
            is_long = (slow.stop - slow.start) * samples.spacing >= SHORTEST_STAND_S
            level[slow] = is_long and advances[slow].sum() < 2 * fit.noise
        level[np.searchsorted(knots, self.clock[turns]) - 1] = True
        return samples.rising(fit, level)


def trace_of(points: np.ndarray, times: np.ndarray | None) -> Trace | None:
    """The points as a trace, or none if they are to be taken as they are."""
    rows = _fresh_rows(points, times)
    moved = rows[np.append(True, np.diff(points[rows]) != 0)]
    if len(moved) < FEWEST_POINTS:
        return None
    if times is None:
        return _untimed_trace(rows, points[rows])
    period = np.median(np.diff(times[rows]))
    # The rarer the points, the less an error in them shakes the vehicle.
    clean = np.clip(CLEAN_ACCELERATION * period**2, CLEAN, CLEAN_IF_RARE)
    clean *= len(rows) > 0.6 * len(points)  # repeated fixes must go, however exact they are
    # Noise goes every way. A slalom goes only across, and a jittery clock only along.
    if period > SPARSE_S or min(_scatter(times[moved], points[moved])) < clean:
        return None
    # In rare points, the vehicle's own changes of pace would pass for a drifting error.
    trace = _first_fit(rows, times[rows], points[rows], CORRELATIONS if period < DENSE_S else [0])
    is_exact = trace.fit.noise < clean and len(trace.rows) == len(rows)
    return None if is_exact else trace


def _untimed_trace(rows: np.ndarray, points: np.ndarray) -> Trace | None:
    """Rows at a steady rate or spacing are a clock. For others, the distance must do."""
    clock, distances = KNOT_S * np.arange(len(points)), lengths(points)
    (along, across), sideways = _scatter(clock, points), _scatter(distances, points)[1]
    noise, step = min(along, across), np.median(np.diff(distances))
    if along > 3 * sideways:
        clock, noise = distances * clock[-1] / distances[-1], sideways
    if step > SPARSE_M or noise < CLEAN:
        return None
    trace = _first_fit(rows, clock, points, [0])
    # Waypoints that turn at every step, as a mower's do, scatter as widely as they are apart.
    is_unlikely = len(rows) < MANY_POINTS or trace.fit.noise > WIDEST_SCATTER
    return None if is_unlikely and trace.fit.noise > step / 10 else trace


def _first_fit(
    rows: np.ndarray, clock: np.ndarray, points: np.ndarray, correlations: Sequence[float]
) -> Trace:
    """Fit the points by time, without the stray ones."""
    kept, fit = np.ones(len(rows), bool), Samples(clock, points, KNOT_S).smoothed(correlations)
    for _ in range(STRAY_PASSES):
        misses = np.abs(points - fit.spline(clock))
        near = misses < max(STRAY * np.median(misses), legs.NEAR)
        if (near == kept).all():
            break
        kept, fit = near, Samples(clock[near], points[near], KNOT_S).smoothed(correlations)
    return Trace(rows[kept], clock[kept], points[kept], fit)


def pace(times: np.ndarray, points: np.ndarray) -> float:
    """The speed at which half of the distance is covered, which waits and jumps leave alone."""
    steps = np.abs(np.diff(points))
    return float(np.quantile(steps / np.diff(times), 0.5, weights=steps, method="inverted_cdf"))


def _fresh_rows(points: np.ndarray, times: np.ndarray | None) -> np.ndarray:
    """All but those in which a logger repeats its last fix while it waits for the next."""
    is_new = np.append(True, np.diff(points) != 0)
    if times is None:
        return np.flatnonzero(is_new)
    lasts = np.diff(times[is_new], append=times[-1])[is_new.cumsum() - 1]
    return np.flatnonzero(is_new | (lasts > LONGEST_HOLD_S))


def _scatter(clock: np.ndarray, points: np.ndarray) -> tuple[float, float]:
    """The standard deviation of the noise along the path and across it, in m."""
    # Fourth divided differences cancel the motion. Of unit length, they keep the noise's size.
    windows = sliding_window_view(clock, 5)
    gaps = [np.delete(windows, i, axis=1) - windows[:, i, None] for i in range(5)]
    weights = 1 / np.stack([gap.prod(axis=1) for gap in gaps], axis=1)
    weights /= np.linalg.norm(weights, axis=1, keepdims=True)
    left = (weights * sliding_window_view(points, 5)).sum(axis=1)
    left *= np.exp(-1j * np.angle(points[3:-1] - points[1:-3]))
    along, across = np.median(np.abs([left.real, left.imag]), axis=1) / 0.6745
    return float(along), float(across)
