"""Follow a timed path in space."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from ...core.errors import check_known, require
from ...core.settings import NotNegative, Positive
from ...models.dynamics import Dynamics
from ...models.kinematics import cross, to_body
from ..controllers.base import Setup
from ..controllers.classical import Classical, Gains
from ..protocols.flight import FlightProtocol
from ..references.flight import FlightPath
from ..task import terms
from ..task.controls import TRAVEL, Controls
from ..task.interface import Interface
from ..task.objective import Objective, Rewards
from ..task.state import Observation, State
from ..task.task import Task

GRAVITY = 9.81  # m/s^2
SPIN_COST = 0.1  # per (rad/s)^2


class FlightTracking(Task):
    """Be where the reference is, when it is there, facing any way.

    Args:
        controls: See `Controls`.
        speed: In m/s. Each test path reaches this or the `acceleration`, and exceeds neither.
        acceleration: In m/s^2.
        seconds: The length of those paths.
        observed: The state channels that the policy sees; by default all.
        tolerance: The error in m at which the reward has halved.
        smoothness: The weight of squared changes of the controls, as shares of their half range.
        calmness: The weight of the sizes of those changes.
        max_error: In m. An episode fails that far from its target.
        success_error: The largest RMSE in m that is a success.
    """

    name = "flight"
    position_is_relative = True

    def __init__(
        self,
        model: Dynamics,
        controls: Mapping[str, Any],
        speed: Positive = 5.0,
        acceleration: Positive = 6.0,
        seconds: Positive = 10.0,
        observed: Sequence[str] | None = None,
        tolerance: Positive = 0.03,
        smoothness: NotNegative = 0.5,
        calmness: NotNegative = 0.1,
        max_error: Positive = 2.0,
        success_error: Positive = 0.3,
    ) -> None:
        roles = model.abstraction
        check_known("state channel", observed or (), roles.state, "task.init_args.observed")
        limits, path = Controls(controls, roles, model.dt), FlightPath(model, tolerance, max_error)
        observations: dict[str, Observation] = {
            "preview_errors": path.preview_errors,
            "state": terms.Scaled(model, observed or roles.state),
        }
        interface = Interface(model, limits, path, observations)
        rewards: Rewards = {
            "nearness": (partial(terms.nearness, path.error), 1.0),
            "coming_back": (partial(terms.nearness, path.velocity_error), 1.0),
            "spin": (partial(_spin, path.rates[2]), -SPIN_COST),
            "control_change": (limits.change, -smoothness),
            TRAVEL: (limits.travel, -calmness),
        }
        objective = Objective(rewards, {"lost_the_path": path.lost}, error=path.error)
        usual = model.action_scale()[0]
        protocol = FlightProtocol(interface, seconds, speed, acceleration, success_error, usual)
        super().__init__(interface, objective, protocol)


def _spin(column: int, state: State) -> Tensor:
    return state.readings[:, column].square()


class Geometric(Classical):
    """A multirotor's geometric controller (Lee et al., 2010), with the feed-forward of the path's
    acceleration and jerk, of drag, and of the motors' lag.

    Args:
        hover: The rotors' speed at which it hovers.
        degrees: Where each control's rotor stands, from x towards y.
        spins: 1 for each rotor that turns the craft to the left, and -1 for the others.
        speeds: The channel of each rotor's measured speed.
    """

    follows = FlightPath
    gains = {  # noqa: RUF012
        "position": 10.0,  # 1/s^2
        "velocity": 5.0,  # 1/s
        "height": 25.0,  # 1/s^2
        "climb": 9.0,  # 1/s
        "drag": 0.14,  # 1/s
        "square_drag": 0.017,  # 1/m
        "lead": 0.02,  # s
        "tilt": 3.0,  # of the hovering thrust per rad
        "tilt_rate": 0.5,  # and per rad/s
        "snap": 0.03,  # and per rad/s^2
        "yaw_rate": 0.3,
        "motor_lead": 1.0,
    }

    def __init__(
        self,
        setup: Setup,
        hover: Positive,
        degrees: Sequence[float],
        spins: Sequence[float],
        speeds: Sequence[str],
    ) -> None:
        super().__init__(setup)
        require(
            len(degrees) == len(spins) == len(speeds) == len(self.interface.controls),
            "classical.init_args needs degrees, spins and speeds for each of the task's controls.",
        )
        angles = torch.tensor(degrees, dtype=torch.float32).deg2rad()
        self.mixer = torch.stack([angles.sin(), -angles.cos(), torch.tensor(spins)])
        self.hover, self.speeds = hover, setup.task.abstraction.indices(speeds, "classical")

    def law(self, state: State, gain: Gains) -> dict[str, Tensor]:
        path, readings = self.interface.reference, state.readings
        assert isinstance(path, FlightPath)
        gain = {name: value[:, None] for name, value in gain.items()}
        offset, velocity, accelerations = path.asked(state)
        own, rates = readings[:, path.velocity], readings[:, path.rates]
        axis = readings.new_tensor([0.0, 0.0, 1.0])
        up = to_body(axis, readings[:, path.attitude])

        # The preview begins one spacing ahead, so the present is extrapolated from it.
        first, second, third = accelerations[:, :3].unbind(1)
        snap = (first - 2 * second + third) / path.spacing**2
        jerk = (second - first) / path.spacing - 1.5 * path.spacing * snap
        now = 3 * first - 3 * second + third
        drag = gain["drag"] * (1 - axis) + gain["square_drag"] * own.norm(dim=-1, keepdim=True)
        level = gain["position"] * offset + gain["velocity"] * (velocity - own)
        upright = gain["height"] * offset + gain["climb"] * (velocity - own)
        feedback = level + up * ((upright - level) * up).sum(-1, keepdim=True)
        force = GRAVITY * up + now + gain["lead"] * jerk + drag * own + feedback  # per kg

        size = force.norm(dim=-1, keepdim=True).clamp(min=1.0)
        turn = gain["tilt"] * force + gain["tilt_rate"] * (jerk + drag * now) + gain["snap"] * snap
        damping = gain["tilt_rate"].lerp(gain["yaw_rate"], axis) * rates
        torque = cross(axis, turn / size) - damping
        thrusts = force[:, 2:] / GRAVITY + torque @ self.mixer.to(torque)
        wanted = self.hover * thrusts.clamp(min=0).sqrt()
        wanted = wanted + gain["motor_lead"] * (wanted - readings[:, self.speeds])
        return dict(zip(self.interface.controls.names, wanted.unbind(-1), strict=True))
