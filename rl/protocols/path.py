"""Cases and scores for following timed paths."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch import Tensor

from ...core.console import notice
from ...core.errors import UserError
from ...datamodules.episodes import Episodes
from ...datamodules.paths import Route
from ..references.path import TimedPath
from ..references.path_geometry import (
    cross_track_error,
    excessive_demands,
    same_route,
    starts_on_paths,
)
from ..task.interface import Interface
from ..task.protocol import TRAINING_CASES, Protocol, Score, Statistics, path_length
from ..task.state import Cases, Replay

FROM_REST = 0.3
START_OFFSET = (0.1, 0.1, 0.02)  # std of x, y in m and yaw in rad


class PathProtocol(Protocol):
    """References are recorded stretches, or a user's `routes`. `PathTracking` explains the rest."""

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
        routes: Mapping[str, Route],
    ) -> None:
        super().__init__(interface, seconds)
        self.reference_seconds, self.reference_distance = seconds, min_distance
        self.success_error, self.training_max_error = success_error, training_max_error
        self.routes, self.position = routes, self.reference.pose[:2]

    def training_cases(self, episodes: Episodes, generator: torch.Generator) -> Cases:
        recorded = [table[:, self.position] for table in episodes.tables()]
        own = [route.positions - route.positions[0] for route in self.routes.values()]
        table, first_rows = self._joined([*recorded, *(torch.tensor(p).float() for p in own)])
        rows = self.random_rows(episodes, FROM_REST, generator, self.steps // 3)
        start, controls = self.starts_at(episodes, rows)
        episode = episodes.episode_of(rows)
        offset, left = rows - episodes.first_rows[episode], episodes.rows_after(rows)
        cursor = first_rows[episode] + offset
        for name, route in self.routes.items():
            for line in self.warnings_about(name, route, episodes):
                notice(line)
        if own:
            half = slice(TRAINING_CASES // 2, None)
            spans = torch.tensor([len(path) - 1 for path in own])
            rows_left = torch.cat([torch.arange(span, 0, -1) for span in spans.tolist()])
            ends = (first_rows[len(recorded) :] + spans).repeat_interleave(spans)
            picks = torch.randint(len(ends), cursor[half].shape, generator=generator)
            cursor[half], left[half] = (ends - rows_left)[picks], rows_left[picks]
            alike, pose = starts_on_paths(table, cursor[half], start[:, self.reference.velocity])
            start[half], controls[half] = start[alike], controls[alike]
            start[half, self.reference.pose] = pose
        noise = torch.randn(len(rows), 3, generator=generator) * torch.tensor(START_OFFSET)
        start[:, self.reference.pose] += noise * (offset > 0)[:, None]
        cases = self.reference.along(table, cursor, left.clamp(max=self.steps), start, controls)
        cases.memory["max_error"].fill_(self.training_max_error)
        return cases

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
                table, cursor = self._joined([paths[index] for index in far])
                starts = self.starts_at(episodes, rows[far])
                return self.reference.along(table, cursor, steps[far], *starts)
            longest = max(longest, lengths.max())
        raise UserError(
            f"task.init_args.min_distance is {self.reference_distance:g} m, but in "
            f"{self.seconds:g} s no {episodes.entries[0].split} episode goes further than "
            f"{longest:.3g} m. Lower it, raise task.init_args.seconds, or record faster motion."
        )

    def route_cases(self, routes: Sequence[Route], episodes: Episodes) -> Cases:
        """Each route begins where the robot stands. Its run-up is driven, but not scored."""
        start, controls = self.resting_starts(episodes, len(routes))
        poses = start[:, self.reference.pose].numpy()
        placed = [route.from_rest(pose) for route, pose in zip(routes, poses, strict=True)]
        table, cursor = self._joined([torch.from_numpy(path) for path, _ in placed])
        steps = torch.tensor([len(path) - 1 for path, _ in placed])
        cases = self.reference.along(table, cursor, steps, start, controls)
        cases.memory["run_up"] = torch.tensor([rows for _, rows in placed])
        return cases

    def warnings_about(self, name: str, route: Route, episodes: Episodes) -> list[str]:
        driven = [table[:, self.position] for table in episodes.tables()]
        lines = excessive_demands(torch.from_numpy(route.positions), driven, self.dt)
        return [f"Warning: {name} goes beyond the recorded data: {line}." for line in lines]

    def trains_on(self, replay: Replay) -> bool:
        followed = replay.table(self.reference.columns)
        return any(same_route(followed, route.positions) for route in self.routes.values())

    def complete(self, replay: Replay, case: Cases) -> Replay:
        path = case.tables["paths"][case.memory["cursor"] : case.memory["end"] + 1, :2]
        replay = self.with_reference_run_out(replay, path)
        run_up = min(int(case.memory.get("run_up", 0)), replay.rows - 2)
        columns = {name: values[run_up:] for name, values in replay.columns.items()}
        return Replay(columns, replay.failure)

    def episode_score(self, replay: Replay) -> float:
        return _rms(self.target_distance(replay))

    def succeeded(self, replay: Replay) -> bool:
        return replay.failure is None and self.episode_score(replay) <= self.success_error

    def statistics(self, replays: Sequence[Replay]) -> Statistics:
        rmse = [self.episode_score(replay) for replay in replays]
        beside = [_rms(cross_track_error(*self.actual_and_target(r), self.dt)) for r in replays]
        return {
            **{f"rmse_{kind}_m": (kind, rmse) for kind in ("median", "mean", "max")},
            **{f"cross_track_rmse_{kind}_m": (kind, beside) for kind in ("median", "max")},
        }

    def _joined(self, paths: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        """One table of all the paths, and the first row of each."""
        tables = [self.reference.table(path) for path in paths]
        lengths = torch.tensor([len(table) for table in tables])
        return torch.cat(tables), lengths.cumsum(0) - lengths


def _rms(errors: np.ndarray) -> float:
    return float(np.sqrt(np.mean(errors**2)))
