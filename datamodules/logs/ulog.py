"""PX4's ULog: one table for each instance of a topic. Needs the ulog extra."""

import re
from pathlib import Path

import pyarrow as pa
from pyulog import ULog

from ...core.errors import UserError
from .arrays import append_arrow
from .notes import Notes
from .table import WIDEST_LIST, Table

INDEX = re.compile(r"\[(\d+)\]")
QUATERNION = re.compile(r"(.*[._])?q(_[a-z]+)?")
"""As PX4 names them: `q`, `q_d`, `delta_q_reset`."""


def read_ulog(path: Path, blank: Table, notes: Notes) -> list[Table]:
    """The tables of a ULog's topics. A file that was cut short gives what it holds."""
    with path.open("rb") as file:
        try:
            log = ULog(file)
        except Exception as error:  # pyulog fails in many ways on a damaged file
            raise UserError(
                f"Cannot read {blank.origin}: {error}. Check that it is a whole, unencrypted ULog."
            ) from None
    lost_ms = sum(dropout.duration for dropout in log.dropouts)
    notes.add("The logger lost {} ms in dropouts", blank.origin, lost_ms)
    notes.add("Passed over damaged parts of a ULog", blank.origin, log.file_corruption)
    return [_table_of(topic, blank, notes) for topic in log.data_list]


def _table_of(topic: ULog.Data, blank: Table, notes: Notes) -> Table:
    # The first instance has no number, so that its name does not depend on what else was logged.
    name = f"{topic.name}_{topic.multi_id}" if topic.multi_id else topic.name
    table, clock = blank.topic(name, "timestamp (s)")
    if "timestamp" not in topic.data:
        table.fault = f"{table.origin} has no timestamp. Add that field to its message."
        return table
    clock.append(topic.data["timestamp"] / 1e6)
    for field in _signals(topic):
        heading, values = INDEX.sub(r"_\1", field), topic.data[field]
        if field == "timestamp_sample":
            heading, values = f"{heading} (s)", values / 1e6
        column = table.add(heading)
        column.aliases = _quaternion_names(field, topic)
        append_arrow(column, pa.array(values), table, notes)
    table.end_chunk(clock.rows)
    return table


def _signals(topic: ULog.Data) -> list[str]:
    """The fields, but for the clock, padding, the letters of a text, and long arrays."""
    names = (field.field_name for field in topic.field_data if field.type_str != "char")
    return [
        name
        for name in names
        if name != "timestamp"
        and "_padding" not in name
        and f"{name.rpartition('[')[0]}[{WIDEST_LIST}]" not in topic.data
    ]


def _quaternion_names(field: str, topic: ULog.Data) -> list[str]:
    """`q.w` for `q[0]`, and so on: PX4 puts the scalar first."""
    stem, _, index = field.removesuffix("]").rpartition("[")
    has_four = f"{stem}[3]" in topic.data and f"{stem}[4]" not in topic.data
    if not (has_four and index.isdigit() and QUATERNION.fullmatch(stem)):
        return []
    return [INDEX.sub(r"_\1", stem) + "." + "wxyz"[int(index)]]
