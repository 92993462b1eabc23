"""Where the controls stand when a controller takes over a robot, and where they go on a fault."""

import math
from collections.abc import Collection

import torch
from torch import Tensor, nn

from ...datamodules.episodes import Rows
from ...models.dynamics import Dynamics
from ..task.controls import Controls, Limits
from ..task.terms import reading_scale

CLEARLY_BETTER = 4.0


class Start(nn.Module):
    """The controls (B, C) that a robot at some readings (B, R) is taken to be under.

    A servo stands at its joint, and any other control is idle or, where no idle value is known, at
    its mean in the data. If the linearised model says that this would jolt the robot, then the
    controls that cannot jump start at the values that hold it as it is, if its readings are sound.

    Args:
        used: The readings that it may look at, beside the servos' joints.
    """

    def __init__(self, model: Dynamics, controls: Controls, used: Collection[str]) -> None:
        super().__init__()
        roles, limits = model.abstraction, controls.limits.values()
        usual = controls.from_command(model.action_scale()[0])
        self.controls, self.span = controls, controls.high - controls.low
        self.resting = torch.tensor(
            [_resting(*each) for each in zip(limits, usual.tolist(), strict=True)]
        )
        self.joints = [
            roles.indices([each.follows])[0] if each.follows else None for each in limits
        ]
        self.known_joints = [joint for joint in self.joints if joint is not None]
        self.free = [bool(each.rate and not each.follows) for each in limits]

        # A line says nothing of an angle that wraps.
        self.seen = seen = roles.indices(
            [n for n in roles.state if n in used and n not in roles.angles]
        )
        mean, command = (
            Rows.split(reading_scale(model)[:1], roles),
            controls.to_command(usual[None]),
        )
        a, b = model.linearise(mean.state[0], command[0], mean.context[0])
        following = model.rollout(mean.state[None], command[None], mean.context)[0, 0]
        # All three in typical steps.
        typical = model.increment_scale.std[seen, None]
        self.drift = (following - mean.state[0])[seen] / typical[:, 0]
        self.by_state = (a - torch.eye(len(a)))[seen][:, seen] / typical
        self.by_command = b[seen] / typical
        self.state, self.command = mean.state[:, seen], command
        # The least squares of the change and of the way from the guess.
        shares = torch.tensor(self.free) / controls.spread.abs().sum(1)
        slopes = self.by_command @ controls.spread.T * shares
        self.remedy = torch.linalg.solve(slopes.T @ slopes + (self.span**-2).diag(), -slopes.T)

    def forward(self, readings: Tensor, is_sound: Tensor) -> Tensor:
        zeros, low, high = torch.zeros_like(readings[:, 0]), self.controls.low, self.controls.high
        pairs = zip(self.joints, self.resting, strict=True)
        columns = [zeros + rest if joint is None else readings[:, joint] for joint, rest in pairs]
        guess = torch.stack(columns, dim=-1).clamp(low, high)
        if not (self.seen and any(self.free)):
            return guess
        drift = self.drift + (readings[:, self.seen] - self.state) @ self.by_state.T

        def change(controls: Tensor) -> Tensor:
            return drift + (self.controls.to_command(controls) - self.command) @ self.by_command.T

        best = (guess + change(guess) @ self.remedy.T).clamp(low, high)
        left = torch.cat([change(best), (best - guess) / self.span], dim=-1).square().sum(-1)
        is_jolt = change(guess).square().sum(-1) > (CLEARLY_BETTER * left).clamp(min=1)
        return best.where((is_jolt & is_sound)[:, None], guess)


def safe_controls(model: Dynamics, controls: Controls) -> Tensor:
    """What each control (C,) goes to on a fault, as `Limits` explains; NaN if it stays."""
    values, means = [], controls.from_command(model.action_scale()[0]).tolist()
    for (name, limits), usual in zip(controls.limits.items(), means, strict=True):
        is_pedal = "/" in name or limits.idle in (limits.low, limits.high)
        stays = limits.safe is None and (limits.follows or (limits.relative and not is_pedal))
        values.append(math.nan if stays else _resting(limits, usual))
    return torch.tensor(values)


def _resting(limits: Limits, usual: float) -> float:
    return usual if limits.idle is None else limits.idle
