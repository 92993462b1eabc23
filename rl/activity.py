"""How hard a controller works its actuators in a replay."""

import numpy as np
import torch

from .task.protocol import Protocol
from .task.state import Replay

AT_THE_LIMIT = 0.99  # of the largest step, which leaves room for float32's rounding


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
