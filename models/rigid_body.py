"""A baseline for rigid robots: forward dynamics from a URDF, through Pinocchio."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..core.errors import UserError, check_known, require, require_extra
from ..core.studies import find_file
from ..datamodules.episodes import Rows
from .dynamics import Dynamics

LONGEST_STEP = 0.01  # s
STICKING_SPEED = 0.05  # below it, Coulomb friction fades out


@dataclass(frozen=True)
class RigidBodySettings:
    """The channels of each joint, in the URDF's order. A joint without a motor has no torque."""

    urdf: str
    positions: list[str]
    velocities: list[str]
    torques: list[str | None]


class RigidBody:
    """A `Predictor` for a fixed-base robot, with the URDF's damping and friction.

    State channels that belong to no joint keep their last value.
    """

    def __init__(self, settings: RigidBodySettings, model: Dynamics) -> None:
        require_extra("pin", "rollout.rigid_body", "pinocchio")
        import pinocchio

        roles, file = model.abstraction, find_file(settings.urdf)
        try:
            self.robot = pinocchio.buildModelFromUrdf(str(file))
        except ValueError:
            raise UserError(f"{file} is not a valid URDF. `check_urdf` finds the place.") from None
        joints = list(self.robot.names)[1:]
        lists = settings.positions, settings.velocities, settings.torques
        require(
            {self.robot.nv, *(len(names) for names in lists)} == {len(joints)},
            f"rollout.rigid_body needs a position, velocity and torque (or null) for each joint of "
            f"{file}, and each must have one axis: {', '.join(joints)}.",
        )
        check_known("state", [*lists[0], *lists[1]], roles.state, "rollout.rigid_body")
        check_known("action", filter(None, settings.torques), roles.action, "rollout.rigid_body")
        self.pinocchio: Any = pinocchio
        self.model, self.data = model, self.robot.createData()
        self.zero_pose = pinocchio.neutral(self.robot)
        self.inertia = (
            1 / pinocchio.computeMinverse(self.robot, self.data, self.zero_pose).diagonal()
        )
        self.columns = [roles.state.index(name) for name in [*lists[0], *lists[1]]]
        self.to_joints = np.array([[a == t for t in settings.torques] for a in roles.action], float)

    def __call__(self, windows: Tensor, past: int) -> Tensor:
        rows, now = Rows.split(windows, self.model.abstraction), past - 1
        states = rows.state[:, now : now + 1].repeat(1, windows.shape[1] - now, 1)
        motion = states[:, 0, self.columns].double().numpy()
        parts = int(np.ceil(self.model.dt / LONGEST_STEP - 1e-9))
        for step, action in enumerate(rows.action[:, now:-1].unbind(1), start=1):
            for _ in range(parts):
                motion = self._step(motion, action.numpy() @ self.to_joints, self.model.dt / parts)
            states[:, step, self.columns] = torch.from_numpy(motion).float()
        return torch.cat([states[:, 1:], self.model.recover(rows.recovered[:, now], states)], -1)

    def _step(self, motion: np.ndarray, torque: np.ndarray, dt: float) -> np.ndarray:
        """Runge and Kutta's, on positions and velocities side by side (B, 2 joints)."""
        first = self._slope(motion, torque)
        second = self._slope(motion + dt / 2 * first, torque)
        third = self._slope(motion + dt / 2 * second, torque)
        fourth = self._slope(motion + dt * third, torque)
        return motion + dt / 6 * (first + 2 * second + 2 * third + fourth)

    def _slope(self, motion: np.ndarray, torque: np.ndarray) -> np.ndarray:
        position, velocity = np.split(motion, 2, axis=1)
        acceleration = list(map(self._acceleration, position, velocity, torque))
        return np.concatenate([velocity, acceleration], axis=1)

    def _acceleration(self, angle: np.ndarray, rate: np.ndarray, torque: np.ndarray) -> np.ndarray:
        pin, robot = self.pinocchio, self.robot
        drag = robot.damping + robot.friction / np.hypot(rate, STICKING_SPEED)
        # A joint that its drag would stop within a step gets the inertia to take that whole step.
        robot.armature = (LONGEST_STEP * drag - self.inertia).clip(min=0)
        # A continuous joint's configuration is a cosine and a sine, which `integrate` gives.
        pose = pin.integrate(robot, self.zero_pose, angle)
        return pin.aba(robot, self.data, pose, rate, torque - drag * rate).copy()
