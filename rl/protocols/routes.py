"""Cases on a user's own paths."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from ...core.console import notice
from ...datamodules.episodes import Episodes
from ...datamodules.paths.earth import COLUMNS
from ...datamodules.paths.limits import SLOWEST_TURN, Limits
from ...datamodules.paths.route import Route, as_pairs, as_points, read_route
from ...datamodules.paths.waypoints import read_waypoints
from ...datamodules.store import Columns
from ..references.path import TimedPath
from ..references.path_geometry import same_route
from ..references.timed import PathTable
from ..task.protocol import Protocol
from ..task.state import Cases, Replay


class Routes:
    """The paths in some files, for a protocol whose reference is a `TimedPath`."""

    def __init__(self, protocol: Protocol, files: Sequence[Path]) -> None:
        assert isinstance(protocol.reference, TimedPath)
        self.protocol, self.reference, self.files = protocol, protocol.reference, files
        for file in files:
            read_waypoints(file)  # to refuse it before anything is recorded or trained

    def within(self, episodes: Episodes) -> tuple[list[Route], list[str]]:
        """The routes for the vehicle of these episodes, and where they ask for more than it did."""
        forwards, _, yaw_rate = self.reference.velocity
        motions = (table[:, [forwards, yaw_rate]].numpy() for table in episodes.tables())
        limits = Limits.of(motions, self.protocol.dt)
        routes = [read_route(file, self.protocol.dt, limits) for file in self.files]
        return routes, [
            f"Warning: {route.source.file.name} goes beyond the recorded data: {line}."
            for route in routes
            for line in route.excesses(limits)
        ]

    def from_rest(self, routes: Sequence[Route], episodes: Episodes) -> Cases:
        """A case for each route, which begins where the robot stands."""
        start, controls = self.protocol.resting_starts(episodes, len(routes))
        poses = start[:, self.reference.pose].numpy()
        placed = [route.from_rest(pose) for route, pose in zip(routes, poses, strict=True)]
        table, cursor = joined(self.reference, [torch.from_numpy(path) for path, _ in placed])
        steps = torch.tensor([len(path) - 1 for path, _ in placed])
        cases = self.reference.along(table, cursor, steps, start, controls)
        cases.memory["run_up"] = torch.tensor([rows for _, rows in placed])
        return cases

    def mixed_into(
        self,
        table: Tensor,
        cursor: Tensor,
        left: Tensor,
        episode: Tensor,
        start: Tensor,
        controls: Tensor,
        episodes: Episodes,
        generator: torch.Generator,
    ) -> Tensor:
        """Move the later half of some training starts onto the routes, in place.

        `left` holds each start's steps to its path's end, and `episode` that of its maps.
        Returns `table` with the routes added.
        """
        if not self.files:
            return table
        routes, warnings = self.within(episodes)
        for line in warnings:
            notice(line)
        paths = [torch.from_numpy(as_pairs(route.points - route.points[0])) for route in routes]
        added, first_rows = joined(self.reference, paths)
        spans = torch.tensor([len(path) - 1 for path in paths])
        ground = torch.arange(len(routes)) % len(episodes)
        added = self.reference.surveyed(
            added, first_rows, first_rows + spans, episodes.maps, ground
        )
        rows_left = torch.cat([torch.arange(span, 0, -1) for span in spans.tolist()])
        rows = (first_rows + spans).repeat_interleave(spans) - rows_left
        wanted = np.concatenate([np.column_stack([r.motion, r.headings])[:-1] for r in routes])

        half = slice(len(cursor) // 2, None)
        picks = torch.randint(len(rows), cursor[half].shape, generator=generator)
        cursor[half], left[half] = len(table) + rows[picks], rows_left[picks]
        episode[half] = ground.repeat_interleave(spans)[picks]
        alike, yaw = _alike(torch.tensor(wanted).float()[picks], start[:, self.reference.velocity])
        start[half], controls[half] = start[alike], controls[alike]
        start[half, self.reference.pose] = torch.cat([added[rows[picks], :2], yaw[:, None]], -1)
        return torch.cat([table, added])

    def include(self, replay: Replay) -> bool:
        """Whether the replay followed one of them."""
        followed = replay.table(self.reference.columns)
        return any(same_route(followed, shape) for shape in self._shapes)

    @cached_property
    def _shapes(self) -> list[np.ndarray]:
        return [as_pairs(read_route(file, self.protocol.dt).points) for file in self.files]


def _alike(wanted: Tensor, velocities: Tensor) -> tuple[Tensor, Tensor]:
    """The rows of `velocities` (N, vx vy yaw rate) that best fit some rows of a route.

    Those hold a forward speed, a yaw rate and a heading. Also returns the yaw for each.
    """
    known = velocities[:, [0, 2]]
    scale = known.std(0).clamp(min=1e-3)
    parts = wanted[:, :2].split(512)
    alike = torch.cat([torch.cdist(part / scale, known / scale).argmin(1) for part in parts])
    vx, vy, _ = velocities[alike].unbind(-1)
    slip = torch.atan(vy / vx.abs().clamp(min=SLOWEST_TURN).copysign(vx))
    return alike, wanted[:, 2] - slip


def joined(reference: PathTable, paths: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
    """One table of some paths, each (T, axes), and the first row of each."""
    tables = [reference.table(path).float() for path in paths]
    lengths = torch.tensor([len(table) for table in tables])
    return torch.cat(tables), lengths.cumsum(0) - lengths


def without_run_up(replay: Replay, case: Cases) -> Replay:
    """A route that begins at speed has a run-up, which is driven but not scored."""
    run_up = min(int(case.memory.get("run_up", 0)), replay.rows - 2)
    return Replay({name: rows[run_up:] for name, rows in replay.columns.items()}, replay.failure)


def in_files_frame(columns: Columns, route: Route, protocol: Protocol) -> Columns:
    """A replay's columns, with its pose and targets as the file of its route would give them."""
    replay, targets = Replay(columns, None), protocol.reference.columns
    *position, yaw = protocol.abstraction.recovered_channels
    turn, shift = route.placing_of(as_points(replay.table(targets)))
    driven, wanted = (turn * as_points(replay.table(n)) + shift for n in (position, targets))
    moved = [driven.real, driven.imag, wanted.real, wanted.imag]
    columns = columns | dict(zip([*position, *targets], moved, strict=True))
    columns[yaw] = np.angle(turn * np.exp(1j * columns[yaw].astype(float)))
    return columns | (route.source.plane.degrees(driven) if route.source.plane else {})


def doubles_of(protocol: Protocol) -> list[str]:
    """The columns of such a replay that float32 would round, on a map by up to half a metre."""
    return [*protocol.reference.targets.values(), *protocol.reference.columns, *COLUMNS]
