"""Nested records, such as messages or JSON objects, as the rows of a table."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from ...core.errors import UserError
from .arrays import append_arrow
from .notes import Notes
from .table import DEEPEST_NESTING, LARGEST_EXACT, WIDEST_LIST, Column, Table

Record = dict[str, Any]
"""Numbers and texts, by their dotted names."""
Fields = Callable[[Any], Iterable[tuple[str, Any]] | None]
"""Gives the parts of a value, each with what it adds to the name; none for a number or text."""


def leaves(value: Any, fields: Fields, name: str = "", depth: int = 0) -> Iterator[tuple[str, Any]]:
    """The numbers and texts within a value, named as `pose.x` and `q_0`."""
    if depth > DEEPEST_NESTING:
        raise UserError(f"its values are nested over {DEEPEST_NESTING} deep")
    if isinstance(value, list | np.ndarray):
        if len(value) <= WIDEST_LIST:
            for index, item in enumerate(value if isinstance(value, list) else value.tolist()):
                yield from leaves(item, fields, f"{name}_{index}", depth + 1)
    elif (parts := fields(value)) is not None:
        for ending, part in parts:
            yield from leaves(part, fields, name + ending, depth + 1)
    elif value is not None:
        yield name.removeprefix("."), value


class RecordWriter:
    """Appends records to a table. A name that a record lacks leaves an empty cell."""

    def __init__(self, table: Table, notes: Notes) -> None:
        self.table, self.notes = table, notes
        self.columns: dict[str, Column] = {}
        self.rows = 0

    def append(self, records: list[Record]) -> None:
        names = dict.fromkeys(name for record in records for name in record)
        self.columns |= {name: self.table.add(name) for name in names if name not in self.columns}
        for name in names:
            self.columns[name].pad(self.rows)
            cells = _as_array([record.get(name) for record in records])
            append_arrow(self.columns[name], cells, self.table, self.notes)
        self.rows += len(records)
        self.table.end_chunk(self.rows)


def _as_array(values: list[Any]) -> pa.Array:
    if any(isinstance(value, int) and abs(value) >= LARGEST_EXACT for value in values):
        values = [None if value is None else str(value) for value in values]  # they fit no one type
    return pa.array(values)
