"""Cases and scores for following timed paths."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch

from ...core.errors import UserError
from ...datamodules.episodes import Episodes
from ...datamodules.paths.route import Route
from ...datamodules.store import Columns
from ..references.path import TimedPath
from ..references.path_geometry import cross_track_error
from ..task.interface import Interface
from ..task.protocol import TRAINING_CASES, Protocol, Score, Statistics, path_length
from ..task.state import Cases, Replay
from .astray import led_astray
from .routes import Routes, in_files_frame, joined, without_run_up

FROM_REST = 0.3
START_OFFSET = (0.1, 0.1, 0.02)  # std of x, y in m and yaw in rad


class PathProtocol(Protocol):
    """References are recorded stretches, or a user's `paths`. `PathTracking` explains the rest."""

    score = Score("rmse", "m")
    follows_routes = True
    reference: TimedPath

    def __init__(
        self,
        interface: Interface,
        seconds: float,
        min_distance: float,
        success_error: float,
        training_max_error: float,
        paths: Sequence[Path],
    ) -> None:
        super().__init__(interface, seconds)
        self.reference_seconds, self.reference_distance = seconds, min_distance
        self.success_error, self.training_max_error = success_error, training_max_error
        self.routes, self.position = Routes(self, paths), self.reference.pose[:2]

    def training_cases(self, episodes: Episodes, generator: torch.Generator) -> Cases:
        recorded = [table[:, self.position] for table in episodes.tables()]
        table, first_rows = joined(self.reference, recorded)
        rows = self.random_rows(episodes, FROM_REST, generator, self.steps // 3)
        start, controls = self.starts_at(episodes, rows)
        episode = episodes.episode_of(rows)
        offset, left = rows - episodes.first_rows[episode], episodes.rows_after(rows)
        cursor = first_rows[episode] + offset
        last_rows, each = first_rows + episodes.lengths - 1, torch.arange(len(episodes))
        table = self.reference.surveyed(table, first_rows, last_rows, episodes.maps, each)
        starts = cursor, left, episode, start, controls
        table = self.routes.mixed_into(table, *starts, episodes, generator)
        noise = torch.randn(len(rows), 3, generator=generator) * torch.tensor(START_OFFSET)
        start[:, self.reference.pose] += noise * (offset > 0)[:, None]
        cases = self.reference.along(table, cursor, left.clamp(max=self.steps), start, controls)
        cases = cases.on(episodes.maps, episode)
        cases.memory["max_error"].fill_(self.training_max_error)
        return led_astray(cases, self.reference, generator) if self.reference.leash else cases

    def evaluation_cases(self, episodes: Episodes, count: int, seed: int) -> Cases:
        """The openings that go far enough or, if none does, such stretches from further on."""
        longest = 0.0
        for rows in (
            episodes.stretches(self.steps)[0],
            episodes.starts(0, 1).spread(TRAINING_CASES // 32),
        ):
            steps = episodes.rows_after(rows).clamp(max=self.steps)
            spans = zip(rows.tolist(), steps.tolist(), strict=True)
            paths = [episodes.table[row : row + n + 1, self.position] for row, n in spans]
            lengths = np.array([path_length(path.numpy()) for path in paths])
            if far := np.flatnonzero(lengths >= self.reference_distance - 1e-3)[:count].tolist():
                table, cursor = joined(self.reference, [paths[index] for index in far])
                starts = self.starts_at(episodes, rows[far])
                cases = self.reference.along(table, cursor, steps[far], *starts)
                maps = episodes.maps and episodes.maps.select(episodes.episode_of(rows[far]))
                return self.reference.on_maps(cases, maps)
            longest = max(longest, lengths.max())
        raise UserError(
            f"task.init_args.min_distance is {self.reference_distance:g} m, but in "
            f"{self.seconds:g} s no {episodes.entries[0].split} episode goes further than "
            f"{longest:.3g} m. Lower it, raise task.init_args.seconds, or record faster motion."
        )

    def on_routes(
        self, files: Sequence[Path], episodes: Episodes
    ) -> tuple[Cases, Sequence[Route], list[str]]:
        own = Routes(self, files)
        routes, warnings = own.within(episodes)
        return own.from_rest(routes, episodes), routes, warnings

    def in_files_frame(self, columns: Columns, route: Route) -> Columns:
        return in_files_frame(columns, route, self)

    def trains_on(self, replay: Replay) -> bool:
        return self.routes.include(replay)

    def complete(self, replay: Replay, case: Cases) -> Replay:
        path = case.tables["paths"][case.memory["cursor"] : case.memory["end"] + 1, :2]
        replay = without_run_up(self.with_reference_run_out(replay, path), case)
        is_behind = self.target_distance(replay)[-1] > self.reference.max_error
        return replay._replace(failure=replay.failure or ("fell_behind" if is_behind else None))

    def episode_score(self, replay: Replay) -> float:
        return rms(self.target_distance(replay))

    def succeeded(self, replay: Replay) -> bool:
        return replay.failure is None and self.episode_score(replay) <= self.success_error

    def statistics(self, replays: Sequence[Replay]) -> Statistics:
        rmse = [self.episode_score(replay) for replay in replays]
        beside = [rms(cross_track_error(*self.actual_and_target(r), self.dt)) for r in replays]
        across: Statistics = {f"cross_track_rmse_{k}_m": (k, beside) for k in ("median", "max")}
        return rmse_statistics(rmse) | across


def rmse_statistics(rmse: Sequence[float]) -> Statistics:
    """Of each episode's RMSE in m."""
    return {f"rmse_{kind}_m": (kind, rmse) for kind in ("median", "mean", "max")}


def rms(errors: np.ndarray) -> float:
    """The root of their mean square."""
    return float(np.sqrt(np.mean(errors**2)))
