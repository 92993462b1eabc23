"""Tables of float32 rows, in memory or, if they are too large for it, mapped from the cache."""

import os
import tempfile
from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor

from ..core.errors import UserError
from ..core.machine import cache_folder, usable_memory

MEMORY_SHARE = 1 / 8  # for one table; a fit holds several


def joined(parts: Iterable[Tensor], rows: int, channels: int) -> Tensor:
    """Like `torch.cat`, but it holds one part at a time."""
    size = 4 * rows * channels
    fits = size <= MEMORY_SHARE * usable_memory()
    table, row = (torch.empty(size // 4) if fits else _mapped(size)).view(rows, channels), 0
    for part in parts:
        table[row : row + len(part)] = part
        row += len(part)
    return table


def _mapped(size: int) -> Tensor:
    """The file has no name, so it goes when the process does, however that ends."""
    cache_folder().mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryFile(dir=cache_folder()) as file:
        try:
            if hasattr(os, "posix_fallocate"):  # or a full disk would be a crash later on
                os.posix_fallocate(file.fileno(), 0, size)
        except OSError as error:
            raise UserError(
                f"The data needs {size / 1e9:.1f} GB in {cache_folder()}: {error.strerror}. "
                "Free some space, or set NRD_CACHE to another folder."
            ) from None
        return torch.from_numpy(np.memmap(file, np.float32, "w+", shape=size // 4))
