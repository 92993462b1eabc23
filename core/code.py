"""The user's files that settings name: what they hold, and the copies that a run keeps.

A stamp names such a file by a *reference*, `code/<checksum>/<name>`. It is both the file's
identity and the place of its copy.
"""

import ast
import os
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from importlib.machinery import PathFinder
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from .errors import UserError, require
from .files import UNKNOWN, digest, write_bytes

ROOT = Path(__file__).parent.parent
CODE = "code"
CODE_KEYS = ("class_path", "function")
IMPORTING_KEYS = (*CODE_KEYS, "env")  # a Gymnasium id may have a module or a file before a colon
HEIGHTS = "heights"  # the key of a height map, which may have any suffix
DATA_SUFFIXES = (".csv", ".tsv", ".txt", ".json", ".toml", ".yaml", ".yml", ".urdf", ".sdf", ".xml")
REFERENCE = re.compile(rf"{CODE}/([0-9a-f]{{16}})/")
JSON_STRING = re.compile(rb'"((?:\\.|[^"\\])*)"|//[^\n]*|/\*.*?\*/', re.DOTALL)
LONGEST_NAME = 255
LIBRARIES = ("torch.", "pytorch_lightning.")


@dataclass(frozen=True)
class Bundle:
    """A user's file, with all that it imports or refers to."""

    file: Path
    contents: dict[str, bytes]
    """By path from the folder that holds them all. The file itself comes first."""

    @classmethod
    def of(cls, file: Path) -> "Bundle":
        files = files_of(file)
        root = os.path.commonpath([each.parent for each in files])
        return cls(file, {each.relative_to(root).as_posix(): each.read_bytes() for each in files})

    @property
    def checksum(self) -> str:
        return digest([digest(content) for content in self.contents.values()])

    @property
    def reference(self) -> str:
        return f"{CODE}/{self.checksum}/{next(iter(self.contents))}"

    def keep(self, folder: Path) -> None:
        """Copy it to its reference under `folder`."""
        for name, content in self.contents.items():
            if not (copy := folder / CODE / self.checksum / name).exists():
                write_bytes(copy, content)


def files_of(file: Path) -> list[Path]:
    """The file, then the neighbours that it imports or, if it is JSON, the files that it names."""
    found = [file]
    for each in found:
        named = _imported(each, file.parent) if each.suffix == ".py" else named_in_json(each)
        found += [path for path in dict.fromkeys(named) if path not in found]
    return found


def named_in_json(file: Path) -> Iterator[Path]:
    """Each name counts from the nearest folder above the file in which it exists."""
    if file.suffix.lower() != ".json":
        return
    for match in JSON_STRING.finditer(file.read_bytes().replace(b"\0", b"")):
        name = re.sub(r"\\+", "/", os.fsdecode(match[1] or b""))
        if "." in name and len(match[0]) <= LONGEST_NAME:
            places = [folder / name for folder in file.parents if (folder / name).is_file()]
            yield from (Path(os.path.normpath(place)) for place in places[:1])


def _imported(file: Path, folder: Path) -> Iterator[Path]:
    for node in _syntax(file.read_bytes()):
        if isinstance(node, ast.Import):
            base, modules = folder, [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and node.level <= len(file.parents):
            base = file.parents[node.level - 1] if node.level else folder
            modules = [f"{node.module or ''}.{alias.name}".lstrip(".") for alias in node.names]
        else:
            continue
        for module in modules:
            place = base
            for part in module.split("."):
                place /= part
                yield from filter(Path.is_file, [place / "__init__.py", place.with_suffix(".py")])


@lru_cache(maxsize=256)
def _syntax(source: bytes) -> list[ast.AST]:
    """The imports and classes of a module, read without running it."""
    try:
        nodes = ast.walk(ast.parse(source))
    except (SyntaxError, ValueError):  # whoever imports it will say so
        return []
    return [node for node in nodes if isinstance(node, ast.Import | ast.ImportFrom | ast.ClassDef)]


def map_files(settings: Any, change: Callable[[Path], object], key: object = None) -> Any:
    """`settings`, with each file that they name replaced by `change(file)`.

    A file is that of a `file.py:Name`, of `HEIGHTS`, or any value with one of `DATA_SUFFIXES`.
    """
    if isinstance(settings, dict):
        return {
            key: map_files(item, change, str(key).rpartition(".")[2])
            for key, item in settings.items()
        }
    if isinstance(settings, list | tuple):
        return [map_files(item, change, key) for item in settings]
    if not isinstance(settings, str):
        return settings
    if key in IMPORTING_KEYS and ".py:" in settings:
        file, _, name = settings.rpartition(":")
        return f"{change(Path(file))}:{name}"
    is_a_map = key == HEIGHTS and Path(settings).suffix
    if is_a_map or (key not in CODE_KEYS and settings.lower().endswith(DATA_SUFFIXES)):
        changed = change(Path(settings))
        return settings if changed == Path(settings) else str(changed)
    return settings


def named_files(settings: Any) -> list[Path]:
    """The user's files that `settings` name. Ours and the simulator's have relative paths."""
    found: list[Path] = []
    map_files(settings, found.append)
    return [file for file in dict.fromkeys(found) if file.is_absolute()]


def frozen(settings: Any) -> Any:
    """`settings` as a stamp holds them: files by reference, and classes with their version."""

    def reference(file: Path) -> object:
        if not file.is_absolute():
            return file.as_posix() if REFERENCE.match(file.as_posix()) else file
        if file.is_file():
            return Bundle.of(file).reference
        require(file.suffix != ".py", f"{file} does not exist. Check the study.")
        return UNKNOWN  # left behind when the run was moved

    return _with_versions(map_files(settings, reference))


def _with_versions(settings: Any) -> Any:
    if not isinstance(settings, dict):
        return list(map(_with_versions, settings)) if isinstance(settings, list) else settings
    stamped = {key: _with_versions(value) for key, value in settings.items()}
    for path in (settings.get(key) for key in CODE_KEYS):
        if isinstance(path, str) and ".py:" not in path and (version := version_of(path)):
            stamped["code_version"] = version
    return stamped


def version_of(path: str) -> object:
    """Of `package.module.Name`: the `version` that our class states, or the module's checksum."""
    file, name = module_file(path), path.rpartition(".")[2]
    if file is None:
        return UNKNOWN
    if path.startswith("nrd."):
        lines = (line for node in classes_in(file, name) for line in node.body)
        values = (line for line in lines if isinstance(line, ast.Assign))
        stated = (line.value for line in values if ast.unparse(line.targets[0]) == "version")
        return next(map(ast.literal_eval, stated), None)
    # A release of our own dependencies outdates nothing.
    return None if path.startswith(LIBRARIES) else Bundle.of(file).checksum


def classes_in(file: Path, name: str) -> list[ast.ClassDef]:
    nodes = _syntax(file.read_bytes())
    return [node for node in nodes if isinstance(node, ast.ClassDef) and node.name == name]


def module_file(path: str) -> Path | None:
    """The file of `package.module.Name`, found without importing any package."""
    package, *modules = path.split(".")[:-1] or [""]
    if not package.isidentifier():
        return None
    spec = find_spec(package)
    folders = [str(ROOT)] if package == "nrd" else spec and spec.submodule_search_locations
    for module in modules:
        spec = PathFinder.find_spec(module, list(folders or []))
        folders = spec and spec.submodule_search_locations
    return Path(spec.origin) if spec and spec.origin and spec.has_location else None


def split_class_path(class_path: str) -> tuple[Path, str]:
    """The file and name of `file.py:Class` or `package.module.Class`, without importing it."""
    location, _, name = class_path.rpartition(":" if ":" in class_path else ".")
    if location.endswith(".py"):
        require(Path(location).is_file(), f"{location} does not exist. Check '{class_path}'.")
        return Path(location), name
    if file := module_file(f"{location}.{name}"):
        return file, name
    raise UserError(
        f"Cannot find the class_path '{class_path}'. "
        "Write it as package.module.Class or file.py:Class."
    )
