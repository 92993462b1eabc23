"""A pose to which a round pusher is to bring an object on a table."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from ...core.errors import require
from ...models.dynamics import Dynamics
from ...models.kinematics import ObjectPose, rotate, wrap
from ..task.interface import Reference
from ..task.state import ENDLESS, Cases, Memory, State, filled
from ..task.terms import squash

AIM = 0.6  # of the tolerances, which leaves room for the model's errors
RESTING = 0.5  # tolerances a second
NEAR_WEIGHT = 4.0


class ObjectGoal(Reference):
    """An episode remembers its `goal`, and its `offset` (x, y, yaw) as the object sees it.

    It also knows the pusher's `gap` to the object, and the `normal` from the object to the pusher.
    `Pushing` explains the arguments.
    """

    is_position = True
    boxes: Tensor

    def __init__(
        self,
        model: Dynamics,
        boxes: Sequence[Sequence[float]],
        radius: float,
        tolerance: float,
        degrees: float,
    ) -> None:
        roles, rule = model.abstraction, model.abstraction.recovered
        require(
            rule and rule.implies and isinstance(model.recovery, ObjectPose),
            "This task needs abstraction.recovered to be an ObjectPose that implies the pusher.",
        )
        assert rule is not None
        super().__init__(dict(zip(["x", "y", "yaw"], rule.channels, strict=True)), roles.channels)
        self.pose, self.pusher = roles.indices(rule.channels), roles.indices(rule.implies)
        self.velocity = roles.indices(rule.inputs)
        self.radius, self.tolerance, self.turn = radius, tolerance, math.radians(degrees)
        self.register_buffer("boxes", torch.tensor(boxes).float().view(-1, 2, 2), persistent=False)
        self.size = self.boxes.abs().max().item()

    def towards(self, offset: Tensor, steps: int, start: Tensor, controls: Tensor) -> Cases:
        """Cases whose goals lie at `offset` (N, 3) from wherever the object begins."""
        return Cases(
            start, {"offset": offset, "steps": filled(start, steps), "controls": controls}, {}
        )

    def cases(self, values: Tensor, start: Tensor, controls: Tensor) -> Cases:
        return self.towards(self._offset(start, values.float()), ENDLESS, start, controls)

    def begin(self, state: State) -> Memory:
        pose, offset = state.readings[:, self.pose], state.memory["offset"]
        goal = pose + torch.cat([rotate(offset[:, :2], pose[:, 2]), offset[:, 2:]], dim=1)
        return {"goal": goal} | self.advance(state._replace(memory={"goal": goal}))

    def advance(self, state: State) -> Memory:
        gap, normal = self.gap_and_normal(state.readings)
        return {
            "offset": self._offset(state.readings, state.memory["goal"]),
            "gap": gap,
            "normal": normal,
        }

    def target(self, state: State) -> Tensor:
        return state.memory["goal"]

    def gap_and_normal(self, readings: Tensor) -> tuple[Tensor, Tensor]:
        """(B,) in m, and (B, 2) in the object's frame."""
        place = readings[:, None, self.pusher]
        away = place - place.clamp(self.boxes[..., 0], self.boxes[..., 1])
        distances = (away.square().sum(-1) + 1e-12).sqrt()
        nearest = distances.amin(1, keepdim=True)
        normal = (away * (distances <= nearest)[..., None]).sum(1) / nearest
        return nearest[:, 0] - self.radius, normal

    def _offset(self, readings: Tensor, goal: Tensor) -> Tensor:
        way, yaw = goal - readings[:, self.pose], readings[:, self.pose[2]]
        return torch.cat([rotate(way[:, :2], -yaw), wrap(way[:, 2:])], dim=1)

    def _in_tolerances(self, offset: Tensor) -> tuple[Tensor, Tensor]:
        return offset[:, :2].norm(dim=-1) / self.tolerance, offset[:, 2].abs() / self.turn

    # Terms of the objective

    def error(self, state: State) -> Tensor:
        return self._way_left(state.memory)

    def arrived(self, state: State) -> Tensor:
        """A success: well within both tolerances, and at rest."""
        error = torch.maximum(*self._in_tolerances(state.memory["offset"]))
        speed = torch.maximum(*self._in_tolerances(state.readings[:, self.velocity]))
        return (error < AIM) & (speed < RESTING)

    def lost(self, state: State) -> Tensor:
        return state.memory["gap"] > 1.5 * self.size

    def is_inside(self, state: State) -> Tensor:
        """A failure that only a model allows, and that a policy would otherwise seek."""
        return state.memory["gap"] < -self.radius / 2

    def progress(self, state: State) -> Tensor:
        assert state.before is not None
        return self._way_left(state.before) - self._way_left(state.memory)

    def distance_from_object(self, state: State) -> Tensor:
        return (state.memory["gap"] / self.size - 0.3).clamp(min=0)

    def _way_left(self, memory: Memory) -> Tensor:
        """How far the object's rim must go, in tolerances, with more weight on the last few."""
        distance, angle = self._in_tolerances(memory["offset"])
        rim = distance.hypot(angle * self.turn * self.size / self.tolerance)
        return rim + NEAR_WEIGHT * distance.hypot(angle).log1p()

    # Observations

    def errors(self, state: State) -> list[Tensor]:
        offset = state.memory["offset"]
        shift, angle = offset[:, :2] / self.tolerance, offset[:, 2:] / self.turn
        direction = shift / (1 + shift.norm(dim=-1, keepdim=True))
        return [shift / 5, 2 * direction, angle / 15, 2 * angle / (2 + angle.abs())]

    def contact(self, state: State) -> list[Tensor]:
        """The pusher's place and gap, and what a push from there would do."""
        place, normal = state.readings[:, self.pusher] / self.size, state.memory["normal"]
        lever = place[:, 1] * normal[:, 0] - place[:, 0] * normal[:, 1]
        along = (normal * state.memory["offset"][:, :2]).sum(-1) / self.tolerance
        gap = state.memory["gap"] / self.tolerance
        return [
            1.5 * place,
            normal,
            torch.stack([2 * lever, squash(along) / 2, squash(2 * gap)], -1),
        ]
