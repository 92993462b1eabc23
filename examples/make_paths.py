"""Writes the two shipped paths: python examples/make_paths.py configs/paths"""

import sys
from pathlib import Path

import numpy as np

TOP_SPEED, SIDEWAYS, ONWARDS = 14.0, 3.0, 1.2  # m/s, and the largest accelerations in m/s^2


def double_lane_change(speed: float = 12.0) -> np.ndarray:
    """Rows of time, x and y: 3.5 m to the left over 30 m, and after 25 m back again over 25 m."""
    x = np.arange(0, 125.1, 0.5)

    def blend(start: float, length: float) -> np.ndarray:
        return (1 - np.cos(np.pi * np.clip((x - start) / length, 0, 1))) / 2

    return np.column_stack([x / speed, x, 3.5 * (blend(15, 30) - blend(70, 25))])


def lap(points: int = 720) -> np.ndarray:
    """Rows of x, y and speed: a closed circuit with left and right turns, from a standing start."""
    angle = np.linspace(0, 2 * np.pi, points + 1)
    track = (105 + 22 * np.cos(2 * angle) + 18 * np.sin(3 * angle)) * np.exp(1j * angle)
    steps = np.diff(track)
    track = (track - track[0]) * abs(steps[0]) / steps[0]
    curvature = abs(np.angle(steps / np.roll(steps, 1))) / abs(steps)
    squared = np.append(0, np.minimum(TOP_SPEED**2, SIDEWAYS / np.roll(curvature, -1)))
    distance = np.append(0, abs(steps).cumsum())
    # No faster than every other point's limit can be reached from here.
    speed = np.sqrt((squared + 2 * ONWARDS * abs(distance[:, None] - distance)).min(1))
    return np.column_stack([track.real, track.imag, speed])


if __name__ == "__main__":
    folder = Path(sys.argv[1] if sys.argv[1:] else "paths")
    folder.mkdir(parents=True, exist_ok=True)
    for name, header, rows in (
        ("double-lane-change", "time,x,y", double_lane_change()),
        ("lap", "x,y,speed", lap()),
    ):
        np.savetxt(folder / f"{name}.csv", rows, "%.4f", ",", header=header, comments="")
