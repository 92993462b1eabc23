"""From a controller's action, in [-1, 1], to a command within the robot's limits."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from pydantic import ConfigDict, with_config
from torch import Tensor, nn

from ...core.errors import check_known, require
from ...core.settings import Positive, parse_settings
from ...datamodules.abstraction import Abstraction
from .state import State

WHERE = "task.init_args.controls"
TRAVEL = "control_travel"  # the name of that reward term
SMALL_STEP = 0.002  # of a half range; below it `travel` rounds off, for the sake of its gradient
NEAR_ZERO = 0.15
"""A range that ends within this share of its width from 0, like a throttle's, idles at that end."""


@with_config(ConfigDict(extra="forbid", allow_inf_nan=False))
@dataclass(frozen=True)
class Limits:
    """One entry of a task's `controls`, in the unit of its action channel.

    Args:
        rate: The largest change per second.
        relative: The action is a share of that rate, and not a place between `low` and `high`.
        follows: For a position servo, the channel that it drives to the commanded value.
        safe: What it goes to on a fault. By default that is 0 or, for a range that lies far from 0,
            its mean in the data. A servo stays where it is, as does a relative control but a pedal.
    """

    low: float
    high: float
    rate: Positive | None = None
    relative: bool = False
    follows: str | None = None
    safe: float | None = None

    @property
    def idle(self) -> float | None:
        """The value that asks for nothing, where one is known."""
        if self.safe is not None:
            return self.safe
        nearest = min(max(0.0, self.low), self.high)
        return nearest if abs(nearest) <= NEAR_ZERO * (self.high - self.low) else None


class Controls(nn.Module):
    """The outputs of a controller, and their limits.

    Args:
        controls: The `Limits` of each control, under its action channel's name. The name `a/b`
            joins two opposed channels: `a` gets the positive part and `b` the negative. A channel
            that no control names stays at 0.
        dt: The control period in s.
        order: Of the controls; by default that of the abstraction's actions.
    """

    low: Tensor
    high: Tensor
    largest_step: Tensor
    relative: Tensor
    spread: Tensor
    floor: Tensor

    def __init__(
        self,
        controls: Mapping[str, Any],
        abstraction: Abstraction,
        dt: float,
        order: Sequence[str] | None = None,
    ) -> None:
        super().__init__()
        require(controls, f"{WHERE} is empty. Give the limits of each action to control.")
        actions = abstraction.action
        driven = [channel for name in controls for channel in name.split("/")]
        check_known("action", driven, actions, WHERE)
        for channel, count in Counter(driven).items():
            require(count == 1, f"{WHERE} names '{channel}' twice. Give it one control.")
        self.names = list(order or sorted(controls, key=lambda n: actions.index(n.split("/")[0])))
        self.limits = {name: _checked(name, controls[name], abstraction) for name in self.names}

        spread = torch.zeros(len(self.names), len(actions))
        floor = torch.full((len(actions),), -torch.inf)
        for row, name in enumerate(self.names):
            columns = [actions.index(channel) for channel in name.split("/")]
            spread[row, columns] = torch.tensor([1.0, -1.0])[: len(columns)]
            if len(columns) == 2:
                floor[columns] = 0.0
        limits = self.limits.values()
        for name, values in {
            "low": [each.low for each in limits],
            "high": [each.high for each in limits],
            "largest_step": [(each.rate or 1e9) * dt for each in limits],
            "relative": [each.relative for each in limits],
            "spread": spread,
            "floor": floor,
        }.items():
            self.register_buffer(name, torch.as_tensor(values), persistent=False)

    def __len__(self) -> int:
        return len(self.names)

    def limited(self, action: Tensor, last: Tensor) -> Tensor:
        """The controls (B, C) that an action leads to. A NaN action holds the last value."""
        bounded = action.clamp(-1, 1)
        absolute = self.low + (bounded + 1) / 2 * (self.high - self.low)
        change = torch.where(self.relative, bounded * self.largest_step, absolute - last)
        change = change.nan_to_num(0.0).clamp(-self.largest_step, self.largest_step)
        return (last + change).clamp(self.low, self.high)

    def action_for(self, wanted: Tensor, last: Tensor) -> Tensor:
        """The action that moves the controls towards `wanted` as fast as the limits allow."""
        relative = (wanted - last) / self.largest_step
        return torch.where(self.relative, relative, self.scaled(wanted)).clamp(-1, 1)

    def scaled(self, controls: Tensor) -> Tensor:
        """From `low` and `high` to -1 and 1."""
        return 2 * (controls - self.low) / (self.high - self.low) - 1

    def to_command(self, controls: Tensor) -> Tensor:
        """(B, C) to (B, A)."""
        return (controls[..., None] * self.spread).sum(-2).maximum(self.floor)

    def from_command(self, command: Tensor) -> Tensor:
        """(B, A) to (B, C)."""
        return (command[..., None, :] * self.spread).sum(-1).clamp(self.low, self.high)

    def observed(self, state: State) -> Tensor:
        """A term: the last value of each control, scaled."""
        return self.scaled(state.memory["controls"])

    def change(self, state: State) -> Tensor:
        """A term: the sum of the controls' squared steps, as shares of their half ranges."""
        return self._scaled_steps(state).square().sum(-1)

    def travel(self, state: State) -> Tensor:
        """A term: the sum of the steps' sizes, in half ranges. Unlike `change`, it charges a small
        jitter as much as one move of the same length."""
        return ((self._scaled_steps(state).square() + SMALL_STEP**2).sqrt() - SMALL_STEP).sum(-1)

    def effort(self, state: State) -> Tensor:
        """A term: the sum of the controls' squared steps, as shares of their rate limits."""
        return (control_steps(state) / self.largest_step).square().sum(-1)

    def _scaled_steps(self, state: State) -> Tensor:
        return 2 * control_steps(state) / (self.high - self.low)


def control_steps(state: State) -> Tensor:
    """How far each control (B, C) moved in the step that is being rewarded."""
    assert state.before is not None
    return state.memory["controls"] - state.before["controls"]


def _checked(name: str, given: Any, abstraction: Abstraction) -> Limits:
    where = f"{WHERE}.{name}"
    limits: Limits = parse_settings(Limits, given, f"{where}.")
    require(name.count("/") < 2, f"{where} joins more than two actions. Split it.")
    require(limits.low < limits.high, f"{where} needs low below high.")
    require(limits.rate or not limits.relative, f"{where} is relative, so it needs a rate.")
    is_within = limits.safe is None or limits.low <= limits.safe <= limits.high
    require(is_within, f"{where}.safe must lie between low and high.")
    check_known("channel", filter(None, [limits.follows]), abstraction.readings, f"{where}.follows")
    return limits
