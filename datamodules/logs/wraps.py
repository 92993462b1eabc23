"""Channels that wrap: angles, counters, and signed integers that were read as unsigned."""

from dataclasses import replace

import numpy as np

from ...core.errors import UserError
from .notes import Notes
from .roles import Roles
from .runs import Run
from .signals import Signal

FULL_TURN = 2.02 * np.pi
"""With room for rounding."""
FEWEST_LEVELS = 4
"""Fewer values make a switch, however far apart they are."""


def count_wraps(values: np.ndarray, periods: tuple[float, ...] = (2 * np.pi, 360.0)) -> int:
    """The jumps of a signal that looks wrapped: by default an angle, in radians or degrees."""
    span = np.ptp(values) if len(values) else 0.0
    for period in periods:
        if 0.85 * period < span < 1.001 * period:
            steps = abs(np.diff(values))
            if not ((steps > 0.15 * period) & (steps < 0.85 * period)).any():
                return int((steps > period / 2).sum())
    return 0


def wrapping_bits(values: np.ndarray) -> int | None:
    """The width of the integer that a signal seems to wrap in."""
    values = values[values != 0]  # a motor that is switched off at full power has not wrapped
    if (values == values.round()).all():
        for bits in (8, 16, 32):
            if count_wraps(values, (2.0**bits,)) and len(np.unique(values)) >= FEWEST_LEVELS:
                return bits
    return None


def continuous(run: Run, name: str, roles: Roles, notes: Notes | None = None) -> Signal:
    """A channel's samples without their wraps. Angles are in radians."""
    column, notes = run.source.channels[name], notes or Notes()
    signal = run.signal(column)
    values = signal.values
    if name in roles.bits:
        period = 2.0 ** roles.bits[name]
        values = (values + period / 2) % period - period / 2
        values = values if name in roles.action else np.unwrap(values, period=period)
        notes.add("Mended {} integers that had wrapped", name, (values != signal.values).sum())
    elif name in roles.angles:
        in_degrees = name in roles.degrees or column.unit == "deg"
        values = np.radians(values) if in_degrees else values
        if (jump := abs(np.diff(values)).max(initial=0)) > FULL_TURN:
            raise UserError(
                f"{run.name}: '{name}' jumps by {jump:.4g} rad, over a full turn. If it is in "
                f"degrees, give --degrees {name}; if no angle, take it out of --angles."
            )
        values = np.unwrap(values)
        notes.add("Turned from degrees into radians", name, in_degrees)
        notes.add("Unwrapped {} jumps", name, count_wraps(signal.values))
    elif name in roles.sources and name not in roles.accepted:
        _refuse_wraps(run, name, values, name in roles.state)
    return replace(signal, values=values)


def _refuse_wraps(run: Run, name: str, values: np.ndarray, is_state: bool) -> None:
    if bits := wrapping_bits(values):
        like, fix = f"an integer of {bits} bits", f"--bits {name}={bits}"
    elif is_state and count_wraps(values) and len(np.unique(values)) >= FEWEST_LEVELS:
        like, fix = "an angle", f"--{'degrees' if np.ptp(values) > FULL_TURN else 'angles'} {name}"
    else:
        return
    raise UserError(
        f"{run.name}: '{name}' jumps between {values.min():.10g} and {values.max():.10g}, as "
        f"{like} does when it wraps. Mend that with {fix}, or if the jumps are real, give "
        f"--accept {name}."
    )
