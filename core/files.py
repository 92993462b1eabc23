"""Files that appear whole or not at all, and that say which format they have."""

import hashlib
import json
import math
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any, BinaryIO

import charset_normalizer

from .errors import UserError, require

FORMAT = 1
PARTIAL_SUFFIX = ".partial"
UNKNOWN = "<not at hand>"
"""The checksum of what is not at hand. It matches any other."""
ENCODINGS = ["utf_8", "utf_16", "cp1252"]

Config = dict[str, Any]
"""Settings as plain data."""


@contextmanager
def atomic_write(path: Path) -> Iterator[BinaryIO]:
    """Write beside `path` and rename, so that a kill or a full disk leaves the old file intact."""
    path.parent.mkdir(parents=True, exist_ok=True)
    aside = path.with_name(f".{path.name}{PARTIAL_SUFFIX}")
    try:
        with aside.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        aside.replace(path)
    except OSError as error:
        error.filename = str(path)
        raise
    finally:
        aside.unlink(missing_ok=True)


def write_bytes(path: Path, content: bytes | memoryview) -> None:
    with atomic_write(path) as file:
        file.write(content)


def share(source: Path, path: Path) -> None:
    """Give `path` the content of `source`, at no cost where the disk has hard links.

    That is safe, since every file here is replaced and none is rewritten.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        path.hardlink_to(source)
    except OSError:
        write_bytes(path, source.read_bytes())


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode())


def write_json(path: Path, content: Mapping[str, Any]) -> None:
    write_text(path, json.dumps({"format": FORMAT, **content}, indent=1, allow_nan=False) + "\n")


def plain(value: Any) -> Any:
    """Ready for JSON: arrays as lists, six digits, and null for what is not finite."""
    if hasattr(value, "tolist"):
        return plain(value.tolist())
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, float):
        return float(f"{value:.6g}") if math.isfinite(value) else None
    return value


def as_config(settings: Mapping[str, Any]) -> Config:
    """Settings as JSON holds them, with each dataclass as a mapping."""
    return json.loads(json.dumps(settings, default=asdict))


def decode(content: bytes, path: Path | str) -> str:
    """The text of a user's file, as editors and spreadsheets save it."""
    match = charset_normalizer.from_bytes(content, cp_isolation=ENCODINGS, threshold=1.0).best()
    require(match is not None, f"{path} is not text. Save it as UTF-8.")
    return str(match)


def read_json(path: Path, newest: int = FORMAT) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes())
    except ValueError as error:
        raise damaged(path, error) from None
    check_format(content.get("format") if isinstance(content, dict) else None, path, newest)
    del content["format"]
    return content


def check_format(version: object, path: Path, newest: int = FORMAT) -> None:
    if not isinstance(version, int):
        raise UserError(f"{path} has no format version, so nrd did not write it. Check the path.")
    if version > newest:
        raise UserError(
            f"{path} has format {version}, and this nrd reads up to format {newest}. Upgrade nrd."
        )


def damaged(path: Path, cause: object) -> UserError:
    reason = str(cause).strip().partition("\n")[0]
    return UserError(
        f"Cannot read {path}: {reason}. Restore it from a copy, or move its folder aside "
        "so that nrd makes it again."
    )


def digest(content: Any) -> str:
    """A short fingerprint of bytes or of plain data."""
    if not isinstance(content, bytes):
        content = json.dumps(content, sort_keys=True).encode()
    return hashlib.sha256(content).hexdigest()[:16]
