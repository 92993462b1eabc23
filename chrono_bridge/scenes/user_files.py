"""Imports a user's file into a worker. It uses only the standard library."""

import importlib.util
import sys
from collections.abc import Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

FOLDERS: list[Path] = []
"""Those of the files imported so far."""


def add_package(name: str, folder: Path) -> None:
    if name not in sys.modules:
        sys.modules[name] = ModuleType(name)
        sys.modules[name].__path__ = [str(folder)]


def import_class(file: Path, name: str, given: Mapping[str, Any] | None = None) -> Any:
    """A class of a file that may import its neighbours, by a plain or a relative import.

    The file starts with the `given` names.
    """
    folder = file.absolute().parent
    if folder not in FOLDERS:
        FOLDERS.append(folder)
        sys.path.append(str(folder))
    package = f"_user_folder_{FOLDERS.index(folder)}"
    add_package(package, folder)
    module_name = f"{package}.{file.stem.replace('.', '_')}"
    if module_name not in sys.modules:
        spec = importlib.util.spec_from_file_location(module_name, file)
        assert spec is not None and spec.loader is not None
        sys.modules[module_name] = module = importlib.util.module_from_spec(spec)
        vars(module).update(given or {})
        spec.loader.exec_module(module)
    if not hasattr(sys.modules[module_name], name):
        raise ImportError(f"{file} has no class {name}")
    return getattr(sys.modules[module_name], name)
