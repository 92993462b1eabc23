"""Cases and scores for driving to a goal."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from ...datamodules.episodes import Episodes
from ..references.goal import PlanarGoal
from ..task.interface import Interface
from ..task.protocol import TRAINING_CASES, Protocol, Score, Statistics, path_length
from ..task.state import Cases, Replay

GOALS_PER_DRAW = 100  # the paper draws 100 radii, then 100 bearings
TRAINING_SECONDS = 30.0


class GoalProtocol(Protocol):
    """Goals lie at any bearing, and within the range `distance` in m."""

    score = Score("time", "s")
    higher_is_better = ("path_efficiency_median",)
    time_out_fails = True
    reference: PlanarGoal

    def __init__(self, interface: Interface, seconds: float, distance: tuple[float, float]) -> None:
        super().__init__(interface, seconds)
        self.distance = distance

    def training_cases(self, episodes: Episodes, generator: torch.Generator) -> Cases:
        """Half as in a test, and half nearby and on the move, as near an episode's end."""
        rows = self.random_rows(episodes, 0.5, generator)
        from_rest = torch.isin(rows, episodes.first_rows)
        share, turn, coin = torch.rand(3, TRAINING_CASES, generator=generator)
        nearest, farthest = self.distance
        radius = torch.where(from_rest, nearest + share * (farthest - nearest), 2 + share * nearest)
        bearing = (2 * turn - 1) * torch.pi
        bearing = torch.where(from_rest, bearing, bearing * (2 * turn - 1) ** 4)  # mostly ahead
        steps = min(self.steps, round(TRAINING_SECONDS / self.dt))
        starts = self.starts_at(episodes, rows)
        cases = self.reference.towards(_offset(radius, bearing), coin < 0.5, steps, *starts)
        return cases.on(episodes.maps, episodes.episode_of(rows))

    def evaluation_cases(self, episodes: Episodes, count: int, seed: int) -> Cases:
        rng = np.random.default_rng(seed)
        draws = [
            [rng.uniform(a, b, GOALS_PER_DRAW) for a, b in (self.distance, (-np.pi, np.pi))]
            for _ in range(0, count, GOALS_PER_DRAW)
        ]
        offset = _offset(*torch.tensor(np.concatenate(draws, axis=1)[:, :count]).float())
        stop, starts = (
            torch.full((count,), self.reference.stop),
            self.resting_starts(episodes, count),
        )
        cases = self.reference.towards(offset, stop, self.steps, *starts)
        return cases.on(episodes.maps, torch.arange(count) % len(episodes))

    def episode_score(self, replay: Replay) -> float:
        """The time taken. A failure counts as the time limit."""
        return self.seconds if replay.failure else (replay.rows - 1) * self.dt

    def statistics(self, replays: Sequence[Replay]) -> Statistics:
        times = [self.episode_score(replay) for replay in replays]
        distances = [self.target_distance(replay) for replay in replays]
        driven = [path_length(self.actual_and_target(replay)[0]) for replay in replays]
        efficiency = [
            0.0 if replay.failure else distance[0] / max(length, 1e-6)
            for replay, distance, length in zip(replays, distances, driven, strict=True)
        ]
        return {
            "time_median_s": ("median", times),
            "time_max_s": ("max", times),
            "path_efficiency_median": ("median", efficiency),
            "final_distance_median_m": ("median", [distance[-1] for distance in distances]),
        }


def _offset(radius: Tensor, bearing: Tensor) -> Tensor:
    return radius[:, None] * torch.stack([bearing.cos(), bearing.sin()], dim=-1)
