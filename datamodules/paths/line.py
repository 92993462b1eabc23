"""The shape of a path: a line whose curvature is continuous."""

from collections.abc import Callable

import numpy as np
from scipy.interpolate import BPoly
from scipy.linalg import solve_banded

from .legs import NEAR, progress

ARC_SAMPLES = 20_000
REPEAT_SHARE = 0.05  # of the steps on either side, below which a step is a repeat
STRAIGHT = 1e-5  # 1/m


class Line:
    """A curve, by the distance along it. `knots` span its own parameter."""

    def __init__(self, curve: Callable[..., np.ndarray], knots: np.ndarray) -> None:
        self.curve = curve
        samples = max(ARC_SAMPLES, 4 * len(knots))
        self.parameters = np.union1d(knots, np.linspace(knots[0], knots[-1], samples))
        self.distances = lengths(curve(self.parameters))
        self.length = float(self.distances[-1])

    def distance_of(self, parameters: np.ndarray) -> np.ndarray:
        """In m, at some values of the curve's own parameter."""
        return np.interp(parameters, self.parameters, self.distances)

    def at(self, distances: np.ndarray) -> np.ndarray:
        """The positions at some distances. Beyond its ends the line goes straight on."""
        parameters = np.interp(distances, self.distances, self.parameters)
        beyond = distances - distances.clip(0, self.length)
        return self.curve(parameters) + beyond * np.sign(self.curve(parameters, 1))

    def direction(self, distances: np.ndarray) -> np.ndarray:
        """Of length 1, and over a few centimetres so that rounded points do not turn it."""
        reach = min(0.1, self.length / 20)
        middle = distances.clip(0, self.length)
        return np.sign(self.at(middle + reach) - self.at(middle - reach))


def lengths(points: np.ndarray) -> np.ndarray:
    """From the first point to each, along straight steps."""
    return np.append(0, np.abs(np.diff(points)).cumsum())


def line_through(points: np.ndarray, shortest: float) -> tuple[Line, np.ndarray]:
    """The line through an unfolded path's exact points, and each one's distance along it."""
    reached = np.maximum.accumulate(progress(points, shortest))
    rows = np.unique(reached, return_index=True)[1]
    rows = rows[~_repeats(points[rows])]
    knots = lengths(points[rows])
    line = Line(_fair_curve(knots, points[rows]), knots)
    return line, np.interp(reached, reached[rows], line.distance_of(knots))


def _fair_curve(knots: np.ndarray, points: np.ndarray) -> BPoly:
    """A cubic spline that is stiff where the points are in line, so that straights stay straight.

    Where its stiffness changes, its curvature would jump. Quintic pieces join it up again.
    """
    steps = np.diff(knots)
    chords = np.diff(points) / steps
    if len(steps) == 1:
        return BPoly(points[:, None], knots)
    bends = np.pad(2 * np.abs(np.diff(chords)) / (steps[1:] + steps[:-1]), 1, "edge")
    gentler, sharper = np.sort([bends[:-1], bends[1:]], axis=0)
    stiffness = 1 / (steps * (np.minimum(sharper, 100 * gentler) + STRAIGHT) ** 2)
    before, after = _shares(stiffness)
    middle = np.pad(np.full(len(steps) - 1, 2.0), 1, constant_values=1)  # the ends are parabolas
    pulls = (middle + 1) * (before * np.append(0, chords) + after * np.append(chords, 0))
    slopes = solve_banded((1, 1), [np.roll(after, 1), middle, np.roll(before, -1)], pulls)
    leaving = (6 * chords - 4 * slopes[:-1] - 2 * slopes[1:]) / steps
    arriving = (4 * slopes[1:] + 2 * slopes[:-1] - 6 * chords) / steps
    before, after = _shares(stiffness * steps**2)  # what it costs a piece to give way
    turning = before * np.append(0, arriving) + after * np.append(leaving, 0)

    def controls(ends: slice, step: np.ndarray) -> list[np.ndarray]:
        point, onwards = points[ends], slopes[ends] * step / 5
        return [point, point + onwards, point + 2 * onwards + turning[ends] * step**2 / 20]

    return BPoly([*controls(np.s_[:-1], steps), *controls(np.s_[1:], -steps)[::-1]], knots)


def _shares(weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """From each piece's weight: at each point, the share of the piece before it and after it."""
    before, after = np.append(0, weights), np.append(weights, 0)
    return before / (before + after), after / (before + after)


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
