"""One channel's samples on its own clock, and its values at other times."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

SLACK = 0.02
"""The share of a step within which two times are one: loggers round their time stamps."""
FEWEST_ROWS = 10
"""Of an episode: the linear path's history, and something to predict."""
FEWEST_TICKS = 20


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

    def is_steady(self) -> bool:
        """Whether the samples come by a timer, and not whenever the value changes."""
        if len(self) < FEWEST_TICKS:
            return False
        steps = np.diff(self.times)
        return bool(np.mean(abs(steps - self.step) < self.step / 2) > 0.8)

    def means(self, times: np.ndarray, period: float) -> np.ndarray:
        """The mean of the samples in the `period` up to each time, or else the last before it."""
        slack = SLACK * self.step
        stops = (self.latest(times, slack) + 1).clip(1)
        starts = np.minimum(self.latest(times - period, slack) + 1, stops - 1)
        values = self.values[starts[0] : stops[-1]]
        sums = np.append(0, (values - values[0]).cumsum())
        return values[0] + (sums[stops - starts[0]] - sums[starts - starts[0]]) / (stops - starts)

    def latest(self, times: np.ndarray, slack: float = 0.0) -> np.ndarray:
        """The index of the last sample at or before each time; -1 before the first."""
        return self.times.searchsorted(times + slack, side="right") - 1

    def at(self, times: np.ndarray, rate: float, hold: bool) -> np.ndarray:
        """The values at times that come at `rate`. Before the first sample, that one stands."""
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
