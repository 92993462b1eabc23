"""Training cases in which a vehicle must come back to its path."""

import torch
from torch import Tensor

from ...models.kinematics import rotate
from ..references.path import TimedPath
from ..task.state import Cases

SHARE = 0.4  # of the training cases
FARTHEST = (40.0, 22.0)  # tolerances: behind the start, and beside it
WIDEST_ANGLE = 0.7  # rad
FASTEST_DRIFT = 12.0  # tolerances a second, away from the line
LATEST = 0.4  # of an episode


def led_astray(cases: Cases, path: TimedPath, generator: torch.Generator) -> Cases:
    """Training cases, of which some now begin off the line, behind their target, or late."""
    chosen, is_late, is_behind, is_off = torch.rand(4, len(cases), generator=generator)
    chosen, (late, behind) = chosen < SHARE, torch.rand(2, len(cases), generator=generator)
    beside, angle = 2 * torch.rand(2, len(cases), generator=generator) - 1
    speed = cases.start[:, path.velocity[0]].abs()
    widest = (FASTEST_DRIFT * path.tolerance / speed).clamp(max=WIDEST_ANGLE)
    farthest_behind, farthest_beside = (path.tolerance * each for each in FARTHEST)
    is_off = chosen & (is_off < 0.7)
    offsets = [
        -behind * farthest_behind * (chosen & (is_behind < 0.3)),
        beside * farthest_beside * is_off,
        angle * widest * is_off,
    ]
    cases, memory = moved(cases, path, torch.stack(offsets, -1)), cases.memory
    rows = (late * LATEST * memory["steps"] * (chosen & (is_late < 0.3))).long()
    max_error = memory["max_error"].where(~chosen, path.max_error)
    return path.delayed(Cases(cases.start, memory | {"max_error": max_error}, cases.tables), rows)


def moved(cases: Cases, path: TimedPath, offsets: Tensor) -> Cases:
    """With each vehicle moved by `offsets` (N, 3): forwards and left in m, and a turn in rad."""
    start, pose = cases.start.clone(), cases.start[:, path.pose]
    shift = rotate(offsets[:, :2], pose[:, 2])
    start[:, path.pose] = pose + torch.cat([shift, offsets[:, 2:]], dim=-1)
    return Cases(start, cases.memory, cases.tables)
