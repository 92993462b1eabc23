"""The types of a bag's messages, and their fields. Needs the rosbags extra."""

from functools import cache
from pathlib import Path
from typing import Any

from rosbags.interfaces import Connection, MessageDefinitionFormat, Nodetype
from rosbags.typesys import Stores, get_types_from_idl, get_types_from_msg, get_typestore
from rosbags.typesys.store import Typestore

from ...core.errors import UserError, require
from ...core.files import decode
from .records import Record, leaves

TIMES = ("builtin_interfaces/msg/Time", "builtin_interfaces/msg/Duration")
IDL_SEPARATOR = "=" * 80 + "\nIDL: "


def message_files(texts: list[str]) -> list[Path]:
    """The .msg files that `--messages` names."""
    files = []
    for path in (Path(text).expanduser().absolute() for text in texts):
        found = sorted(path.rglob("*.msg")) if path.is_dir() else [path]
        require(found and found[0].is_file(), f"--messages {path} names no .msg file.")
        files += found
    return files


def typestore_of(connection: Connection, files: list[Path]) -> Typestore:
    """The types of one topic, so that a faulty definition spoils no other."""
    definition = connection.msgdef
    if definition.format == MessageDefinitionFormat.NONE:  # as before ROS 2 Iron
        types: dict[str, Any] = {}
        _look_up(connection.msgtype, files, types)
    elif definition.format == MessageDefinitionFormat.MSG:
        types = get_types_from_msg(definition.data, connection.msgtype)
    else:
        first, *named = definition.data.split(IDL_SEPARATOR)
        texts = [part.partition("\n")[2] for part in named] or [first]
        types = {name: kind for text in texts for name, kind in get_types_from_idl(text).items()}
    store = get_typestore(Stores.EMPTY)
    store.register(types)
    return store


@cache
def _standard_types() -> dict[str, Any]:
    return get_typestore(Stores.ROS2_HUMBLE).fielddefs


def _look_up(name: str, files: list[Path], types: dict[str, Any]) -> None:
    """Add a type and those of its fields, from the user's files or else from ROS 2 Humble."""
    package, _, stem = name.split("/")
    named = [file for file in files if file.stem == stem]
    in_package = [file for file in named if package in file.parts]
    if name in _standard_types() and not in_package:
        types[name] = _standard_types()[name]
    elif named:
        file = (in_package or named)[0]
        types |= get_types_from_msg(decode(file.read_bytes(), file), name)
    else:
        raise UserError(f"the bag does not define {name}")
    for _, (node, detail) in types[name][1]:
        if node in (Nodetype.ARRAY, Nodetype.SEQUENCE):
            node, detail = detail[0]
        if node == Nodetype.NAME and detail not in types:
            _look_up(detail, files, types)


def record_of(message: Any, types: Typestore) -> Record:
    def fields(value: Any) -> list[tuple[str, Any]] | None:
        if not hasattr(value, "__msgtype__"):
            return None
        if value.__msgtype__ in TIMES:
            return [(" (s)", value.sec + value.nanosec / 1e9)]
        names = (name for name, _ in types.fielddefs[value.__msgtype__][1])
        return [(f".{name}", getattr(value, name)) for name in names]

    return dict(leaves(message, fields))
