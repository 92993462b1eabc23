"""Classes that a study names by `class_path`."""

import ast
import importlib
import importlib.util
import inspect
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from types import ModuleType
from typing import Any, get_type_hints

from pydantic import ConfigDict, TypeAdapter, ValidationError

from .errors import UserError, check_known, require
from .files import digest

FILE_MODULES: set[str] = set()
"""The names in `sys.modules` of those that a `file.py:Class` has loaded."""


def split_class_path(class_path: str) -> tuple[Path, str]:
    """The file and name of `file.py:Class` or `package.module.Class`, without importing it."""
    location, _, name = class_path.rpartition(":" if ":" in class_path else ".")
    if location.endswith(".py"):
        require(Path(location).is_file(), f"{location} does not exist. Check '{class_path}'.")
        return Path(location), name
    try:
        spec = importlib.util.find_spec(location)
    except (ImportError, ValueError):
        spec = None
    if spec is None or spec.origin is None:
        raise UserError(
            f"Cannot find the class_path '{class_path}'. "
            "Write it as package.module.Class or file.py:Class."
        )
    return Path(spec.origin), name


def declared_arguments(class_path: str) -> set[str]:
    """Those of a class's own `__init__`, read from its source, which may not import here."""
    file, name = split_class_path(class_path)
    try:
        nodes = ast.parse(file.read_bytes()).body
    except SyntaxError:  # it may be for a newer Python
        return set()
    members = (m for n in nodes if isinstance(n, ast.ClassDef) and n.name == name for m in n.body)
    inits = (m.args for m in members if isinstance(m, ast.FunctionDef) and m.name == "__init__")
    return {argument.arg for each in inits for argument in [*each.args, *each.kwonlyargs]}


def load_class(class_path: str, kind: type = object) -> Any:
    """The class that `class_path` names. It must derive from `kind`."""
    found = _load(class_path, "class", inspect.isclass)
    require(
        issubclass(found, kind),
        f"{class_path} must derive from {kind.__module__}.{kind.__name__}. Check the class_path.",
    )
    return found


def load_function(path: str) -> Callable[..., Any]:
    """The function that `file.py:name` or `package.module.name` names."""
    return _load(path, "function", inspect.isfunction)


def _load(path: str, what: str, is_wanted: Callable[[Any], bool]) -> Any:
    file, name = split_class_path(path)
    if ".py:" in path:
        module = _import_file(file)
    else:
        module = importlib.import_module(path[: -len(name) - 1])
    members = dict(inspect.getmembers(module, is_wanted))
    check_known(what, [name], members, str(file))
    return members[name]


def _import_file(file: Path) -> ModuleType:
    module_name = f"{file.stem}_{digest(str(file.resolve()))}"
    if module_name not in sys.modules:
        spec = importlib.util.spec_from_file_location(module_name, file)
        assert spec is not None and spec.loader is not None
        sys.modules[module_name] = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(sys.modules[module_name])
        except Exception as error:
            del sys.modules[module_name]
            raise UserError(f"{file} does not import: {error!r}. Mend it.") from None
    FILE_MODULES.add(module_name)
    return sys.modules[module_name]


def instantiate(spec: Mapping[str, Any], where: str, *args: Any, kind: type = object) -> Any:
    """Build `{class_path, init_args}`, passing `args` first. The class must be of `kind`."""
    cls, settings = load_class(spec["class_path"], kind), spec.get("init_args") or {}
    signature = inspect.signature(cls)
    parameters = list(signature.parameters.values())[len(args) :]
    if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters):
        check_known("key", settings, [p.name for p in parameters], f"{where}.init_args")
    try:
        signature.bind(*args, **settings)
    except TypeError as error:
        raise UserError(f"{where}.init_args: {error}. Add it to the study.") from None
    hints = get_type_hints(cls.__init__)
    typed = {k: _typed(v, hints.get(k, Any), f"{where}.init_args.{k}") for k, v in settings.items()}
    return cls(*args, **typed)


def _typed(value: Any, hint: Any, key: str) -> Any:
    config = ConfigDict(arbitrary_types_allowed=True, allow_inf_nan=False)
    try:
        return TypeAdapter(tuple[hint], config=config).validate_python([value])[0]
    except ValidationError as error:
        raise UserError(f"The setting {key} is {value!r}. {error.errors()[0]['msg']}.") from None
