"""The part of a task that says how it is evaluated: its cases and its scores."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from ...core.errors import require
from ...datamodules.episodes import Episodes
from ...datamodules.store import Columns
from .interface import Interface
from .state import Cases, Replay

TRAINING_CASES = 32768
LONGEST_EPISODE = 100_000  # steps
VEHICLE_OUTLINE = np.array([2.4, 1.6 + 1.1j, -2.2 + 1.1j, -2.2 - 1.1j, 1.6 - 1.1j, 2.4])  # m

Steps = Annotated[int, Field(gt=0, le=1000)]
"""For the arguments of a task that count steps back or ahead."""
Statistics = dict[str, tuple[str, Sequence[float]]]
"""Per metric, its kind (`median`, `mean`, `max` or `count`) and a value for each episode."""


class Score(NamedTuple):
    """What an episode is judged by."""

    name: str
    unit: str
    higher_is_better: bool = False

    def loss(self, value: float) -> float:
        """The value with the sign for which lower is better."""
        return -value if self.higher_is_better else value


class Protocol(ABC):
    """Makes a task's cases from recorded episodes, and scores its replays.

    Attributes:
        higher_is_better: The names of the metrics for which that is so.
        follows_routes: Whether it can be judged on a user's own paths.
        steps: The most steps of an episode.
        reference_seconds: Set if test cases follow manoeuvres of this length, which are recorded
            in the simulator.
        reference_distance: The least distance in m that those must cover.
    """

    score: Score
    higher_is_better: Sequence[str] = ()
    time_out_fails = False
    follows_routes = False
    reference_seconds: float | None = None
    reference_distance = 0.0

    def __init__(self, interface: Interface, seconds: float) -> None:
        self.abstraction, self.dt = interface.abstraction, interface.dt
        self.controls, self.reference = interface.controls, interface.reference
        self.seconds, self.steps = seconds, max(1, round(seconds / self.dt))
        require(
            self.steps <= LONGEST_EPISODE,
            f"task.init_args.seconds is {seconds:g}. An episode may have {LONGEST_EPISODE:,} "
            f"steps, so lower it to {LONGEST_EPISODE * self.dt:g} or less.",
        )

    @abstractmethod
    def training_cases(self, episodes: Episodes, generator: torch.Generator) -> Cases:
        """Cases to learn from, given the training episodes."""

    @abstractmethod
    def evaluation_cases(self, episodes: Episodes, count: int, seed: int) -> Cases:
        """At most `count` cases to be judged on. More cases keep the first ones."""

    @abstractmethod
    def episode_score(self, replay: Replay) -> float:
        """The episode's `score`."""

    @abstractmethod
    def statistics(self, replays: Sequence[Replay]) -> Statistics:
        """The metrics that the report gives."""

    def succeeded(self, replay: Replay) -> bool:
        """Whether the episode did what was asked."""
        return replay.failure is None

    def complete(self, replay: Replay, case: Cases) -> Replay:
        """The last word on a finished episode: fill up one that failed early, or fail it."""
        return replay

    def failure_cost(self, replay: Replay) -> float:
        """0 without a failure; otherwise 1, plus the share of the episode that it cut off."""
        if replay.failure is None:
            return 0.0
        lived = replay.rows_lived(self.abstraction.state) - 1
        return 2 - lived / max(replay.rows - 1, self.steps)

    def on_routes(
        self, files: Sequence[Path], episodes: Episodes
    ) -> tuple[Cases, Sequence[Any], list[str]]:
        """If it `follows_routes`: a case and a route for each file, and any warnings about them."""
        raise NotImplementedError

    def in_files_frame(self, columns: Columns, route: Any) -> Columns:
        """A replay of one of those routes, with its pose and targets as the file gives them."""
        raise NotImplementedError

    def trains_on(self, replay: Replay) -> bool:
        """Whether the replay followed one of the user's paths that are among the training cases."""
        return False

    def sketch(self, columns: Columns, row: int) -> np.ndarray:
        """The robot at one row of a replay, as a line through points (N, 2 or 3) in m."""
        x, y, yaw = (columns[name][row] for name in self.abstraction.recovered_channels[:3])
        outline = complex(x, y) + np.exp(1j * yaw) * VEHICLE_OUTLINE
        return np.stack([outline.real, outline.imag], axis=1)

    def target_sketch(self, columns: Columns) -> np.ndarray:
        """Like `sketch`, of a target that has a shape and stays put. NaN parts two lines."""
        return np.empty(0)

    def starts_at(self, episodes: Episodes, rows: Tensor) -> tuple[Tensor, Tensor]:
        """The readings (N, R) at recorded rows, and the controls (N, C) just before them."""
        start = episodes.table[rows, : len(self.abstraction.readings)]
        return start, self.controls.from_command(episodes.commands_before(rows))

    def resting_starts(self, episodes: Episodes, count: int) -> tuple[Tensor, Tensor]:
        """`starts_at` the episodes' first rows in turn."""
        return self.starts_at(episodes, episodes.first_rows[torch.arange(count) % len(episodes)])

    def random_rows(
        self, episodes: Episodes, from_rest: float, generator: torch.Generator, after: int = 1
    ) -> Tensor:
        """`TRAINING_CASES` recorded rows.

        The share `from_rest` are first rows, unless the episodes are logs, which begin anyhow.
        The others have `after` rows after them.
        """
        resting = 0 if episodes.logged else int(from_rest * TRAINING_CASES)
        anywhere = episodes.starts(0, min(after, int(episodes.lengths.max()) - 1)).spread()
        pools = (episodes.first_rows, resting), (anywhere, TRAINING_CASES - resting)
        return torch.cat([p[torch.randint(len(p), (n,), generator=generator)] for p, n in pools])

    def with_reference_run_out(self, replay: Replay, targets: Tensor) -> Replay:
        """After a failure the robot stays as it last was, while its `targets` (T, size) run on."""
        if replay.failure is None:
            return replay
        columns = {
            name: np.pad(values, (0, len(targets) - len(values)), mode="edge")
            for name, values in replay.columns.items()
        }
        columns |= dict(zip(self.reference.columns, targets.cpu().numpy().T, strict=True))
        return Replay(columns, replay.failure)

    def actual_and_target(self, replay: Replay) -> tuple[np.ndarray, np.ndarray]:
        """The controlled channels and their targets, each (rows, targets)."""
        controlled = list(self.reference.targets.values())
        return replay.table(controlled), replay.table(self.reference.columns)

    def target_distance(self, replay: Replay) -> np.ndarray:
        """In each row."""
        return np.linalg.norm(np.subtract(*self.actual_and_target(replay), dtype=float), axis=1)


def path_length(positions: np.ndarray) -> float:
    """Of the line through (rows, axes)."""
    return float(np.linalg.norm(np.diff(positions, axis=0), axis=1).sum())
