"""A timed path in the plane.

A controller sees the path's timed positions and nothing else of the run that made it, so a user's
own path, of any length, looks the same as a recorded one.
"""

import torch
from torch import Tensor

from ...models.dynamics import Dynamics
from ...models.kinematics import rotate
from ..task.state import Cases, Memory, State, filled
from ..task.terms import squash
from .path_geometry import ACCELERATION, CURVATURE, SPEED, path_table
from .planar import PlanarReference

PREVIEW_S = (0.0, 0.1, 0.25, 0.45, 0.7, 1.0, 1.5)


class TimedPath(PlanarReference):
    """All paths stand in one table, `paths`, and an episode's `cursor` runs along it to its `end`.

    Args:
        tolerance: In m, the unit of `error`.
        max_error: In m, where an episode is `lost` unless its case says otherwise.
    """

    is_timed = True
    preview: Tensor

    def __init__(self, model: Dynamics, tolerance: float, max_error: float) -> None:
        super().__init__(model)
        self.dt, self.tolerance, self.max_error = model.dt, tolerance, max_error
        preview = (torch.tensor(PREVIEW_S) / self.dt).round().long().unique()
        self.preview_steps = int(preview[-1])
        self.register_buffer("preview", preview, persistent=False)

    def table(self, positions: Tensor) -> Tensor:
        """The rows of the table for positions (..., T, 2), and as many more as are previewed."""
        return path_table(positions, self.dt, self.preview_steps)

    def along(
        self, table: Tensor, cursor: Tensor, steps: Tensor, start: Tensor, controls: Tensor
    ) -> Cases:
        """Cases that follow `table` from the rows `cursor` (N,), for `steps` (N,)."""
        memory = {"cursor": cursor, "end": cursor + steps, "steps": steps, "controls": controls}
        memory["max_error"] = torch.full_like(start[:, 0], self.max_error)
        return Cases(start, memory, {"paths": table})

    def cases(self, values: Tensor, start: Tensor, controls: Tensor) -> Cases:
        tables = self.table(values)
        cursor = torch.arange(start.shape[0]) * tables.shape[1]
        steps = filled(start, values.shape[1] - 1)
        return self.along(tables.flatten(0, 1), cursor, steps, start, controls)

    def placed(self, case: Cases, readings: Tensor) -> Cases:
        planned, actual = case.start[0, self.pose], readings[0, self.pose]
        if torch.equal(planned, actual):
            return case
        table = case.tables["paths"].clone()
        table[:, :2] = actual[:2] + rotate(table[:, :2] - planned[:2], actual[2] - planned[2])
        return Cases(readings, case.memory, {"paths": table})

    def advance(self, state: State) -> Memory:
        return {"cursor": (state.memory["cursor"] + 1).minimum(state.memory["end"])}

    def target(self, state: State) -> Tensor:
        return state.tables["paths"][state.memory["cursor"], :2]

    def ahead(self, state: State) -> Tensor:
        """The previewed rows of the table, as (B, P, columns). The first is the present one."""
        return state.tables["paths"][state.memory["cursor"][:, None] + self.preview]

    def distance(self, state: State) -> Tensor:
        """From the target, in m."""
        return (self.target(state) - state.readings[:, self.pose[:2]]).norm(dim=-1)

    def error(self, state: State) -> Tensor:
        """A term: that distance in tolerances."""
        return self.distance(state) / self.tolerance

    def lost(self, state: State) -> Tensor:
        """A failure."""
        return self.distance(state) > state.memory["max_error"]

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
