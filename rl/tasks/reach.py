"""Bring an arm's tip to a point, behind a safety shield."""

from collections.abc import Mapping
from copy import deepcopy
from functools import partial
from typing import Any

import torch
from torch import Tensor

from ...core.errors import check_known, require
from ...core.settings import NotNegative, Positive, parse_settings
from ...models.dynamics import Dynamics
from ...models.kinematics import ArmTip
from ..controllers.classical import Classical, Gains
from ..protocols.reach import ReachProtocol
from ..references.arm import JOINTS, Arm, ArmShield, TipGoal, shielded
from ..references.arm_geometry import ArmGeometry, Obstacles
from ..task import terms
from ..task.controls import Controls
from ..task.interface import Interface
from ..task.objective import Objective, Rewards
from ..task.state import Observation, State
from ..task.task import Task

PerJoint = tuple[float, float, float, float]
Range = tuple[float, float]


class ArmReaching(Task):
    """Reach a goal from the home pose. The controls are the four servos' target angles.

    The joints are the inputs of the `ArmTip` recovery, and every list is in their order.

    Args:
        controls: See `Controls`.
        geometry: See `Obstacles`.
        limits: Of each joint's angle, either way, in rad.
        lookahead: How far ahead the shield extrapolates each joint, in s. The turret's is about
            1 over its natural frequency in rad/s.
        goal_ranges: Goals are the tips of safe poses drawn from these ranges of the joints.
        whole_workspace: Draw them from the controls' whole range instead.
        hold: How long the tip must stay within `tolerance`, in s. At 0, one step is enough.
        tolerance: In m.
        seconds: The time limit, holding included.
        margin: The clearance in m that the shield keeps.
        limit_margin: The angle in rad that it keeps from the limits.
        smoothness: The weight of squared actions.
        rates: The state channel of each joint's rate.
        servos: The control of each joint.
    """

    name = "reach"

    def __init__(
        self,
        model: Dynamics,
        controls: Mapping[str, Mapping[str, Any]],
        geometry: Mapping[str, Any],
        limits: PerJoint,
        lookahead: PerJoint,
        goal_ranges: tuple[Range, Range, Range, Range],
        whole_workspace: bool = False,
        hold: NotNegative = 0.0,
        tolerance: Positive = 0.05,
        seconds: Positive = 3.0,
        margin: Positive = 0.15,
        limit_margin: NotNegative = 0.05,
        smoothness: NotNegative = 0.01,
        rates: tuple[str, str, str, str] = ("qd0", "qd1", "qd2", "qd3"),
        servos: tuple[str, str, str, str] = ("command0", "command1", "command2", "command3"),
    ) -> None:
        roles, tip = model.abstraction, model.recovery
        require(
            isinstance(tip, ArmTip) and len(model.recovery_inputs) == len(controls) == JOINTS,
            "Reaching needs the ArmTip recovery, with four joints and a control for each.",
        )
        assert isinstance(tip, ArmTip) and roles.recovered
        check_known("state channel", rates, roles.state, "task.init_args.rates")
        check_known("control", servos, controls, "task.init_args.servos")
        pairs = zip(servos, roles.recovered.inputs, strict=True)
        following = {servo: {**controls[servo], "follows": joint} for servo, joint in pairs}
        bounds = Controls(following, roles, model.dt, order=servos)
        obstacles = parse_settings(Obstacles, geometry, "task.init_args.geometry.")
        # A copy, so that moving the task to a device leaves the model where it is.
        arm = Arm(model, bounds, ArmGeometry(deepcopy(tip), obstacles), rates, limits, margin)
        goal = TipGoal(model, arm, tolerance)
        observations: dict[str, Observation] = {
            "joints": arm.joints,
            "solution_errors": goal.solution_errors,
            "tip_error": goal.tip_error,
            "clearance": arm.clearance,
        }
        shield = ArmShield(arm, lookahead, limit_margin)
        interface = Interface(model, bounds, goal, observations, shield=shield)
        rewards: Rewards = {
            "near_the_solution": (partial(terms.nearness, goal.joint_error), 0.5),
            "near_the_goal": (partial(terms.nearness, goal.error), 0.5),
            "effort": (bounds.effort, -smoothness),
            "shielded": (shielded, -0.1),
            "crash": (arm.crashed, -20.0),
        }
        objective = Objective(rewards, {"crashed": arm.crashed}, {"reached": goal.reached})
        protocol = ReachProtocol(interface, seconds, goal_ranges, whole_workspace, hold)
        super().__init__(interface, objective, protocol)


class InverseKinematics(Classical):
    """Sends the servos to the joint solution, with feedback against sag and the turret's swing."""

    follows = TipGoal
    gains = {  # noqa: RUF012
        "turret_stiffness": 0.3,
        "turret_damping": 0.3,  # s
        "pitch_stiffness": 1.0,
        "pitch_damping": 0.08,  # s
        "shoulder_sag": 0.025,  # rad, when level
        "elbow_sag": 0.011,
    }

    def law(self, state: State, gain: Gains) -> dict[str, Tensor]:
        goal, solution = self.interface.reference, state.memory["solution"]
        assert isinstance(goal, TipGoal)
        stiffness, damping = (
            torch.stack([gain[f"turret_{kind}"], *[gain[f"pitch_{kind}"]] * 3], dim=-1)
            for kind in ("stiffness", "damping")
        )
        angle, rate = goal.arm.angles(state), goal.arm.rates(state)
        wanted = solution + stiffness * (solution - angle) - damping * rate
        forearm_level = (solution[:, 1] - solution[:, 2]).cos()
        wanted[:, 1] += gain["shoulder_sag"] * (0.7 * solution[:, 1].cos() + 0.3 * forearm_level)
        wanted[:, 2] -= gain["elbow_sag"] * forearm_level
        return dict(zip(self.interface.controls.names, wanted.unbind(-1), strict=True))
