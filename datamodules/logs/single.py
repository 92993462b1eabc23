"""One table from one file, for the commands that have none of `nrd import`'s options."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from ...core.errors import UserError, require
from .log import Log, read_log
from .notes import Notes
from .options import ReadOptions

LARGEST_FILE = 100 << 20
IMPORT_ADVICE = re.compile(r"\. [^.]* --(separator|decimal|columns|time|rate)\b.*")


@contextmanager
def opened(file: Path, notes: Notes, advice: str) -> Iterator[Log]:
    """Yield the file as a log. In errors, `advice` replaces any on the import's options."""
    require(file.stat().st_size <= LARGEST_FILE, f"{file} is over 100 MB. Thin it out.")
    with TemporaryDirectory() as scratch:
        try:
            yield read_log(file, str(file), Path(scratch), ReadOptions(), notes)
        except UserError as error:
            message = str(error).replace("Mend or empty", "Mend")  # a gap is no use here
            raise UserError(IMPORT_ADVICE.sub(f". {advice}", message)) from None
