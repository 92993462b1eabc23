"""When a path without times is where: by its speeds, or by a plan within a vehicle's limits."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np
from scipy.interpolate import CubicHermiteSpline, PchipInterpolator
from scipy.ndimage import minimum_filter1d, uniform_filter1d

from ...core.errors import UserError, require
from .legs import NEAR
from .limits import Limits

SPEED_SHARE, ACCELERATION_SHARE = 1 / 2, 1 / 3  # of the limits; the rest is for the controller
PLAN_STEP_M, PLAN_STEP_S = 0.1, 0.02
MOST_PLAN_POINTS = 1_000_000
EASING_S = 1.0  # over which an acceleration builds up

Covered = Callable[[np.ndarray], np.ndarray]
"""The distance along a line in m, at some times in s."""
Curvature = Callable[[np.ndarray], np.ndarray]
"""Its size in 1/m, at some even distances along a line."""


def by_speeds(
    distances: np.ndarray, speeds: np.ndarray, place: Callable[[int], str]
) -> tuple[float, Covered]:
    """The duration and the timing, at constant acceleration from each point to the next."""
    steps, mean_speeds = np.diff(distances), (speeds[:-1] + speeds[1:]) / 2
    for row in np.flatnonzero((mean_speeds == 0) & (steps > NEAR))[:1]:
        raise UserError(f"{place(row + 1)}: the speed must be above 0 to get there. Mend it.")
    times = np.append(0, np.cumsum(steps / np.where(mean_speeds > 0, mean_speeds, np.inf)))
    require(times[-1] > 0, f"{place(1)}: the speed must be above 0. Mend it.")
    rows = np.unique(times, return_index=True)[1]
    return times[-1], CubicHermiteSpline(times[rows], distances[rows], speeds[rows])


def planned(
    curvature: Curvature, ends: np.ndarray, gears: np.ndarray, limits: Limits
) -> tuple[float, Covered]:
    """The duration and a calm timing, from rest to rest between each two `ends` along the line.

    `gears` has 1 for each such leg that is driven forwards, and -1 for the others.
    """
    legs: list[tuple[np.ndarray, np.ndarray]] = []
    for (first, last), gear in zip(pairwise(ends), gears, strict=True):
        count = int(np.clip((last - first) / PLAN_STEP_M, 50, MOST_PLAN_POINTS))
        along = np.linspace(first, last, count)
        speeds = _fastest(
            curvature(along), along, limits.speed if gear > 0 else limits.reversing_speed, limits
        )
        duration, covered = by_speeds(along, speeds, str)
        steps, easing = min(int(duration / PLAN_STEP_S), MOST_PLAN_POINTS), EASING_S / 2
        times = np.linspace(-easing, duration + easing, steps + 50)
        rows = 1 + 2 * int(easing / (times[1] - times[0]))
        eased = uniform_filter1d(covered(times.clip(0, duration)), rows, mode="nearest")
        start = legs[-1][0][-1] + PLAN_STEP_S if legs else 0.0
        legs.append((start + times + easing, eased))
    times, distances = np.concatenate(legs, axis=1)
    return times[-1], PchipInterpolator(times, distances)


def _fastest(
    curvature: np.ndarray, along: np.ndarray, top_speed: float, limits: Limits
) -> np.ndarray:
    """The speeds at some even distances that the bends allow, and that can be reached and shed."""
    step, cruising = along[1] - along[0], SPEED_SHARE * top_speed
    allowed = ACCELERATION_SHARE * limits.lateral_acceleration / curvature.clip(min=1e-9)
    # Slow a little before and after each bend, so that the speed does not follow its every ripple.
    reach = 1 + 2 * int(EASING_S * cruising / step / 2)
    squares = minimum_filter1d(allowed, reach).clip(max=cruising**2)
    squares[[0, -1]] = 0
    gained = 2 * ACCELERATION_SHARE * limits.acceleration * (along - along[0])
    shed = 2 * ACCELERATION_SHARE * limits.braking * (along[-1] - along)
    forwards = np.minimum.accumulate(squares - gained) + gained
    backwards = np.minimum.accumulate((squares - shed)[::-1])[::-1] + shed
    return np.sqrt(np.minimum(forwards, backwards).clip(min=0))
