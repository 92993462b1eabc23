"""JSON lines: one object to a line, and a column for each number or text within."""

import json
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from ...core.errors import UserError, require
from .notes import Notes
from .records import Record, RecordWriter, leaves
from .table import CHUNK_CELLS, Table

# Numbers stay text, so that they are read as in CSV, and long integers keep their digits.
DECODER = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str, strict=False)
FIX = "Mend or delete that line: each must hold one whole JSON object, as jq -c writes them"


def read_json_lines(lines: Iterable[str], table: Table, notes: Notes) -> None:
    """Fill `table`, with a row for each object."""
    writer, table.lines = RecordWriter(table, notes), table.blank_column()
    records = _records(lines, table.origin, notes)
    while chunk := _chunk(records):
        table.lines.append(np.array(list(chunk)))
        writer.append(list(chunk.values()))
    require(
        writer.rows != 1,
        f"{table.origin} holds a single JSON object. Write one object to a line for each sample.",
    )


def _records(lines: Iterable[str], origin: str, notes: Notes) -> Iterator[tuple[int, Record]]:
    """Each line's number and cells."""
    broken, reason = "", ""
    for number, line in enumerate(lines, 1):
        if not (line := line.rstrip("\0\x1a \t\n")):
            continue
        if broken:
            raise UserError(f"Cannot read {broken}: {reason}. {FIX}.")
        try:
            yield number, _record(line)
        except json.JSONDecodeError as error:
            broken = f"{origin}, line {number}"
            reason = f"{error.msg.removesuffix(' at')} at character {error.colno}"
        except (UserError, RecursionError) as error:
            broken, reason = f"{origin}, line {number}", str(error)
    notes.add("Dropped a broken last line", broken, bool(broken))  # as a killed logger leaves it


def _record(line: str) -> Record:
    content = DECODER.decode(line)
    require(isinstance(content, dict), "its values have no names")
    return {name: str(value) for name, value in leaves(content, _fields)}


def _fields(value: Any) -> list[tuple[str, Any]] | None:
    return [(f".{key}", part) for key, part in value.items()] if isinstance(value, dict) else None


def _chunk(records: Iterator[tuple[int, Record]]) -> dict[int, Record]:
    chunk, cells = {}, 0
    for number, record in records:
        chunk[number] = record
        cells += 1 + len(record)
        if cells > CHUNK_CELLS:
            break
    return chunk
