"""Bring an arm's tip to a point, behind a safety shield."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ...core.errors import require, require_positive
from ...datamodules.episodes import Episodes
from ...datamodules.store import Columns
from ...models.dynamics import Dynamics
from ...models.kinematics import ArmTip, rotate
from ..classical import Classical
from ..env import Arena
from ..task import ENDLESS, Cases, Memory, Outcome, Replay, Task, squash
from .arm_geometry import ArmGeometry

JOINTS = 4
SHOULDER = 1
SWING_SHARES = (0.0, 0.25, 0.55, 1.0)
DRAWS = 256
TRAINING_GOALS = 8192
COUNTERS = "contacts", "limit_violations"


class ArmReaching(Task):
    """Reach a goal from the home pose. The controls are the four servos' target angles.

    The state is the joint angles, then their rates. The policy always trains to hold its goals,
    a third of them from `goal_ranges` and the rest from the whole safe workspace.

    Args:
        controls: See `Controls`.
        geometry: See `ArmGeometry`.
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
    """

    name = "reach"
    channels = {"target_x": "m", "target_y": "m", "target_z": "m", "shielded": "1"}  # noqa: RUF012
    score = "time", "s"
    time_out_fails = True
    limits: Tensor
    lookahead: Tensor
    escape: Tensor
    swing_shares: Tensor

    def __init__(
        self,
        model: Dynamics,
        controls: Mapping[str, Any],
        geometry: Mapping[str, Any],
        limits: Sequence[float],
        lookahead: Sequence[float],
        goal_ranges: Sequence[Sequence[float]],
        whole_workspace: bool = False,
        hold: float = 0.0,
        tolerance: float = 0.05,
        seconds: float = 3.0,
        margin: float = 0.15,
        limit_margin: float = 0.05,
        smoothness: float = 0.01,
    ) -> None:
        super().__init__(model, controls)
        require_positive("task.init_args", seconds=seconds, tolerance=tolerance)
        sizes = {len(self.controls), len(limits), len(lookahead), len(goal_ranges)}
        require(
            isinstance(model.recovery, ArmTip)
            and sizes == {JOINTS}
            and len(self.abstraction.state) >= 2 * JOINTS,
            "Reaching needs the ArmTip recovery, and four angles, rates, controls and limits.",
        )
        assert isinstance(model.recovery, ArmTip)
        # A copy, so that moving the task to a device leaves the model where it is.
        self.geometry = ArmGeometry(deepcopy(model.recovery), **geometry)
        self.tip = self.abstraction.indices(self.position_names)
        self.goal_ranges, self.whole_workspace = torch.tensor(goal_ranges).T, whole_workspace
        self.tolerance, self.seconds, self.smoothness = tolerance, seconds, smoothness
        self.hold_steps = round(hold / self.dt) + 1
        self.margin, self.limit_margin = margin, limit_margin
        self.register_buffer("limits", torch.tensor(limits), persistent=False)
        self.register_buffer("lookahead", torch.tensor(lookahead), persistent=False)
        self.register_buffer("escape", torch.eye(JOINTS)[SHOULDER], persistent=False)
        self.register_buffer("swing_shares", torch.tensor(SWING_SHARES), persistent=False)

    def training_cases(self, episodes: Episodes, generator: torch.Generator) -> Cases:
        third = TRAINING_GOALS // 3
        goals = [self._goals(third, False, generator), self._goals(2 * third, True, generator)]
        never = round(self.seconds / self.dt) + 1
        return self._from_home(episodes, torch.cat(goals), never)

    def evaluation_cases(self, episodes: Episodes, count: int, seed: int) -> Cases:
        goals = self._goals(count, self.whole_workspace, torch.Generator().manual_seed(seed))
        return self._from_home(episodes, goals, self.hold_steps)

    def cases_for(self, reference: Tensor, start: Tensor, setting: Tensor) -> Cases:
        return self._cases(start, setting, reference, self._solve(reference), ENDLESS, ENDLESS)

    @staticmethod
    def joints(readings: Tensor) -> tuple[Tensor, Tensor]:
        return readings[:, :JOINTS], readings[:, JOINTS : 2 * JOINTS]

    def shape(self, memory: Memory, readings: Tensor, action: Tensor) -> tuple[Memory, Tensor]:
        """The shield. Holding the command would not do: the turret swings on for a second."""
        last, controls = memory["setting"], self.controls
        wanted = controls(action, last)
        angle, rate = self.joints(readings)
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
        gaps = self.geometry.clearance(torch.cat([wanted[:, None], *swept], dim=1))
        refused, endangered = gaps[:, 0] < self.margin, gaps[:, 1:].amin(1) < self.margin / 2
        setting = torch.where((refused | endangered)[:, None], last, wanted)
        setting = setting + endangered[:, None] * self.escape * controls.largest_step
        overshooting = soon.abs() > self.limits - self.limit_margin
        setting = torch.where(overshooting, last - soon.sign() * controls.largest_step, setting)
        shielded = refused | endangered | overshooting.any(-1)
        return memory | {"shielded": shielded}, setting.clamp(controls.low, controls.high)

    def advance(self, memory: Memory, shared: Memory, readings: Tensor, setting: Tensor) -> Outcome:
        angle, _ = self.joints(readings)
        error = (memory["goal"] - readings[:, self.tip]).norm(dim=-1)
        held = (memory["held"] + 1) * (error < self.tolerance)
        clearance = self.geometry.clearance(angle)
        broken = (clearance < -self.margin / 2) | (angle.abs() > self.limits).any(-1)
        nearness = 1 / (1 + (memory["solution"] - angle).norm(dim=-1) / 0.5)
        precision = 1 / (1 + error / self.tolerance)
        effort = ((setting - memory["setting"]) / self.controls.largest_step).square().sum(-1)
        reward = (nearness + precision) / 2 - self.smoothness * effort - 0.1 * memory["shielded"]
        memory = memory | {"held": held, "clearance": clearance}
        return Outcome(memory, reward - 20.0 * broken, held >= memory["hold"], broken)

    def observe(self, memory: Memory, shared: Memory, readings: Tensor) -> Tensor:
        angle, rate = self.joints(readings)
        error = memory["goal"] - readings[:, self.tip]
        in_arm_plane = torch.cat([rotate(error[:, :2], angle[:, 0]), error[:, 2:]], dim=-1)
        parts = (
            self.controls.scaled(angle),
            squash(2 * rate),
            squash(5 * (memory["setting"] - angle)),
            squash(10 * (memory["solution"] - angle)),
            squash(5 * (memory["solution"] - memory["setting"])),
            squash(5 * in_arm_plane) / 2,
            memory["clearance"][:, None].clamp(max=1),
        )
        return torch.cat(parts, dim=-1)

    def record(self, memory: Memory, shared: Memory, readings: Tensor) -> Tensor:
        return torch.cat([memory["goal"], memory["shielded"][:, None].float()], dim=-1)

    def complete(self, replay: Replay, case: Cases) -> Replay:
        """A contact or a violation that the simulator counted fails the episode."""
        found = [name for name in COUNTERS if name in replay.columns and replay.columns[name].any()]
        return replay._replace(failure=" and ".join(found)) if found else replay

    def episode_score(self, replay: Replay) -> float:
        """The time taken. A failure counts as the time limit, plus a second per metre missed."""
        if replay.failure:
            return self.seconds + float(self.target_distance(replay)[-1])
        return (len(replay.columns["target_x"]) - 1) * self.dt

    def statistics(self, replays: Sequence[Replay]) -> dict[str, tuple[str, Sequence[float]]]:
        columns = [replay.columns for replay in replays]
        statistics: dict[str, tuple[str, Sequence[float]]] = {
            "time_median_s": (
                "median",
                [min(self.episode_score(r), self.seconds) for r in replays],
            ),
            "error_median_m": ("median", [self.target_distance(r)[-1] for r in replays]),
            "shielded_episodes": ("count", [c["shielded"].any() for c in columns]),
            "shielded_step_share": ("mean", [c["shielded"][1:].mean() for c in columns]),
        }
        if "contacts" in columns[0]:  # only a simulator knows these
            for name in COUNTERS:
                statistics[name] = "count", [c[name][-1] > 0 for c in columns]
            errors = [
                [c[f"ee_world_{a}"][-1] - c[f"target_{a}"][-1] for a in "xyz"] for c in columns
            ]
            statistics["world_error_median_m"] = "median", np.linalg.norm(errors, axis=1).tolist()
        return statistics

    def sketch(self, columns: Columns, row: int) -> np.ndarray:
        arm = self.geometry.arm
        joints = torch.tensor([columns[name][row] for name in self.abstraction.state[:JOINTS]])
        to_shoulder = torch.tensor([[0.0, 0.0], [0.0, arm.shoulder_height]])
        reach, height = torch.cat([to_shoulder, arm.links(joints)]).cumsum(0).T
        return torch.stack([reach * joints[0].cos(), -reach * joints[0].sin(), height], -1).numpy()

    def _goals(self, count: int, anywhere: bool, generator: torch.Generator) -> Tensor:
        low, high = (self.controls.low, self.controls.high) if anywhere else self.goal_ranges
        goals = torch.empty(0, 3)
        while len(goals) < count:
            poses = low + (high - low) * torch.rand(DRAWS, JOINTS, generator=generator)
            safe = poses[self.geometry.clearance(poses) >= self.margin]
            require(len(safe), "No goal is safe. Check task.init_args.goal_ranges and geometry.")
            goals = torch.cat([goals, self.geometry.arm.tip(safe)])
        return goals[:count]

    def _solve(self, goals: Tensor) -> Tensor:
        """The solution follows from the goal's position alone, not from the pose that made it."""
        return self.geometry.solve(goals, self.controls.low, self.controls.high, self.margin)

    def _from_home(self, episodes: Episodes, goals: Tensor, hold_steps: int) -> Cases:
        start, setting = self.resting_starts(episodes, len(goals))
        solutions = torch.cat([self._solve(some) for some in goals.split(DRAWS)])
        steps = round(self.seconds / self.dt)
        return self._cases(start, setting, goals, solutions, hold_steps, steps)

    def _cases(
        self, start: Tensor, setting: Tensor, goal: Tensor, solution: Tensor, hold: int, steps: int
    ) -> Cases:
        counter = torch.zeros_like(goal[:, 0], dtype=torch.long)
        memory = {
            "goal": goal,
            "solution": solution,
            "hold": counter + hold,
            "held": counter,
            "shielded": counter.bool(),
            "clearance": self.geometry.clearance(self.joints(start)[0]),
            "steps": counter + steps,
            "setting": setting,
        }
        return Cases(start, memory, {})


class InverseKinematics(Classical):
    """Sends the servos to the joint solution, with feedback against sag and the turret's swing."""

    gains = {  # noqa: RUF012
        "turret_stiffness": 0.3,
        "turret_damping": 0.3,  # s
        "pitch_stiffness": 1.0,
        "pitch_damping": 0.08,  # s
        "shoulder_sag": 0.025,  # rad, when level
        "elbow_sag": 0.011,
    }

    def setting(self, arena: Arena, gain: dict[str, Tensor]) -> Tensor:
        angle, rate = ArmReaching.joints(arena.readings)
        solution = arena.memory["solution"]
        stiffness, damping = (
            torch.stack([gain[f"turret_{kind}"], *[gain[f"pitch_{kind}"]] * 3], dim=-1)
            for kind in ("stiffness", "damping")
        )
        setting = solution + stiffness * (solution - angle) - damping * rate
        forearm_level = (solution[:, 1] - solution[:, 2]).cos()
        setting[:, 1] += gain["shoulder_sag"] * (0.7 * solution[:, 1].cos() + 0.3 * forearm_level)
        setting[:, 2] -= gain["elbow_sag"] * forearm_level
        return setting
