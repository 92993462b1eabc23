"""Where the controls stand when a controller takes over a robot and is not told."""

import torch
from torch import Tensor

from ...datamodules.episodes import Rows
from ...models.dynamics import Dynamics
from ...models.uncertainty import Uncertainty
from ..task.controls import Controls

LEVELS = 201
SWEEPS = 2
CLEARLY_BETTER = 4.0
LARGEST_NOVELTY = 2.0


def starting_controls(
    model: Dynamics, controls: Controls, readings: Tensor, uncertainty: Uncertainty | None
) -> Tensor:
    """The controls (1, C) that a robot at `readings` (1, R) is taken to be under.

    A servo stands at its joint, and any other control is idle or, where no idle value is known, at
    its mean in the data. If the model says that this would jolt the robot, then the controls that
    cannot jump start at the values that hold it as it is.
    """
    roles, mean = model.abstraction, model.token_scale.mean
    end = len(mean) - len(roles.context)
    guess, free = controls.from_command(mean[None, end - len(roles.action) : end]), []
    for index, limits in enumerate(controls.limits.values()):
        if limits.follows:
            guess[0, index] = readings[0, roles.readings.index(limits.follows)]
        elif limits.idle is not None:
            guess[0, index] = limits.idle
        if limits.rate and not limits.follows:
            free.append(index)
    guess = guess.clamp(controls.low, controls.high)

    def jolt(tried: Tensor) -> Tensor:
        """The squared change of the state in typical steps, plus a pull towards the guess."""
        now = Rows.split(readings.expand(len(tried), -1), roles)
        cache = model.empty_cache(len(tried))
        state, _ = model.step(now.state, controls.to_command(tried), now.context, cache)
        change = (state - now.state) / model.increment_scale.std
        moved = (tried - guess) / (controls.high - controls.low)
        return change.square().sum(-1) + moved.square().sum(-1)

    best = guess
    for index in free * SWEEPS:
        tried = best.repeat(LEVELS, 1)
        tried[:, index] = controls.low[index].lerp(
            controls.high[index], torch.linspace(0, 1, LEVELS)
        )
        best = tried[jolt(tried).argmin()][None]
    row = torch.cat([readings, controls.to_command(best)], dim=-1)
    is_known = uncertainty is not None and uncertainty.novelty(row) < LARGEST_NOVELTY
    return (
        best if is_known and jolt(guess) > max(1.0, CLEARLY_BETTER * jolt(best).item()) else guess
    )
