"""CSV and its relatives."""

import csv
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

from ...core.errors import UserError, require
from .cells import append_cells, is_value
from .layout import (
    COMMENT,
    Layout,
    Row,
    find_layout,
    split_line,
    split_lines,
    trimmed,
)
from .notes import Notes
from .options import ReadOptions
from .table import CHUNK_CELLS, Table

SAMPLE_LINES = 300
SAMPLE_CHARACTERS = 500_000
"""A sample of long lines ends here, once it has `FEWEST_SAMPLE_LINES`."""
FEWEST_SAMPLE_LINES = 10
FEWEST_CHUNK_ROWS = 500
"""Each chunk costs a fixed time for each column, so those of a wide table must not get short."""
MOST_CHUNK_CHARACTERS = 1 << 26


def read_delimited(
    lines: Iterator[str], path: Path, table: Table, options: ReadOptions, notes: Notes
) -> None:
    """Fill `table` from the lines of the file at `path`."""
    try:
        sample = _sample(lines, table)
        layout = find_layout(sample, table.origin, options.separator_mark, options.decimal)
        _add_columns(table, layout, options.names_for(path), notes)
        rows = _rows(chain(sample, lines), layout, table, notes)
        table.lines = table.blank_column()
        while chunk := _chunk(rows, max(CHUNK_CELLS // layout.width, FEWEST_CHUNK_ROWS)):
            table.lines.append(np.array(list(chunk)))
            _append_rows(table, "".join(chunk.values()), layout)
            table.end_chunk(table.lines.rows)
    except (csv.Error, pa.ArrowInvalid) as error:
        raise UserError(
            f"Cannot read {table.origin} beyond row {table.rows}: {error}. "
            "Check that the file is whole, and that its quotes are closed."
        ) from None


def _sample(lines: Iterator[str], table: Table) -> list[str]:
    sample, size = [], 0
    for line in islice(lines, SAMPLE_LINES):
        sample.append(line)
        size += len(line)
        if size > SAMPLE_CHARACTERS and len(sample) >= FEWEST_SAMPLE_LINES:
            table.check_size(columns=max(map(line.count, ",;\t|")))
            break
    return sample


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
    table.check_size(columns=layout.width)
    for heading in given or layout.headings or [""] * layout.width:
        table.add(heading)


def _rows(
    lines: Iterator[str], layout: Layout, table: Table, notes: Notes
) -> Iterator[tuple[int, str]]:
    """Each line of data with its number, with exactly one cell for each column."""
    separator, width = layout.separator, layout.width
    above = [_spaced(line, separator) for line in islice(lines, layout.first_line)]
    preamble = [row for line in above if any(row := split_line(line, separator))]
    notes.add(
        "Passed over {} lines above the data, besides the header",
        table.origin,
        len(preamble) - bool(layout.headings),
    )
    numbered = enumerate(lines, layout.first_line + 1)
    known, count, misfit = {line.rstrip("\n") for line in above}, 0, None
    for number, line in numbered:
        line = _spaced(line, separator)
        is_plain = line.count(separator) == width - 1 and '"' not in line
        begins_as_number = line.lstrip(" -")[:1].isdigit()
        if is_plain and begins_as_number and not misfit and line.rstrip("\n") not in known:
            count += 1
            yield number, line
            continue
        # A quoted cell may go on in the lines that follow.
        row = next(split_lines(chain([line], (line for _, line in numbered)), separator))
        if not "".join(row).strip("\0\x1a \t"):
            continue
        if row in preamble:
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
            yield number, _quoted(row[:width], separator)
        else:
            misfit = number, len(row)
    if misfit:  # as a logger that was killed leaves it
        notes.add("Dropped a broken last line", f"{table.origin}, line {misfit[0]}")


def _spaced(line: str, separator: str) -> str:
    """The line with single spaces between its cells, if they are aligned with spaces."""
    return " ".join(line.split()) + "\n" if separator == " " else line


def _quoted(row: Row, separator: str) -> str:
    return separator.join('"' + cell.replace('"', '""') + '"' for cell in row) + "\n"


def _chunk(rows: Iterator[tuple[int, str]], most: int) -> dict[int, str]:
    chunk, size = {}, 0
    for number, line in islice(rows, most):
        chunk[number] = line
        size += len(line)
        if size > MOST_CHUNK_CHARACTERS:
            break
    return chunk


def _append_rows(table: Table, text: str, layout: Layout) -> None:
    columns = {str(place): column for place, column in enumerate(table.columns)}
    wanted = [name for name, column in columns.items() if not column.skipped]
    content = text.encode()
    cells = pyarrow.csv.read_csv(
        pa.BufferReader(content),
        pyarrow.csv.ReadOptions(
            column_names=list(columns), block_size=len(content) + 1, use_threads=False
        ),
        pyarrow.csv.ParseOptions(delimiter=layout.separator, newlines_in_values=True),
        pyarrow.csv.ConvertOptions(
            include_columns=wanted, column_types=dict.fromkeys(wanted, pa.string())
        ),
    )
    for name, texts in zip(wanted, cells.columns, strict=False):
        append_cells(columns[name], texts.combine_chunks(), layout.decimal, table.place)
