"""Where a path turns back, so that a vehicle must change between forwards and backwards.

Mirrored through each such point, the rest of the path goes straight on. The *unfolded* path is
then one smooth line, along which the vehicle only ever advances, and always faces the same way.
"""

from collections.abc import Sequence

import numpy as np

NEAR = 0.5  # m; a smaller move may be a repeated point, or a roll back at a stop
SHARP, TURNING_BACK = np.radians([60, 150])


def shortest_leg(points: np.ndarray, noise: float) -> float:
    """The least move, in m, that tells a direction."""
    return max(5 * noise, min(NEAR, np.abs(points - points[0]).max() / 20))


def turning_points(points: np.ndarray, shortest: float) -> list[int]:
    """The rows at which the path turns back."""
    ends = _strides(points, shortest)
    strides, found = np.diff(points[ends]), set()
    for stride in np.flatnonzero(np.abs(np.angle(strides[1:] / strides[:-1])) > SHARP):
        first, last = ends[stride], ends[stride + 2]
        row = first + int((points[first:last] / strides[stride]).real.argmax())
        before, after = (_leaving(side, shortest) for side in (points[row::-1], points[row:]))
        if before and after and abs(np.angle(-after / before)) > TURNING_BACK:
            found.add(row)
    rows = sorted(found)
    # Two sharp strides may find the same turn.
    return [
        row
        for earlier, row in zip([0, *rows], rows, strict=False)
        if _leaving(points[earlier : row + 1], shortest / 2)
    ]


def folded(points: np.ndarray, legs: np.ndarray, turns: np.ndarray) -> np.ndarray:
    """Mirror each point through the `turns` before it, whose number `legs` (N,) gives.

    It unfolds a path, and folds an unfolded one again.
    """
    shifts = np.append(0, np.cumsum(2 * turns * (-1.0) ** np.arange(len(turns))))
    return shifts[legs] + points * (-1.0) ** legs


def unfolded(points: np.ndarray, rows: Sequence[int]) -> np.ndarray:
    """The path as it would be if it went straight on at these rows."""
    return folded(points, np.searchsorted(rows, np.arange(len(points))), points[rows])


def progress(points: np.ndarray, shortest: float) -> np.ndarray:
    """About how far along an unfolded path each point is. Wandering on the spot cancels out."""
    ends = _strides(points, shortest)
    strides = np.diff(points[ends]) if len(ends) > 1 else points[-1:] - points[0] + 1e-12
    stride = (np.searchsorted(ends, np.arange(1, len(points))) - 1).clip(max=len(strides) - 1)
    return np.append(0, (np.diff(points) / np.sign(strides)[stride]).real.cumsum())


def _strides(points: np.ndarray, shortest: float) -> list[int]:
    """Rows, each of them the first that is far enough from the one before."""
    rows, last = [0], points[0]
    for row, point in enumerate(points.tolist()):
        if abs(point - last) >= shortest:
            rows.append(row)
            last = point
    return rows


def _leaving(points: np.ndarray, shortest: float) -> complex:
    """From the first point to the first that is far enough from it; 0 if none is."""
    return next((point - points[0] for point in points if abs(point - points[0]) >= shortest), 0)
