"""A result's stamp: what it was made from, and how far it has come."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from . import migrations
from .code import REFERENCE, Bundle, map_files
from .errors import require
from .files import UNKNOWN, Config, damaged, read_json, write_json
from .runs import STAMP, command_for
from .trust import original_of, require_trust

STAMP_FORMAT = 2
ABSENT: Any = object()
STORED_FIELDS = ("settings", "needs", "complete", "seconds", "command")


@dataclass
class Stamp:
    """The `stage.json` in a result's folder."""

    settings: Config
    """With the user's files named by reference."""
    needs: dict[str, str | None]
    """The checksum of each result that it builds on."""
    complete: bool = False
    seconds: float = 0.0
    command: str = ""
    """The last one that worked on it."""
    bundles: list[Bundle] = field(default_factory=list, compare=False)
    """The user's files that `write` has yet to copy into the folder."""

    @staticmethod
    def read(folder: Path) -> "Stamp | None":
        """The stamp in `folder`, whichever release wrote it."""
        file = folder / STAMP
        content = read_json(file, STAMP_FORMAT) if file.is_file() else None
        try:
            content = migrations.migrated_stamp(folder, content)
            return None if content is None else Stamp(**content)
        except (KeyError, TypeError) as error:
            raise damaged(file, f"bad or missing field {error}") from None

    def write(self, folder: Path) -> None:
        """Write it, with its copies. No kill leaves a complete one without them, or them alone."""
        content = {"format": STAMP_FORMAT} | {name: getattr(self, name) for name in STORED_FIELDS}
        if not self.complete:
            write_json(folder / STAMP, content)
        for bundle in self.bundles:
            bundle.keep(folder)
        if self.complete:
            write_json(folder / STAMP, content)


@dataclass(frozen=True)
class Stored:
    """A finished result, as a loader sees it."""

    folder: Path
    stamp: Stamp

    @classmethod
    def open(cls, folder: Path, command: str = "run") -> "Stored":
        """`command` is the one that makes the result, for the message if there is none."""
        stamp, run = Stamp.read(folder), migrations.run_of(folder)
        advice = f"Run `{command_for(command, run)}`"
        require(stamp, f"{run} has no {folder.relative_to(run)}. {advice}.")
        assert stamp is not None
        require(stamp.complete, f"{folder} is unfinished. {advice} to finish it.")
        return cls(folder, stamp)

    @property
    def run(self) -> Path:
        return migrations.run_of(self.folder)

    def settings(self, key: str, trust: bool = False) -> Any:
        """One of the settings that made it, naming the files as they were then.

        Code that this user has never run is refused, unless `trust` is set.
        """
        located = map_files(_without_versions(self.stamp.settings.get(key)), self._locate)
        require_trust({key: located}, self.folder, trust)
        return located

    def _locate(self, file: Path) -> Path:
        match = REFERENCE.match(file.as_posix())
        if not match:
            return file
        at_hand = {bundle.checksum: bundle.file for bundle in self.stamp.bundles}
        # An unchanged original is better than the copy: it may read files that lie beside it.
        return at_hand.get(match[1]) or original_of(match[1]) or self.folder.resolve() / file


def differences(old: Any, new: Any, key: str = "") -> list[str]:
    """The dotted names of the settings that differ between two stamps.

    A setting of ours that one of them lacks counts as null or empty. So a new setting outdates no
    stored result for as long as it is not used. A class's own argument may have any default.
    """
    if UNKNOWN in (old, new):
        return []
    parts = key.split(".")
    if isinstance(old, dict | None) and isinstance(new, dict | None):
        old, new, prefix = old or {}, new or {}, f"{key}." if key else ""
        are_arguments = "init_args" in parts or "conditions" in parts[:-1]
        lacking = ABSENT if are_arguments and "code_version" not in old | new else None
        names = sorted(old.keys() | new.keys())
        pairs = {name: (old.get(name, lacking), new.get(name, lacking)) for name in names}
        return [d for n, pair in pairs.items() for d in differences(*pair, f"{prefix}{n}")]
    if isinstance(old, list | None) and isinstance(new, list | None):
        old, new = old or [], new or []
        if len(old) != len(new):
            return [key]
        pairs_in_order = zip(old, new, strict=True)
        return list(dict.fromkeys(d for a, b in pairs_in_order for d in differences(a, b, key)))
    references = [
        REFERENCE.match(value) if isinstance(value, str) else None for value in (old, new)
    ]
    if references[0] and references[1]:  # a file counts by its content, whatever its name
        (_, _, old_name), (file, _, new_name) = old.partition(":"), new.partition(":")
        if references[0][1] != references[1][1]:
            return [f"{key} ({Path(file).name} or a file that it uses)"]
        old, new = old_name, new_name
    return [] if old == new else [key]


def _without_versions(settings: Any) -> Any:
    if isinstance(settings, dict):
        return {k: _without_versions(v) for k, v in settings.items() if k != "code_version"}
    return list(map(_without_versions, settings)) if isinstance(settings, list) else settings
