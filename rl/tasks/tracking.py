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
from ..controllers.base import Setup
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
        fading: Time constants in s. It also sees averages of those and of its errors, which fade
            so slowly. From them it can tell conditions that are hidden.
        heights: A map that the model looks up. The policy sees its grades along the path ahead.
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
        fading: Sequence[Positive] = (),
        heights: str | None = None,
    ) -> None:
        check_known("state channel", observed, model.abstraction.state, "task.init_args.observed")
        limits = Controls(controls, model.abstraction, model.dt)
        path = TimedPath(model, tolerance, max_error, leash and leash * tolerance, heights)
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
        steps = [seconds / model.dt for seconds in fading]
        recent = terms.History([motion, limits.observed], history, steps, [path.offset])
        if fading:
            observations["faded"] = recent.faded
        if heights:
            observations["grades"] = path.observed_grades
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
    """Steers by curvature feed-forward and look-ahead feedback, with a PD loop on the speed.

    It uses what the task gives a policy: the slowest average of its errors as an integrator,
    with which it also smooths its commands, and the grades ahead as a feed-forward.

    Args:
        attitude: The channels of roll and pitch, for a feed-forward of the slope that it is on.
    """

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

    def __init__(
        self, setup: Setup, steering: str | None = None, attitude: tuple[str, str] | None = None
    ) -> None:
        super().__init__(setup, steering)
        path, history = self.interface.reference, self.interface.history
        assert isinstance(path, TimedPath)
        self.path, self.attitude = path, setup.task.abstraction.indices(attitude or ())
        self.gains = dict(self.gains)
        if history and history.fading:
            self.gains |= {"along_integral": 0.3, "cross_integral": 0.3, "smoothing": 0.5}
        if path.layer is not None:
            self.gains["grade"] = 5.0  # m/s^2
        if attitude:
            self.gains |= {"pitch": 5.0, "bank": 0.1}

    def law(self, state: State, gain: Gains) -> dict[str, Tensor]:
        path = self.path
        rows = path.ahead(state)
        points = path.in_body_frame(state, rows[:, :2, :2])
        vx, vy, yaw_rate = state.readings[:, path.velocity].unbind(-1)
        velocity = (points[:, 1] - points[:, 0]) / (path.preview[1] * path.dt)
        has_reverse = "/" not in self.pedal  # or else its negative part is a brake
        may_roll_back = has_reverse or path.layer is not None
        gear = torch.where((velocity[:, 0] < -REVERSING) & may_roll_back, -1.0, 1.0)

        def ahead(column: int, seconds: Tensor) -> Tensor:
            lead = (seconds / path.dt).clamp(max=path.preview_steps - 1)
            return path.ahead(state, lead[:, None])[:, 0, column]

        lateral = gain["cross_track"] * points[:, 0, 1] + gain["heading"] * (velocity[:, 1] - vy)
        lasting = state.memory["averages"][:, -1, -2:] if "smoothing" in gain else None
        if lasting is not None:
            lateral += gain["cross_integral"] * lasting[:, 1]
        correction = lateral / (vx**2 + gain["soft_speed"] ** 2)
        curvature = gear * ahead(CURVATURE, gain["steer_lead"]) + correction
        steering = gain["steer_per_curvature"] * (1 + gain["understeer"] * vx**2) * curvature
        steering += gain["yaw_damping"] * (rows[:, 0, CURVATURE] * vx - gear * yaw_rate)

        push = gear * ahead(ACCELERATION, gain["pedal_lead"]) + gain["drag"] * vx
        push += gain["along_track"] * points[:, 0, 0]
        push += gain["catch_up"] * gear * path.lag(state).clamp(max=MOST_LAG * path.tolerance)
        push += gain["speed"] * (gear * rows[:, 0, SPEED] - vx)
        if lasting is not None:
            push += gain["along_integral"] * lasting[:, 0]
        if "grade" in gain:
            push += gain["grade"] * gear * path.grades(state)[:, :2].mean(-1)
        if self.attitude:
            roll, pitch = state.readings[:, self.attitude].unbind(-1)
            push, steering = push - gain["pitch"] * pitch.sin(), steering + gain["bank"] * roll
        throttle = gain["throttle_per_acceleration"] * (1 + gain["throttle_growth"] * vx)
        pedal = push * torch.where(push > 0, throttle, gain["braking_per_acceleration"])
        if path.layer is not None and not has_reverse:  # a brake cannot push backwards
            pedal = pedal.where((push > 0) | (vx > -REVERSING), 0.0)
        wanted = torch.stack([steering, pedal], dim=-1)
        if "smoothing" in gain:
            names = self.interface.controls.names
            last = state.memory["controls"][
                :, [names.index(self.steering), names.index(self.pedal)]
            ]
            wanted = last.lerp(wanted, 1 / (1 + gain["smoothing"][:, None]))
        return {self.steering: wanted[:, 0], self.pedal: wanted[:, 1]}
