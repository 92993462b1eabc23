"""Run folders: finding one, holding it, and setting aside what has gone stale."""

import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from os import PathLike
from pathlib import Path

from filelock import FileLock, Timeout

from .errors import UserError, unknown

ASSETS = Path(__file__).parent.parent / "assets"
CONFIG = "config.yaml"
STAMP = "stage.json"
RECORD = "nrd-run.json"
SUPERSEDED = "superseded"


def locate_run(source: str | PathLike) -> Path:
    """Like `find_run`, for one that may be gone."""
    own, shipped = Path(source).expanduser(), ASSETS / source
    return shipped if (shipped / CONFIG).is_file() and not (own / CONFIG).is_file() else own


def find_run(source: str | PathLike) -> Path:
    """A run folder, or the assets of the shipped study of that name."""
    if ((folder := locate_run(source)) / CONFIG).is_file():
        return folder
    shipped = [config.parent.name for config in ASSETS.glob(f"*/{CONFIG}")]
    hint = unknown("shipped study", source, shipped)
    raise UserError(f"{source} is not a run folder: it has no {CONFIG}. {hint}")


@contextmanager
def hold(folder: Path) -> Iterator[None]:
    """Keep other runs out. The system frees the lock when this process ends, however it ends."""
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / ".lock", blocking=False)
    try:
        lock.acquire()
    except Timeout:
        raise UserError(
            f"Another nrd is at work in {folder}. Wait for it, or choose another --out."
        ) from None
    try:
        yield
    finally:
        lock.release()


def command_for(command: str, run: Path) -> str:
    """The line that runs `command` on a run folder, ready to paste into a shell."""
    return shlex.join(["nrd", command, "--out", str(run)])


def command_line() -> str:
    return shlex.join(["nrd", *sys.argv[1:]])


def supersede(run: Path, result: Path) -> Path:
    """Move a result to `superseded/<n>/`, under the path that it had in the run."""
    places = (run / SUPERSEDED / str(number) / result.relative_to(run) for number in count(1))
    place = next(place for place in places if not place.exists())
    place.parent.mkdir(parents=True, exist_ok=True)
    return result.rename(place)
