"""A route: where a user's path wants a vehicle to be at each of its steps."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.interpolate import make_smoothing_spline

from ...core.errors import UserError, require
from .course import AT_REST, course_of
from .legs import folded
from .limits import ANY_VEHICLE, SLOWEST_TURN, UNITS, Limits, demands
from .timing import planned
from .waypoints import Waypoints, read_waypoints

READING = 1
"""Raise it whenever some file reads differently, so that stored replays are checked against it."""
MOST_STEPS = 1_000_000
SMOOTHING_S = 0.08  # rounded positions would otherwise show as jolts in the acceleration
RUN_UP_ACCELERATION = 1.5  # m/s^2
SAME_PLACE = 0.05  # m


@dataclass(frozen=True)
class Route:
    """A path in its file's own frame, every `dt` seconds. Each array is (T,)."""

    source: Waypoints
    dt: float
    points: np.ndarray
    headings: np.ndarray  # rad; the way that the vehicle faces, also when it reverses or stands
    gears: np.ndarray  # 1 forwards, -1 backwards
    rows: np.ndarray  # the file's nearest

    @property
    def motion(self) -> np.ndarray:
        """The forward speed in m/s and the yaw rate in rad/s, as (T, 2)."""
        velocity = np.gradient(self.points, self.dt)
        speed = np.abs(velocity)
        turning = (np.gradient(velocity, self.dt) * velocity.conj()).imag
        yaw_rate = turning / speed.clip(min=SLOWEST_TURN / 2) ** 2
        return np.stack([self.gears * speed, yaw_rate], axis=1)

    def from_rest(self, pose: np.ndarray) -> tuple[np.ndarray, int]:
        """Its positions (T, 2), moved and turned to begin at a robot that stands at (x, y, yaw).

        A route that begins at speed gets a straight run-up. Also returns the run-up's rows.
        """
        points = (self.points - self.points[0]) * np.exp(-1j * self.headings[0])
        step = abs(points[1])
        rows = round(step / RUN_UP_ACCELERATION / self.dt**2) if step > AT_REST * self.dt else 0
        run_up = self.gears[0] * step * np.arange(rows + 1) ** 2 / (2 * max(rows, 1))
        points = np.concatenate([run_up[:-1], run_up[-1] + points])
        return as_pairs(complex(*pose[:2]) + points * np.exp(1j * float(pose[2]))), rows

    def placing_of(self, targets: np.ndarray) -> tuple[complex, complex]:
        """For its first points as a replay had them: how to `turn * targets + shift` them back."""
        points = self.points[: len(targets)]
        turn = np.exp(1j * np.angle(np.vdot(targets - targets.mean(), points - points.mean())))
        return turn, points.mean() - turn * targets.mean()

    def was_followed(self, targets: np.ndarray) -> bool:
        """Whether a replay's targets are these points at these times, in whatever frame."""
        points = np.pad(self.points, (0, max(len(targets) - len(self.points), 0)), "edge")
        turn, shift = self.placing_of(targets[: len(self.points)])
        return np.abs(turn * targets + shift - points[: len(targets)]).max() < SAME_PLACE

    def excesses(self, limits: Limits) -> list[str]:
        """For each of the limits that it breaks: by how much, where, and for how long."""
        asked, lines = demands(self.motion, self.dt).T, []
        for name, unit, limit, values in zip(Limits._fields, UNITS, limits, asked, strict=True):
            worst = int(values.argmax())
            if values[worst] > 1.02 * limit + 0.005:
                lines.append(
                    f"its {name.replace('_', ' ')} reaches {values[worst]:.3g} {unit} at "
                    f"{worst * self.dt:.1f} s ({self.source.row_name(self.rows[worst])}), "
                    f"{values[worst] / limit - 1:.0%} above the data's {limit:.3g}, and is above "
                    f"that for {(values > limit).sum() * self.dt:.1f} s in all"
                )
        return lines


def read_route(file: Path, dt: float, limits: Limits = ANY_VEHICLE) -> Route:
    """Read a path's file as a route for a vehicle with these limits, every `dt` seconds."""
    waypoints = read_waypoints(file)
    if waypoints.times is not None:
        steps_in(file, waypoints.times[-1], dt)  # before a fit to days of it
    course = course_of(waypoints)
    line, turns = course.line, course.distances[course.turns]
    if course.gears.min() < 0 and not limits.can_reverse:
        turned = course.turns[:1] or [0]
        raise UserError(
            f"{waypoints.place(course.rows[turned[0]])}: the path "
            f"{'turns back' if course.turns else 'sets off backwards'}, and this vehicle's data "
            "holds no reversing. Cut that part off, add points that lead round a bend, or use a "
            "vehicle whose data has it."
        )
    ends = np.array([0, *turns, line.length])

    def curvature(along: np.ndarray) -> np.ndarray:
        return np.abs(np.gradient(np.unwrap(np.angle(line.direction(along))), along[1] - along[0]))

    duration, covered = course.timing or planned(curvature, ends, course.gears, limits)
    times = dt * np.arange(steps_in(file, duration, dt) + 1)
    along = covered(times)
    legs = np.searchsorted(turns, along)
    points = as_points(smoothed(times, as_pairs(folded(line.at(along), legs, line.at(turns)))))
    headings = np.angle(course.gears[0] * line.direction(along))
    reached = np.maximum.accumulate(course.distances)
    rows = course.rows[np.searchsorted((reached[1:] + reached[:-1]) / 2, along)]
    return Route(waypoints, dt, waypoints.points[0] + points, headings, course.gears[legs], rows)


def as_points(pairs: np.ndarray) -> np.ndarray:
    """Rows of x and y as complex numbers."""
    return pairs @ np.array([1, 1j])


def as_pairs(points: np.ndarray) -> np.ndarray:
    """Complex numbers as rows of x and y."""
    return np.stack([points.real, points.imag], axis=1)


def steps_in(file: Path, duration: float, dt: float) -> int:
    require(
        2 <= duration / dt + 1e-6 <= MOST_STEPS,
        f"{file} lasts {duration:g} s. A path must last from {2 * dt:g} to {MOST_STEPS * dt:g} s. "
        "Check its units.",
    )
    return int(duration / dt + 1e-6)


def smoothed(times: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """Positions (T, axes) at even times, without the jolts of their rounding."""
    if len(times) < 5:
        return positions
    weight = SMOOTHING_S**4 / (times[1] - times[0])
    return np.stack([make_smoothing_spline(times, x, lam=weight)(times) for x in positions.T], 1)
