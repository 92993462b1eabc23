"""The geometry of timed paths in the plane. Positions are in m, and sampled every `dt` s."""

import numpy as np
import torch
from torch import Tensor

SLOWEST_TURN = 1.0  # m/s; below it, curvature is mostly noise
SPEED, ACCELERATION, CURVATURE = 2, 3, 4  # columns of a path table, after x and y
STANDING = 0.02  # m/s
NEARBY_S = 3.0
SAME_ROUTE = 0.05  # m


def derivative(values: Tensor, dt: float) -> Tensor:
    """Of (..., T, channels) by time: central differences, and one-sided ones at the ends."""
    steps = (values[..., 1:, :] - values[..., :-1, :]) / dt
    steps = torch.cat([steps[..., :1, :], steps, steps[..., -1:, :]], dim=-2)
    return (steps[..., 1:, :] + steps[..., :-1, :]) / 2


def path_table(positions: Tensor, dt: float, extra_rows: int) -> Tensor:
    """Timed positions (..., T, 2) to rows of x, y, speed, acceleration and curvature.

    The `extra_rows` after the end, which only the preview sees, go on at the last velocity.
    """
    last, before = positions[..., -1:, :], positions[..., -2:-1, :]
    onwards = last + torch.arange(1, extra_rows + 1)[:, None] * (last - before)
    positions = torch.cat([positions, onwards], dim=-2).double()
    velocity = derivative(positions, dt)
    acceleration = derivative(velocity, dt)
    speed = velocity.square().sum(-1, keepdim=True).sqrt()
    turning = velocity[..., :1] * acceleration[..., 1:] - velocity[..., 1:] * acceleration[..., :1]
    curvature = turning / speed.clamp(min=SLOWEST_TURN) ** 3
    return torch.cat([positions, speed, derivative(speed, dt), curvature], dim=-1).float()


def starts_on_paths(table: Tensor, rows: Tensor, velocities: Tensor) -> tuple[Tensor, Tensor]:
    """For rows of a path table: the most alike of `velocities` (N, vx vy yaw rate), and a pose."""
    speed, step = table[rows, SPEED], _directions(table, rows)
    wanted = torch.stack([speed, speed * table[rows, CURVATURE]], dim=-1)
    known = velocities[:, [0, 2]]
    scale = known.std(0).clamp(min=1e-3)
    alike = torch.cat([torch.cdist(w / scale, known / scale).argmin(1) for w in wanted.split(512)])
    slip = torch.atan2(velocities[alike, 1], velocities[alike, 0].clamp(min=SLOWEST_TURN))
    yaw = torch.atan2(step[:, 1], step[:, 0]) - slip
    return alike, torch.cat([table[rows, :2], yaw[:, None]], dim=-1)


def _directions(table: Tensor, rows: Tensor) -> Tensor:
    """The step (N, 2) from each row. In a wait, that on which the path arrives or leaves."""
    has_a_step = table[:, :2].diff(dim=0).any(-1)
    moving = ((table[:-1, SPEED] > STANDING) & has_a_step).nonzero()[:, 0]
    if len(moving):
        after = torch.searchsorted(moving, rows)
        either = moving[torch.stack([after, after - 1]).clamp(0, len(moving) - 1)]
        # By place, as the next row in the table may be another path's.
        nearer = (table[either, :2] - table[rows, :2]).norm(dim=-1).argmin(0, keepdim=True)
        rows = either.gather(0, nearer)[0]
    return table[rows + 1, :2] - table[rows, :2]


def cross_track_error(path: np.ndarray, reference: np.ndarray, dt: float) -> np.ndarray:
    """From each of the robot's positions (T, 2) to the reference's line, however early or late.

    Only the part within `NEARBY_S` counts, so that a lap is not measured against its other side.
    """
    robot, line = (points.astype(float) @ np.array([1, 1j]) for points in (path, reference))
    reach = round(NEARBY_S / dt)
    # Going on past both ends, so that running ahead at the finish is no sideways error.
    line = np.concatenate([[line[0] - reach * (line[1] - line[0])], line])
    line = np.concatenate([line, [line[-1] + reach * (line[-1] - line[-2])]])
    nearest = np.full(len(robot), np.inf)
    for shift in range(-reach, reach + 1):
        first = np.clip(np.arange(len(robot)) + shift, 0, len(line) - 2)
        along, offset = line[first + 1] - line[first], robot - line[first]
        share = np.clip((offset * along.conj()).real / (abs(along) ** 2 + 1e-12), 0, 1)
        nearest = np.minimum(nearest, abs(offset - share * along))
    return nearest


def excessive_demands(path: Tensor, recorded: list[Tensor], dt: float) -> list[str]:
    """Where a path (T, 2) asks for more than all but the boldest 0.5% of the recorded ones."""

    def demands(positions: Tensor) -> Tensor:
        table = path_table(positions, dt, 0)
        speed, curvature = table[:, SPEED], table[:, CURVATURE].abs()
        return torch.stack([speed, curvature, speed**2 * curvature], dim=-1)

    names = ("speed", "m/s"), ("curvature", "1/m"), ("lateral acceleration", "m/s^2")
    known = np.quantile(torch.cat([demands(each) for each in recorded]), 0.995, axis=0)
    most, rows = demands(path).max(0)
    return [
        f"its {name} reaches {value:.3g} {unit} at {row * dt:.1f} s, and the data's {limit:.3g}"
        for (name, unit), value, row, limit in zip(names, most, rows, known, strict=True)
        if value > limit
    ]


def same_route(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether two paths (T, 2) are one line, wherever it lies and at whatever speed."""
    lines = []
    for path in first, second:
        points = path[:, 0] + 1j * path[:, 1]
        along = np.abs(np.diff(points, prepend=points[0])).cumsum()
        line = np.interp(np.linspace(0, along[-1], 200), along, points)
        lines.append(line - line.mean())
    turn = np.exp(1j * np.angle(np.vdot(*lines)))
    return bool(np.abs(lines[0] * turn - lines[1]).max() < SAME_ROUTE)
