"""Logs in, an episode store out."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from ...core.console import progress
from ...core.errors import require
from ..store import EpisodeStore
from .angles import add_euler_angles
from .channels import share_channels
from .clocks import TimeOptions, set_clocks
from .delimited import TextOptions
from .filters import Filter
from .log import Log, read_log
from .names import key
from .notes import Notes
from .roles import RoleOptions, Roles
from .runs import Run, Source, cut_runs
from .segments import choose_rate, find_segments
from .selection import select
from .splits import complete_splits
from .writing import Writer


@dataclass(frozen=True)
class ImportOptions:
    logs: Mapping[str, Sequence[str]]
    """The LOG arguments of each split."""
    roles: RoleOptions
    text: TextOptions = field(default_factory=TextOptions)
    time: TimeOptions = field(default_factory=TimeOptions)
    quaternions: Sequence[str] = ()
    filters: Sequence[Filter] = ()
    drop: Sequence[str] = ()
    run_column: str | None = None
    max_gap: float | None = None
    interpolate_actions: bool = False


def import_logs(
    options: ImportOptions, folder: Path, scratch: Path, notes: Notes
) -> tuple[EpisodeStore, Roles]:
    """Write the episodes to `folder`. The caller saves the index."""
    runs, roles = _read_runs(options, scratch, notes)
    rate = choose_rate(runs, roles, options.time.rate, notes)
    segments = [
        segment
        for run in runs
        for segment in find_segments(run, roles, rate, options.filters, options.max_gap, notes)
    ]
    usable = dict.fromkeys(segment.run for segment in segments)
    for split in dict.fromkeys(run.split for run in runs):
        require(
            any(run.split == split for run in usable),
            f"No stretch of the {split} logs has all channels for long enough. Check --keep, "
            "--max-gap, --rate and that the clocks agree.\n" + "\n".join(notes.lines()),
        )
    for run in (run for run in runs if run not in usable):
        notes.add("WARNING: nothing is left of", run.name)
    store = EpisodeStore(folder, rate, share_channels(list(usable), roles, options.drop, notes))
    writer = Writer(store, roles, options.interpolate_actions, scratch, notes)
    writer.write(complete_splits(segments, notes))
    store.source.actions = roles.action
    store.source.controls = dict(_controls(store, roles.action))
    _note_doubts(store, roles, notes)
    return store, roles


def _read_runs(options: ImportOptions, scratch: Path, notes: Notes) -> tuple[list[Run], Roles]:
    selections, roles = select(options.logs), None
    runs: list[Run] = []
    with progress("Reading logs", len(selections)) as advance:
        for selection in selections:
            log = read_log(selection.path, selection.name, scratch, options.text, notes)
            _check_one_run(log, options.roles)
            clocks = set_clocks(log, options.time, notes)
            euler = [a for text in options.quaternions for a in add_euler_angles(log, text, notes)]
            roles = roles or Roles.from_log(options.roles, log, euler)
            runs += cut_runs(
                Source(log, clocks, roles.bind(log)), selection, options.run_column, notes
            )
            advance()
    assert roles is not None
    return runs, roles


def _check_one_run(log: Log, roles: RoleOptions) -> None:
    wanted = {key(name) for name in [*roles.state, *roles.action]}
    whole = [t for t in log.tables if wanted <= {key(column.name) for column in t.columns}]
    require(
        len(whole) < 2,
        f"{log.name} holds {len(whole)} files that are each a whole log, and a folder is one run. "
        f"Name the files instead, as in {log.name}/*.csv",
    )


def _ranges(store: EpisodeStore, names: list[str]) -> Iterator[tuple[float, float, float]]:
    """Each channel's least and greatest value and largest step, in training."""
    extremes = []
    for episode in store.select("train"):
        array = store.read_array(episode, names)
        extremes.append([-array.min(0), array.max(0), abs(np.diff(array, axis=0)).max(0)])
    for negated_low, high, step in np.max(extremes, axis=0).T.tolist():
        yield -negated_low, high, step


def _controls(store: EpisodeStore, actions: list[str]) -> Iterator[tuple[str, dict[str, Any]]]:
    """The model has seen nothing beyond these. `rate` is per second."""
    for name, (low, high, step) in zip(actions, _ranges(store, actions), strict=True):
        yield name, {"low": low, "high": high, "rate": step * store.rate}


def _note_doubts(store: EpisodeStore, roles: Roles, notes: Notes) -> None:
    names = roles.measured + roles.action
    negated = set(roles.mirror.negate) - set(roles.pose) if roles.mirror else set()
    for name, (low, high, _) in zip(names, _ranges(store, names), strict=True):
        notes.add("WARNING: never varies in training", name, low == high)
        notes.add(
            "WARNING: is mirrored, but never changes sign",
            name,
            name in negated and low * high >= 0,
        )
    first_with = {episode.checksum: episode for episode in reversed(store.select())}
    for episode in store.select():
        if (twin := first_with[episode.checksum]).split != episode.split:
            notes.add("WARNING: the same data is in two splits", f"{twin.id} and {episode.id}")
