"""Imports a user's file into a worker. It uses only the standard library."""

import importlib.util
import sys
from collections.abc import Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

FOLDERS: list[Path] = []
"""Those of the files imported so far."""


def package_of(folder: Path) -> str:
    """The name under which a folder's files are imported."""
    if folder.resolve() == Path(__file__).resolve().parent:
        return __name__.rpartition(".")[0]
    if folder not in FOLDERS:
        package = ModuleType(f"_user_folder_{len(FOLDERS)}")
        package.__path__ = [str(folder)]
        sys.modules[package.__name__] = package
        sys.path.append(str(folder))
        FOLDERS.append(folder)
    return f"_user_folder_{FOLDERS.index(folder)}"


def import_file(file: Path, given: Mapping[str, Any] | None = None) -> ModuleType:
    """A file that may import its neighbours, by a plain or a relative import.

    It starts with the `given` names.
    """
    module_name = f"{package_of(file.absolute().parent)}.{file.stem.replace('.', '_')}"
    if module_name not in sys.modules:
        spec = importlib.util.spec_from_file_location(module_name, file)
        assert spec is not None and spec.loader is not None
        sys.modules[module_name] = module = importlib.util.module_from_spec(spec)
        vars(module).update(given or {})
        spec.loader.exec_module(module)
    return sys.modules[module_name]


def import_class(file: Path, name: str, given: Mapping[str, Any] | None = None) -> Any:
    """A class of what `import_file` gives."""
    if not hasattr(module := import_file(file, given), name):
        raise ImportError(f"{file} has no class {name}")
    return getattr(module, name)
