"""Lists whose items are named in each row: the joints of a JointState, the frames of /tf.

Their order may change from row to row, so `position0` and `position1` are sorted into
`position.lift` and `position.grip`. The numbered names then mean the order that was seen first.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from .names import split_unit
from .table import CHUNK_CELLS, WIDEST_LIST, Column, Table

JOINT_NAME = re.compile(r"(?P<scope>(.*\.)?)(joint_)?names?_?(?P<index>\d+)")
FRAME_NAME = re.compile(r"(?P<scope>.*[^\d_])_?(?P<index>\d+)\.child_frame_id")
ITEM = re.compile(r"(?P<stem>.*?[^\d_])(?<!points)(?P<joint>_?)(?P<index>\d+)(?P<rest>\..*)?")
"""The points of a trajectory are numbered too, but are not its joints."""
JOINT_FIELD = re.compile(r"(.*\.)?(positions?|velocit(y|ies)|accelerations?|efforts?)")


@dataclass(frozen=True)
class NamedList:
    scope: str
    """How the names of its columns begin."""
    names: dict[int, Column]
    """The column that names the item at each index."""
    is_frames: bool


def named_lists(table: Table) -> list[NamedList]:
    found: dict[tuple[str, bool], dict[int, Column]] = defaultdict(dict)
    for column in table.columns:
        match = JOINT_NAME.fullmatch(column.name) or FRAME_NAME.fullmatch(column.name)
        if match and column.labels and len(column.labels) <= WIDEST_LIST:
            found[match["scope"], match.re is FRAME_NAME][int(match["index"])] = column
    return [NamedList(scope, names, is_frames) for (scope, is_frames), names in found.items()]


def sort_by_name(table: Table, orders: dict[str, list[str]]) -> None:
    """Give each named item its own columns. `orders` holds the items seen so far, in any log."""
    for named in named_lists(table):
        # By the row in which each first appears, since labels are coded in that order.
        seen = sorted(
            (code, index, item)
            for index, column in named.names.items()
            for item, code in (column.labels or {}).items()
        )
        items = list(dict.fromkeys(item for _, _, item in seen))
        topic = table.group if table.received else ""  # a file is named for its run
        order = orders.setdefault(f"{topic}/{named.scope}", [])
        order += [item for item in items if item not in order]
        replaced = set(named.names.values())
        for (stem, joint, rest), sources in list(_fields(table, named)):
            first = next(iter(sources.values()))
            targets = {}
            for item in items:
                target = targets[item] = table.add(f"{stem}.{split_unit(item)[0]}{rest}")
                target.unit = first.unit
                target.aliases = [f"{stem}{joint}{order.index(item) + min(named.names)}{rest}"]
            _distribute(named, sources, targets, table.rows)
            replaced |= set(sources.values())
        for column in replaced:
            column.skip()
        table.columns = [column for column in table.columns if column not in replaced]


def _fields(table: Table, named: NamedList) -> Iterator[tuple[tuple[str, ...], dict[int, Column]]]:
    """Each numeric field of the list's items, with its column at each index."""
    fields: dict[tuple[str, ...], dict[int, Column]] = defaultdict(dict)
    for column in table.columns:
        match = ITEM.fullmatch(column.name)
        if match and column.labels is None and not column.fault and not column.aliases:
            fields[match["stem"], match["joint"], match["rest"] or ""][int(match["index"])] = column
    for parts, sources in fields.items():
        stem, indices = parts[0], sources.keys()
        if named.is_frames:
            belongs = stem == named.scope and indices <= named.names.keys()
        elif JOINT_FIELD.fullmatch(stem):  # a publisher with many joints may leave it empty
            belongs = stem.startswith(named.scope) and indices <= named.names.keys()
        else:
            belongs = stem.startswith(named.scope) and indices == named.names.keys()
        if belongs:
            yield parts, sources


def _distribute(
    named: NamedList, sources: dict[int, Column], targets: dict[str, Column], length: int
) -> None:
    places = {item: place for place, item in enumerate(targets)}
    for start in range(0, length, CHUNK_CELLS):
        rows = range(length)[start : start + CHUNK_CELLS]
        values = np.full((len(targets), len(rows)), np.nan)
        for index, source in sources.items():
            names = named.names[index]
            codes = names.read(rows)
            present = np.flatnonzero(np.isfinite(codes))
            place_of_code = np.array([places[item] for item in names.labels or {}])
            values[place_of_code[codes[present].astype(int)], present] = source.read(rows)[present]
        for target, row in zip(targets.values(), values, strict=True):
            target.append(row)
