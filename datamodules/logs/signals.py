"""One channel's samples on its own clock, and its values at other times."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

SLACK = 0.02
"""The share of a step within which two times are one: loggers round their time stamps."""


@dataclass(frozen=True)
class Signal:
    times: np.ndarray
    values: np.ndarray
    late: int = 0
    """Samples that were out of order."""
    repeated: int = 0
    """Samples that gave way to a later one with the same time."""

    @classmethod
    def from_rows(cls, times: np.ndarray, values: np.ndarray) -> Self:
        present = np.isfinite(times) & np.isfinite(values)
        if not present.all():
            times, values = times[present], values[present]
        if late := int((times[1:] < times[:-1]).sum()):
            order = times.argsort(kind="stable")
            times, values = times[order], values[order]
        if len(repeats := np.flatnonzero(times[1:] == times[:-1])):
            times, values = np.delete(times, repeats), np.delete(values, repeats)
        return cls(times, values, late, len(repeats))

    def __len__(self) -> int:
        return len(self.times)

    @cached_property
    def step(self) -> float:
        return float(np.median(np.diff(self.times), overwrite_input=True)) if len(self) > 1 else 0.0

    @cached_property
    def longest_step(self) -> float:
        """Beyond this, a pause is a gap. Samples that come in bursts get more room."""
        if len(self) < 2:
            return 0.0
        return max(5 * self.step, 2 * np.quantile(np.diff(self.times), 0.9, method="lower"))

    def rate(self) -> float:
        """In Hz, leaving out gaps and dropped samples."""
        steps = np.diff(self.times)
        usual = steps[steps < 1.6 * np.quantile(steps, 0.75)]
        return float(1 / usual.mean())

    def latest(self, times: np.ndarray, slack: float = 0.0) -> np.ndarray:
        """The index of the last sample at or before each time; -1 before the first."""
        return self.times.searchsorted(times + slack, side="right") - 1

    def at(self, start: float, ticks: range, rate: float, hold: bool) -> np.ndarray:
        """The values at `start + tick / rate`. Before the first sample, that one stands."""
        times = start + np.arange(ticks.start, ticks.stop) / rate
        slack = SLACK * min(self.step or np.inf, 1 / rate)
        latest = self.latest(times, slack).clip(0)
        if hold or (abs(self.times[latest] - times) <= slack).all():
            return self.values[latest]
        near = slice(max(latest[0] - 1, 0), latest[-1] + 2)
        return np.interp(times, self.times[near], self.values[near])


def round_rate(rate: float) -> float:
    """The shortest number within 1%, which is what the robot's clock was set to."""
    shortened = (float(f"{rate:.{digits}g}") for digits in (1, 2, 3))
    return next(short for short in shortened if abs(short / rate - 1) < 0.01)
