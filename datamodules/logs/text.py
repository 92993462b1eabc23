"""The lines of a text file, in any usual encoding and with or without gzip."""

import gzip
import io
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import charset_normalizer

from ...core.errors import UserError
from ...core.files import ENCODINGS
from .formats import GIVE_A_LOG, refuse_foreign
from .layout import LONGEST_LINE
from .table import CHUNK_CELLS, Table

HEAD_BYTES = 1 << 16


@contextmanager
def open_lines(path: Path, table: Table) -> Iterator[Iterator[str]]:
    """The lines that are to fill `table`."""
    try:
        with _open_text(path, table.origin) as file:
            yield _lines(file, table)
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise UserError(
            f"Cannot read {table.origin} beyond row {table.rows}: {error}. "
            "Check that the file is whole."
        ) from None


def _open_text(path: Path, origin: str) -> io.TextIOWrapper:
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    with opener(path, "rb") as file:
        head = file.read(HEAD_BYTES)
    refuse_foreign(head, origin)
    if len(head) == HEAD_BYTES:  # it may end within a character
        head = head.rstrip(bytes(range(128, 256)))
    encodings = [*ENCODINGS, "utf_16_le", "utf_16_be", "utf_32"]
    match = charset_normalizer.from_bytes(head, cp_isolation=encodings, threshold=1.0).best()
    if match is None:
        raise UserError(f"{origin} is not a text file. {GIVE_A_LOG}")
    return io.TextIOWrapper(opener(path, "rb"), match.encoding, errors="replace")


def _lines(file: io.TextIOWrapper, table: Table) -> Iterator[str]:
    for number, line in enumerate(iter(lambda: file.readline(LONGEST_LINE), ""), 1):
        # A file whose logger lost power may end in any number of zeros.
        if len(line) == LONGEST_LINE and not line.endswith("\0"):
            raise UserError(
                f"{table.origin}, line {number} has over {LONGEST_LINE:,} characters. "
                "Write one sample to a line."
            )
        if number % CHUNK_CELLS == 0:
            table.check_size(rows=number // 2)  # some writers leave every other line blank
        yield line.lstrip("\ufeff")
