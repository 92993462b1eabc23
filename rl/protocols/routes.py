"""Cases on a user's own paths."""

from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor

from ...core.console import notice
from ...datamodules.episodes import Episodes
from ...datamodules.paths import read_route
from ..references.path import TimedPath
from ..references.path_geometry import excessive_demands, same_route, starts_on_paths
from ..task.protocol import Protocol
from ..task.state import Cases, Replay


class Routes:
    """The paths in some files, for a protocol whose reference is a `TimedPath`."""

    def __init__(self, protocol: Protocol, files: Sequence[Path]) -> None:
        assert isinstance(protocol.reference, TimedPath)
        self.protocol, self.reference = protocol, protocol.reference
        self.routes = [(file.name, read_route(file, protocol.dt)) for file in files]

    def from_rest(self, episodes: Episodes) -> Cases:
        """A case for each, which begins where the robot stands."""
        start, controls = self.protocol.resting_starts(episodes, len(self.routes))
        poses = start[:, self.reference.pose].numpy()
        placed = [r.from_rest(pose) for (_, r), pose in zip(self.routes, poses, strict=True)]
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
        start: Tensor,
        controls: Tensor,
        episodes: Episodes,
        generator: torch.Generator,
    ) -> Tensor:
        """Move the later half of some training starts onto the routes, in place.

        `left` holds each start's steps to its path's end. Returns `table` with the routes added.
        """
        if not self.routes:
            return table
        for line in self.warnings(episodes):
            notice(line)
        own = [torch.tensor(r.positions - r.positions[0]).float() for _, r in self.routes]
        added, first_rows = joined(self.reference, own)
        half = slice(len(cursor) // 2, None)
        spans = torch.tensor([len(path) - 1 for path in own])
        rows_left = torch.cat([torch.arange(span, 0, -1) for span in spans.tolist()])
        ends = (len(table) + first_rows + spans).repeat_interleave(spans)
        picks = torch.randint(len(ends), cursor[half].shape, generator=generator)
        cursor[half], left[half] = (ends - rows_left)[picks], rows_left[picks]
        table = torch.cat([table, added])
        alike, pose = starts_on_paths(table, cursor[half], start[:, self.reference.velocity])
        start[half], controls[half] = start[alike], controls[alike]
        start[half, self.reference.pose] = pose
        return table

    def warnings(self, episodes: Episodes) -> list[str]:
        """Where they ask for more than the recorded episodes did."""
        driven = [table[:, self.reference.pose[:2]] for table in episodes.tables()]
        dt = self.protocol.dt
        return [
            f"Warning: {name} goes beyond the recorded data: {line}."
            for name, route in self.routes
            for line in excessive_demands(torch.from_numpy(route.positions), driven, dt)
        ]

    def include(self, replay: Replay) -> bool:
        """Whether the replay followed one of them."""
        followed = replay.table(self.reference.columns)
        return any(same_route(followed, route.positions) for _, route in self.routes)


def joined(reference: TimedPath, paths: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
    """One table of some paths, each (T, 2), and the first row of each."""
    tables = [reference.table(path) for path in paths]
    lengths = torch.tensor([len(table) for table in tables])
    return torch.cat(tables), lengths.cumsum(0) - lengths


def without_run_up(replay: Replay, case: Cases) -> Replay:
    """A route that begins at speed has a run-up, which is driven but not scored."""
    run_up = min(int(case.memory.get("run_up", 0)), replay.rows - 2)
    return Replay({name: rows[run_up:] for name, rows in replay.columns.items()}, replay.failure)
