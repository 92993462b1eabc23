"""The rate of the dataset, and the channels that are too fast for it."""

from collections.abc import Sequence
from statistics import median_high

import numpy as np
from scipy.ndimage import uniform_filter1d

from ...core.errors import UserError, require
from .notes import Notes
from .roles import Roles
from .runs import Run
from .signals import FEWEST_ROWS, Signal, round_rate
from .wraps import continuous

MOST_UPSAMPLING = 20
FAR_SLOWER = 4.0
MOST_ALIASING = 0.1
"""Of a channel's standard deviation."""


def choose_rate(
    runs: list[Run], roles: Roles, asked: float | None, notes: Notes
) -> tuple[float, list[Run]]:
    """The rate, and the runs that can have it.

    Unless another is asked for, it is that of the slowest state, so that no sample is made up.
    A few runs that are far slower than the others are left out instead.
    """
    logged = {}
    for run in runs:
        signals = (_checked_signal(run, name) for name in roles.state)
        if rates := [signal.rate() for signal in signals if len(signal) >= FEWEST_ROWS]:
            logged[run] = round_rate(min(rates))
    require(logged, f"No run has {FEWEST_ROWS} samples of its state. Check --time and --run.")
    usual = median_high(logged.values())
    slow = {run: own for run, own in logged.items() if FAR_SLOWER * own <= usual and not asked}
    if len(slow) == len(logged) / 2:  # neither half is the exception
        run, own = min(slow.items(), key=lambda item: item[1])
        raise UserError(
            f"{run.name} is logged at {own:g} Hz, and other logs at {usual:g} Hz. "
            f"Leave it out, or thin them all with --rate {own:g}."
        )
    rate = asked or min(own for run, own in logged.items() if run not in slow)
    for run, own in logged.items():
        if run in slow:
            notes.add(f"Left out for its {own:g} Hz (--rate {own:g} keeps it)", run.name)
            continue
        require(
            rate <= MOST_UPSAMPLING * own,
            f"{run.name} is logged at {own:g} Hz, far below --rate {rate:g}. "
            "Check --rate and --time-unit.",
        )
        if abs(own / rate - 1) > 0.05:
            how = "down" if own > rate else "up"
            notes.add(f"Resampled {how} from {own:g} Hz", run.source.log.name)
    return rate, [run for run in runs if run not in slow]


def _checked_signal(run: Run, name: str) -> Signal:
    signal = run.signal(run.source.channels[name])
    require(
        signal.repeated <= max(len(signal) / 2, 2),
        f"{run.name}: {signal.repeated} samples of '{name}' repeat a time. If the clock is too "
        "coarse, give --time none and --rate; if runs are mixed, put each run's rows together.",
    )
    return signal


def too_fast(runs: Sequence[Run], roles: Roles, rate: float, notes: Notes) -> list[str]:
    """The measured channels that would alias at `rate`, so that their means must be taken.

    The others are not filtered, since a causal filter costs half a step of delay.
    """
    names = []
    for name in (name for name in roles.measured if name not in roles.accepted):
        fast = whole = 0.0
        for run in runs:
            signal = continuous(run, name, roles)
            if len(signal) >= FEWEST_ROWS and (samples := 1 / (signal.step * rate)) > 1.5:
                # Centred, so that a trend does not count, and capped, so that a glitch does not.
                means = uniform_filter1d(signal.values, 2 * int(samples / 2) + 1)
                ripple = abs(signal.values - means)
                fast += np.square(np.minimum(ripple, np.quantile(ripple, 0.98))).sum()
                whole += len(signal) * means.var()
        if fast > MOST_ALIASING**2 * whole:
            names.append(name)
            notes.add(f"Averaged over the last {1 / rate:.3g} s, as the robot must do too", name)
    return names
