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


def import_class(file: Path, name: str, given: Mapping[str, Any] | None = None) -> Any:
    """A class of a file that may import its neighbours, by a plain or a relative import.

    The file starts with the `given` names.
    """
    module_name = f"{package_of(file.absolute().parent)}.{file.stem.replace('.', '_')}"
    if module_name not in sys.modules:
        spec = importlib.util.spec_from_file_location(module_name, file)
        assert spec is not None and spec.loader is not None
        sys.modules[module_name] = module = importlib.util.module_from_spec(spec)
        vars(module).update(given or {})
        spec.loader.exec_module(module)
    if not hasattr(sys.modules[module_name], name):
        raise ImportError(f"{file} has no class {name}")
    return getattr(sys.modules[module_name], name)
