"""Cases and scores for coming back to a timed path from afar."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from pydantic import ConfigDict, with_config

from ...core.errors import require
from ...core.settings import NotNegative, Positive
from ...datamodules.episodes import Episodes
from ..references.path_geometry import side_error
from ..task.protocol import Statistics
from ..task.state import Cases, Replay
from .astray import moved
from .path import PathProtocol, rms


@with_config(ConfigDict(extra="forbid", allow_inf_nan=False))
@dataclass(frozen=True)
class Displacement:
    """Where test episodes begin, against their path's start.

    Args:
        beside: In m, to the left and to the right in turn.
        behind: In m.
        degrees: Of the heading. Half of the episodes point away from the path, and half at it.
        seconds: By which the vehicle must be back. Only what follows is scored.
        within: The distance in m from its target that it must then keep.
    """

    beside: NotNegative = 0.0
    behind: NotNegative = 0.0
    degrees: NotNegative = 0.0
    seconds: Positive = 8.0
    within: Positive = 0.2


class ComebackProtocol(PathProtocol):
    """A `PathProtocol`, with its `arguments`, whose test episodes begin off their paths."""

    follows_routes = False

    def __init__(self, offset: Displacement, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.offset, self.deadline = offset, round(offset.seconds / self.dt)

    def evaluation_cases(self, episodes: Episodes, count: int, seed: int) -> Cases:
        require(
            self.deadline <= self.steps,
            f"task.init_args.start_offset.seconds is {self.offset.seconds:g}, but an episode lasts "
            f"{self.seconds:g} s. Lower it, or raise task.init_args.seconds.",
        )
        cases, offset = super().evaluation_cases(episodes, count, seed), self.offset
        index = torch.arange(len(cases))
        side, turn = 1.0 - 2 * (index % 2), 1.0 - 2 * (index // 2 % 2)
        behind = torch.full_like(side, -offset.behind)
        offsets = [behind, side * offset.beside, turn * math.radians(offset.degrees)]
        return moved(cases, self.reference, torch.stack(offsets, dim=-1))

    def episode_score(self, replay: Replay) -> float:
        return rms(self._errors_once_due(replay))

    def succeeded(self, replay: Replay) -> bool:
        return replay.failure is None and self._errors_once_due(replay).max() <= self.offset.within

    def statistics(self, replays: Sequence[Replay]) -> Statistics:
        times, overshoots = [], []
        for replay in replays:
            away = np.flatnonzero(self.target_distance(replay) > self.offset.within)
            times.append(min(away.max(initial=-1) + 1, replay.rows - 1) * self.dt)
            overshoots.append(self._overshoot(replay))
        return {
            "rmse_median_m": ("median", [self.episode_score(replay) for replay in replays]),
            "return_time_median_s": ("median", times),
            "overshoot_median_m": ("median", overshoots),
            "overshoot_max_m": ("max", overshoots),
        }

    def _overshoot(self, replay: Replay) -> float:
        """How far it goes beyond the line or, if it began on the line, to either side of it."""
        actual, target = self.actual_and_target(replay)
        side = side_error(actual, target, self.dt, self.seconds)
        beyond = -np.sign(side[0]) * side if self.offset.beside else np.abs(side)
        # Behind the path's start there is no line yet.
        driven = np.maximum.accumulate(np.linalg.norm(actual - actual[0], axis=1))
        return float(beyond[driven >= self.offset.behind].max(initial=0.0))

    def _errors_once_due(self, replay: Replay) -> np.ndarray:
        return self.target_distance(replay)[min(self.deadline, replay.rows - 1) :]
