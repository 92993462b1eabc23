"""CSV and its relatives."""

import codecs
import csv
import gzip
import io
import zlib
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path

import numpy as np
import pyarrow as pa

from ...core.errors import UserError, require
from .cells import append_cells, is_value
from .layout import COMMENT, Layout, Row, find_layout, split_line, split_lines, trimmed
from .notes import Notes
from .options import ReadOptions
from .table import CHUNK_CELLS, Table

SAMPLE_LINES = 300
LONGEST_LINE = 1 << 20
BYTE_ORDER_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}


def TextOptions(separator=None, decimal=None, columns=None):  # until its callers have moved
    listed = [f"{file}={','.join(names)}" for file, names in (columns or {}).items()]
    return ReadOptions(separator=separator, decimal=decimal, columns=listed)


def read_delimited(path: Path, table: Table, options: ReadOptions, notes: Notes) -> None:
    try:
        with _open_text(path, table.origin) as file:
            lines = iter(lambda: file.readline(LONGEST_LINE), "")
            sample = list(islice(lines, SAMPLE_LINES))
            layout = find_layout(sample, table.origin, options.separator_mark, options.decimal)
            _add_columns(table, layout, options.names_for(path), notes)
            rows = _rows(chain(sample, lines), sample[: layout.first_line], layout, table, notes)
            table.lines = table.blank_column()
            while chunk := list(islice(rows, max(CHUNK_CELLS // layout.width, 1))):
                numbers, cells = zip(*chunk, strict=True)
                table.lines.append(np.array(numbers))
                for column, texts in zip(table.columns, zip(*cells, strict=True), strict=True):
                    append_cells(column, pa.array(texts, pa.string()), layout.decimal, table.place)
                table.check_size()
    except (csv.Error, EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise UserError(
            f"Cannot read {table.origin} beyond row {table.rows}: {error}. "
            "Check that the file is whole, and that its quotes are closed."
        ) from None


def _open_text(path: Path, origin: str) -> io.TextIOWrapper:
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    with opener(path, "rb") as file:
        encoding = _encoding(file.read(1 << 16), origin)
    return io.TextIOWrapper(opener(path, "rb"), encoding, errors="replace")


def _encoding(head: bytes, origin: str) -> str:
    for mark, encoding in BYTE_ORDER_MARKS.items():
        if head.startswith(mark):
            return encoding
    for start, encoding in enumerate(["utf-16-be", "utf-16-le"]):
        if head[start::2].count(0) > 0.4 * len(head) and not head[1 - start :: 2].count(0):
            return encoding
    require(
        len(head.translate(None, bytes(range(1, 9)))) >= 0.995 * len(head),
        f"{origin} is not a text file. Give CSV, Parquet, .npz, or a ROS bag (.bag, .db3, .mcap).",
    )
    try:
        codecs.getincrementaldecoder("utf-8")().decode(head)
    except UnicodeDecodeError:
        return "cp1252"
    return "utf-8-sig"


def _add_columns(table: Table, layout: Layout, given: list[str] | None, notes: Notes) -> None:
    if given:
        require(
            len(given) == layout.width,
            f"{table.origin}, line {layout.first_line + 1} has "
            f"{layout.width} columns, and --columns names {len(given)}. "
            "Name each; --columns FILE=a,b is for one file.",
        )
        notes.add("--columns replaces the header", table.origin, bool(layout.headings))
    notes.add("Read with decimal commas", table.origin, layout.decimal == ",")
    table.has_names = bool(given or layout.headings)
    for heading in given or layout.headings or [""] * layout.width:
        table.add(heading)


def _rows(
    lines: Iterator[str], above: list[str], layout: Layout, table: Table, notes: Notes
) -> Iterator[tuple[int, Row]]:
    """Each row of data, and its line."""
    preamble = [row for line in above if any(row := split_line(line, layout.separator))]
    notes.add(
        "Passed over {} lines above the data, besides the header",
        table.origin,
        len(preamble) - bool(layout.headings),
    )
    reader = split_lines(islice(lines, layout.first_line, None), layout.separator)
    width, count, misfit = layout.width, 0, None
    for row in reader:
        line = layout.first_line + reader.line_num  # type: ignore[attr-defined]
        if not "".join(row).strip("\0\x1a \t"):
            continue
        if row in preamble or [row[0].lstrip("\ufeff"), *row[1:]] in preamble:
            table.breaks.append(count)
        elif COMMENT.match(row[0]) or (len(row) < width and not any(map(is_value, row))):
            notes.add("Passed over {} lines of text among the data", table.origin)
        elif misfit:
            raise UserError(
                f"{table.origin}, line {misfit[0]} has {misfit[1]} cells, and the table has "
                f"{width} columns. Mend that line, or name the separator with --separator."
            )
        elif len(row) == width or len(trimmed(row)) <= width < len(row):
            count += 1
            yield line, row[:width]
        else:
            misfit = line, len(row)
    if misfit:  # as a logger that was killed leaves it
        notes.add("Dropped a broken last line", f"{table.origin}, line {misfit[0]}")
