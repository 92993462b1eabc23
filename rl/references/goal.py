"""A goal in the plane, to pass through or to stop at."""

import torch
from torch import Tensor

from ...models.dynamics import Dynamics
from ...models.kinematics import rotate
from ..task.controls import control_steps
from ..task.state import ENDLESS, Cases, Memory, State, filled
from ..task.terms import squash
from .planar import PlanarReference

TURN_COST = 4.0  # m of progress that a radian of bearing is worth
USUAL_SPEED = 4.0  # m/s


class PlanarGoal(PlanarReference):
    """An episode remembers its `goal`, that goal's `offset` in the body frame, and `stop`.

    `GoalReaching` explains the arguments.
    """

    def __init__(
        self, model: Dynamics, tolerance: float, stop: bool, stop_speed: float, max_distance: float
    ) -> None:
        super().__init__(model)
        self.dt, self.tolerance, self.max_distance = model.dt, tolerance, max_distance
        self.stop, self.stop_speed = stop, stop_speed

    def towards(
        self, offset: Tensor, stop: Tensor, steps: int, start: Tensor, controls: Tensor
    ) -> Cases:
        """Cases whose goals lie at `offset` (N, 2) in the frame of wherever the vehicle begins."""
        memory = {"offset": offset, "stop": stop, "steps": filled(start, steps)}
        return Cases(start, memory | {"controls": controls}, {})

    def cases(self, values: Tensor, start: Tensor, controls: Tensor) -> Cases:
        pose = start[:, self.pose]
        offset = rotate(values.float() - pose[:, :2], -pose[:, 2])
        return self.towards(offset, filled(start, int(self.stop)).bool(), ENDLESS, start, controls)

    def begin(self, state: State) -> Memory:
        pose = state.readings[:, self.pose]
        goal = pose[:, :2] + rotate(state.memory["offset"], pose[:, 2])
        return {"goal": goal} | self._seen_from_here(state, goal)

    def advance(self, state: State) -> Memory:
        return self._seen_from_here(state, state.memory["goal"])

    def target(self, state: State) -> Tensor:
        return state.memory["goal"]

    def _seen_from_here(self, state: State, goal: Tensor) -> Memory:
        offset = self.in_body_frame(state, goal[:, None])[:, 0]
        bearing = torch.atan2(offset[:, 1], offset[:, 0])
        return {"offset": offset, "distance": offset.norm(dim=-1), "bearing": bearing}

    # Terms of the objective

    def arrived(self, state: State) -> Tensor:
        """A success: inside the circle, and slow if it must stop."""
        is_slow = state.readings[:, self.velocity[:2]].norm(dim=-1) < self.stop_speed
        return (state.memory["distance"] < self.tolerance) & (is_slow | ~state.memory["stop"])

    def lost(self, state: State) -> Tensor:
        return state.memory["distance"] > self.max_distance

    def progress(self, state: State) -> Tensor:
        """The fall of a rough count of the steps still needed, less the step that was taken."""
        assert state.before is not None
        return self._steps_needed(state.before) - self._steps_needed(state.memory) - 1

    def arrival(self, state: State) -> Tensor:
        """Highest for aiming at the centre, which leaves the circle as a margin for error."""
        memory = state.memory
        off_centre = torch.where(memory["stop"], memory["distance"], memory["offset"][:, 1].abs())
        return self.arrived(state) * (1 - 0.6 * (off_centre / self.tolerance) ** 2)

    def control_change(self, state: State) -> Tensor:
        return control_steps(state).square().sum(-1)

    def _steps_needed(self, memory: Memory) -> Tensor:
        turning = TURN_COST * memory["bearing"].abs() * (memory["distance"] / 3).clamp(max=1)
        return (memory["distance"] + turning) / USUAL_SPEED / self.dt

    # Observations

    def distance_and_bearing(self, state: State) -> Tensor:
        distance, bearing = state.memory["distance"], state.memory["bearing"]
        return torch.stack([distance / 15, 3 / (1 + distance), squash(5 * bearing)], dim=-1)

    def braking(self, state: State) -> Tensor:
        """Whether it must stop, and how hard it would have to brake for that."""
        stop, speed = state.memory["stop"].float(), state.readings[:, self.velocity[0]]
        deceleration = speed.square() / (2 * state.memory["distance"] + 0.5)
        return torch.stack([stop, stop * deceleration.clamp(max=10) / 2], dim=-1)

    def direction(self, state: State) -> Tensor:
        return squash(state.memory["offset"] / (1 + 0.2 * state.memory["distance"][:, None]))
