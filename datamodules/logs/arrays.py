"""Parquet and .npz."""

import math
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from ...core.errors import UserError, require
from .cells import append_cells, append_numbers
from .names import SECONDS
from .notes import Notes
from .table import DEEPEST_NESTING, WIDEST_LIST, Column, Table

BATCH_BYTES = 1 << 25
MOST_BATCH_ROWS = 1 << 15
MOST_NESTED_VALUES = 4096
"""In a list of lists. More make an image."""
LARGEST_ARRAY = 4 * 10**9
"""In bytes. An array of an .npz file is loaded whole."""


def read_parquet(path: Path, table: Table, notes: Notes) -> None:
    """Fill `table` from a Parquet file. Lists and structs give one column for each scalar."""
    columns: dict[tuple[int, str], Column] = {}
    try:
        with pq.ParquetFile(path, buffer_size=1 << 16, pre_buffer=False) as file:
            table.check_size(file.metadata.num_rows, file.metadata.num_columns)
            for batch in file.iter_batches(_batch_rows(file.metadata), use_threads=False):
                start = table.rows
                for place, field in enumerate(batch.schema):
                    for name, leaf in _leaves(field.name, batch.column(place)):
                        if (place, name) not in columns:
                            columns[place, name] = table.add(name)
                        columns[place, name].pad(start)
                        append_arrow(columns[place, name], leaf, table, notes)
                table.end_chunk(start + len(batch))
    except (pa.ArrowException, OSError) as error:
        if isinstance(error, OSError) and error.errno:
            raise
        raise unreadable(table, error) from None


def _batch_rows(metadata: pq.FileMetaData) -> int:
    """Fewer where rows are large, as with images."""
    if not metadata.num_row_groups:
        return 1
    group = metadata.row_group(0)
    values = sum(group.column(place).num_values for place in range(group.num_columns))
    size = max(group.total_byte_size, 8 * values, 1)
    return min(BATCH_BYTES * max(group.num_rows, 1) // size + 1, MOST_BATCH_ROWS)


def _leaves(name: str, array: pa.Array, depth: int = 0) -> Iterator[tuple[str, pa.Array]]:
    """The columns within a struct (`pose.x`) or a list (`q_0`). What has none stays whole."""
    kind = array.type
    if depth >= DEEPEST_NESTING:
        yield name, array
    elif pa.types.is_dictionary(kind):
        yield from _leaves(name, array.dictionary_decode(), depth)
    elif isinstance(kind, pa.BaseExtensionType):  # a tensor is a list, and a UUID is bytes
        yield from _leaves(name, array.storage, depth)
    elif pa.types.is_struct(kind):
        for field, child in zip(kind, array.flatten(), strict=True):
            yield from _leaves(f"{name}.{field.name}", child, depth + 1)
    elif isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType):
        lengths = pc.list_value_length(array).fill_null(0).to_numpy()
        starts, items = lengths.cumsum() - lengths, array.flatten()
        is_image = len(pc.list_flatten(array, recursive=True)) > MOST_NESTED_VALUES * len(array)
        if is_image or lengths.max() > WIDEST_LIST or len(set(lengths) - {0}) > 1:
            yield name, array
        else:
            for index in range(lengths.max()):
                picks = pa.array(starts + index, mask=lengths == 0)
                yield from _leaves(f"{name}_{index}", items.take(picks), depth + 1)
    elif kind == pa.binary(16):  # UUIDs, which may tell runs apart
        encoded = array.dictionary_encode()
        texts = pa.array([f"id-{value.hex()}" for value in encoded.dictionary.to_pylist()], "str")
        yield name, texts.take(encoded.indices)
    else:
        yield name, array


def append_arrow(column: Column, array: pa.Array, table: Table, notes: Notes) -> None:
    """Append numbers, dates or text. Anything else is a fault of this column alone."""
    kind = array.type
    if column.skipped:
        return
    try:
        if pa.types.is_nested(kind) or "binary" in str(kind):
            _leave_out(column, table, notes)
        elif "string" in str(kind) or pa.types.is_date(kind):
            append_cells(column, array.cast(pa.string()), None, table.place)
        elif pa.types.is_temporal(kind):
            column.is_date, column.unit = True, "s"
            ticks = array.view(pa.int64() if kind.bit_width == 64 else pa.int32())
            column.append(_floats(ticks) * SECONDS[kind.unit])
        else:
            append_numbers(column, _floats(array), array)
    except pa.ArrowException:
        _leave_out(column, table, notes)


def _floats(array: pa.Array) -> np.ndarray:
    return array.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)


def _leave_out(column: Column, table: Table, notes: Notes) -> None:
    column.fault = (
        f"{table.origin}: '{column.name}' holds no numbers or text. A list must have one length, "
        f"of at most {WIDEST_LIST}, and be nested at most {DEEPEST_NESTING} deep."
    )
    column.skip()
    notes.add("Dropped what is neither numbers, text nor a short list of one length", column.name)


def read_npz(path: Path, blank: Table, notes: Notes) -> list[Table]:
    """One table for each length of array. With any array of 3 axes, the first axis counts runs."""
    tables: dict[int, Table] = {}
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file) as archive:
            assert archive.zip
            shapes = {
                member.removesuffix(".npy"): _shape(archive.zip, member, blank)
                for member in archive.zip.namelist()
            }
            stacked = [s[:2] for s in shapes.values() if len(s) == 3 and s[2] <= WIDEST_LIST]
            runs, steps = max(stacked, key=lambda shape: shape[1], default=(1, 0))
            blank.check_size(rows=runs * steps)
            for name, shape in shapes.items():
                array = archive[name] if shape else np.empty(0)
                array = _unstacked(array, runs, steps) if stacked else array
                breaks = list(range(steps, len(array), steps)) if stacked else []
                add_array(name, array, tables, blank, notes, breaks)
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise unreadable(blank, error) from None
    return list(tables.values())


def add_array(
    name: str,
    array: np.ndarray,
    tables: dict[int, Table],
    blank: Table,
    notes: Notes,
    breaks: Sequence[int] = (),
) -> None:
    """Add its columns to the table of its length, in which runs begin at the `breaks`."""
    if len(array) < 2 or array.ndim > 2 or not 0 < array[0].size <= WIDEST_LIST:
        notes.add("Dropped arrays that are no series of samples", name)
        return
    blank.check_size(rows=len(array))
    table = tables.setdefault(len(array), blank.sibling(breaks=list(breaks)))
    for heading, values in _columns(name, array):
        cells = values.astype(str) if values.dtype.kind == "S" else values
        try:
            append_arrow(column := table.add(heading), pa.array(cells), table, notes)
        except pa.ArrowException:  # complex numbers, say
            _leave_out(column, table, notes)
        column.pad(len(array))


def _shape(archive: zipfile.ZipFile, member: str, blank: Table) -> tuple[int, ...]:
    """From the array's header. Empty for images, and for pickled objects, which could run code."""
    if not member.endswith(".npy"):
        return ()
    with archive.open(member) as file:
        first = np.lib.format.read_magic(file) == (1, 0)
        read = np.lib.format.read_array_header_1_0 if first else np.lib.format.read_array_header_2_0
        shape, _, kind = read(file)
    if kind.hasobject or not 0 < len(shape) <= 3 or max(shape[2:], default=0) > WIDEST_LIST:
        return ()
    blank.check_size(rows=shape[0])
    require(
        math.prod(shape) * kind.itemsize <= LARGEST_ARRAY,
        f"{blank.origin}: {member} is over {LARGEST_ARRAY // 10**9} GB. Cut it into several files.",
    )
    return shape


def _unstacked(array: np.ndarray, runs: int, steps: int) -> np.ndarray:
    if array.shape == (steps,):  # one clock for all runs
        return np.tile(array, runs)
    if array.shape[:2] == (runs, steps - 1):  # actions, between the states
        array = np.concatenate([array, np.full_like(array[:, :1], np.nan, dtype=float)], axis=1)
    return array.reshape(-1, *array.shape[2:]) if array.shape[:2] == (runs, steps) else np.empty(0)


def _columns(name: str, array: np.ndarray) -> list[tuple[str, np.ndarray]]:
    if array.dtype.names:
        return [pair for field in array.dtype.names for pair in _columns(field, array[field])]
    columns = array.reshape(len(array), -1).T.astype(array.dtype.newbyteorder("="), copy=False)
    if len(columns) == 1:
        return [(name, columns[0])]
    return [(f"{name}_{index}", column) for index, column in enumerate(columns)]


def unreadable(table: Table, error: Exception) -> UserError:
    reason = str(error).partition("\n")[0].rstrip(".")
    return UserError(f"Cannot read {table.origin}: {reason}. Check that the file is whole.")
