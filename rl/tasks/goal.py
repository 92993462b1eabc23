"""Drive to a point in the plane, as fast as possible."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from ...core.settings import NotNegative, Positive
from ...models.dynamics import Dynamics
from ..controllers.classical import Driver, Gains
from ..protocols.goal import GoalProtocol
from ..references.goal import PlanarGoal
from ..task import terms
from ..task.controls import Controls
from ..task.interface import Interface
from ..task.objective import Objective, Rewards
from ..task.state import Observation, State
from ..task.task import Task


class GoalReaching(Task):
    """Come within `tolerance` of a goal at any bearing, from rest.

    One policy learns both to pass through goals and to stop at them, and sees which is asked.

    Args:
        controls: See `Controls`.
        stop: The vehicle must also be slower than `stop_speed`, in m/s, inside the circle.
        distance: The range of the goals' distance, in m.
        tolerance: In m.
        seconds: The time limit.
        max_distance: From the goal, in m. Beyond it the episode has failed.
        smoothness: The weight of squared changes of the controls.
    """

    name = "goal"
    position_is_relative = True

    def __init__(
        self,
        model: Dynamics,
        controls: Mapping[str, Any],
        stop: bool = False,
        stop_speed: Positive = 0.2,
        distance: tuple[NotNegative, NotNegative] = (20.0, 40.0),
        tolerance: Positive = 0.75,
        seconds: Positive = 80.0,
        max_distance: Positive = 70.0,
        smoothness: NotNegative = 0.3,
    ) -> None:
        limits = Controls(controls, model.abstraction, model.dt)
        goal = PlanarGoal(model, tolerance, stop, stop_speed, max_distance)
        observations: dict[str, Observation] = {
            "distance_and_bearing": goal.distance_and_bearing,
            "braking": goal.braking,
            "direction": goal.direction,
            "velocity": terms.Scaled(model, goal.velocity_names, least_std=0.15),
            "controls": limits.observed,
        }
        interface = Interface(model, limits, goal, observations)
        rewards: Rewards = {
            "progress": (goal.progress, 1.0),
            "control_change": (goal.control_change, -smoothness),
            "arrival": (goal.arrival, 30.0),
        }
        objective = Objective(rewards, {"lost_the_goal": goal.lost}, {"arrived": goal.arrived})
        super().__init__(interface, objective, GoalProtocol(interface, seconds, distance))


class GoalSeeker(Driver):
    """Steers by bearing with yaw damping, at full throttle unless it must stop or turn tightly."""

    follows = PlanarGoal
    gains = {  # noqa: RUF012
        "bearing": 3.0,
        "yaw_damping": 0.8,  # s
        "most_steering": 0.7,
        "deceleration": 1.5,  # m/s^2
        "speed": 0.8,  # s/m
        "stop_short": 0.3,  # m
        "turn_rate": 0.8,  # rad/s
    }

    def law(self, state: State, gain: Gains) -> dict[str, Tensor]:
        goal = self.interface.reference
        assert isinstance(goal, PlanarGoal)
        distance, bearing, stop = (state.memory[key] for key in ("distance", "bearing", "stop"))
        vx, _, yaw_rate = state.readings[:, goal.velocity].unbind(-1)
        steering = gain["bearing"] * bearing - gain["yaw_damping"] * yaw_rate
        steering = steering.clamp(-gain["most_steering"], gain["most_steering"])
        on_the_arc = 1 + gain["turn_rate"] * distance / (2 * bearing.sin().abs() + 1e-3)
        room = (distance - gain["stop_short"]).clamp(min=0)
        to_stop = torch.where(stop, (2 * gain["deceleration"] * room).sqrt(), 1e3)
        pedal = gain["speed"] * (on_the_arc.minimum(to_stop) - vx)
        return {self.steering: steering, self.pedal: pedal.masked_fill(stop & (room == 0), -1.0)}
