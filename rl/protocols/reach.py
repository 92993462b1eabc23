"""Cases and scores for an arm that reaches points."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from ...core.errors import require
from ...datamodules.episodes import Episodes
from ...datamodules.store import Columns
from ..references.arm import JOINTS, TipGoal
from ..task.interface import Interface
from ..task.protocol import Protocol, Score, Statistics
from ..task.state import Cases, Replay

DRAWS = 256
TRAINING_GOALS = 8192
COUNTERS = "contacts", "limit_violations"
"""Channels that only a simulator reports."""


class ReachProtocol(Protocol):
    """Goals are the tips of safe poses. `ArmReaching` explains the arguments."""

    score = Score("time", "s")
    time_out_fails = True
    reference: TipGoal

    def __init__(
        self,
        interface: Interface,
        seconds: float,
        goal_ranges: Sequence[Sequence[float]],
        whole_workspace: bool,
        hold: float,
    ) -> None:
        super().__init__(interface, seconds)
        self.arm, self.geometry = self.reference.arm, self.reference.arm.geometry
        self.goal_ranges, self.whole_workspace = torch.tensor(goal_ranges).T, whole_workspace
        self.hold_steps = round(hold / self.dt) + 1

    def training_cases(self, episodes: Episodes, generator: torch.Generator) -> Cases:
        """A third of the goals from `goal_ranges` and the rest from anywhere, held to the end."""
        third = TRAINING_GOALS // 3
        goals = [self._goals(third, False, generator), self._goals(2 * third, True, generator)]
        return self._from_home(episodes, torch.cat(goals), self.steps + 1)

    def evaluation_cases(self, episodes: Episodes, count: int, seed: int) -> Cases:
        goals = self._goals(count, self.whole_workspace, torch.Generator().manual_seed(seed))
        return self._from_home(episodes, goals, self.hold_steps)

    def complete(self, replay: Replay, case: Cases) -> Replay:
        """A contact or a violation that the simulator counted fails the episode."""
        found = [name for name in COUNTERS if name in replay.columns and replay.columns[name].any()]
        return replay._replace(failure=" and ".join(found)) if found else replay

    def episode_score(self, replay: Replay) -> float:
        """The time taken. A failure counts as the time limit, plus a second per metre missed."""
        if replay.failure:
            return self.seconds + float(self.target_distance(replay)[-1])
        return (replay.rows - 1) * self.dt

    def statistics(self, replays: Sequence[Replay]) -> Statistics:
        columns = [replay.columns for replay in replays]
        times = [min(self.episode_score(replay), self.seconds) for replay in replays]
        statistics: Statistics = {
            "time_median_s": ("median", times),
            "error_median_m": ("median", [self.target_distance(r)[-1] for r in replays]),
            "shielded_episodes": ("count", [c["shielded"].any() for c in columns]),
            "shielded_step_share": ("mean", [c["shielded"][1:].mean() for c in columns]),
        }
        if "contacts" in columns[0]:
            for name in COUNTERS:
                statistics[name] = "count", [c[name][-1] > 0 for c in columns]
            errors = [
                [c[f"ee_world_{a}"][-1] - c[f"target_{a}"][-1] for a in "xyz"] for c in columns
            ]
            statistics["world_error_median_m"] = "median", np.linalg.norm(errors, axis=1).tolist()
        return statistics

    def sketch(self, columns: Columns, row: int) -> np.ndarray:
        arm, readings = self.geometry.arm, self.abstraction.readings
        joints = torch.tensor([columns[readings[index]][row] for index in self.arm.angle_columns])
        to_shoulder = torch.tensor([[0.0, 0.0], [0.0, arm.shoulder_height]])
        reach, height = torch.cat([to_shoulder, arm.links(joints)]).cumsum(0).T
        return torch.stack([reach * joints[0].cos(), -reach * joints[0].sin(), height], -1).numpy()

    def _goals(self, count: int, anywhere: bool, generator: torch.Generator) -> Tensor:
        low, high = (self.controls.low, self.controls.high) if anywhere else self.goal_ranges
        goals = torch.empty(0, 3)
        while len(goals) < count:
            poses = low + (high - low) * torch.rand(DRAWS, JOINTS, generator=generator)
            safe = poses[self.geometry.clearance(poses) >= self.arm.margin]
            require(len(safe), "No goal is safe. Check task.init_args.goal_ranges and geometry.")
            goals = torch.cat([goals, self.geometry.arm.tip(safe)])
        return goals[:count]

    def _from_home(self, episodes: Episodes, goals: Tensor, hold: int) -> Cases:
        solutions = torch.cat([self.arm.solve(some) for some in goals.split(DRAWS)])
        starts = self.resting_starts(episodes, len(goals))
        return self.reference.reaching(goals, solutions, hold, self.steps, *starts)
