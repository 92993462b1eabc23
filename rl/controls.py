"""From a controller's action, in [-1, 1], to a command within the robot's limits."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from ..core.errors import check_known, require


class Controls(nn.Module):
    """One action per control.

    Args:
        controls: Per action channel, its `low` and `high`, and optionally its largest `rate` of
            change per second. With `relative: true` the action is a share of that rate. The key
            `a/b` joins two opposed channels: `a` gets the positive part and `b` the negative.
        channels: The abstraction's actions. One that no control names stays at 0.
        dt: The control period in s.
    """

    low: Tensor
    high: Tensor
    largest_step: Tensor
    relative: Tensor
    spread: Tensor
    floor: Tensor

    def __init__(self, controls: Mapping[str, Any], channels: list[str], dt: float) -> None:
        super().__init__()
        self.names = sorted(controls, key=lambda key: _place(key, channels))
        limits = [controls[name] for name in self.names]
        spread = torch.zeros(len(limits), len(channels))
        floor = torch.full((len(channels),), -torch.inf)
        for index, (name, limit) in enumerate(zip(self.names, limits, strict=True)):
            where = f"task.init_args.controls.{name}"
            check_known("key", limit, ["low", "high", "rate", "relative"], where)
            require(limit.get("low", 1) < limit.get("high", 0), f"{where} needs low below high.")
            require(limit.get("rate", 1) > 0, f"{where}.rate must be above 0.")
            require("rate" in limit or not limit.get("relative"), f"{where} needs a rate.")
            places = [channels.index(channel) for channel in name.split("/")]
            spread[index, places] = torch.tensor([1.0, -1.0])[: len(places)]
            if len(places) == 2:
                floor[places] = 0.0
        for name, values in {
            "low": [float(limit["low"]) for limit in limits],
            "high": [float(limit["high"]) for limit in limits],
            "largest_step": [limit.get("rate", 1e9) * dt for limit in limits],
            "relative": [bool(limit.get("relative")) for limit in limits],
            "spread": spread,
            "floor": floor,
        }.items():
            self.register_buffer(name, torch.as_tensor(values), persistent=False)

    def __len__(self) -> int:
        return len(self.names)

    def forward(self, action: Tensor, last: Tensor) -> Tensor:
        """The controls' next settings (B, controls). A NaN action holds the last setting."""
        bounded = action.clamp(-1, 1)
        absolute = self.low + (bounded + 1) / 2 * (self.high - self.low)
        change = torch.where(self.relative, bounded * self.largest_step, absolute - last)
        change = change.nan_to_num(0.0).clamp(-self.largest_step, self.largest_step)
        return (last + change).clamp(self.low, self.high)

    def action_for(self, setting: Tensor, last: Tensor) -> Tensor:
        """The action that moves towards `setting` as fast as the limits allow."""
        relative = (setting - last) / self.largest_step
        return torch.where(self.relative, relative, self.scaled(setting)).clamp(-1, 1)

    def scaled(self, setting: Tensor) -> Tensor:
        return 2 * (setting - self.low) / (self.high - self.low) - 1

    def change(self, setting: Tensor, last: Tensor) -> Tensor:
        """(B,): the sum of squared steps, each as a share of its control's half range."""
        return (2 * (setting - last) / (self.high - self.low)).square().sum(-1)

    def command(self, setting: Tensor) -> Tensor:
        """(B, controls) to (B, action channels)."""
        return (setting[..., None] * self.spread).sum(-2).maximum(self.floor)

    def setting(self, command: Tensor) -> Tensor:
        return (command[..., None, :] * self.spread).sum(-1).clamp(self.low, self.high)


def _place(key: str, channels: list[str]) -> int:
    check_known("action", key.split("/"), channels, "task.init_args.controls")
    require(key.count("/") < 2, f"The control '{key}' joins more than two actions. Split it.")
    return channels.index(key.split("/")[0])
