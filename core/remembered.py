"""The settings that a run folder remembers, and its `config.yaml`, which the user may edit.

nrd rewrites `config.yaml` only while it is as nrd wrote it. What later commands change is kept in
a record beside it, and an edit of the file wins over that.
"""

from dataclasses import asdict, dataclass
from functools import reduce
from itertools import takewhile
from operator import itemgetter
from os import PathLike
from pathlib import Path
from typing import Any

from . import migrations
from .code import Bundle, map_files, named_files
from .console import notice
from .files import Config, damaged, digest, read_json, write_json, write_text
from .runs import CONFIG, RECORD, STAMP, find_run
from .stamps import ABSENT, Stamp, differences
from .studies import CONFIGS, STUDY_FORMAT, defaults, layers_of, merge, resolve, to_yaml


@dataclass(frozen=True)
class Record:
    """As of the last command."""

    settings: Config
    """Unresolved, so that a `${...}` still follows the setting that it refers to."""
    stated: Config
    """What `config.yaml` said."""
    checksum: str
    """Of `config.yaml`, of the user's files that it extends, and of where their paths lead."""
    written_by_nrd: bool
    copies: dict[str, str]
    """The reference of each file that the settings named."""

    @staticmethod
    def read(run: Path) -> "Record | None":
        try:
            return Record(**read_json(run / RECORD)) if (run / RECORD).is_file() else None
        except TypeError as error:
            raise damaged(run / RECORD, error) from None


def read_study(path: Path) -> Config:
    """A file's settings over those that it `extends`. A run's come with all that it remembers."""
    config: Config = {}
    for file, layer in layers_of(path):
        config = merge(
            config | ({"study": None} if config else {}), migrations.migrated_study(layer)
        )
        if record := file.name == CONFIG and Record.read(file.parent):
            is_edited = record.checksum != _checksum(file)
            config = (
                _edited(record.stated, record.settings, config) if is_edited else record.settings
            )
    return config


def stored_study(source: str | PathLike) -> Config:
    """The resolved settings of a run folder or a shipped study."""
    run = find_run(source)
    return with_copies(resolve(merge(defaults(), read_study(run / CONFIG))), [run])


def with_copies(config: Config, runs: list[Path]) -> Config:
    """With each file that is gone replaced by the copy that one of `runs` has kept."""
    return map_files(config, lambda file: _at_hand(file, runs))


def _at_hand(file: Path, runs: list[Path]) -> Path:
    if file.exists() or not file.is_absolute():
        return file
    found = []
    for run in runs:
        record = Record.read(run)
        for name, copy in (record.copies if record else migrations.copies(run)).items():
            # The end of a path is all that stays the same on another machine.
            ends = zip(Path(name).parts[::-1], file.parts[::-1], strict=False)
            shared = list(takewhile(lambda pair: pair[0] == pair[1], ends))
            if shared and (run / copy).exists():
                found.append((len(shared), run.resolve() / copy))
    return max(found, key=itemgetter(0))[1] if found else file


def remember(run: Path, settings: Config, source: Path | None = None) -> None:
    """Store unresolved settings in a run, with a copy of each file that they name."""
    file, record, config = run / CONFIG, Record.read(run), resolve(settings)
    if record is None:
        _upgrade_stamps(run)
    copies = {}
    for name in named_files(config):
        if (found := _at_hand(name, [run, *filter(None, [source])])).is_file():
            (bundle := Bundle.of(found)).keep(run)
            copies[str(name)] = bundle.reference
    is_ours = not file.exists() or bool(
        record and record.written_by_nrd and record.checksum == _checksum(file)
    )
    if is_ours:
        write_text(file, to_yaml({"format": STUDY_FORMAT, **config}))
    elif changes := differences(resolve(merge(settings, read_study(file))), config):
        notice(f"{file} is yours, and stays as it is. The run remembers {', '.join(changes[:5])}.")
    write_json(
        run / RECORD, asdict(Record(settings, _stated(file), _checksum(file), is_ours, copies))
    )


def _upgrade_stamps(run: Path) -> None:
    """Now, since old stamps are read with the help of settings that are about to change."""
    folders = [file.parent for file in run.rglob(STAMP) if migrations.run_of(file.parent) == run]
    folders += [run / name for name in migrations.UNSTAMPED]
    for folder, stamp in [(folder, Stamp.read(folder)) for folder in folders]:
        if stamp:
            stamp.write(folder)


def _stated(file: Path) -> Config:
    return reduce(merge, (migrations.migrated_study(layer) for _, layer in layers_of(file)))


def _checksum(file: Path) -> str:
    own = [(path, layer) for path, layer in layers_of(file) if CONFIGS not in path.parents]
    return digest([(digest(path.read_bytes()), str(layer)) for path, layer in own])


def _edited(before: Any, remembered: Any, after: Any) -> Any:
    """`remembered`, with the changes that the user made from `before` to `after`."""
    if before == after:
        return remembered
    parts = before, remembered, after
    if not all(isinstance(part, dict) for part in parts):
        return after
    if before.get("class_path") != after.get("class_path"):
        return after
    keys = [*remembered, *after]
    merged = {key: _edited(*(part.get(key, ABSENT) for part in parts)) for key in keys}
    return {key: value for key, value in merged.items() if value is not ABSENT}
