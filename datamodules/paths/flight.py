"""Paths in space: a user's own, and random ones. Positions are rows of x, y and z in m."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.random import Generator
from scipy.interpolate import PchipInterpolator

from .limits import ANY_VEHICLE
from .route import as_pairs, smoothed, steps_in
from .timing import Covered, by_speeds, planned
from .waypoints import Waypoints, read_waypoints

AT_REST = 0.05  # m/s
RUN_UP_ACCELERATION = 2.0  # m/s^2, on average
SINES = 3  # for each axis of a random path
SLOWEST, QUICKEST = 0.3, 2.5  # rad/s
AXES = np.array([1.0, 1.0, 0.5])  # the usual size of their velocities
ONSET_S = 2.0


@dataclass(frozen=True)
class Flight:
    """A path in its file's own frame, as `points` (T, 3) every `dt` seconds."""

    source: Waypoints
    dt: float
    points: np.ndarray

    def from_rest(self) -> tuple[np.ndarray, int]:
        """Its positions, after a straight run-up if it begins at speed; and the run-up's rows."""
        velocity = (self.points[1] - self.points[0]) / self.dt
        speed = float(np.linalg.norm(velocity))
        rows = round(max(1.0, speed / RUN_UP_ACCELERATION) / self.dt) if speed > AT_REST else 0
        steps = _onset(np.arange(1, rows + 1) / max(rows, 1))[:, None] * velocity * self.dt
        run_up = self.points[0] - steps[::-1].cumsum(0)[::-1]
        return np.concatenate([run_up, self.points]), rows

    def excesses(self, speed: float, acceleration: float) -> list[str]:
        """A warning for each of these limits that it breaks."""
        limits = {"speed": (speed, "m/s"), "acceleration": (acceleration, "m/s^2")}
        return [
            f"Warning: {self.source.file.name} goes beyond the task's paths: its {name} reaches "
            f"{asked.max():.3g} {unit} at {asked.argmax() * self.dt:.1f} s, and "
            f"task.init_args.{name} is {limit:g}."
            for (name, (limit, unit)), asked in zip(
                limits.items(), demands(self.points, self.dt), strict=True
            )
            if asked.max() > 1.02 * limit
        ]


def read_flight(file: Path, dt: float, speed: float, acceleration: float) -> Flight:
    """Read a path's file. One without times or speeds is flown calmly within these limits."""
    source = read_waypoints(file, in_space=True)
    places = np.column_stack([as_pairs(source.points), source.heights])
    knots, rows = source.times, np.arange(len(places))
    if knots is None:
        distances = np.linalg.norm(np.diff(places, axis=0, prepend=places[:1]), axis=1).cumsum()
        knots, rows = np.unique(distances, return_index=True)
    curve = PchipInterpolator(knots, places[rows] - places[0])

    def curvature(along: np.ndarray) -> np.ndarray:
        return np.linalg.norm(curve(along, 2), axis=1)

    covered: Covered
    if source.times is not None:
        duration, covered = knots[-1], np.asarray
    elif source.speeds is not None:
        duration, covered = by_speeds(distances, np.abs(source.speeds), source.place)
    else:
        turning = dict.fromkeys(["acceleration", "braking", "lateral_acceleration"], acceleration)
        limits = ANY_VEHICLE._replace(speed=speed, **turning)
        duration, covered = planned(curvature, knots[[0, -1]], np.ones(1), limits)
    times = dt * np.arange(steps_in(file, duration, dt) + 1)
    return Flight(source, dt, places[0] + smoothed(times, curve(covered(times))))


def random_flight(
    rng: Generator, steps: int, dt: float, speed: float, acceleration: float
) -> np.ndarray:
    """A smooth path (1 + steps, 3) from rest, which reaches one limit and exceeds neither."""
    times, size = dt * np.arange(max(steps, 2) + 1), (SINES, 3)
    frequencies = np.exp(rng.uniform(np.log(SLOWEST), np.log(QUICKEST), size))
    waves = np.sin(times[:, None, None] * frequencies + rng.uniform(0, 2 * np.pi, size))
    velocity = (rng.normal(size=size) * AXES * waves).sum(1) * _onset(times / ONSET_S)[:, None]
    points = dt * velocity.cumsum(0)
    speeds, accelerations = demands(points, dt)
    return points[: steps + 1] * min(speed / speeds.max(), acceleration / accelerations.max())


def demands(points: np.ndarray, dt: float) -> list[np.ndarray]:
    """The speeds and the sizes of the accelerations along a path."""
    return [np.linalg.norm(np.diff(points, order, axis=0), axis=1) / dt**order for order in (1, 2)]


def _onset(share: np.ndarray) -> np.ndarray:
    """From 0 to 1 as `share` is, with no slope and no bend at either end."""
    share = share.clip(0, 1)
    return share**3 * (10 - 15 * share + 6 * share**2)
