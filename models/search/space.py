"""What a search may choose from."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np
from pydantic import Field

from ...core.errors import UserError, check_known, require
from ...core.settings import Positive
from ...datamodules.abstraction import Abstraction, Mirror
from ...datamodules.datamodule import load_split
from ...datamodules.leaks import find_leaks
from ...datamodules.store import EpisodeStore
from ...datamodules.symmetry import SURVEYED_ROWS, contradiction
from ..dynamics import Dynamics
from ..evaluation import RolloutSettings
from ..fit import Fit
from ..module import Window
from .greedy import Candidate

ONE_OF_SEVERAL = re.compile(r"[_./ ]([frm][lr]|[lr]|left|right)$", re.IGNORECASE)
SURVEYED_EPISODES = 200


@dataclass(frozen=True)
class AbstractSettings:
    """The section `abstract`.

    Args:
        need: The channels to predict well; by default those that the task cannot do without.
        groups: Named lists of channels that are added or dropped together.
        exclude: Channels that are no candidates.
        windows: The values of `model.window` to try.
        seeds: Fits of each candidate.
        steps: Of each fit.
        minutes: The search's time.
    """

    need: list[str]
    groups: dict[str, list[str]]
    exclude: list[str]
    windows: list[Window]
    seeds: Annotated[int, Field(gt=0, le=100)]
    steps: Annotated[int, Field(gt=0, le=10**6)]
    minutes: Positive


@dataclass(frozen=True)
class Space:
    """The abstractions that a search can try: the `kept` states with any of the `groups`."""

    own: Abstraction
    need: list[str]
    """The channels whose error is the score."""
    kept: list[str]
    """The state and the context of every candidate."""
    groups: dict[str, list[str]]
    labels: list[str]
    """The channels that join the context, where the others join the state."""
    mirror: Mirror | None
    symmetries: list[Mirror]
    warnings: list[str]

    def abstraction(self, candidate: Candidate) -> Abstraction:
        """The study's own, with the candidate's state and context."""
        chosen = (names for group, names in self.groups.items() if group in candidate.groups)
        channels = self.kept + [name for names in chosen for name in names]
        state = [name for name in channels if name not in self.labels]
        context = [name for name in channels if name in self.labels]
        return replace(
            self.own, state=state, context=context, mirror=self.mirror, symmetries=self.symmetries
        )

    @property
    def sizes(self) -> dict[str, int]:
        return {group: len(channels) for group, channels in self.groups.items()}

    @property
    def own_groups(self) -> frozenset[str]:
        """Those that the study's own abstraction draws on."""
        return frozenset(g for g, names in self.groups.items() if {*names} & {*self.own.readings})


def space_of(
    settings: AbstractSettings, own: Abstraction, store: EpisodeStore, required: list[str]
) -> Space:
    """The candidates among the recorded channels. Every one keeps the `required` ones."""
    own.check(store.channels)
    named = [name for channels in settings.groups.values() for name in channels]
    for key, names in ("need", settings.need), ("exclude", settings.exclude), ("groups", named):
        check_known("channel", names, store.channels, f"abstract.{key}")
    commands = [*own.action, *store.source.actions]
    for name in settings.need:
        require(name not in commands, f"abstract.need holds '{name}', a command. Name a state.")

    told = [name for name in required if name in own.context]
    need = settings.need or [name for name in required if name not in told] or own.state
    asked = [name for name in need if name not in own.recovered_channels]
    kept = list(dict.fromkeys([*required, *asked]))
    taken = {*kept, *commands, *own.recovered_channels, *settings.exclude}
    moving, labels = variation(store, [name for name in store.channels if name not in taken])
    labels += [name for name in own.context if name in moving]
    candidates = [name for name in store.channels if name in {*moving, *labels}]
    labels += told

    unvouched = [name for name in candidates if name not in {*own.readings, *named}]
    leaks = find_leaks(store, unvouched, own.state, own.action) if store.logged else {}
    warnings = [
        f"Warning: '{name}' gives away the future: it is made of later rows of '{source}'. It is "
        "left out. If a controller can know it at the time, name it in abstract.groups."
        for name, source in leaks.items()
    ]
    candidates = [name for name in candidates if name not in leaks]

    mirror, symmetries = own.mirror, own.symmetries
    pairs = [pair for each in own.mirrors for pair in each.of(candidates).swap]
    groups = grouped(candidates, settings.groups, pairs)
    everything = replace(own, state=[n for n in kept + candidates if n not in told], context=told)
    if own.mirrors and (
        found := contradiction(load_split(store, everything, "train", SURVEYED_ROWS))
    ):
        mirror, symmetries = None, []
        warnings.append(
            f"Warning: the search and its suggestion use no mirror images. {found} Extend "
            "abstraction.mirror to every candidate that has a side."
        )
    return Space(own, need, kept, groups, labels, mirror, symmetries, warnings)


def required_states(
    fit: Fit, rollout: RolloutSettings, build_tasks: Callable[[Dynamics], object]
) -> list[str]:
    """The channels that a rule, the baselines, the tolerances or a task cannot do without.

    `build_tasks` raises a `UserError` for a model that lacks a channel.
    """
    own, body = fit.settings.abstraction, rollout.rigid_body
    named = [*rollout.tolerances, *(own.recovered.needs if own.recovered else [])]
    if body:
        named += body.states

    def works_without(name: str) -> bool:
        try:
            state, context = ([n for n in role if n != name] for role in (own.state, own.context))
            smaller = replace(own, state=state, context=context)
            build_tasks(Dynamics(smaller, fit.store.rate, fit.settings.model.architecture))
        except UserError:
            return False
        return True

    return [name for name in own.state + own.context if name in named or not works_without(name)]


def variation(store: EpisodeStore, names: list[str]) -> tuple[list[str], list[str]]:
    """The channels that move in a training episode, and those that differ only between them."""
    if not names:
        return [], []
    entries = [entry for entry in store.select("train") if entry.rows]
    tables = (store.read_array(e, names) for e in entries[:: 1 + len(entries) // SURVEYED_EPISODES])
    low, high = np.stack([[table.min(0), table.max(0)] for table in tables], axis=1)
    moves, differs = (low < high).any(0), low.min(0) < high.max(0)
    return np.array(names)[moves].tolist(), np.array(names)[differs & ~moves].tolist()


def grouped(
    candidates: list[str], named: dict[str, list[str]], pairs: list[list[str]]
) -> dict[str, list[str]]:
    """By the given names, or else by what precedes a side or a corner. Pairs stay together."""
    group_of = {name: ONE_OF_SEVERAL.sub("", name) or name for name in candidates}
    group_of |= {name: group for group in named for name in named[group] if name in group_of}
    for first, second in (pair for pair in pairs if set(pair) <= group_of.keys()):
        old, new = group_of[second], group_of[first]
        group_of = {name: new if group == old else group for name, group in group_of.items()}
    return {
        group: [name for name in candidates if group_of[name] == group]
        for group in dict.fromkeys(group_of.values())
    }
