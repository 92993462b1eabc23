"""Parquet and .npz."""

import zipfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from ...core.errors import UserError
from .cells import append_cells
from .names import SECONDS
from .notes import Notes
from .table import Column, Table

BATCH_ROWS = 8192
WIDEST_LIST = 256
"""Longer lists are images or scans, not signals."""


def read_parquet(path: Path, table: Table, notes: Notes) -> None:
    columns: dict[str, Column] = {}
    try:
        with pq.ParquetFile(path, buffer_size=1 << 16, pre_buffer=False) as file:
            for batch in file.iter_batches(BATCH_ROWS, use_threads=False):
                start = table.rows
                for field, array in zip(batch.schema.names, batch.columns, strict=True):
                    for name, leaf in _leaves(field, array, notes):
                        if name not in columns:
                            columns[name] = table.add(name)
                        columns[name].pad(start)
                        append_arrow(columns[name], leaf, table)
                for column in table.columns:
                    column.pad(start + len(batch))
                table.check_size()
    except (pa.ArrowException, OSError) as error:
        if isinstance(error, OSError) and error.errno:
            raise
        raise _unreadable(table, error) from None


def _leaves(name: str, array: pa.Array, notes: Notes) -> Iterator[tuple[str, pa.Array]]:
    """The scalar columns within a struct (`pose.x`) or a list (`q_0`)."""
    kind = array.type
    if pa.types.is_dictionary(kind):
        yield from _leaves(name, array.dictionary_decode(), notes)
    elif pa.types.is_struct(kind):
        for field, child in zip(kind, array.flatten(), strict=True):
            yield from _leaves(f"{name}.{field.name}", child, notes)
    elif isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType):
        lengths = pc.list_value_length(array).fill_null(0).to_numpy()
        if lengths.max() > WIDEST_LIST or len(set(lengths) - {0}) > 1:
            notes.add(f"Dropped lists that vary in length or are longer than {WIDEST_LIST}", name)
            return
        starts, items = lengths.cumsum() - lengths, array.flatten()
        for index in range(lengths.max()):
            picks = pa.array(starts + index, mask=lengths == 0)
            yield from _leaves(f"{name}_{index}", items.take(picks), notes)
    elif pa.types.is_nested(kind) or "binary" in str(kind):
        notes.add("Dropped what is neither numbers nor text", name)
    else:
        yield name, array


def append_arrow(column: Column, array: pa.Array, table: Table) -> None:
    kind = array.type
    if "string" in str(kind) or pa.types.is_date(kind):
        return append_cells(column, array.cast(pa.string()), None, table.place)
    scale = 1.0
    if pa.types.is_temporal(kind):
        column.is_date, column.unit, scale = True, "s", SECONDS[kind.unit]
        array = array.view(pa.int64() if kind.bit_width == 64 else pa.int32())
    column.append(array.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False) * scale)


def read_npz(path: Path, blank: Table, notes: Notes) -> list[Table]:
    """One table for each length of array. With any array of 3 axes, the first axis counts runs."""
    tables: dict[int, Table] = {}
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file) as archive:
            shapes = {name: _shape(archive, name) for name in archive.files}
            stacked = [s[:2] for s in shapes.values() if len(s) == 3 and s[2] <= WIDEST_LIST]
            runs, steps = max(stacked, key=lambda shape: shape[1], default=(1, 0))
            for name, shape in shapes.items():
                array = archive[name] if shape else np.empty(0)
                array = _unstacked(array, runs, steps) if stacked else array
                if len(array) < 2 or array.ndim > 2 or array[0].size > WIDEST_LIST:
                    notes.add("Dropped arrays that are no series of samples", name)
                    continue
                breaks = list(range(steps, len(array), steps)) if stacked else []
                table = tables.setdefault(len(array), replace(blank, columns=[], breaks=breaks))
                for heading, values in _npz_columns(name, array):
                    append_arrow(table.add(heading), pa.array(values), table)
                table.check_size()
    except (ValueError, EOFError, zipfile.BadZipFile, pa.ArrowException) as error:
        raise _unreadable(blank, error) from None
    return list(tables.values())


def _shape(archive: np.lib.npyio.NpzFile, name: str) -> tuple[int, ...]:
    try:
        return archive[name].shape
    except ValueError:  # pickled objects, which could run code
        return ()


def _unstacked(array: np.ndarray, runs: int, steps: int) -> np.ndarray:
    if array.shape == (steps,):  # one clock for all runs
        return np.tile(array, runs)
    if array.shape[:2] == (runs, steps - 1):  # actions, between the states
        array = np.concatenate([array, np.full_like(array[:, :1], np.nan, dtype=float)], axis=1)
    return array.reshape(-1, *array.shape[2:]) if array.shape[:2] == (runs, steps) else np.empty(0)


def _npz_columns(name: str, array: np.ndarray) -> list[tuple[str, np.ndarray]]:
    if array.dtype.names:
        return [pair for field in array.dtype.names for pair in _npz_columns(field, array[field])]
    columns = array.reshape(len(array), -1).T.astype(array.dtype.newbyteorder("="), copy=False)
    if len(columns) == 1:
        return [(name, columns[0])]
    return [(f"{name}_{index}", column) for index, column in enumerate(columns)]


def _unreadable(table: Table, error: Exception) -> UserError:
    reason = str(error).partition("\n")[0].rstrip(".")
    return UserError(f"Cannot read {table.origin}: {reason}. Check that the file is whole.")
