"""ROS 1 and ROS 2 bags and MCAP: one table for each topic."""

from collections.abc import Iterator
from dataclasses import fields, is_dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from ...core.errors import UserError, require_extra
from .arrays import append_arrow
from .names import split_unit
from .notes import Notes
from .table import CHUNK_CELLS, Column, Table

BULKY = ("Image", "PointCloud", "PointCloud2", "LaserScan", "OccupancyGrid", "Path", "Log")
WIDEST_ARRAY = 64


class Topic:
    """Gathers messages, and writes them to its table a chunk at a time."""

    def __init__(self, name: str, bag: Table) -> None:
        self.table = replace(
            bag, origin=f"{bag.origin} ({name})", group=split_unit(name)[0], columns=[]
        )
        self.received = self.table.received = self.table.add("received (s)")
        self.columns: dict[str, Column] = {}
        self.pending: list[tuple[int, dict[str, Any]]] = []

    def add(self, nanoseconds: int, message: Any) -> None:
        self.pending.append((nanoseconds, dict(_leaves("", message))))
        if len(self.pending) * (len(self.pending[0][1]) + 1) > CHUNK_CELLS // 10:
            self.flush()

    def flush(self) -> None:
        start, rows = self.received.rows, [row for _, row in self.pending]
        self.received.append(np.array([moment / 1e9 for moment, _ in self.pending]))
        for name in dict.fromkeys(name for row in rows for name in row):
            if name not in self.columns:
                self.columns[name] = self.table.add(name)
            self.columns[name].pad(start)
            append_arrow(self.columns[name], pa.array([row.get(name) for row in rows]), self.table)
        for column in self.columns.values():
            column.pad(self.received.rows)
        self.pending = []
        self.table.check_size()


def read_bag(path: Path, blank: Table, notes: Notes) -> list[Table]:
    require_extra("rosbags", f"The ROS bag {blank.origin}", "rosbags")
    from rosbags import rosbag1, rosbag2
    from rosbags.highlevel import AnyReader, AnyReaderError
    from rosbags.typesys import Stores, get_typestore

    topics: dict[str, Topic] = {}
    try:
        # Bags from before ROS 2 Iron do not carry their message definitions.
        with AnyReader([path], default_typestore=get_typestore(Stores.ROS2_HUMBLE)) as reader:
            wanted = []
            for connection in reader.connections:
                if connection.msgtype not in reader.typestore.fielddefs:
                    notes.add("Dropped topics whose type the bag does not define", connection.topic)
                elif connection.msgtype.endswith(BULKY):
                    notes.add("Dropped topics of images, scans, maps or text", connection.topic)
                else:
                    wanted.append(connection)
            for connection, moment, raw in reader.messages(wanted) if wanted else []:
                if connection.topic not in topics:
                    topics[connection.topic] = Topic(connection.topic, blank)
                topics[connection.topic].add(moment, reader.deserialize(raw, connection.msgtype))
    except (AnyReaderError, rosbag1.ReaderError, rosbag2.ReaderError, UnicodeDecodeError) as error:
        raise UserError(
            f"Cannot read {blank.origin}: {str(error).rstrip('.')}. "
            "If the recording was cut short, reindex the bag."
        ) from None
    for topic in topics.values():
        topic.flush()
    return [topic.table for topic in topics.values()]


def _leaves(name: str, value: Any) -> Iterator[tuple[str, float | str]]:
    if isinstance(value, str):
        yield name, value
    elif hasattr(value, "nanosec"):
        yield f"{name} (s)", value.sec + value.nanosec / 1e9
    elif is_dataclass(value):
        joints = getattr(value, "name", None)
        for field in fields(value):
            item = getattr(value, field.name)
            if field.name.isupper() or field.name in ("__msgtype__", "frame_id") or item is joints:
                continue
            if isinstance(joints, list) and np.shape(item) == (len(joints),):
                # A JointState may list its joints in another order each time.
                for joint, number in zip(joints, item, strict=True):
                    yield from _leaves(f"{name}.{field.name}.{joint}", number)
            else:
                yield from _leaves(f"{name}.{field.name}", item)
    elif isinstance(value, list | np.ndarray):
        for index, item in enumerate(value if len(value) <= WIDEST_ARRAY else []):
            frame = getattr(item, "child_frame_id", None)
            yield from _leaves(f"{name}.{frame}" if frame else f"{name}_{index}", item)
    else:
        yield name, float(value)
