"""Follow a timed path in the plane.

The controller sees the path's timed positions and nothing else of the run that made it, so a
user's own path, of any length, looks the same as a recorded one.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ...core.console import notice
from ...core.errors import check_known, require_positive
from ...core.studies import find_file
from ...datamodules.episodes import Episodes
from ...datamodules.paths import read_path
from ...models.dynamics import Dynamics
from ...models.kinematics import rotate
from ..classical import Classical
from ..env import Arena
from ..task import TRAINING_CASES, Cases, Memory, Outcome, Replay, Task, squash
from .paths import (
    ACCELERATION,
    CURVATURE,
    SPEED,
    beyond_the_data,
    cross_track_error,
    path_table,
    starts_on_paths,
)
from .paths import SLOWEST_TURN as SLOWEST_TURN

PREVIEW_S = (0.0, 0.1, 0.25, 0.45, 0.7, 1.0, 1.5)
FROM_REST = 0.3
START_OFFSET = (0.1, 0.1, 0.02)  # std of x, y in m and yaw in rad


class PathTracking(Task):
    """Be where the reference is, when it is there.

    Args:
        controls: See `Controls`.
        seconds: The length of a training episode and of a recorded test reference.
        min_distance: That a test or validation reference must cover, in m.
        observed: State channels that the policy sees, beside the planar velocities and context.
        history: Past steps of those channels and of the controls that it sees.
        tolerance: The error in m at which the reward has halved.
        smoothness: The weight of squared changes of the controls, as shares of their half range.
        max_error: In m. Beyond it the episode has failed.
        training_max_error: The same in training, where lost episodes teach little.
        paths: CSV files of timed paths, which then make up half of the training cases.
    """

    name = "tracking"
    channels = {"target_x": "m", "target_y": "m"}  # noqa: RUF012
    score = "rmse", "m"
    reference_is_timed = True
    preview: Tensor
    scale: Tensor

    def __init__(
        self,
        model: Dynamics,
        controls: Mapping[str, Any],
        seconds: float = 9.0,
        min_distance: float = 20.0,
        observed: Sequence[str] = (),
        history: int = 2,
        tolerance: float = 0.3,
        smoothness: float = 0.2,
        max_error: float = 20.0,
        training_max_error: float = 3.0,
        paths: Sequence[str] = (),
    ) -> None:
        super().__init__(model, controls)
        require_positive("task.init_args", seconds=seconds, history=history, tolerance=tolerance)
        self.pose, velocity = self.planar_channels()
        check_known("state channel", observed, self.abstraction.state, "task.init_args.observed")
        self.observed = velocity + self.abstraction.indices(observed)
        self.context = self.abstraction.indices(self.abstraction.context)
        self.path_names = [Path(name).name for name in paths]
        self.own_paths = [torch.from_numpy(read_path(find_file(name), self.dt)) for name in paths]
        self.own_paths = [(path - path[0]).float() for path in self.own_paths]
        self.reference_seconds, self.reference_distance = seconds, min_distance
        self.steps, self.history = max(1, round(seconds / self.dt)), history
        self.tolerance, self.smoothness = tolerance, smoothness
        self.max_error, self.training_max_error = max_error, training_max_error
        preview = (torch.tensor(PREVIEW_S) / self.dt).round().long().unique()
        self.preview_steps = int(preview[-1])
        self.register_buffer("preview", preview, persistent=False)
        self.register_buffer("scale", model.state_scale()[:, self.observed], persistent=False)

    def cases_from_paths(
        self, paths: Sequence[Tensor], start: Tensor, run_ups: Sequence[int] | None = None
    ) -> Cases:
        """One case for each path (T, 2), sampled every `dt`, from the readings `start` (N, R).

        The first `run_ups` rows of each are driven, and then left out of its replay.
        """
        table, first_rows = self._join(paths)
        steps = torch.tensor([len(path) - 1 for path in paths])
        setting = self.controls.setting(torch.zeros(len(paths), len(self.abstraction.action)))
        cases = self._cases(table, first_rows, steps, start, setting, self.max_error)
        if run_ups is not None:
            cases.memory["run_up"] = torch.tensor(run_ups)
        return cases

    def warnings_about(self, name: str, path: Tensor, episodes: Episodes) -> list[str]:
        driven = [table[:, self.pose[:2]] for table in episodes.tables()]
        lines = beyond_the_data(path, driven, self.dt)
        return [f"Warning: {name} goes beyond the recorded data: {line}." for line in lines]

    def cases_for(self, reference: Tensor, start: Tensor, setting: Tensor) -> Cases:
        tables = path_table(reference, self.dt, self.preview_steps)
        cursor = torch.arange(start.shape[0]) * tables.shape[1]
        steps = torch.zeros_like(cursor) + (reference.shape[1] - 1)
        return self._cases(tables.flatten(0, 1), cursor, steps, start, setting, self.max_error)

    def training_cases(self, episodes: Episodes, generator: torch.Generator) -> Cases:
        recorded = [table[:, self.pose[:2]] for table in episodes.tables()]
        table, first_rows = self._join([*recorded, *self.own_paths])
        start, setting, rows = self.recorded_starts(episodes, FROM_REST, generator, self.steps // 3)
        episode = episodes.episode_of_row[rows]
        offset, left = rows - episodes.first_rows[episode], episodes.rows_after(rows)
        cursor = first_rows[episode] + offset
        for name, path in zip(self.path_names, self.own_paths, strict=True):
            for line in self.warnings_about(name, path, episodes):
                notice(line)
        if self.own_paths:
            own = slice(TRAINING_CASES // 2, None)
            spans = torch.tensor([len(path) - 1 for path in self.own_paths])
            rows_left = torch.cat([torch.arange(span, 0, -1) for span in spans.tolist()])
            ends = (first_rows[len(recorded) :] + spans).repeat_interleave(spans)
            picks = torch.randint(len(ends), cursor[own].shape, generator=generator)
            cursor[own], left[own] = (ends - rows_left)[picks], rows_left[picks]
            alike, pose = starts_on_paths(table, cursor[own], start[:, self.observed[:3]])
            start[own], setting[own] = start[alike], setting[alike]
            start[own, self.pose] = pose
        noise = torch.randn(len(rows), 3, generator=generator) * torch.tensor(START_OFFSET)
        start[:, self.pose] += noise * (offset > 0)[:, None]
        steps = left.clamp(max=self.steps)
        return self._cases(table, cursor, steps, start, setting, self.training_max_error)

    def evaluation_cases(self, episodes: Episodes, count: int, seed: int) -> Cases:
        """The stretches that go far enough, or all if none does."""
        rows, steps = episodes.stretches(self.steps)
        paths = [
            episodes.table[row : row + n + 1, self.pose[:2]]
            for row, n in zip(rows.tolist(), steps.tolist(), strict=True)
        ]
        lengths = [path.diff(dim=0).norm(dim=-1).sum() for path in paths]
        far = [i for i, length in enumerate(lengths) if length >= self.reference_distance - 1e-3]
        chosen = (far or list(range(len(paths))))[:count]
        table, first_rows = self._join([paths[i] for i in chosen])
        start, setting = self.starts_at(episodes, rows[chosen])
        return self._cases(table, first_rows, steps[chosen], start, setting, self.max_error)

    def begin(self, memory: Memory, readings: Tensor) -> Memory:
        now = self._snapshot(readings, memory["setting"])
        return memory | {"recent": now[:, None].repeat(1, self.history + 1, 1)}

    def advance(self, memory: Memory, shared: Memory, readings: Tensor, setting: Tensor) -> Outcome:
        cursor = (memory["cursor"] + 1).minimum(memory["end"])
        error = (shared["paths"][cursor, :2] - readings[:, self.pose[:2]]).norm(dim=-1)
        change = self.controls.change(setting, memory["setting"])
        reward = 1 / (1 + error / self.tolerance) - self.smoothness * change
        now = self._snapshot(readings, setting)
        recent = torch.cat([now[:, None], memory["recent"][:, :-1]], dim=1)
        lost = error > memory["max_error"]
        memory = memory | {"cursor": cursor, "recent": recent}
        return Outcome(memory, reward, lost & False, lost, error / self.tolerance)

    def ahead(self, memory: Memory, shared: Memory, readings: Tensor) -> tuple[Tensor, Tensor]:
        """The previewed positions in the body frame (B, P, 2), and the path table's rows there."""
        rows = shared["paths"][memory["cursor"][:, None] + self.preview]
        pose = readings[:, None, self.pose]
        return rotate(rows[..., :2] - pose[..., :2], -pose[..., 2]), rows

    def observe(self, memory: Memory, shared: Memory, readings: Tensor) -> Tensor:
        points, rows = self.ahead(memory, shared, readings)
        # Errors, not positions: centimetres must stand out at 20 m/s.
        velocity = points.diff(dim=1) / (self.preview.diff() * self.dt)[:, None]
        velocity_error = velocity - readings[:, None, self.observed[:2]]
        sooner = 1 / (0.5 + self.preview[1:, None] * self.dt)
        yaw_rate = rows[:, :-1, CURVATURE] * rows[:, :-1, SPEED]
        recent = memory["recent"]
        parts = (
            squash(points[:, 0] / 0.2),
            squash(velocity_error * sooner),
            rows[:, :-1, ACCELERATION] / 1.5,
            rows[:, :-1, CURVATURE] / 0.05,
            (yaw_rate[:, :3] - readings[:, None, self.observed[2]]) / 0.15,
            recent[:, 0],
            recent.diff(dim=1) * 10,
            readings[:, self.context],
        )
        return torch.cat([part.flatten(1) for part in parts], dim=-1)

    def record(self, memory: Memory, shared: Memory, readings: Tensor) -> Tensor:
        return shared["paths"][memory["cursor"], :2]

    def complete(self, replay: Replay, case: Cases) -> Replay:
        path = case.shared["paths"][case.memory["cursor"] : case.memory["end"] + 1, :2]
        columns = self.run_to_the_end(replay, path).columns
        run_up = int(case.memory.get("run_up", 0))
        return replay._replace(columns={name: values[run_up:] for name, values in columns.items()})

    def episode_score(self, replay: Replay) -> float:
        return float(np.sqrt(np.mean(self.target_distance(replay) ** 2)))

    def statistics(self, replays: Sequence[Replay]) -> dict[str, tuple[str, Sequence[float]]]:
        rmse = [self.episode_score(replay) for replay in replays]
        beside = [cross_track_error(*self.positions(replay), self.dt) for replay in replays]
        cross_track = [float(np.sqrt(np.mean(error**2))) for error in beside]
        return {
            **{f"rmse_{kind}_m": (kind, rmse) for kind in ("median", "mean", "max")},
            **{f"cross_track_rmse_{kind}_m": (kind, cross_track) for kind in ("median", "max")},
        }

    def _join(self, paths: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        tables = [path_table(path, self.dt, self.preview_steps) for path in paths]
        lengths = torch.tensor([len(table) for table in tables])
        return torch.cat(tables), lengths.cumsum(0) - lengths

    def _cases(
        self,
        table: Tensor,
        cursor: Tensor,
        steps: Tensor,
        start: Tensor,
        setting: Tensor,
        max_error: float,
    ) -> Cases:
        memory = {"cursor": cursor, "end": cursor + steps, "steps": steps, "setting": setting}
        memory["max_error"] = torch.full_like(start[:, 0], max_error)
        return Cases(start, memory, {"paths": table})

    def _snapshot(self, readings: Tensor, setting: Tensor) -> Tensor:
        state = (readings[:, self.observed] - self.scale[0]) / self.scale[1]
        return torch.cat([state, self.controls.scaled(setting)], dim=-1)


class PathFollower(Classical):
    """Steers by curvature feed-forward and look-ahead feedback, with a PD speed loop on the pedals.

    The controls are the steering, then the pedals.
    """

    gains = {  # noqa: RUF012
        "steer_per_curvature": 7.0,
        "understeer": 0.005,  # s^2/m^2
        "steer_lead": 0.2,  # s
        "cross_track": 4.0,  # 1/s^2
        "heading": 3.0,  # 1/s
        "soft_speed": 3.0,  # m/s
        "yaw_damping": 0.3,  # s
        "along_track": 1.5,  # 1/s^2
        "speed": 2.0,  # 1/s
        "pedal_lead": 0.2,  # s
        "throttle_per_acceleration": 0.2,
        "throttle_growth": 0.05,  # s/m: higher gears pull less
        "braking_per_acceleration": 0.12,
        "drag": 0.02,  # 1/s
    }

    def setting(self, arena: Arena, gain: dict[str, Tensor]) -> Tensor:
        task, paths, cursor = arena.task, arena.cases.shared["paths"], arena.memory["cursor"]
        assert isinstance(task, PathTracking)
        points, rows = task.ahead(arena.memory, arena.cases.shared, arena.readings)
        vx, vy, yaw_rate = arena.readings[:, task.observed[:3]].unbind(-1)
        step = (points[:, 1] - points[:, 0]) / (task.preview[1] * task.dt)

        def ahead(column: int, seconds: Tensor) -> Tensor:
            lead = (seconds / task.dt).clamp(max=task.preview[-1] - 1)
            row = cursor + lead.long()
            return paths[row, column].lerp(paths[row + 1, column], lead.frac())

        lateral = gain["cross_track"] * points[:, 0, 1] + gain["heading"] * (step[:, 1] - vy)
        curvature = ahead(CURVATURE, gain["steer_lead"]) + lateral / (
            vx**2 + gain["soft_speed"] ** 2
        )
        steering = gain["steer_per_curvature"] * (1 + gain["understeer"] * vx**2) * curvature
        steering += gain["yaw_damping"] * (rows[:, 0, CURVATURE] * vx - yaw_rate)

        push = ahead(ACCELERATION, gain["pedal_lead"]) + gain["drag"] * vx
        push += gain["along_track"] * points[:, 0, 0] + gain["speed"] * (rows[:, 0, SPEED] - vx)
        throttle = gain["throttle_per_acceleration"] * (1 + gain["throttle_growth"] * vx)
        pedal = push * torch.where(push > 0, throttle, gain["braking_per_acceleration"])
        return torch.stack([steering, pedal], dim=-1)
