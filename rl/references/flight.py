"""A timed path in space."""

import torch
from torch import Tensor

from ...core.errors import require
from ...models.dynamics import Dynamics
from ...models.kinematics import SpatialPose, to_body
from ..task.interface import Lookup
from ..task.state import Cases, Memory, State
from ..task.terms import squash
from .timed import PathTable

SPACING_S = 0.1  # between the previewed points
POINTS = 9


class FlightPath(PathTable):
    """Targets `x`, `y` and `z` in m. All paths stand in one table of positions, `paths`.

    Args:
        tolerance: In m, the unit of `error`.
        max_error: In m, where an episode is `lost`.

    Attributes:
        position: Where x, y and z stand among the readings; and so for the other three.
    """

    preview: Tensor

    def __init__(self, model: Dynamics, tolerance: float, max_error: float) -> None:
        roles = model.abstraction
        require(
            isinstance(model.recovery, SpatialPose),
            "This task needs a pose in space. Set abstraction.recovered to a SpatialPose.",
        )
        pose, motion = roles.indices(roles.recovered_channels), model.recovery_inputs
        super().__init__(dict(zip("xyz", roles.recovered_channels, strict=False)), roles.channels)
        self.position, self.attitude = pose[:3], pose[3:]
        self.velocity, self.rates = motion[:3], motion[3:]
        self.tolerance, self.max_error = tolerance, max_error
        rows = max(1, round(SPACING_S / model.dt))
        self.spacing, self.preview_steps = rows * model.dt, rows * (POINTS - 1)
        self.register_buffer("preview", rows * torch.arange(POINTS), persistent=False)

    def table(self, positions: Tensor) -> Tensor:
        """Positions (..., T, 3), and as many more as are previewed, at the last velocity."""
        last, before = positions[..., -1:, :], positions[..., -2:-1, :]
        onwards = last + torch.arange(1, self.preview_steps + 1)[:, None] * (last - before)
        return torch.cat([positions, onwards], dim=-2)

    def table_rows(self, target_at: Lookup, index: Tensor, rows: Tensor) -> Tensor:
        first = index.minimum(rows - 2).clamp(min=0)
        here, there = target_at(first), target_at(first + 1)
        return here + (index - first)[..., None] * (there - here)

    def placed(self, case: Cases, readings: Tensor) -> Cases:
        shift = (readings - case.start)[:, self.position]
        return Cases(readings, case.memory, {"paths": case.tables["paths"] + shift})

    def advance(self, state: State) -> Memory:
        return {"cursor": (state.memory["cursor"] + 1).minimum(state.memory["end"])}

    def target(self, state: State) -> Tensor:
        return state.tables["paths"][state.memory["cursor"]]

    def error(self, state: State) -> Tensor:
        """A term: the distance to the target, in tolerances."""
        offset = self.target(state) - state.readings[:, self.position]
        return offset.norm(dim=-1) / self.tolerance

    def lost(self, state: State) -> Tensor:
        return self.error(state) > self.max_error / self.tolerance

    def asked(self, state: State) -> tuple[Tensor, Tensor, Tensor]:
        """In the body frame: the way to the target (B, 3), the path's velocity there (B, 3), and
        its acceleration (B, POINTS - 2, 3) at each previewed point after the first."""
        points = state.tables["paths"][state.memory["cursor"][:, None] + self.preview]
        offset = points[:, :1] - state.readings[:, None, self.position]
        velocities = points.diff(dim=1) / self.spacing
        accelerations = velocities.diff(dim=1) / self.spacing
        # Exact for a cubic, though it looks only ahead.
        correction = 5 / 6 * accelerations[:, :1] - accelerations[:, 1:2] / 3
        velocity = velocities[:, :1] - self.spacing * correction
        in_world = torch.cat([offset, velocity, accelerations], dim=1)
        seen = to_body(in_world, state.readings[:, None, self.attitude])
        return seen[:, 0], seen[:, 1], seen[:, 2:]

    def velocity_error(self, state: State) -> Tensor:
        """A term: how far the velocity is from one that leads back to the path, in m/s."""
        offset, velocity, _ = self.asked(state)
        return (velocity + 2 * squash(offset) - state.readings[:, self.velocity]).norm(dim=-1)

    def preview_errors(self, state: State) -> tuple[Tensor, ...]:
        """An observation: the errors of position and velocity, and the accelerations ahead."""
        offset, velocity, accelerations = self.asked(state)
        missing = velocity - state.readings[:, self.velocity]
        return (
            squash(offset / self.tolerance),
            squash(missing / (5 * self.tolerance)),
            accelerations / 4,
        )
