"""A timed path in the plane.

A controller sees the path's timed positions and nothing else of the run that made it, so a user's
own path, of any length, looks the same as a recorded one.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from ...core.errors import check_known
from ...datamodules.maps import Maps
from ...models.dynamics import Dynamics
from ...models.kinematics import rotate
from ..plant import LARGEST_READING
from ..task.interface import Lookup
from ..task.state import Cases, Memory, State
from ..task.terms import squash
from .path_geometry import ACCELERATION, CURVATURE, HEIGHT, SPEED, path_table
from .planar import PlanarReference
from .timed import PathTable

PREVIEW_S = (0.0, 0.1, 0.25, 0.45, 0.7, 1.0, 1.5)
FASTEST_CATCH_UP = 4  # rows a step
TINY = 1e-4  # m
SHORTEST_RUN = 0.3  # m; over less, a grade fades to 0


class Bearing(NamedTuple):
    """A point of a path as a vehicle sees it. Lengths are (B,), in m."""

    along: Tensor  # by how much it is further along the line
    beside: Tensor  # by how much the line is to the vehicle's left, facing the way of travel
    direction: Tensor  # (B, 2), of the line in the body frame
    step: Tensor  # to the path's next row


class TimedPath(PlanarReference, PathTable):
    """Its table's rows hold a path's position, speed, acceleration and curvature.

    A vehicle that falls behind would cut corners to reach its target. So a controller is shown the
    path from a point that waits for it, and that is then `late` by some rows, or a `lag` in m.

    Args:
        tolerance: In m, the unit of `error`.
        max_error: In m, where an episode is `lost` unless its case says otherwise.
        leash: How far in m that point may be ahead of the vehicle. With none, it never waits.
        heights: The name of a map. The table then holds its value under each row too, and a user's
            reference has that as a third column, `z`.
    """

    preview: Tensor
    nudge: Tensor

    def __init__(
        self,
        model: Dynamics,
        tolerance: float,
        max_error: float,
        leash: float | None,
        heights: str | None = None,
    ) -> None:
        super().__init__(model)
        layers = model.abstraction.layers
        check_known("looked-up map", filter(None, [heights]), layers, "task.init_args.heights")
        self.layer = layers.index(heights) if heights else None
        self.names += ["z"] if heights else []
        self.dt, self.tolerance, self.max_error, self.leash = model.dt, tolerance, max_error, leash
        preview = (torch.tensor(PREVIEW_S) / self.dt).round().long().unique()
        self.preview_steps = int(preview[-1])
        self.register_buffer("preview", preview, persistent=False)
        self.register_buffer("nudge", torch.tensor([tolerance / 5, 0.0]), persistent=False)

    def table(self, positions: Tensor) -> Tensor:
        """The rows of the table for positions (..., T, 2), and as many more as are previewed."""
        if missing := len(self.names) - positions.shape[-1]:
            positions = F.pad(positions, (0, missing))
        return path_table(positions, self.dt, self.preview_steps + 1)

    def surveyed(
        self, table: Tensor, first: Tensor, last: Tensor, maps: Maps | None, episode: Tensor
    ) -> Tensor:
        """The table, with the heights of its paths (N,): each on the maps of its `episode`."""
        if maps is None or self.layer is None:
            return table
        table = table.cpu().clone()
        for start, end, index in zip(first.tolist(), last.tolist(), episode[:, None], strict=True):
            path = table[start : end + 1, :2]
            rows = self.table(torch.cat([path, maps.at(index, self.layer, path[None]).T], dim=-1))
            table[start : start + len(rows), HEIGHT] = rows[:, HEIGHT]
        return table

    def on_maps(self, cases: Cases, maps: Maps | None) -> Cases:
        cases, rows = super().on_maps(cases, maps), (cases.memory["cursor"], cases.memory["end"])
        table = self.surveyed(cases.tables["paths"], *rows, maps, torch.arange(len(cases)))
        return Cases(cases.start, cases.memory, cases.tables | {"paths": table})

    def table_rows(self, target_at: Lookup, index: Tensor, rows: Tensor) -> Tensor:
        around, last = index[..., None] + torch.arange(-2, 3), rows[..., None] - 1
        first = around.clamp(min=0).minimum(last - 1)
        here, there = target_at(first), target_at(first + 1)
        positions = here + (around - first)[..., None] * (there - here)  # straight on at the ends
        row = path_table(positions, self.dt, 0)[..., 2, :]
        # At the start the table's differences are one-sided, and these would be half of them.
        column = torch.arange(row.shape[-1])
        is_halved = (index == 0)[..., None] & (column > SPEED) & (column < HEIGHT)
        return (2 * row).where(is_halved, row)

    def along(
        self, table: Tensor, cursor: Tensor, steps: Tensor, start: Tensor, controls: Tensor
    ) -> Cases:
        cases = super().along(table, cursor, steps, start, controls)
        cases.memory["max_error"] = torch.full_like(start[:, 0], self.max_error)
        cases.memory["late"] = cases.memory["lag"] = torch.zeros_like(start[:, 0])
        return cases

    def delayed(self, cases: Cases, rows: Tensor) -> Cases:
        """The same starts, with each target already some `rows` (N,) further on."""
        covered = (cases.tables["paths"][:, SPEED].double() * self.dt).cumsum(0)
        memory, cursor = cases.memory, cases.memory["cursor"]
        lag = (covered[cursor + rows] - covered[cursor]).float()
        moved = {"cursor": cursor + rows, "steps": memory["steps"] - rows}
        return Cases(cases.start, memory | moved | {"late": rows.float(), "lag": lag}, cases.tables)

    def placed(self, case: Cases, readings: Tensor) -> Cases:
        planned, actual = case.start[0, self.pose], readings[0, self.pose]
        if torch.equal(planned, actual):
            return case
        table = case.tables["paths"].clone()
        table[:, :2] = actual[:2] + rotate(table[:, :2] - planned[:2], actual[2] - planned[2])
        return Cases(readings, case.memory, case.tables | {"paths": table})

    def advance(self, state: State) -> Memory:
        before, late = state.memory["cursor"], state.memory["late"]
        cursor = (before + 1).minimum(state.memory["end"])
        if self.leash is None:
            return {"cursor": cursor}
        shown = self.bearing(state._replace(memory={"cursor": cursor, "late": late}))
        too_far = ((shown.along - self.leash) / shown.step).nan_to_num(0.0)  # `late` is an index
        waited = too_far.clamp(min=-FASTEST_CATCH_UP).minimum(cursor - before)
        later = (late + waited).clamp(min=0)
        # The lag is kept up step by step, so that a step reads few rows however long it is.
        run = state.tables["paths"][cursor, SPEED] * self.dt * (cursor - before)
        gained = run - self._covered(state, -late, cursor - before - later)
        lag = state.memory["lag"] + gained.where(gained.abs() < LARGEST_READING, 0.0)
        return {"cursor": cursor, "late": later, "lag": lag.where(later > 0, 0.0)}

    def skipped(self, state: State, rows: Tensor) -> Memory:
        if self.leash is None:
            return {}
        speed = state.tables["paths"][state.memory["cursor"], SPEED].nan_to_num(0.0, 0.0)
        late, lag = state.memory["late"], state.memory["lag"]
        return {"late": late + rows, "lag": lag + rows * self.dt * speed}

    def _covered(self, state: State, start: Tensor, end: Tensor) -> Tensor:
        """The way in m between two nearby places (B,), each in rows after the cursor."""
        within_reach = torch.arange(FASTEST_CATCH_UP + 2, device=start.device)
        first = start.detach().floor()[:, None] + within_reach
        shares = (end[:, None] - first).clamp(0, 1) - (start[:, None] - first).clamp(0, 1)
        rows = state.memory["cursor"][:, None] + first.long().clamp(max=0) + 1
        return (state.tables["paths"][rows, SPEED] * shares).sum(-1) * self.dt

    def target(self, state: State) -> Tensor:
        return state.tables["paths"][state.memory["cursor"], :2]

    def ahead(self, state: State, rows: Tensor | None = None) -> Tensor:
        """The table (B, P, columns) some `rows` after the shown point; by default the preview."""
        rows = self.preview if rows is None else rows
        return self._between(state, rows)[0]

    def _between(self, state: State, rows: Tensor) -> tuple[Tensor, Tensor]:
        """Those rows, and the table's change from each to the next."""
        table, place = state.tables["paths"], rows - state.memory["late"][:, None]
        whole = place.detach().floor()
        first = state.memory["cursor"][:, None] + whole.long()
        here = table[first]
        change = table[first + 1] - here
        return here + (place - whole)[..., None] * change, change

    def bearing(self, state: State) -> Bearing:
        """How the shown point lies from the vehicle."""
        rows, change = self._between(state, self.preview[[0, -1]])
        near, far = self.in_body_frame(state, rows[..., :2]).unbind(1)
        step = rotate(change[:, 0, :2], -state.readings[:, self.pose[2]])
        # While the path stands, its steps are noise. Then it leads to where it will be, or ahead.
        onwards = far - near + self.nudge
        direction = step.where(rows[:, 0, SPEED, None] > self.tolerance, onwards)
        direction = direction / (direction.norm(dim=-1, keepdim=True) + TINY)
        beside = near[:, 1] * direction[:, 0] - near[:, 0] * direction[:, 1]
        return Bearing((near * direction).sum(-1), beside, direction, step.norm(dim=-1) + TINY)

    def lag(self, state: State) -> Tensor:
        """From the shown point to the target along the path, in m."""
        return state.memory["lag"]

    def distance(self, state: State) -> Tensor:
        """To the shown point, in m."""
        shown = self.ahead(state, self.preview[:1])[:, 0, :2]
        return (shown - state.readings[:, self.pose[:2]]).norm(dim=-1)

    def error(self, state: State) -> Tensor:
        """A term: the way to the target by the shown point, in tolerances."""
        return (self.distance(state) + self.lag(state)) / self.tolerance

    def cross_track_error(self, state: State) -> Tensor:
        """A term: how far the vehicle is beside the line, in tolerances."""
        return self.bearing(state).beside.abs() / self.tolerance

    def lost(self, state: State) -> Tensor:
        """Being late on the line is not being lost."""
        return self.distance(state) > state.memory["max_error"]

    def is_overdue(self, state: State) -> Tensor:
        return self.distance(state) + self.lag(state) > self.max_error

    def offset(self, state: State) -> Tensor:
        """A term: where the shown point lies (B, 2), ahead and to the left, in tolerances."""
        shown = self.ahead(state, self.preview[:1])[..., :2]
        return squash(self.in_body_frame(state, shown)[:, 0] / self.tolerance)

    def grades(self, state: State) -> Tensor:
        """The ground's rise per m of the path (B, P - 1), between the rows of the preview."""
        steps = self.ahead(state).diff(dim=1)
        return steps[..., HEIGHT] / steps[..., :2].norm(dim=-1).clamp(min=SHORTEST_RUN)

    def observed_grades(self, state: State) -> Tensor:
        """An observation."""
        return self.grades(state) / 0.2

    def preview_errors(self, state: State) -> tuple[Tensor, ...]:
        """An observation: how the vehicle's motion differs from what the path asks for ahead.

        It holds errors and not positions, since centimetres must stand out at 20 m/s.
        """
        rows, motion = self.ahead(state), state.readings[:, None, self.velocity]
        points = self.in_body_frame(state, rows[..., :2])
        velocity = points.diff(dim=1) / (self.preview.diff() * self.dt)[:, None]
        sooner = 1 / (0.5 + self.preview[1:, None] * self.dt)
        yaw_rate = rows[:, :-1, CURVATURE] * rows[:, :-1, SPEED]
        return (
            squash(points[:, 0] / 0.2),
            squash((velocity - motion[..., :2]) * sooner),
            rows[:, :-1, ACCELERATION] / 1.5,
            rows[:, :-1, CURVATURE] / 0.05,
            (yaw_rate[:, :3] - motion[..., 2]) / 0.15,
        )
