"""Follow a timed path in the plane."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from ...core.errors import check_known
from ...core.settings import NotNegative, Positive, parse_settings
from ...core.studies import find_file
from ...models.dynamics import Dynamics
from ..controllers.classical import Driver, Gains
from ..protocols.coming_back import ComebackProtocol, Displacement
from ..protocols.path import PathProtocol
from ..references.path import TimedPath
from ..references.path_geometry import ACCELERATION, CURVATURE, SPEED
from ..references.way_back import WayBack
from ..task import terms
from ..task.controls import TRAVEL, Controls
from ..task.interface import Interface
from ..task.objective import Objective, Rewards
from ..task.protocol import Steps
from ..task.state import Observation, State
from ..task.task import Task

REVERSING = 0.1  # m/s; a path that moves backwards more slowly counts as standing
MOST_LAG = 15  # tolerances; a longer lag makes the classical law hurry no more


class PathTracking(Task):
    """Be where the reference is, when it is there.

    Args:
        controls: See `Controls`.
        seconds: The length of a training episode and of a recorded test reference.
        min_distance: That a test or validation reference must cover, in m.
        observed: State channels that the policy sees, beside the planar velocities and context.
        history: Past steps of those channels and of the controls that it sees.
        tolerance: The error in m at which the reward has halved.
        smoothness: The weight of squared changes of the controls, as shares of their half range.
        calmness: The weight of the sizes of those changes.
        leash: In tolerances. A vehicle that is further behind its target is led along the line,
            and a learner practises coming back from afar. With null it heads for the target.
        max_error: In m. An episode fails that far off the line, or if it ends that far behind.
        training_max_error: The same in training, where lost episodes teach little.
        success_error: The largest RMSE in m that is a success; by default three tolerances.
        paths: Files of timed paths, which then make up half of the training cases.
        start_offset: A `Displacement` of every test episode's start, to come back from.
    """

    name = "tracking"
    position_is_relative = True

    def __init__(
        self,
        model: Dynamics,
        controls: Mapping[str, Any],
        seconds: Positive = 9.0,
        min_distance: NotNegative = 20.0,
        observed: Sequence[str] = (),
        history: Steps = 2,
        tolerance: Positive = 0.3,
        smoothness: NotNegative = 0.2,
        calmness: NotNegative = 1.0,
        leash: Positive | None = 3.0,
        max_error: Positive = 20.0,
        training_max_error: Positive = 3.0,
        success_error: Positive | None = None,
        paths: Sequence[str] = (),
        start_offset: Mapping[str, float] | None = None,
    ) -> None:
        check_known("state channel", observed, model.abstraction.state, "task.init_args.observed")
        limits = Controls(controls, model.abstraction, model.dt)
        path = TimedPath(model, tolerance, max_error, leash and leash * tolerance)
        motion = terms.Scaled(model, [*path.velocity_names, *observed])
        observations: dict[str, Observation] = {
            "preview_errors": path.preview_errors,
            "present": terms.present,
            "changes": terms.changes,
        }
        rewards: Rewards = {
            "nearness": (partial(terms.nearness, path.error), 1.0),
            "control_change": (limits.change, -smoothness),
            TRAVEL: (limits.travel, -calmness),
        }
        if leash is not None:
            way_back = WayBack(path)
            observations["way_back"] = way_back.observed
            rewards["on_the_line"] = partial(terms.nearness, path.cross_track_error), 0.5
            rewards["coming_back"] = partial(terms.nearness, way_back.error), 3.0
        recent = terms.History([motion, limits.observed], history)
        interface = Interface(model, limits, path, observations, recent)
        objective = Objective(rewards, {"lost_the_path": path.lost}, error=path.error)
        routes = [find_file(name) for name in paths]
        success_error = success_error or 3 * tolerance
        arguments = interface, seconds, min_distance, success_error, training_max_error, routes
        where = "task.init_args.start_offset."
        offset = None if start_offset is None else parse_settings(Displacement, start_offset, where)
        protocol = ComebackProtocol(offset, *arguments) if offset else PathProtocol(*arguments)
        super().__init__(interface, objective, protocol)


class PathFollower(Driver):
    """Steers by curvature feed-forward and look-ahead feedback, with a PD loop on the speed."""

    follows = TimedPath
    gains = {  # noqa: RUF012
        "steer_per_curvature": 7.0,
        "understeer": 0.005,  # s^2/m^2
        "steer_lead": 0.2,  # s
        "cross_track": 4.0,  # 1/s^2
        "heading": 3.0,  # 1/s
        "soft_speed": 3.0,  # m/s
        "yaw_damping": 0.3,  # s
        "along_track": 1.5,  # 1/s^2
        "catch_up": 1.0,  # 1/s^2
        "speed": 2.0,  # 1/s
        "pedal_lead": 0.2,  # s
        "throttle_per_acceleration": 0.2,
        "throttle_growth": 0.05,  # s/m: higher gears pull less
        "braking_per_acceleration": 0.12,
        "drag": 0.02,  # 1/s
    }

    def law(self, state: State, gain: Gains) -> dict[str, Tensor]:
        path = self.interface.reference
        assert isinstance(path, TimedPath)
        rows = path.ahead(state)
        points = path.in_body_frame(state, rows[:, :2, :2])
        vx, vy, yaw_rate = state.readings[:, path.velocity].unbind(-1)
        velocity = (points[:, 1] - points[:, 0]) / (path.preview[1] * path.dt)
        has_reverse = "/" not in self.pedal  # or else its negative part is a brake
        gear = torch.where((velocity[:, 0] < -REVERSING) & has_reverse, -1.0, 1.0)

        def ahead(column: int, seconds: Tensor) -> Tensor:
            lead = (seconds / path.dt).clamp(max=path.preview_steps - 1)
            return path.ahead(state, lead[:, None])[:, 0, column]

        lateral = gain["cross_track"] * points[:, 0, 1] + gain["heading"] * (velocity[:, 1] - vy)
        correction = lateral / (vx**2 + gain["soft_speed"] ** 2)
        curvature = gear * ahead(CURVATURE, gain["steer_lead"]) + correction
        steering = gain["steer_per_curvature"] * (1 + gain["understeer"] * vx**2) * curvature
        steering += gain["yaw_damping"] * (rows[:, 0, CURVATURE] * vx - gear * yaw_rate)

        push = gear * ahead(ACCELERATION, gain["pedal_lead"]) + gain["drag"] * vx
        push += gain["along_track"] * points[:, 0, 0]
        push += gain["catch_up"] * gear * path.lag(state).clamp(max=MOST_LAG * path.tolerance)
        push += gain["speed"] * (gear * rows[:, 0, SPEED] - vx)
        throttle = gain["throttle_per_acceleration"] * (1 + gain["throttle_growth"] * vx)
        pedal = push * torch.where(push > 0, throttle, gain["braking_per_acceleration"])
        return {self.steering: steering, self.pedal: pedal}
