"""What a vehicle's data covers, and where a path asks for more."""

from collections.abc import Iterable
from typing import NamedTuple, Self

import numpy as np
from scipy.ndimage import uniform_filter1d

COVERED = 0.995  # of the recorded steps; the rest are too few to learn from
SUSTAINED_S = 0.5  # a shorter demand is a jolt, or noise
SLOWEST_TURN = 1.0  # m/s; below it, curvature is mostly noise
ROLLING_BACK = 0.3  # m/s; a vehicle that goes back no faster is not reversing
UNITS = ("m/s", "m/s", "1/m", "m/s^2", "m/s^2", "m/s^2")


class Limits(NamedTuple):
    """The most of each demand that a vehicle is known to meet. All are positive, in `UNITS`."""

    speed: float
    reversing_speed: float
    curvature: float
    lateral_acceleration: float
    acceleration: float
    braking: float

    @classmethod
    def of(cls, motions: Iterable[np.ndarray], dt: float) -> Self:
        """Those of recorded episodes, each (T, 2) as `demands` takes it."""
        met = np.concatenate([demands(motion, dt) for motion in motions])
        return cls(*np.quantile(met, COVERED, axis=0).clip(min=1e-3).tolist())

    @property
    def can_reverse(self) -> bool:
        return self.reversing_speed > min(ROLLING_BACK, self.speed / 10)


ANY_VEHICLE = Limits(10.0, 4.0, 0.2, 6.0, 3.0, 6.0)
"""For a route whose shape alone matters."""


def demands(motion: np.ndarray, dt: float) -> np.ndarray:
    """From rows of forward speed in m/s and yaw rate in rad/s, to rows in the order of `Limits`."""
    rows = 1 + 2 * round(SUSTAINED_S / dt / 2)
    forwards, yaw_rate = uniform_filter1d(motion.astype(float), rows, axis=0, mode="nearest").T
    speed, turning = np.abs(forwards), np.abs(yaw_rate)
    gain = np.sign(forwards) * np.gradient(forwards, dt)
    curvature = turning / speed.clip(min=SLOWEST_TURN)
    return np.stack([forwards, -forwards, curvature, speed * turning, gain, -gain], axis=1)
