"""Run folders: finding one, holding it, and setting aside what has gone stale."""

import json
import shlex
import shutil
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from itertools import count
from os import PathLike
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from .errors import UserError, require, unknown
from .files import PARTIAL_SUFFIX, damaged, read_json, write_json

ASSETS = Path(__file__).parent.parent / "assets"
CONFIG = "config.yaml"
STAMP = "stage.json"
RECORD = "nrd-run.json"
SUPERSEDED = "superseded"
UNKNOWN = "unknown"
"""The checksum of a dataset that was left behind when the run was copied."""


def find_run(source: str | PathLike) -> Path:
    """A run folder, or the assets of the shipped study of that name."""
    for folder in (Path(source).expanduser(), ASSETS / source):
        if (folder / CONFIG).is_file():
            return folder
    shipped = [config.parent.name for config in ASSETS.glob(f"*/{CONFIG}")]
    hint = unknown("shipped study", source, shipped)
    raise UserError(f"{source} is not a run folder: it has no {CONFIG}. {hint}")


def find_result(source: str | PathLike, name: str, command: str) -> Path:
    folder = find_run(source)
    require((folder / name).exists(), f"{folder} has no {name}. Run `{command} --out {folder}`.")
    return folder / name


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


@dataclass
class Stamp:
    """What a result folder was made from, and how far it has come."""

    inputs: dict[str, Any]
    complete: bool = False
    seconds: float = 0.0
    command: str = ""
    """The last one that worked on it."""

    @staticmethod
    def read(folder: Path) -> "Stamp | None":
        if not (folder / STAMP).is_file():
            return None
        try:
            return Stamp(**read_json(folder / STAMP))
        except TypeError as error:
            raise damaged(folder / STAMP, error) from None

    def write(self, folder: Path) -> None:
        write_json(folder / STAMP, asdict(self))

    def changes(self, inputs: dict[str, Any]) -> list[str]:
        """The dotted names of the inputs that differ. One that is `UNKNOWN` never does."""
        old, new = flatten(self.inputs), flatten(json.loads(json.dumps(inputs)))
        return sorted(key for key in old | new if new.get(key) not in (old.get(key), UNKNOWN))


def command_for(command: str, run: Path) -> str:
    """The line that runs `command` on a run folder, ready to paste into a shell."""
    return shlex.join(["nrd", command, "--out", str(run)])


def command_line() -> str:
    return shlex.join(["nrd", *sys.argv[1:]])


def flatten(values: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    flat = {}
    for key, value in values.items():
        name = f"{prefix}{key}"
        flat.update(flatten(value, f"{name}.") if isinstance(value, dict) else {name: value})
    return flat


@contextmanager
def working_on(folder: Path, inputs: dict[str, Any]) -> Iterator[None]:
    """Stamp a folder as unfinished, and as complete once the block has ended well."""
    earlier = Stamp.read(folder)
    stamp = Stamp(inputs, seconds=earlier.seconds if earlier else 0.0, command=command_line())
    started = time.monotonic()
    stamp.write(folder)
    try:
        yield
        stamp.complete = True
    finally:
        stamp.seconds += time.monotonic() - started
        stamp.write(folder)


def supersede(run: Path, result: Path) -> Path:
    """Move a result to `superseded/<n>/`, under the path that it had in the run."""
    places = (run / SUPERSEDED / str(number) / result.relative_to(run) for number in count(1))
    place = next(place for place in places if not place.exists())
    place.parent.mkdir(parents=True, exist_ok=True)
    return result.rename(place)


def copy_result(source: Path, target: Path) -> None:
    """Copy a folder so that it appears whole, and writable even if the source is not."""
    aside = target.with_name(f".{target.name}{PARTIAL_SUFFIX}")
    shutil.rmtree(aside, ignore_errors=True)
    aside.mkdir(parents=True)
    for path in sorted(source.rglob("*")):
        copy = aside / path.relative_to(source)
        if path.is_dir():
            copy.mkdir()
        elif path.suffix != PARTIAL_SUFFIX:
            shutil.copyfile(path, copy)
    aside.rename(target)
