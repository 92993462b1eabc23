"""Where a sensor was lost: its value freezes, reads 0, or leaves its course for one sample."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.ndimage import median_filter, rank_filter

from .signals import Signal

JUMP, HUGE_JUMP = 8.0, 100.0
"""In usual steps."""
WILD = 20.0
"""In spans of the signal. A smaller spike may be a real shock."""
COMMAND_STEP = 4.0
"""In the action's mean steps."""
RESPONSE_SAMPLES = 3.5
NEIGHBOURS = 21
SHORTEST_FREEZE = 5
"""In the samples for which a value usually stands."""


@dataclass(frozen=True)
class Dropouts:
    """Times in s, on the signal's clock."""

    spans: np.ndarray  # (dropouts, 2): the last good sample before each, and the first after
    jumps: np.ndarray  # (jumps,): those that remain, which may be real, as an impact is


@dataclass(frozen=True)
class Commands:
    """The sorted times at which any action of a run changes, and at which one takes a step."""

    changes: np.ndarray
    steps: np.ndarray

    @classmethod
    def of(cls, actions: Iterable[Signal]) -> Self:
        changes, steps = [np.empty(0)], [np.empty(0)]
        for action in actions:
            sizes = abs(np.diff(action.values, prepend=action.values[0]))
            changes.append(action.times[sizes > 0])
            steps.append(action.times[sizes > COMMAND_STEP * sizes.mean()])
        return cls(np.sort(np.concatenate(changes)), np.sort(np.concatenate(steps)))


def find_dropouts(signal: Signal, commands: Commands) -> Dropouts:
    """The dropouts of a measured signal.

    A robot that stands still repeats its values too, so that alone is no dropout. It is one if
    the value then jumps, since the robot has moved meanwhile, or if the sensor's noise stops.
    A jump right after a step in a command is the robot's answer.
    """
    times, values = signal.times, signal.values
    moves = np.flatnonzero(np.diff(values))  # from each of these samples to the next
    if len(moves) < NEIGHBOURS:
        return Dropouts(np.empty((0, 2)), np.empty(0))
    steps = values[moves + 1] - values[moves]
    sizes = abs(steps) / np.maximum((times[moves + 1] - times[moves]) / signal.step, 1)
    usual = np.quantile(sizes, 0.9)
    if (sizes > JUMP * usual).any():  # a quiet log may hold one violent manoeuvre
        usual = np.maximum(usual, rank_filter(sizes, -5, NEIGHBOURS))
    jumps = sizes > JUMP * usual
    arrivals = times[moves + 1]
    since = commands.steps.searchsorted(arrivals - RESPONSE_SAMPLES * signal.step)
    unasked = jumps & (commands.steps.searchsorted(arrivals, "right") == since)
    span = np.ptp(np.quantile(values, [0.02, 0.98]))

    # Between two moves lies a level: one value, for one sample or more.
    levels = values[np.append(0, moves + 1)]
    lengths = np.diff(moves, prepend=-1, append=len(values) - 1)
    entered, left = np.append(False, unasked), np.append(unasked, False)
    entered_any, left_any = np.append(False, jumps), np.append(jumps, False)
    comes_back = np.pad(abs(steps[:-1] + steps[1:]) < abs(steps[1:]) / 2, 1)
    is_spike = entered_any & comes_back & (np.append(sizes > WILD * span, False) | (levels == 0))
    is_held = lengths >= SHORTEST_FREEZE * np.median(lengths)
    lost = (left | (entered & left_any)) & (is_spike | is_held)
    is_long = lengths >= 2 * SHORTEST_FREEZE * np.quantile(lengths, 0.95)
    if is_long.any():
        is_inner = (values.min() < levels) & (levels < values.max()) & (entered | (levels != 0))
        is_driven = np.diff(commands.changes.searchsorted(times[np.r_[0, moves + 1, -1]])) > 0
        lost |= is_long & is_inner & is_driven & _is_noisy(steps)

    # Estimators correct themselves in small jumps all the time, and a gear shift is a spike.
    least = np.where(comes_back[:-1] | comes_back[1:], span, span / 4)
    large = unasked & (sizes > np.minimum(least, HUGE_JUMP * usual))
    before, after = np.append(-np.inf, times[moves]), np.append(arrivals, np.inf)
    return Dropouts(np.c_[before[lost], after[lost]], arrivals[large & ~lost[:-1] & ~lost[1:]])


def _is_noisy(steps: np.ndarray) -> np.ndarray:
    """For each level, whether the signal around it zigzags by well over its resolution."""
    bends = np.diff(steps)
    zigzag = np.minimum(abs(bends[1:]), abs(bends[:-1])) * (bends[1:] * bends[:-1] < 0)
    is_noisy = median_filter(zigzag, 3 * NEIGHBOURS) > 3 * abs(steps).min()
    return np.append(np.pad(is_noisy, 1, "edge"), is_noisy[-1])
