"""Hand-designed control laws, whose gains `learners.cem` tunes."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import Self

import torch
from torch import Tensor

from ...core.errors import check_known, require
from ..task.interface import Reference
from ..task.state import State
from .base import Controller, Setup

Gains = dict[str, Tensor]
"""Each as (B,), since tuning tries many at once."""


class Classical(Controller):
    """A control law with positive gains. It acts through the task's limits and shield.

    Attributes:
        gains: Where tuning starts.
        follows: The kind of reference that the law needs.
    """

    gains: Mapping[str, float | Tensor] = {}
    follows: type[Reference] = Reference

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        require(
            isinstance(self.interface.reference, self.follows),
            f"{type(self).__name__} cannot do the {setup.task.name} task. "
            "Set classical.class_path to another law, or to null.",
        )

    def with_gains(self, gains: Mapping[str, float | Tensor]) -> Self:
        """Itself, with these gains. Each is a number, or one for each row."""
        self.gains = gains
        return self

    @abstractmethod
    def law(self, state: State, gain: Gains) -> Mapping[str, Tensor]:
        """The wanted value (B,) of each control, by its name and in physical units."""

    def act(self, state: State) -> Tensor:
        zeros = torch.zeros_like(state.readings[:, 0])
        gain = {name: zeros + value for name, value in self.gains.items()}
        return self.interface.action_for(state, self.law(state, gain))


class Driver(Classical):
    """A law for a vehicle with two controls: its `steering`, and its `pedal`.

    Args:
        steering: The name of that control, where neither its name nor the mirror tells.
    """

    def __init__(self, setup: Setup, steering: str | None = None) -> None:
        super().__init__(setup)
        names, mirror = self.interface.controls.names, setup.task.abstraction.mirror
        require(len(names) == 2, f"{type(self).__name__} needs two controls: steering and a pedal.")
        check_known("control", filter(None, [steering]), names, "classical.init_args.steering")
        guesses = (
            [name for name in names if name == steering],
            [name for name in names if "steer" in name.lower()],
            [name for name in names if mirror and name in mirror.negate],
            [name for name in names if "/" not in name and "throttle" not in name.lower()],
        )
        clear = [guess[0] for guess in guesses if len(guess) == 1]
        require(
            clear,
            f"{type(self).__name__} cannot tell which of {' and '.join(names)} steers. "
            "Name it as classical.init_args.steering.",
        )
        self.steering = clear[0]
        self.pedal = next(name for name in names if name != self.steering)
