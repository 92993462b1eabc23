"""Classes that a study names by `class_path`."""

import importlib
import importlib.util
import inspect
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from types import ModuleType
from typing import Any, get_type_hints

from .code import Bundle, split_class_path
from .errors import UserError, check_known, require
from .files import digest
from .settings import parse_value

FILE_MODULES: set[str] = set()
"""The names in `sys.modules` of those that a `file.py:Class` has loaded."""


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
    return _load(path, "function", callable)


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
    """Import a user's file so that it reaches its neighbours by a plain or a relative import."""
    bundle = Bundle.of(file := file.resolve())
    package = ModuleType(f"user_{digest([str(file), bundle.checksum])}")
    package.__path__ = [str(file.parent)]
    name = f"{package.__name__}.{file.stem}"
    if name in sys.modules:
        return sys.modules[name]
    # Another file's neighbours, or older versions of these, may have the same plain names.
    neighbours = {Path(path).parts[0].removesuffix(".py") for path in bundle.contents}
    for plain in [each for each in FILE_MODULES if each.partition(".")[0] in neighbours]:
        FILE_MODULES.remove(plain)
        sys.modules.pop(plain, None)
    before, writes_bytecode = set(sys.modules), sys.dont_write_bytecode
    sys.modules[package.__name__], sys.dont_write_bytecode = package, True
    sys.path.insert(0, str(file.parent))
    try:
        importlib.invalidate_caches()
        return importlib.import_module(name)
    except Exception as error:
        raise UserError(f"{file} does not import: {error!r}. Mend it.") from None
    finally:
        sys.path.append(sys.path.pop(sys.path.index(str(file.parent))))  # for imports in functions
        sys.dont_write_bytecode = writes_bytecode
        ours = {package.__name__, *neighbours}
        FILE_MODULES.update(m for m in set(sys.modules) - before if m.partition(".")[0] in ours)


def instantiate(spec: Mapping[str, Any], where: str, *args: Any, kind: type = object) -> Any:
    """Build `{class_path, init_args}`, passing `args` first. The class must be of `kind`."""
    cls = load_class(spec["class_path"], kind)
    return cls(*args, **checked_arguments(cls, spec.get("init_args") or {}, where, len(args)))


def checked_arguments(cls: type, given: Mapping[str, Any], where: str, skipped: int) -> dict:
    """`given`, with the types that the class takes after its first `skipped` arguments.

    One that takes `**arguments` is held to what its parents take, if they take any.
    """
    known: set[str] = set()
    hints: dict[str, Any] = {}
    inits = [vars(each)["__init__"] for each in cls.__mro__[:-1] if "__init__" in vars(each)]
    takes_any = False
    for init in inits:
        own = list(inspect.signature(init).parameters.values())[1 + skipped :]
        own = [each for each in own if each.kind is not each.POSITIONAL_ONLY]
        if takes_any and not own:
            break
        takes_any = any(each.kind is each.VAR_KEYWORD for each in own)
        for each in (p for p in own if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)):
            is_needed = each.default is each.empty and init is inits[0]  # a child may give it
            require(
                each.name in given or not is_needed,
                f"{where}.init_args lacks '{each.name}'. Add it.",
            )
            known.add(each.name)
        hints = get_type_hints(init, include_extras=True) | hints
        if not takes_any:
            break
    if not takes_any:
        check_known("key", given, known, f"{where}.init_args")
    prefix = f"{where}.init_args."
    return {key: parse_value(hints.get(key, Any), v, prefix + key) for key, v in given.items()}
