"""Quaternions: kept continuous, and turned into roll, pitch and yaw."""

import re
import warnings
from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
from scipy.spatial.transform import Rotation

from ...core.errors import UserError, require
from .log import Log
from .notes import Notes
from .runs import Run
from .table import CHUNK_CELLS, Column, Table

EULER = ("roll", "pitch", "yaw")
EULER_PARAMETERS = ("e1", "e2", "e3", "e0")
"""Chrono's names for x, y, z and w."""
LENGTH_TOLERANCE = 0.05


def add_euler_angles(log: Log, text: str, notes: Notes) -> list[Column]:
    """Add the angles of `[NAME=]x,y,z,w`, or of what the names of the four have in common."""
    label, _, listed = text.rpartition("=")
    names = listed.split(",") if "," in listed else _names_from(listed, log)
    require(len(names) == 4, f"--quaternion {text} must name four columns: x,y,z,w.")
    parts = [log.need(name, "--quaternion") for name in names]
    parts = _by_name(parts) or parts
    table = log.table_of(parts[0])
    require(all(p.table is table for p in parts), f"--quaternion {text} must come from one table.")
    headings = [f"{label}_{angle}" if label else angle for angle in EULER]
    for taken in {column.name.lower() for column in log.columns} & set(headings):
        raise UserError(
            f"{log.name} already has '{taken}'. Name the new angles: --quaternion NAME={listed}"
        )
    angles = [table.add(f"{heading} (rad)") for heading in headings]
    for rows, quaternions in _chunks(parts, range(table.rows)):
        length = np.linalg.norm(quaternions, axis=1)
        known = length > 0  # estimators write zeros before their first fix
        for row in np.flatnonzero(known & (abs(length - 1) > LENGTH_TOLERANCE))[:1]:
            raise UserError(
                f"{table.place(rows[row])}: the quaternion {listed} has length "
                f"{length[row]:.3g}, not 1. Check --quaternion."
            )
        values = np.full((len(rows), 3), np.nan)
        if known.any():
            with warnings.catch_warnings(action="ignore"):  # of gimbal lock
                values[known] = Rotation.from_quat(quaternions[known]).as_euler("xyz")
        for column, angle in zip(angles, values.T, strict=True):
            column.append(angle)
    notes.add(f"{', '.join(headings)} (ZYX) come from the quaternion with scalar", parts[3].name)
    return angles


def _names_from(stem: str, log: Log) -> list[str]:
    def found(endings: tuple[str, ...] | str) -> Iterator[list[str]]:
        for dot in ("", "."):
            names = [f"{stem}{dot}{ending}" for ending in endings]
            if all(log.find(name, "--quaternion") for name in names):
                yield names

    for names in (*found("xyzw"), *found(EULER_PARAMETERS)):
        return names
    for first, *middle, last in (*found("0123"), *found("1234")):
        parts = [log.need(name, "--quaternion") for name in (first, *middle, last)]
        require(
            _by_name(parts),
            f"{log.name}: which of '{parts[0].name}' and '{parts[3].name}' is the quaternion's "
            "scalar? List it last. If it comes first, as in PX4 and MuJoCo, give --quaternion "
            f"{','.join(part.name for part in [*parts[1:], parts[0]])}; if last, as in ROS, "
            f"--quaternion {','.join(part.name for part in parts)}.",
        )
        return [first, *middle, last]
    return [f"{stem}.{axis}" for axis in "xyzw"]


def _by_name(parts: list[Column]) -> list[Column] | None:
    """The parts as x, y, z and w, if their names tell which is which."""
    for endings in ("xyzw", EULER_PARAMETERS):
        named = [p for ending in endings for p in parts if _ends_in(p, ending)]
        if len(named) == 4 and all(map(_ends_in, named, endings)):
            return named
    return None


def _ends_in(part: Column, ending: str) -> bool:
    before = "(?<![a-pr-z])" if ending in EULER_PARAMETERS else ""  # `rot_e0`, but not `pose0`
    names = [part.name, *part.aliases]
    return any(re.search(f"{before}{ending}$", name, re.IGNORECASE) for name in names)


def _chunks(parts: list[Column], rows: range) -> Iterator[tuple[range, np.ndarray]]:
    for start in range(0, len(rows), CHUNK_CELLS):
        chunk = rows[start : start + CHUNK_CELLS]
        yield chunk, np.stack([part.read(chunk) for part in parts], axis=1)


def mend_signs(log: Log, runs: Sequence[Run], notes: Notes) -> None:
    """Keep each quaternion of a log from changing to its negative, which is the same attitude."""
    for table in log.tables:
        for parts in _quaternions(table):
            signs = np.ones(table.rows, np.int8)
            for rows in (run.rows[table] for run in runs):
                signs[rows.start : rows.stop] = _signs(parts, rows)
            if count := (signs < 0).sum():
                for part in parts:
                    part.rewrite(signs * part.read())
                place = f"{parts[0].name} in {table.origin}"
                notes.add("Negated {} rows of a quaternion, the same attitude", place, count)


def _quaternions(table: Table) -> Iterator[list[Column]]:
    """Each four columns whose names differ in their last letter, and whose length is 1."""
    groups: dict[str, list[Column]] = defaultdict(list)
    for column in table.columns:
        if column.filled and column.labels is None and column.name[-1] in "xyzwXYZW01234":
            groups[column.name[:-1]].append(column)
    for parts in (parts for parts in groups.values() if len(parts) == 4):
        lengths = (np.linalg.norm(q, axis=1) for _, q in _chunks(parts, range(table.rows)))
        if all((abs(length[length > 0] - 1) < LENGTH_TOLERANCE).all() for length in lengths):
            yield parts


def _signs(parts: list[Column], rows: range) -> np.ndarray:
    """The sign that keeps each row of a run nearest to the one before."""
    named, signs = _by_name(parts), np.ones(len(rows), np.int8)
    last = np.eye(4)[3] if named else np.zeros(4)  # so that every run starts with w above 0
    for chunk, quaternions in _chunks(named or parts, rows):
        known = np.flatnonzero(np.linalg.norm(quaternions, axis=1) > 0)
        series = np.vstack([last, quaternions[known]])
        turns = np.where((series[1:] * series[:-1]).sum(1) < 0, -1, 1).cumprod()
        signs[chunk.start - rows.start + known] = turns
        last = turns[-1] * series[-1] if len(known) else last
    return signs
