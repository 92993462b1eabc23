"""MATLAB's .mat files, up to version 7."""

import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from scipy.io import loadmat
from scipy.io.matlab import MatReadError

from ...core.errors import UserError, require
from .arrays import LARGEST_ARRAY, add_array, unreadable
from .notes import Notes
from .table import DEEPEST_NESTING, WIDEST_LIST, Table


def read_matlab(path: Path, blank: Table, notes: Notes) -> list[Table]:
    """One table for each length of array. A matrix's longer side is taken for its time."""
    require(
        path.stat().st_size <= LARGEST_ARRAY,
        f"{blank.origin} is over {LARGEST_ARRAY // 10**9} GB. Cut it into several files.",
    )
    try:
        with path.open("rb") as file:
            variables = loadmat(file, simplify_cells=True)
    except NotImplementedError:
        raise UserError(
            f"{blank.origin} is of version 7.3. Save it with save(..., '-v7')."
        ) from None
    except (MatReadError, OSError, ValueError, TypeError, IndexError, zlib.error) as error:
        raise unreadable(blank, error) from None
    tables: dict[int, Table] = {}
    for name, array in _leaves({k: v for k, v in variables.items() if not k.startswith("__")}):
        if array.dtype.hasobject:
            notes.add("Dropped cells and objects, such as a table or a timeseries", name)
            continue
        is_wide = array.ndim == 2 and len(array) <= WIDEST_LIST and len(array) < array.shape[1]
        add_array(name, array.T if is_wide else array, tables, blank, notes)
    require(tables, f"{blank.origin} holds no vectors. Save a table's columns, or use writetable.")
    return list(tables.values())


def _leaves(struct: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, np.ndarray]]:
    for name, value in struct.items():
        if isinstance(value, dict) and prefix.count(".") < DEEPEST_NESTING:
            yield from _leaves(value, f"{prefix}{name}.")
        elif isinstance(value, list) and prefix.count(".") < DEEPEST_NESTING:  # of structs
            yield from _leaves({str(i): item for i, item in enumerate(value)}, f"{prefix}{name}.")
        else:
            is_plain = isinstance(value, np.ndarray | float | int | str)
            yield prefix + name, np.atleast_1d(value if is_plain else np.array(None))
