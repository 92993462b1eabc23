"""Push an object on a table to a pose."""

from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import Field
from torch import Tensor

from ...core.settings import NotNegative, Positive
from ...models.dynamics import Dynamics
from ..protocols.pushing import PushingProtocol
from ..references.object_goal import ObjectGoal
from ..task.controls import TRAVEL, Controls
from ..task.interface import Interface
from ..task.objective import Objective, Rewards
from ..task.state import Observation, State
from ..task.task import Task

Boxes = Annotated[list[tuple[float, float, float, float]], Field(min_length=1, max_length=32)]


class Pushing(Task):
    """Bring an object to rest at a target's place and yaw, with a round pusher.

    Args:
        controls: See `Controls`.
        boxes: The object's shape, as rectangles (least x, most x, least y, most y) in its frame.
        radius: Of the pusher. Like all lengths, it is in m.
        distance: The range of the goals' distance.
        turn: The most by which a goal is turned, in degrees.
        tolerance: Of the place.
        turn_tolerance: Of the yaw, in degrees.
        seconds: The time limit. An episode that lasts so long is judged as it then stands.
        calmness: The weight of the controls' travel.
    """

    name = "pushing"
    position_is_relative = True

    def __init__(
        self,
        model: Dynamics,
        controls: Mapping[str, Any],
        boxes: Boxes,
        radius: Positive,
        distance: tuple[NotNegative, NotNegative] = (0.03, 0.1),
        turn: NotNegative = 90.0,
        tolerance: Positive = 0.01,
        turn_tolerance: Positive = 3.0,
        seconds: Positive = 20.0,
        calmness: NotNegative = 0.4,
    ) -> None:
        limits = Controls(controls, model.abstraction, model.dt)
        goal = ObjectGoal(model, boxes, radius, tolerance, turn_tolerance)
        observations: dict[str, Observation] = {
            "errors": goal.errors,
            "contact": goal.contact,
            "controls": limits.observed,
        }
        interface = Interface(model, limits, goal, observations)

        def failed(state: State) -> Tensor:
            return goal.lost(state) | goal.is_inside(state)

        rewards: Rewards = {
            "progress": (goal.progress, 2.0),
            "arrival": (goal.arrived, 40.0),
            "failure": (failed, -20.0),
            "distance_from_object": (goal.distance_from_object, -0.5),
            TRAVEL: (limits.travel, -calmness),
        }
        failures = {"left_the_object": goal.lost, "inside_the_object": goal.is_inside}
        objective = Objective(rewards, failures, {"arrived": goal.arrived})
        super().__init__(interface, objective, PushingProtocol(interface, seconds, distance, turn))
