"""ROS 1 and ROS 2 bags and MCAP: one table for each topic. Needs the rosbags extra."""

import shutil
import sqlite3
from pathlib import Path

import numpy as np
import pyarrow as pa
from rosbags import rosbag1, rosbag2
from rosbags.interfaces import Connection, MessageDefinitionFormat
from rosbags.typesys.store import Typestore

from ...core.errors import UserError
from .messages import message_files, record_of, typestore_of
from .notes import Notes
from .options import ReadOptions
from .records import Record, RecordWriter
from .table import Table

BULKY = {
    *(f"sensor_msgs/msg/{name}" for name in ("Image", "CompressedImage", "LaserScan")),
    *(f"sensor_msgs/msg/{name}" for name in ("PointCloud", "PointCloud2", "MultiEchoLaserScan")),
    *(f"nav_msgs/msg/{name}" for name in ("OccupancyGrid", "Path")),
    *(f"visualization_msgs/msg/{name}" for name in ("Marker", "MarkerArray")),
    "stereo_msgs/msg/DisparityImage",
    "rcl_interfaces/msg/Log",
    "rosgraph_msgs/msg/Log",
}
CHUNK_ROWS = 256


class Topic:
    """Gathers messages, and writes them to its table a chunk at a time."""

    def __init__(self, name: str, bag: Table, files: list[Path], notes: Notes) -> None:
        self.table, self.received = bag.topic(name, "received (s)")
        self.files, self.writer = files, RecordWriter(self.table, notes)
        self.types: dict[int, Typestore] = {}
        self.pending: list[tuple[int, Record]] = []

    def add(self, connection: Connection, nanoseconds: int, raw: bytes, is_ros1: bool) -> None:
        """Take one message. One that cannot be decoded is a fault of this topic alone."""
        if self.table.fault:
            return
        try:
            if connection.id not in self.types:
                self.types[connection.id] = typestore_of(connection, self.files)
            types = self.types[connection.id]
            deserialize = types.deserialize_ros1 if is_ros1 else types.deserialize_cdr
            row = record_of(deserialize(raw, connection.msgtype), types)
        except Exception as error:  # rosbags generates its decoders, which fail in many ways
            self.table.fault = _undecodable(self.table, connection, error)
            return
        self.pending.append((nanoseconds, row))
        if len(self.pending) >= CHUNK_ROWS:
            self.flush()

    def flush(self) -> None:
        if self.table.fault or not self.pending:
            return
        rows = [row for _, row in self.pending]
        self.received.append(np.array([moment / 1e9 for moment, _ in self.pending]))
        self.pending = []
        try:
            self.writer.append(rows)
        except UserError as error:
            self.table.fault = str(error)


def _undecodable(table: Table, connection: Connection, error: Exception) -> str:
    reason = str(error).partition("\n")[0].rstrip(".") or "its messages do not match their type"
    fix = f"Check the recording of {connection.msgtype}"
    if connection.msgdef.format == MessageDefinitionFormat.NONE:
        fix = "Name the .msg files that it was recorded with, or their folder, with --messages"
    return f"Cannot read {table.origin}: {reason}. {fix}."


def read_bag(path: Path, blank: Table, options: ReadOptions, notes: Notes) -> list[Table]:
    """The tables of a bag's topics. Those that cannot be read have a `fault`."""
    files, is_ros1 = message_files(options.messages), path.suffix.lower() == ".bag"
    topics: dict[str, Topic] = {}
    try:
        with rosbag1.Reader(path) if is_ros1 else rosbag2.Reader(_unpacked(path, blank)) as reader:
            wanted = []
            for connection in reader.connections:
                name = connection.topic
                if name not in topics:
                    topics[name] = Topic(name, blank, files, notes)
                if connection.msgtype in BULKY:
                    table = topics[name].table
                    table.fault = f"{table.origin} holds {connection.msgtype}, which is no signal."
                else:
                    wanted.append(connection)
            for connection, moment, raw in reader.messages(wanted) if wanted else []:
                topics[connection.topic].add(connection, moment, raw, is_ros1)
    except (rosbag1.ReaderError, rosbag2.ReaderError, UnicodeDecodeError, sqlite3.Error) as error:
        raise _unreadable(blank, error) from None
    for topic in topics.values():
        topic.flush()
    return [topic.table for topic in topics.values()]


def _unpacked(path: Path, blank: Table) -> Path:
    """rosbags unpacks the files of a bag's folder, but not one that is named alone."""
    if path.suffix != ".zstd":
        return path
    copy = blank.scratch / path.stem
    try:
        with pa.input_stream(path, compression="zstd") as packed, copy.open("wb") as file:
            shutil.copyfileobj(packed, file)
    except OSError as error:
        if error.errno:
            raise
        raise _unreadable(blank, error) from None
    return copy


def _unreadable(blank: Table, error: Exception) -> UserError:
    if "Profile is not ros2" in str(error):
        return UserError(
            f"{blank.origin} is an MCAP file without the ros2 profile, so its messages may be "
            "ROS 1, Protobuf or JSON. Convert it to a ROS bag, CSV or Parquet."
        )
    reason = str(error).partition("\n")[0].rstrip(".")
    fix = "If the recording was cut short, reindex the bag"
    if "not supported" in reason:
        fix = "Convert it with ros2 bag convert"
    return UserError(f"Cannot read {blank.origin}: {reason}. {fix}.")
