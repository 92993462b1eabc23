"""Cases and scores for pushing an object to a pose."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from ...datamodules.episodes import Episodes
from ...datamodules.store import Columns
from ..references.object_goal import ObjectGoal
from ..task.interface import Interface
from ..task.protocol import TRAINING_CASES, Protocol, Score, Statistics
from ..task.state import Cases, Replay

MISSED = "ended outside the tolerances"
CIRCLE = np.exp(2j * np.pi * np.linspace(0, 1, 17))
LIFTED = complex(np.nan, np.nan)  # between two lines of a sketch


class PushingProtocol(Protocol):
    """Goals lie within the range `distance` in m, and are turned by up to `degrees`."""

    score = Score("time", "s")
    reference: ObjectGoal

    def __init__(
        self, interface: Interface, seconds: float, distance: tuple[float, float], degrees: float
    ) -> None:
        super().__init__(interface, seconds)
        self.distance, self.turn = distance, math.radians(degrees)

    def training_cases(self, episodes: Episodes, generator: torch.Generator) -> Cases:
        """Half as in a test, and half nearer in place or in angle, as towards an episode's end."""
        rows = self.random_rows(episodes, 1.0, generator)
        draws = torch.rand(TRAINING_CASES, 6, generator=generator)
        shares = draws[:, [3, 3, 4]].square().where(draws[:, 5:] < 0.5, 1.0)
        offset = self._offsets(draws[:, :3]) * shares
        return self.reference.towards(offset, self.steps, *self.starts_at(episodes, rows))

    def evaluation_cases(self, episodes: Episodes, count: int, seed: int) -> Cases:
        offset = self._offsets(torch.tensor(np.random.default_rng(seed).random((count, 3))).float())
        return self.reference.towards(offset, self.steps, *self.resting_starts(episodes, count))

    def complete(self, replay: Replay, case: Cases) -> Replay:
        distance, angle = self._final_errors(replay)
        is_there = distance <= self.reference.tolerance and angle <= self.reference.turn
        return replay if replay.failure or is_there else replay._replace(failure=MISSED)

    def episode_score(self, replay: Replay) -> float:
        """The time taken. A failure counts as the time limit."""
        return self.seconds if replay.failure else (replay.rows - 1) * self.dt

    def statistics(self, replays: Sequence[Replay]) -> Statistics:
        distances, angles = np.transpose([self._final_errors(replay) for replay in replays])
        return {
            "time_median_s": ("median", [self.episode_score(replay) for replay in replays]),
            "final_distance_median_m": ("median", distances.tolist()),
            "final_angle_median_deg": ("median", np.degrees(angles).tolist()),
        }

    def actual_and_target(self, replay: Replay) -> tuple[np.ndarray, np.ndarray]:
        """Of the position alone."""
        actual, target = super().actual_and_target(replay)
        return actual[:, :2], target[:, :2]

    def sketch(self, columns: Columns, row: int) -> np.ndarray:
        x, y = (columns[self.abstraction.readings[index]][row] for index in self.reference.pusher)
        pose = [columns[name][row] for name in self.reference.targets.values()]
        return self._placed(
            [*self._outline(), *(complex(x, y) + self.reference.radius * CIRCLE)], *pose
        )

    def target_sketch(self, columns: Columns) -> np.ndarray:
        return self._placed(
            self._outline(), *(columns[name][-1] for name in self.reference.columns)
        )

    def _outline(self) -> list[complex]:
        boxes = self.reference.boxes.flatten(1).tolist()
        corners = ([(a, c), (b, c), (b, d), (a, d), (a, c)] for a, b, c, d in boxes)
        return [point for box in corners for point in (*(complex(*each) for each in box), LIFTED)]

    @staticmethod
    def _placed(points: list[complex], x: float, y: float, yaw: float) -> np.ndarray:
        line = complex(x, y) + np.exp(1j * yaw) * np.array(points)
        return np.stack([line.real, line.imag], axis=1)

    def _offsets(self, draws: Tensor) -> Tensor:
        """From even draws (N, 3) between 0 and 1."""
        (share, bearing, turn), (nearest, farthest) = draws.T, self.distance
        radius, bearing = nearest + share * (farthest - nearest), 2 * torch.pi * bearing
        return torch.stack(
            [radius * bearing.cos(), radius * bearing.sin(), (2 * turn - 1) * self.turn], 1
        )

    def _final_errors(self, replay: Replay) -> tuple[float, float]:
        """In m and rad."""
        x, y, yaw = np.subtract(*super().actual_and_target(replay))[-1].tolist()
        return math.hypot(x, y), abs(math.remainder(yaw, math.tau))
