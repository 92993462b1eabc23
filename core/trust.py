"""Which code this user has chosen to run. A run folder from someone else may name any."""

import re
import secrets
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from platformdirs import user_state_path

from .code import CODE_KEYS, IMPORTING_KEYS, Bundle, classes_in, module_file, version_of
from .errors import require
from .files import digest, write_text
from .runs import CONFIG, STAMP

OURS = ("nrd.rl.", "nrd.models.", "nrd.chrono_bridge.scenes.")
LIGHTNING_KEYS = ("trainer", "optimizer", "lr_scheduler")
"""In these sections Lightning imports any value that reads like `module.name`."""
IMPORT_PATH = re.compile(r"\b[A-Za-z_]\w*\.[A-Za-z_]\w*")
OWNER = ".owner"

_granted: dict[str, str] = {}
"""Serves this process where the user's folder cannot be written to."""


def require_trust(settings: Any, source: Path, trust: bool = False) -> None:
    """Refuse settings that name code which this user has never run, unless `trust` is set."""
    names = [] if trust else untrusted(settings)
    require(
        not names,
        f"{source} names code that you have not run before: {', '.join(names)}. Read it, and if "
        "you trust it, give --trust once (in Python, trust=True).",
    )
    grant(settings)  # as it is now, so that a result's copy of it stays trusted


def untrusted(settings: Any) -> list[str]:
    """The classes, functions and programs in `settings` that nothing has granted."""
    found = (name for name, keys in _code(settings) if not any(map(_recall, keys)))
    return list(dict.fromkeys(found))


def grant(settings: Any, with_edits: bool = False) -> None:
    """Trust the code that `settings` name as it is now or, for the user's own, as it may be."""
    for name, keys in _code(settings):
        for key in keys if with_edits else keys[:1]:
            _remember(key, name)


def original_of(checksum: str) -> Path | None:
    """The file with this content that the user last ran, if it is still the same."""
    file = Path(_recall(checksum).rpartition(":")[0])
    return file if file.is_file() and Bundle.of(file).checksum == checksum else None


def claim(run: Path) -> None:
    """Note that the user began this run, so that what they write into its study is trusted."""
    write_text(run / OWNER, token := secrets.token_hex(8))
    _remember(digest(["run", str(run.resolve()), token]), "own")


def is_own(run: Path) -> bool:
    """Whether the user began this run, in this place."""
    token = (run / OWNER).read_text() if (run / OWNER).is_file() else None
    return bool(_recall(digest(["run", str(run.resolve()), token])))


def is_foreign(file: Path) -> bool:
    """Whether a study file lies in a run that the user did not begin."""
    runs = [folder for folder in file.resolve().parents if (folder / CONFIG).is_file()]
    runs = [run for run in runs if any(run.glob(f"*/{STAMP}"))]
    return bool(runs) and not any(map(is_own, runs))


def _code(value: Any, path: tuple[str, ...] = ()) -> Iterator[tuple[str, list[str]]]:
    """Each name of code, with the key of its content and then that of its place."""
    if isinstance(value, dict):
        for key, item in value.items():
            is_a_variant = path == ("compare", "variants")  # each is a study of its own
            yield from _code(item, () if is_a_variant else (*path, *str(key).split(".")))
    elif isinstance(value, list):
        for item in value:
            yield from _code(item, path)
    elif not (isinstance(value, str) and path):
        return
    elif path[0] in LIGHTNING_KEYS:
        if path[-1] == "class_path" or IMPORT_PATH.search(value):
            yield value, [digest(["lightning", value])]
    elif path[-2:] == ("scene", "python") and value != "self":
        yield value, [digest(["program", str(Path(value).expanduser().absolute())])]
    elif path[-1] in IMPORTING_KEYS and value.rpartition(":")[0].endswith(".py"):
        file = Path(value.rpartition(":")[0]).absolute()
        if file.is_file():
            yield value, [Bundle.of(file).checksum, digest(["file", str(file)])]
    elif path[-2:] == ("terrain", "class_path") and value.isidentifier():
        return  # one of the scene's own grounds, which imports nothing
    elif path[-1] in CODE_KEYS and not _is_ours(value, path[-1]):
        yield value, [digest(["name", value, version_of(value)]), digest(["name", value])]
    elif path[-1] == "env" and ":" in value:
        yield value, [digest(["name", value])]


def _is_ours(path: str, key: str) -> bool:
    file = module_file(path) if path.startswith(OURS) else None
    return bool(file and (key == "function" or classes_in(file, path.rpartition(".")[2])))


def _remember(key: str, value: str) -> None:
    if _recall(key) != value:
        _granted[str(_file(key))] = value
        with suppress(OSError):
            write_text(_file(key), value)


def _recall(key: str) -> str:
    file = _file(key)
    return _granted.get(str(file)) or (file.read_text("utf-8") if file.is_file() else "")


def _file(key: str) -> Path:
    return user_state_path("nrd") / "trusted" / key
