"""Records open-loop episodes in a simulator."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Annotated, NamedTuple

import numpy as np
from pydantic import Field

from ..core.console import notice, progress
from ..core.errors import UserError, require
from ..core.seeds import derive_seed
from ..core.settings import Names, Seed
from ..datamodules.grids import Grids
from ..datamodules.store import Columns, Episode, EpisodeStore
from .manoeuvres import Families, Manoeuvres
from .pool import Pool, run_jobs
from .process import HUNG, LARGEST_OUTPUT
from .scene import Scene, changed_version
from .simulator import EpisodeEnded, EpisodeFailed, Simulator

SCENE_LOG = "scene.log"
MOST_ROWS = 1_000_000  # of an episode, which is held in memory
GOLDEN_RATIO = (5**0.5 - 1) / 2

Recording = tuple[Episode, Columns]


def split_of(index: int) -> str:
    """12% validation and 12% test, spread evenly over every family and every size of dataset."""
    position = index * GOLDEN_RATIO % 1
    if 0.55 <= position < 0.67:
        return "validation"
    return "test" if 0.18 <= position < 0.30 else "train"


def plan_episodes(count: int, condition: str, seed: int, manoeuvres: Manoeuvres) -> list[Episode]:
    return [
        Episode(
            id=f"{condition}-{index:05d}",
            split=split_of(index),
            condition=condition,
            family=manoeuvres.family(index),
            seed=derive_seed("dataset", seed, condition, index),
        )
        for index in range(count)
    ]


def as_columns(rows: Sequence[Mapping[str, float]], channels: Sequence[str]) -> Columns:
    return {name: np.array([row[name] for row in rows], dtype=np.float32) for name in channels}


@dataclass(frozen=True)
class Recorder:
    """Drives a simulator through an episode's manoeuvre."""

    manoeuvres: Manoeuvres
    seconds: float
    rate: float

    def __post_init__(self) -> None:
        require(
            1 <= round(self.seconds * self.rate) <= MOST_ROWS,
            f"An episode of {self.seconds:g} s at {self.rate:g} Hz must have 1 to {MOST_ROWS:,} "
            "steps. Change collect.seconds or rate.",
        )

    def __call__(
        self, simulator: Simulator, episode: Episode, seed: int | None = None
    ) -> Recording:
        """`seed` is that of the commands, where it is not to be the episode's own."""
        scene, seed = simulator.describe(), episode.seed if seed is None else seed
        count = round(self.seconds * self.rate) + 1
        commands = self.manoeuvres.commands(episode.family, seed, count, self.rate, scene.actions)
        rows = []
        try:
            rows.append(simulator.reset(episode.seed))
            for row in range(count - 1):
                action = {name: values[row] for name, values in commands.items()}
                rows.append(simulator.step(action, 1 / self.rate))
        except EpisodeEnded:
            pass
        except EpisodeFailed as failure:
            episode = replace(episode, failure=str(failure))
            if failure.readings:
                rows.append(failure.readings)
        applied = {name: values[: len(rows)] for name, values in commands.items()}
        return episode, as_columns(rows, list(scene.channels)) | applied


@dataclass(frozen=True)
class CollectSettings:
    """A study's `collect` section."""

    episodes: Annotated[int, Field(ge=3, le=100_000)]  # at least one for each split
    seconds: Annotated[float, Field(gt=0, le=100_000)]
    seed: Seed
    conditions: Names
    manoeuvres: Manoeuvres
    training_families: Families | None = None
    """Further families, which give no test episode and no reference."""

    def __post_init__(self) -> None:
        for name in sorted(self.manoeuvres.families.keys() & (self.training_families or {})):
            raise UserError(
                f"collect.training_families.{name} is also in collect.manoeuvres. Rename one."
            )

    @property
    def training_manoeuvres(self) -> Manoeuvres:
        """The training families, with the bands and limits of the others."""
        return replace(self.manoeuvres, families=self.training_families or {})

    @property
    def all_manoeuvres(self) -> Manoeuvres:
        """Every family that the dataset holds."""
        families = self.manoeuvres.families | self.training_manoeuvres.families
        return replace(self.manoeuvres, families=families)

    def planned(self) -> list[Episode]:
        """The dataset's episodes, condition by condition."""
        require(self.manoeuvres.families, "collect.manoeuvres.families is empty. Declare one.")
        return [
            episode
            for condition in self.conditions
            for episode in plan_episodes(self.episodes, condition, self.seed, self.manoeuvres)
            + self._training_episodes(condition)
        ]

    def _training_episodes(self, condition: str) -> list[Episode]:
        """As many of each training family as of any other, under names and seeds of their own."""
        manoeuvres = self.training_manoeuvres
        count = self.episodes * len(manoeuvres.families) // len(self.manoeuvres.families)
        return [
            replace(e, condition=condition, split="train" if e.split == "test" else e.split)
            for e in plan_episodes(count, f"{condition}-training", self.seed, manoeuvres)
        ]


Record = Callable[[Simulator, Episode], Recording]


class Outcome(NamedTuple):
    """What comes back from a worker, here or on another node."""

    episode: Episode
    columns: Columns
    maps: Grids
    printed: bytes
    versions: dict[str, str]


def run_episode(record: Record, simulator: Simulator, episode: Episode) -> Outcome:
    episode, columns = record(simulator, episode)
    episode = replace(episode, crashed=simulator.crashed and episode.failure is not None)
    printed, versions = simulator.take_output(), simulator.describe().versions
    return Outcome(episode, columns, simulator.maps, printed, versions)


def record_missing(
    store: EpisodeStore,
    scene: Scene,
    episodes: Sequence[Episode],
    record: Record,
    pool: Pool,
    label: str,
) -> None:
    """Add to the store those of `episodes` that it lacks, each as soon as it ends."""
    missing = [episode for episode in episodes if episode.id not in store.episodes]
    if not missing:
        return
    done = len(episodes) - len(missing)
    with progress(label, len(episodes), done) as advance, keeping(store) as keep:

        def count(outcome: Outcome) -> None:
            keep(outcome)
            advance()

        run_jobs(scene, missing, partial(run_episode, record), count, pool)
    if summary := failure_summary([store.episodes[e.id] for e in episodes], store.folder):
        notice(f"{label}: {summary}")


@contextmanager
def keeping(store: EpisodeStore) -> Iterator[Callable[[Outcome], None]]:
    """Yield a function that adds an episode to the store, and what it printed to the log."""
    with store.adding() as add:

        def keep(outcome: Outcome) -> None:
            if change := changed_version(store.source.versions, outcome.versions):
                raise UserError(
                    f"{store.folder} holds episodes of another version of the simulator: {change}. "
                    "Use one version throughout, also on every Ray node, or another --out."
                )
            store.source.versions = store.source.versions | outcome.versions
            add(outcome.episode, outcome.columns, outcome.maps)
            append_to_log(store.folder / SCENE_LOG, outcome.episode.id, outcome.printed)

        yield keep


def append_to_log(log: Path, episode_id: str, printed: bytes) -> None:
    room = LARGEST_OUTPUT - (log.stat().st_size if log.exists() else 0)
    if printed and room > 0:
        entry = f"--- {episode_id}\n".encode() + printed.rstrip() + b"\n"
        with log.open("ab") as file:
            file.write(entry if len(entry) < room else entry[:room] + b"\n--- The log is full.\n")


def failure_summary(episodes: Sequence[Episode], folder: Path) -> str | None:
    """How many of the episodes failed, the commonest reasons, and what to do about them."""
    failed = [episode for episode in episodes if episode.failure]
    if not failed:
        return None
    reasons = Counter(str(episode.failure) for episode in failed)
    first = {episode.failure: episode.id for episode in reversed(failed)}
    lines = [f"{len(failed)} of {len(episodes)} episodes failed."]
    lines += [
        f"  {n} x {reason} (first in {first[reason]})" for reason, n in reasons.most_common(3)
    ]
    if crashes := sum(episode.crashed for episode in failed):
        log = f" It printed to {folder / SCENE_LOG}." if (folder / SCENE_LOG).exists() else ""
        lines.append(f"  The simulator crashed in {crashes} of them. Mend the scene.{log}")
    if any(reason.startswith(HUNG) for reason in reasons):
        lines.append("  If it is only slow, raise scene.timeout_s.")
    if sum(bool(episode.family) and not episode.crashed for episode in failed) > len(episodes) / 2:
        lines.append("  Their rows are kept. For longer episodes, soften collect.manoeuvres.")
    return "\n".join(lines)
