"""A goal for a turret arm's tip, and the shield that keeps the arm clear on its way there.

Joints (B, 4) are the turret, shoulder, elbow and wrist, and so are the controls.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from ...models.dynamics import Dynamics
from ...models.kinematics import rotate
from ..task.controls import Controls
from ..task.interface import Reference, Shield
from ..task.state import ENDLESS, Cases, Memory, State, filled
from ..task.terms import squash
from .arm_geometry import ArmGeometry

JOINTS = 4
SHOULDER = 1
OUT_OF_REACH = 1.1  # of the arm's length
SWING_SHARES = (0.0, 0.25, 0.55, 1.0)


class Arm(nn.Module):
    """Where the arm's channels stand among the readings, and where it may go.

    `ArmReaching` explains the arguments.
    """

    limits: Tensor

    def __init__(
        self,
        model: Dynamics,
        controls: Controls,
        geometry: ArmGeometry,
        rates: Sequence[str],
        limits: Sequence[float],
        margin: float,
    ) -> None:
        super().__init__()
        roles = model.abstraction
        self.controls, self.geometry, self.margin = controls, geometry, margin
        self.angle_columns, self.rate_columns = model.recovery_inputs, roles.indices(rates)
        self.tip_columns = roles.indices(roles.recovered_channels)
        self.register_buffer("limits", torch.tensor(limits), persistent=False)

    def angles(self, state: State) -> Tensor:
        return state.readings[:, self.angle_columns]

    def rates(self, state: State) -> Tensor:
        return state.readings[:, self.rate_columns]

    def solve(self, goals: Tensor) -> Tensor:
        """Safe joints for goals (N, 3). They follow from the goal's position alone."""
        return self.geometry.solve(goals, self.controls.low, self.controls.high, self.margin)

    def crashed(self, state: State) -> Tensor:
        """A failure: the arm touches something, or a joint is beyond its limit."""
        touches = state.memory["clearance"] < -self.margin / 2
        return touches | (self.angles(state).abs() > self.limits).any(-1)

    def joints(self, state: State) -> tuple[Tensor, ...]:
        """An observation: the angles, the rates, and how far each servo's target is ahead."""
        angles, lead = self.angles(state), state.memory["controls"] - self.angles(state)
        return self.controls.scaled(angles), squash(2 * self.rates(state)), squash(5 * lead)

    def clearance(self, state: State) -> Tensor:
        """An observation, in m."""
        return state.memory["clearance"][:, None].clamp(max=1)


class TipGoal(Reference):
    """Targets `x`, `y` and `z` in m, in the arm's base frame.

    An episode remembers its `goal`, a joint `solution` for it, for how many steps the tip has
    `held` it and must `hold` it, and the arm's `clearance`.
    """

    is_position = True

    def __init__(self, model: Dynamics, arm: Arm, tolerance: float) -> None:
        roles = model.abstraction
        super().__init__(dict(zip("xyz", roles.recovered_channels, strict=True)), roles.channels)
        self.arm, self.tolerance = arm, tolerance

    def reaching(
        self, goal: Tensor, solution: Tensor, hold: int, steps: int, start: Tensor, controls: Tensor
    ) -> Cases:
        """Cases that end once the tip has been at its `goal` (N, 3) for `hold` steps."""
        memory = {
            "goal": goal,
            "solution": solution,
            "hold": filled(start, hold),
            "held": filled(start, 0),
            "shielded": filled(start, 0).bool(),
            "clearance": self.arm.geometry.clearance(start[:, self.arm.angle_columns]),
            "steps": filled(start, steps),
            "controls": controls,
        }
        return Cases(start, memory, {})

    def cases(self, values: Tensor, start: Tensor, controls: Tensor) -> Cases:
        goal = values.float()
        return self.reaching(goal, self.arm.solve(goal), ENDLESS, ENDLESS, start, controls)

    def advance(self, state: State) -> Memory:
        held = (state.memory["held"] + 1) * (self.error(state) < 1)
        return {"held": held, "clearance": self.arm.geometry.clearance(self.arm.angles(state))}

    def target(self, state: State) -> Tensor:
        return state.memory["goal"]

    def lost(self, state: State) -> Tensor:
        tip = self.arm.geometry.arm
        goal = state.memory["goal"]
        rise = goal[:, 2] - tip.shoulder_height
        return (
            goal[:, :2].square().sum(-1) + rise.square() > (OUT_OF_REACH * tip.lengths.sum()) ** 2
        )

    def _offset(self, state: State) -> Tensor:
        return state.memory["goal"] - state.readings[:, self.arm.tip_columns]

    # Terms of the objective

    def error(self, state: State) -> Tensor:
        """Of the tip, in tolerances."""
        return self._offset(state).norm(dim=-1) / self.tolerance

    def joint_error(self, state: State) -> Tensor:
        """From the solution, in halves of a radian."""
        return (state.memory["solution"] - self.arm.angles(state)).norm(dim=-1) / 0.5

    def reached(self, state: State) -> Tensor:
        """A success: the tip has stayed at its goal for long enough."""
        return state.memory["held"] >= state.memory["hold"]

    # Observations

    def solution_errors(self, state: State) -> tuple[Tensor, ...]:
        """Of the joints, and of the servos' targets."""
        solution, angles = state.memory["solution"], self.arm.angles(state)
        return squash(10 * (solution - angles)), squash(5 * (solution - state.memory["controls"]))

    def tip_error(self, state: State) -> Tensor:
        """In the arm's own plane and across it."""
        offset, turret = self._offset(state), self.arm.angles(state)[:, 0]
        return squash(5 * torch.cat([rotate(offset[:, :2], turret), offset[:, 2:]], dim=-1)) / 2


class ArmShield(Shield):
    """Refuses an unsafe pose, raises the shoulder out of danger, and backs off a joint's limit.

    Holding the last command would not do, since the turret swings on for a second.
    """

    lookahead: Tensor
    escape: Tensor
    swing_shares: Tensor

    def __init__(self, arm: Arm, lookahead: Sequence[float], limit_margin: float) -> None:
        super().__init__()
        self.arm, self.limit_margin = arm, limit_margin
        self.register_buffer("lookahead", torch.tensor(lookahead), persistent=False)
        self.register_buffer("escape", torch.eye(JOINTS)[SHOULDER], persistent=False)
        self.register_buffer("swing_shares", torch.tensor(SWING_SHARES), persistent=False)

    def forward(self, state: State, wanted: Tensor) -> tuple[Tensor, Tensor]:
        arm, limits, last = self.arm, self.arm.controls, state.memory["controls"]
        angle, rate = arm.angles(state), arm.rates(state)
        soon = angle + rate * self.lookahead
        # A lightly damped joint swings about its command as far as its energy carries it.
        swing = ((angle - wanted) ** 2 + (soon - angle) ** 2)[:, :1].sqrt()
        soon = torch.cat([wanted[:, :1] + swing * rate[:, :1].sign(), soon[:, 1:]], dim=-1)
        # The commanded pose; then it and the coming pose, each at points along that swing.
        turret = angle[:, :1].lerp(soon[:, :1], self.swing_shares)[..., None]
        swept = [
            torch.cat([turret, pose[:, None, 1:].expand(-1, len(SWING_SHARES), -1)], dim=-1)
            for pose in (wanted, soon)
        ]
        gaps = arm.geometry.clearance(torch.cat([wanted[:, None], *swept], dim=1))
        refused, endangered = gaps[:, 0] < arm.margin, gaps[:, 1:].amin(1) < arm.margin / 2
        controls = torch.where((refused | endangered)[:, None], last, wanted)
        controls = controls + endangered[:, None] * self.escape * limits.largest_step
        overshooting = soon.abs() > arm.limits - self.limit_margin
        controls = torch.where(overshooting, last - soon.sign() * limits.largest_step, controls)
        return controls.clamp(limits.low, limits.high), refused | endangered | overshooting.any(-1)


def shielded(state: State) -> Tensor:
    """A term: whether the shield overruled this step's action."""
    return state.memory["shielded"]
