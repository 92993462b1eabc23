"""Logs in, an episode store out."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ...core.console import progress
from ...core.errors import require
from ..store import EpisodeStore
from .audit import check_roles, lack_of_excitation
from .channels import share_channels
from .choice import Choice
from .clocks import set_clocks
from .filters import Filter
from .instances import separate_instances
from .log import Log, read_log
from .names import key
from .notes import Notes
from .options import EpisodeOptions, ReadOptions, RoleOptions
from .overlap import check_overlap
from .quaternions import add_euler_angles, mend_signs
from .rates import choose_rate, too_fast
from .roles import Roles
from .runs import Run, Source, cut_runs
from .scales import check_radians, check_scales
from .segments import Cutter, Segment
from .selection import select
from .splits import complete_splits
from .writing import Writer


@dataclass(frozen=True)
class Importer:
    """One import. Columns wait in `scratch`, and `notes` gathers what was assumed or mended."""

    roles: RoleOptions
    reading: ReadOptions
    episodes: EpisodeOptions
    scratch: Path
    notes: Notes

    def write(self, logs: Sequence[str], folder: Path) -> tuple[EpisodeStore, Roles]:
        """Write the episodes of the LOG arguments to `folder`. The caller saves the index."""
        options, notes = self.episodes, self.notes
        filters = [Filter.parse(text) for text in options.keep]
        runs, roles = self._read_runs(logs, filters)
        rate, fast_enough = choose_rate(runs, roles, self.reading.rate, notes)
        averaged = too_fast(fast_enough, roles, rate, notes)
        cutter = Cutter(roles, rate, filters, options.max_gap, 1 if averaged else 0, notes)
        segments = [segment for run in fast_enough for segment in cutter.segments(run)]
        used = _used_runs(segments, runs, notes)
        segments = complete_splits(segments, notes)
        check_overlap(segments, roles, rate, notes)

        store = EpisodeStore(folder, rate, share_channels(used, roles, self.roles.drop, notes))
        Writer(store, roles, options, averaged, notes).write(segments)
        store.source.actions, store.source.accepted = roles.action, roles.accepted
        store.source.feedthrough = options.feedthrough
        store.source.controls = dict(_controls(store, roles.action)) if roles.action else {}
        check_scales(store, roles)
        check_radians(store, roles, used)
        check_roles(store, roles.measured, roles.action, control=False)
        _note_doubts(store, roles, notes)
        return store, roles

    def _read_runs(self, logs: Sequence[str], filters: list[Filter]) -> tuple[list[Run], Roles]:
        asked, options, notes = self.roles, self.episodes, self.notes
        named = {"train": logs, "validation": options.validation, "test": options.test}
        # With columns of their own, the test rows may be the training rows too.
        apart = select({"test": named.pop("test")}) if options.test_columns else []
        selections = [(each, list[str]()) for each in select(named)]
        selections += [(each, options.test_columns) for each in apart]
        needed = [
            *(asked.state + asked.action + asked.pose + asked.angles + asked.degrees),
            *(asked.quaternion + asked.bits + asked.mirror + asked.accept + options.test_columns),
            *(condition.column for condition in filters),
            *filter(None, [options.run]),
        ]
        choice, roles = Choice(needed, asked.drop), None
        runs: list[Run] = []
        with progress("Reading logs", len(selections)) as advance:
            for each, elsewhere in selections:
                log = read_log(each.path, each.name, self.scratch, self.reading, notes, choice)
                _check_one_run(log, asked)
                clocks = set_clocks(log, self.reading, notes)
                euler = [a for text in asked.quaternion for a in add_euler_angles(log, text, notes)]
                roles = roles or Roles.from_log(asked, log, euler)
                channels = roles.bind(log, elsewhere)
                separate_instances(log, clocks, channels.values(), filters, notes)
                own = list(cut_runs(Source(log, clocks, channels), each, options.run, notes))
                mend_signs(log, own, notes)
                runs += own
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


def _used_runs(segments: list[Segment], runs: list[Run], notes: Notes) -> list[Run]:
    """The runs that have a segment. Each split that was named must keep one."""
    used = dict.fromkeys(segment.run for segment in segments)
    for split in dict.fromkeys(run.split for run in runs):
        require(
            any(run.split == split for run in used),
            f"No stretch of the {split} logs has all channels for long enough. Check --keep, "
            "--max-gap, --rate and that the clocks agree.\n" + "\n".join(notes.lines()),
        )
    for run in (run for run in runs if run not in used):
        notes.add("WARNING: nothing is left of", run.name)
    return list(used)


def _ranges(store: EpisodeStore, names: list[str]) -> Iterator[tuple[float, float, float]]:
    """Each channel's least and greatest value and largest step, in training."""
    extremes = []
    for episode in store.select("train"):
        array = store.read_array(episode, names)
        extremes.append(
            [-array.min(0), array.max(0), abs(np.diff(array, axis=0)).max(0, initial=0)]
        )
    for negated_low, high, step in np.max(extremes, axis=0).T.tolist():
        yield -negated_low, high, step


def _controls(store: EpisodeStore, actions: list[str]) -> Iterator[tuple[str, dict[str, float]]]:
    """Each action's limits, beyond which the model has seen nothing. `rate` is per second."""
    for name, (low, high, step) in zip(actions, _ranges(store, actions), strict=True):
        yield name, {"low": low, "high": high, "rate": step * store.rate}


def _note_doubts(store: EpisodeStore, roles: Roles, notes: Notes) -> None:
    names = roles.measured + roles.action
    negated = set(roles.mirror.negate) - set(roles.pose) if roles.mirror else set()
    for name, (low, high, _) in zip(names, _ranges(store, names), strict=True):
        notes.add("WARNING: never varies in training", name, low == high)
        is_one_sided = name in negated and low * high >= 0
        notes.add("WARNING: is mirrored, but never changes sign", name, is_one_sided)
    if problem := lack_of_excitation(store, roles.measured, roles.action):
        notes.add("WARNING: no controller can be made from these logs", problem)
