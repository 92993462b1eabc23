"""What a user may say about logs. Everything else is found from the files."""

# ruff: noqa: RUF009  (`one`, `several` and `names` return a dataclass field)

import math
from argparse import ArgumentTypeError
from dataclasses import dataclass, field
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

from ...core.errors import UserError, require

SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " "}


def listed(text: str) -> list[str]:
    return [name.strip() for name in text.split(",") if name.strip()]


def positive(text: str) -> float:
    if not 0 < float(text) < math.inf:
        raise ArgumentTypeError(f"{text} is not above 0")
    return float(text)


def seconds(text: str) -> list[float]:
    return [positive(part) for part in listed(text)]


def one(metavar: str, help: str, **more: Any) -> Any:
    """A field that is an option of `nrd import`. The arguments are those of argparse."""
    return field(default=None, metadata={"metavar": metavar, "help": help, **more})


def several(metavar: str, help: str, **more: Any) -> Any:
    """An option that may be repeated."""
    metadata = {"metavar": metavar, "help": help, "action": "append", "default": [], **more}
    return field(default_factory=list, metadata=metadata)


def names(metavar: str, help: str, **more: Any) -> Any:
    """An option that takes a list with commas, and may be repeated."""
    return several(metavar, help, **{"action": "extend", "type": listed, **more})


def pairs(texts: list[str], option: str, example: str) -> dict[str, float]:
    """The numbers of an option that is written NAME=NUMBER."""
    numbers = {}
    for text in texts:
        name, _, number = text.rpartition("=")
        try:
            numbers[name] = float(number)
        except ValueError:
            numbers[name] = math.nan
        if not name or not math.isfinite(numbers[name]):
            raise UserError(f"Cannot read {option} {text}. Write it as in {example}.")
    return numbers


@dataclass(frozen=True)
class ReadOptions:
    """How to read log files and their time."""

    time: list[str] = names("COLUMN", "the time column, or `none` (default: found by its name)")
    time_unit: str | None = one(
        "UNIT", "s, ms, us or ns, if the log leaves it open", choices=["s", "ms", "us", "ns"]
    )
    rate: float | None = one("HZ", "of the dataset, and of rows without a time", type=positive)
    clock_offset: list[str] = several("TOPIC=SECONDS", "what to add to a file's or topic's times")
    columns: list[str] = several("[FILE=]A,B", "names for a file without a header")
    separator: str | None = one("MARK", "one character, `tab` or `space` (default: found)")
    decimal: str | None = one("MARK", ". or , (default: found)", choices=[".", ","])
    messages: list[str] = several("PATH", ".msg files, for a bag that does not define its types")

    def __post_init__(self) -> None:
        mark = self.separator_mark
        require(
            mark is None or (len(mark) == 1 and mark.isascii() and mark not in '"\r\n\0'),
            f"--separator is {mark!r}. Give one ASCII character, `tab` or `space`.",
        )
        self.offsets()

    @property
    def separator_mark(self) -> str | None:
        return SEPARATOR_NAMES.get(self.separator or "", self.separator)

    def offsets(self) -> dict[str, float]:
        """The seconds of each `--clock-offset`, by file or topic."""
        return pairs(self.clock_offset, "--clock-offset", "odom=1.5")

    def names_for(self, path: Path) -> list[str] | None:
        """The names that `--columns` gives to this file's columns."""
        given = {file or "*": names for file, _, names in (t.rpartition("=") for t in self.columns)}
        for pattern in sorted(given, key=lambda pattern: pattern == "*"):
            if any(fnmatch(name.lower(), pattern.lower()) for name in (path.name, path.stem)):
                return listed(given[pattern])
        return None


@dataclass(frozen=True)
class RoleOptions:
    """What the columns are. NAME=COLUMN renames one, and a list stands for its items."""

    state: list[str] = names("A,B", "the channels to predict", required=True)
    action: list[str] = names("C,D", "the commands, if there are any")
    pose: list[str] = names(
        "X,Y,YAW", "or X,Y,Z,QW,QX,QY,QZ; summed from the state if that matches"
    )
    differences: list[str] = names("A,B", "states to learn by their rates, as a stage's position")
    angles: list[str] = names("E,F", "channels that wrap")
    degrees: list[str] = names("E,F", "angles in degrees, if their names do not say so")
    quaternion: list[str] = several("[NAME=]X,Y,Z,W", "adds roll, pitch and yaw, or NAME_roll, ...")
    bits: list[str] = names("A=16", "integers that wrap, or that are signed and were read unsigned")
    mirror: list[str] = names("A,LEFT:RIGHT", "a symmetry: channels to negate, and pairs to swap")
    accept: list[str] = names("A,B", "channels that are right as logged, whatever they look like")
    drop: list[str] = names("G,H*", "columns not to keep, unless they have a role")

    def __post_init__(self) -> None:
        require(self.state, "--state needs a column.")
        require(not (self.pose and self.differences), "Give --pose or --differences, not both.")


@dataclass(frozen=True)
class EpisodeOptions:
    """Which rows make the episodes."""

    validation: list[str] = several(
        "LOG", "leaves training (default: 15%% of the data)", nargs="+", action="extend"
    )
    test: list[str] = several("LOG", "likewise", nargs="+", action="extend")
    test_columns: list[str] = names("A=COLUMN", "where the test logs hold a channel, if elsewhere")
    keep: list[str] = several("CONDITION", "the rows to keep, such as 'pz>0.3'")
    run: str | None = one("COLUMN", "a column that changes with each run")
    max_gap: float | None = one("SECONDS", "longer pauses cut (default: 5 steps)", type=positive)
    interpolate_actions: bool = field(
        default=False, metadata={"help": "instead of holding them", "action": "store_true"}
    )
    feedthrough: bool = field(
        default=False,
        metadata={
            "help": "an action already shows in the state of its row",
            "action": "store_true",
        },
    )

    def __post_init__(self) -> None:
        require(self.test or not self.test_columns, "--test-columns needs the logs, under --test.")
        require(all("=" in text for text in self.test_columns), "Write --test-columns as y=yVal.")


@dataclass(frozen=True)
class StudyOptions:
    """How the model is judged."""

    horizon: list[float] = names("SECONDS", "how far ahead to test (default: 1)", type=seconds)
    tolerance: list[str] = names("A=0.1", "the largest RMSE of a channel that you would trust")


OPTION_GROUPS = (RoleOptions, ReadOptions, EpisodeOptions, StudyOptions)
