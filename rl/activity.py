"""How hard a controller works its actuators in a replay."""

import numpy as np
import torch

from .task.protocol import Protocol
from .task.state import Replay

AT_THE_LIMIT = 0.99  # of the largest step, which leaves room for float32's rounding
# The rule for chatter, which docs/report.md states.
SMALLEST_REVERSAL = 0.03  # of a control's range
MOST_REVERSALS = 3.0  # per second, which is a cycle of 1.5 Hz
SHORTEST_S, SUSTAINED_S = 2.0, 5.0


def activity(protocol: Protocol, replay: Replay) -> dict[str, float]:
    """For each action, the sum of its absolute changes, over its range and the seconds, in 1/s.

    The range is what the task's controls can command. An action that they leave alone has 0.
    """
    commands, controls = _commands(protocol, replay), protocol.controls
    ends = controls.to_command(torch.stack([controls.low, controls.high])).cpu().numpy()
    ranges, travel = np.ptp(ends, axis=0), np.abs(np.diff(commands, axis=0)).sum(0)
    rates = travel / np.where(ranges > 0, ranges, np.inf) / (len(commands) * protocol.dt)
    return dict(zip(protocol.abstraction.action, rates.tolist(), strict=True))


def rate_limit_share(protocol: Protocol, replay: Replay) -> dict[str, float]:
    """For each control that has a rate limit, the share of its steps that are at that limit."""
    shares = {}
    for name, values in _controls(protocol, replay).items():
        if rate := protocol.controls.limits[name].rate:
            limited = np.abs(np.diff(values)) >= AT_THE_LIMIT * rate * protocol.dt
            shares[name] = float(limited.sum() / max(1, len(limited)))
    return shares


def chattering(protocol: Protocol, replay: Replay) -> dict[str, float]:
    """The controls that chatter, each with its reversals per second where they come thickest."""
    found, dt = {}, protocol.dt
    for name, values in _controls(protocol, replay).items():
        limits = protocol.controls.limits[name]
        # At a high control rate, even a swing between the rate limits is a tiny share of the range.
        whole_step = AT_THE_LIMIT * (limits.rate or np.inf) * dt
        steps = _reversals(values, min(SMALLEST_REVERSAL * (limits.high - limits.low), whole_step))
        seconds = min(max(len(values) * dt, SHORTEST_S), SUSTAINED_S)
        counts = np.searchsorted(steps, steps + round(seconds / dt)) - np.arange(len(steps))
        if (rate := float(counts.max(initial=0) / seconds)) > MOST_REVERSALS:
            found[name] = rate
    return found


def _reversals(values: np.ndarray, size: float) -> np.ndarray:
    """The steps at which the values have come back by `size` from the end of such a swing."""
    swings, direction = [], 0
    lowest = highest = float(values[0])
    for step, value in enumerate(values.tolist()):
        lowest, highest = min(lowest, value), max(highest, value)
        rises, falls = value - lowest >= size, highest - value >= size
        if (rises and direction <= 0) or (falls and direction >= 0):
            direction, lowest, highest = -direction or (1 if rises else -1), value, value
            swings.append(step)
    return np.array(swings[1:], dtype=int)  # the first swing reverses nothing


def _commands(protocol: Protocol, replay: Replay) -> np.ndarray:
    """Those that were sent, as (steps, actions): not the final row's, nor a failure's padding."""
    roles = protocol.abstraction
    steps = max(1, replay.rows_lived([*roles.state, *roles.action]) - 1)
    return replay.table(roles.action)[:steps].astype(float)


def _controls(protocol: Protocol, replay: Replay) -> dict[str, np.ndarray]:
    """Each control's values (steps,), from the commands that were sent."""
    controls = protocol.controls
    values = controls.from_command(torch.tensor(_commands(protocol, replay)).to(controls.low))
    return dict(zip(controls.names, values.cpu().double().numpy().T, strict=True))
