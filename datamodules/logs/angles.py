"""Angles: from quaternions, from degrees, and across their wrap."""

import numpy as np

from ...core.errors import UserError, require
from .log import Log
from .notes import Notes
from .table import CHUNK_CELLS, Column

EULER = ("roll", "pitch", "yaw")


def add_euler_angles(log: Log, text: str, notes: Notes) -> list[Column]:
    """From `[NAME=]x,y,z,w`, or from what the names of the four have in common."""
    label, _, listed = text.rpartition("=")
    names = listed.split(",")
    if len(names) == 1:
        dot = "" if log.find(f"{listed}w", "--quaternion") else "."
        names = [f"{listed}{dot}{axis}" for axis in "xyzw"]
    require(len(names) == 4, f"--quaternion {text} must name four columns: x,y,z,w.")
    parts = [log.need(name, "--quaternion") for name in names]
    by_axis = {part.name[-1].lower(): part for part in parts}
    parts = [by_axis[axis] for axis in "xyzw"] if by_axis.keys() == set("xyzw") else parts
    table = log.table_of(parts[0])
    require(set(parts) <= set(table.columns), f"--quaternion {text} must come from one table.")
    headings = [f"{label}_{angle}" if label else angle for angle in EULER]
    for taken in {column.name.lower() for column in log.columns} & set(headings):
        raise UserError(
            f"{log.name} already has '{taken}'. Name the new angles: --quaternion NAME={listed}"
        )
    angles = [table.add(f"{heading} (rad)") for heading in headings]
    for start in range(0, table.rows, CHUNK_CELLS):
        rows = range(table.rows)[start : start + CHUNK_CELLS]
        quaternions = np.stack([part.read(rows) for part in parts])
        length = np.linalg.norm(quaternions, axis=0)
        length[length == 0] = np.nan  # as estimators write before their first fix
        for row in np.flatnonzero(abs(length - 1) > 0.05)[:1]:
            raise UserError(
                f"{table.place(start + row)}: the quaternion {listed} has length "
                f"{length[row]:.3g}, not 1. Check --quaternion."
            )
        for column, values in zip(angles, _euler(*quaternions / length), strict=True):
            column.append(values)
    notes.add(f"{', '.join(headings)} (ZYX) come from the quaternion with scalar", parts[3].name)
    return angles


def _euler(x: np.ndarray, y: np.ndarray, z: np.ndarray, w: np.ndarray) -> list[np.ndarray]:
    return [
        np.arctan2(2 * (w * x + y * z), 1 - 2 * (x * x + y * y)),
        np.arcsin(np.clip(2 * (w * y - z * x), -1, 1)),
        np.arctan2(2 * (w * z + x * y), 1 - 2 * (y * y + z * z)),
    ]


def count_wraps(values: np.ndarray) -> int:
    """The jumps of a signal that looks like a wrapped angle, in radians or degrees."""
    span = np.ptp(values) if len(values) else 0.0
    for turn in (2 * np.pi, 360.0):
        if 0.85 * turn < span < 1.001 * turn:
            steps = abs(np.diff(values))
            if not ((steps > 0.15 * turn) & (steps < 0.85 * turn)).any():
                return int((steps > turn / 2).sum())
    return 0


def unwrapped(values: np.ndarray, in_degrees: bool, name: str, where: str) -> np.ndarray:
    """In radians."""
    values = np.radians(values) if in_degrees else values
    steps = np.diff(values, prepend=values[:1])
    if (jump := abs(steps).max(initial=0)) > 2.02 * np.pi:
        fix = f"If it is in degrees, give --degrees {name}; if no angle, take it out of --angles"
        raise UserError(f"{where}: '{name}' jumps by {jump:.4g} rad, over a full turn. {fix}.")
    return values - 2 * np.pi * np.round(steps / (2 * np.pi)).cumsum()
