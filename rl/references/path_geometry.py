"""The geometry of timed paths in the plane. Positions are in m, and sampled every `dt` s."""

import numpy as np
import torch
from torch import Tensor

from ...datamodules.paths.limits import SLOWEST_TURN

SPEED, ACCELERATION, CURVATURE, HEIGHT = 2, 3, 4, 5  # columns of a path table, after x and y
NEARBY_S = 3.0
SAME_ROUTE = 0.05  # m


def derivative(values: Tensor, dt: float) -> Tensor:
    """Of (..., T, channels) by time: central differences, and one-sided ones at the ends."""
    steps = (values[..., 1:, :] - values[..., :-1, :]) / dt
    steps = torch.cat([steps[..., :1, :], steps, steps[..., -1:, :]], dim=-2)
    return (steps[..., 1:, :] + steps[..., :-1, :]) / 2


def path_table(positions: Tensor, dt: float, extra_rows: int) -> Tensor:
    """Timed positions (..., T, 2) to rows of x, y, speed, acceleration and curvature.

    They are along the way of travel, so the speed is positive also where a vehicle reverses.
    The `extra_rows` after the end, which only the preview sees, go on at the last velocity.
    Any third column of the positions comes last, as the height.
    """
    dtype, last, before = positions.dtype, positions[..., -1:, :], positions[..., -2:-1, :]
    onwards = last + torch.arange(1, extra_rows + 1)[:, None] * (last - before)
    whole = torch.cat([positions, onwards], dim=-2).double()
    positions, height = whole[..., :2], whole[..., 2:]
    velocity = derivative(positions, dt)
    acceleration = derivative(velocity, dt)
    speed = velocity.square().sum(-1, keepdim=True).sqrt()
    turning = velocity[..., :1] * acceleration[..., 1:] - velocity[..., 1:] * acceleration[..., :1]
    curvature = turning / speed.clamp(min=SLOWEST_TURN) ** 3
    return torch.cat([positions, speed, derivative(speed, dt), curvature, height], dim=-1).to(dtype)


def cross_track_error(path: np.ndarray, reference: np.ndarray, dt: float) -> np.ndarray:
    """From each of the robot's positions (T, 2) to the reference's line, however early or late."""
    return np.abs(side_error(path, reference, dt, NEARBY_S))


def side_error(path: np.ndarray, reference: np.ndarray, dt: float, seconds: float) -> np.ndarray:
    """The `cross_track_error`, positive where the robot is left of the line.

    Only the part within so many `seconds` counts, or a lap would be measured against its far side.
    """
    robot, line = (points.astype(float) @ np.array([1, 1j]) for points in (path, reference))
    reach = round(seconds / dt)
    # Going on past both ends, so that running ahead at the finish is no sideways error.
    line = np.concatenate([[line[0] - reach * (line[1] - line[0])], line])
    line = np.concatenate([line, [line[-1] + reach * (line[-1] - line[-2])]])
    nearest = np.full(len(robot), np.inf)
    for shift in range(-reach, reach + 1):
        first = np.clip(np.arange(len(robot)) + shift, 0, len(line) - 2)
        along, offset = line[first + 1] - line[first], robot - line[first]
        share = np.clip((offset * along.conj()).real / (abs(along) ** 2 + 1e-12), 0, 1)
        error = np.copysign(abs(offset - share * along), (offset * along.conj()).imag)
        nearest = np.where(abs(error) < abs(nearest), error, nearest)
    return nearest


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
