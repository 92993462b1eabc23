"""What a user may say about log files. Everything else is found from the files."""

import math
from dataclasses import dataclass, field
from fnmatch import fnmatch
from pathlib import Path
from typing import Literal

from ...core.errors import UserError, require

SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " "}


@dataclass(frozen=True)
class ReadOptions:
    """How to read log files and their time. Each field is an option of `nrd import`."""

    time: list[str] = field(default_factory=list)
    """The time column, or `none` (default: found by its name; in a bag, the time of receipt)."""
    time_unit: Literal["s", "ms", "us", "ns"] | None = None
    """What the time column counts, if the log leaves it open."""
    rate: float | None = None
    """In Hz: the rate of the dataset, and of rows without a time."""
    clock_offset: list[str] = field(default_factory=list)
    """FILE=SECONDS or TOPIC=SECONDS: what to add to the times of a file or topic."""
    columns: list[str] = field(default_factory=list)
    """[FILE=]A,B: names for the columns of a file without a header."""
    separator: str | None = None
    """One character, `tab` or `space` (default: found from the file)."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark (default: found from the file)."""
    messages: list[str] = field(default_factory=list)
    """A .msg file or a folder of them, for a bag that does not define its message types."""

    def __post_init__(self) -> None:
        require(
            self.rate is None or 0 < self.rate < math.inf,
            f"--rate is {self.rate}. Give a number above 0.",
        )
        mark = self.separator_mark
        require(
            mark is None or (len(mark) == 1 and mark.isascii() and mark not in '"\r\n\0'),
            f"--separator is {mark!r}. Give one ASCII character, `tab` or `space`.",
        )
        self.offsets()

    @property
    def separator_mark(self) -> str | None:
        return SEPARATOR_NAMES.get(self.separator or "", self.separator)

    @property
    def time_columns(self) -> list[str]:
        return [name for text in self.time for name in _listed(text)]

    def offsets(self) -> dict[str, float]:
        """The seconds of each `--clock-offset`, by file or topic."""
        offsets = {}
        for text in self.clock_offset:
            name, _, seconds = text.rpartition("=")
            try:
                offsets[name] = float(seconds)
            except ValueError:
                offsets[name] = math.nan
            if not name or not math.isfinite(offsets[name]):
                raise UserError(f"Cannot read --clock-offset {text}. Write it as in odom=1.5.")
        return offsets

    def names_for(self, path: Path) -> list[str] | None:
        """The names that `--columns` gives to this file's columns."""
        given = {file or "*": names for file, _, names in (t.rpartition("=") for t in self.columns)}
        for pattern in sorted(given, key=lambda pattern: pattern == "*"):
            if any(fnmatch(name.lower(), pattern.lower()) for name in (path.name, path.stem)):
                return _listed(given[pattern])
        return None


def _listed(text: str) -> list[str]:
    return [name.strip() for name in text.split(",") if name.strip()]
