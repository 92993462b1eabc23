"""A baseline for rigid robots: forward dynamics from a URDF, through Pinocchio.

Shapes: B rollouts, J joints that move by themselves. A motion is their positions and then their
velocities, (..., 2 J).
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..core.errors import check_known, require_extra
from ..core.studies import find_file
from ..datamodules.episodes import Rows
from .dynamics import Dynamics
from .prior import STICKING_SPEED
from .urdf import Urdf

LONGEST_STEP = 0.01  # s


@dataclass(frozen=True)
class RigidBodySettings:
    """The section `rollout.rigid_body` or `model.prior`: a URDF, and the channels of its joints.

    Each role maps joints' names to channels. It may be a list instead, if its channels are named
    after their joints or stand in the order of the file. A mimic joint has no channels, and a joint
    without a motor has no torque.
    """

    urdf: str
    positions: list[str] | dict[str, str]
    velocities: list[str] | dict[str, str]
    torques: list[str | None] | dict[str, str | None]

    @property
    def states(self) -> list[str]:
        """The channels of the positions and the velocities."""
        roles = self.positions, self.velocities
        return [name for r in roles for name in (r.values() if isinstance(r, dict) else r)]


def joints_of(settings: RigidBodySettings, where: str) -> tuple[Urdf, list[str], list[str | None]]:
    """The URDF, the channels of its joints' positions and velocities, and each joint's torque."""
    require_extra("pin", where, "pinocchio")
    urdf = Urdf(find_file(settings.urdf))
    positions = urdf.by_joint(settings.positions, f"{where}.positions")
    velocities = urdf.by_joint(settings.velocities, f"{where}.velocities", positions)
    torques = urdf.by_joint(settings.torques, f"{where}.torques", positions, every=False)
    states = [role[joint] for role in (positions, velocities) for joint in urdf.joints]
    return urdf, states, [torques.get(joint) for joint in urdf.joints]


def describe(settings: RigidBodySettings) -> dict[str, Any]:
    """Plain values for a `Prior`. A checkpoint keeps them, and so needs neither file nor extra."""
    urdf, states, torques = joints_of(settings, "model.prior")
    parents = [int(parent) - 1 for parent in urdf.robot.parents[1:]]
    return {"states": states, "torques": torques, "parents": parents, "numbers": urdf.numbers()}


class RigidBody:
    """A `Predictor` for a fixed-base robot, with the URDF's damping, friction and limits.

    State channels that belong to no joint keep their last value.
    """

    def __init__(self, settings: RigidBodySettings, model: Dynamics) -> None:
        urdf, states, motors = joints_of(settings, "rollout.rigid_body")
        import pinocchio

        self.pinocchio: Any = pinocchio
        self.model, self.urdf, roles = model, urdf, model.abstraction
        check_known("state", states, roles.state, "rollout.rigid_body")
        check_known("action", filter(None, motors), roles.action, "rollout.rigid_body")
        self.columns = roles.indices(states)
        self.to_joints = np.array([[motor == name for motor in motors] for name in roles.action])
        self.data = urdf.robot.createData()
        self.zero_pose = pinocchio.neutral(urdf.robot)
        self.inertia = 1 / np.linalg.inv(self._mass(np.zeros(len(urdf.joints)))).diagonal()

    def __call__(self, windows: Tensor, past: int) -> Tensor:
        rows, now = Rows.split(windows, self.model.abstraction), past - 1
        states = rows.state[:, now : now + 1].repeat(1, windows.shape[1] - now, 1)
        recorded = rows.state[..., self.columns].double().numpy()
        # Many files hold limits that nobody meant. One that the robot has passed is not real.
        low = np.minimum(self.urdf.low, recorded.min((0, 1)))
        high = np.maximum(self.urdf.high, recorded.max((0, 1)))
        motion, parts = recorded[:, now], int(np.ceil(self.model.dt / LONGEST_STEP - 1e-9))
        for step, action in enumerate(rows.action[:, now:-1].unbind(1), start=1):
            torque = (action.numpy() @ self.to_joints).clip(-self.urdf.effort, self.urdf.effort)
            for _ in range(parts):
                motion = self._step(motion, torque, self.model.dt / parts)
                for row in np.flatnonzero(((motion < low) | (motion > high)).any(1)):
                    motion[row] = self._stopped(motion[row], low, high)
            states[:, step, self.columns] = torch.from_numpy(motion).float()
        return torch.cat([states[:, 1:], self.model.recover(rows.recovered[:, now], states)], -1)

    def _step(self, motion: np.ndarray, torque: np.ndarray, dt: float) -> np.ndarray:
        """One step of the classical Runge-Kutta method."""
        first = self._slope(motion, torque)
        second = self._slope(motion + dt / 2 * first, torque)
        third = self._slope(motion + dt / 2 * second, torque)
        fourth = self._slope(motion + dt * third, torque)
        return motion + dt / 6 * (first + 2 * second + 2 * third + fourth)

    def _slope(self, motion: np.ndarray, torque: np.ndarray) -> np.ndarray:
        position, velocity = np.split(motion, 2, axis=1)
        pin, robot, gears = self.pinocchio, self.urdf.robot, self.urdf.gears
        rates = velocity @ gears.T
        drag = robot.damping + robot.friction / np.hypot(rates, STICKING_SPEED)
        masses, biases = [], []
        for pose, rate in zip(map(self._pose, position), rates, strict=True):
            masses.append(pin.crba(robot, self.data, pose).copy())
            biases.append(pin.nonLinearEffects(robot, self.data, pose, rate).copy())
        # A joint that its drag would stop within a step gets the inertia to take that whole step.
        added = (LONGEST_STEP * drag @ gears**2 - self.inertia).clip(min=0)
        mass = gears.T @ np.array(masses) @ gears + added[..., None] * np.eye(len(self.inertia))
        force = torque - (np.array(biases) + drag * rates) @ gears
        return np.concatenate([velocity, np.linalg.solve(mass, force[..., None])[..., 0]], axis=1)

    def _stopped(self, motion: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        """One motion (2 J,) within its limits. A joint does not bounce at its stop, and the other
        joints take the jolt."""
        position, velocity = np.split(motion, 2)
        past_stop, too_fast = np.split(motion - motion.clip(low, high), 2)
        too_fast = np.where(past_stop * velocity > 0, velocity, too_fast)
        mobility, parts = np.linalg.inv(self._mass(position)), []
        for value, excess in (position, past_stop), (velocity, too_fast):
            held = np.flatnonzero(excess)
            impulse = np.linalg.solve(mobility[np.ix_(held, held)], excess[held])
            parts.append(value - mobility[:, held] @ impulse)
        return np.concatenate(parts).clip(low, high)

    def _mass(self, position: np.ndarray) -> np.ndarray:
        """The mass matrix (J, J)."""
        mass = self.pinocchio.crba(self.urdf.robot, self.data, self._pose(position))
        return self.urdf.gears.T @ mass @ self.urdf.gears

    def _pose(self, position: np.ndarray) -> np.ndarray:
        """Pinocchio's configuration, in which a continuous joint has a cosine and a sine."""
        angles = self.urdf.gears @ position + self.urdf.offsets
        return self.pinocchio.integrate(self.urdf.robot, self.zero_pose, angles)
