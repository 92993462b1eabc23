"""A robot's or simulator's clock, as a recorder saw it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .table import Table

LATENCY = 0.1
"""In s. A stamp that is older on receipt than this is taken to come from another clock."""


@dataclass(frozen=True)
class Reference:
    """What the robot's clock showed at the times at which the recorder received a topic."""

    table: Table
    received: np.ndarray
    shown: np.ndarray

    @classmethod
    def of(cls, table: Table, received: np.ndarray, shown: np.ndarray) -> "Reference":
        known = np.flatnonzero(np.isfinite(received + shown))
        known = known[received[known].argsort(kind="stable")]
        return cls(table, received[known], shown[known])

    def lead_over(self, other: "Reference | None" = None) -> float:
        """By how much its clock is ahead of another's, or of the recorder's."""
        base = other.convert(self.received) if other else self.received
        return float(np.median(self.shown - base))

    @cached_property
    def drifts(self) -> bool:
        """Whether the lead changes, as that of a simulator's clock does."""
        parts = np.array_split(self.shown - self.received, min(10, len(self.shown)))
        return bool(np.ptp([np.median(part) for part in parts]) > LATENCY / 2)

    def convert(self, received: np.ndarray) -> np.ndarray:
        """From the recorder's clock to this one."""
        if not self.drifts:
            return received + self.lead_over()
        latest = (self.received.searchsorted(received, "right") - 1).clip(0, len(self.shown) - 2)
        spans = np.diff(self.received).clip(1e-9)
        speeds = (np.diff(self.shown) / spans).clip(0)  # it stands still until a restart
        speed = np.where(
            (received < self.received[0]) | (received > self.received[-1]),
            np.median(speeds),
            speeds[latest],
        )
        return self.shown[latest] + speed * (received - self.received[latest])
