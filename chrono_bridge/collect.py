"""Records open-loop episodes in a simulator."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..core.console import notice, progress
from ..core.seeds import derive_seed
from ..datamodules.store import Columns, Episode, EpisodeStore
from .cluster import Cluster
from .manoeuvres import Manoeuvres
from .pool import run_jobs
from .simulator import EpisodeFailed, Scene, Simulator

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

    def __call__(self, simulator: Simulator, episode: Episode) -> Recording:
        scene = simulator.describe()
        count = round(self.seconds * self.rate) + 1
        commands = self.manoeuvres.commands(
            episode.family, episode.seed, count, self.rate, scene.actions
        )
        rows = []
        try:
            readings = simulator.reset(episode.seed)
            for row in range(count):
                action = {name: float(values[row]) for name, values in commands.items()}
                rows.append(readings | action)
                if row < count - 1:
                    readings = simulator.step(action, 1 / self.rate)
        except EpisodeFailed as failure:
            episode = replace(episode, failure=str(failure))
        return episode, as_columns(rows, list(scene.units))


def record_missing(
    store: EpisodeStore,
    scene: Scene,
    episodes: Sequence[Episode],
    record: Callable[[Simulator, Episode], Recording],
    workers: int | Cluster,
    label: str,
) -> None:
    """Add to the store those of `episodes` that it lacks, each as soon as it ends."""
    missing = [episode for episode in episodes if episode.id not in store.episodes]
    if not missing:
        return
    with progress(label, len(episodes), len(episodes) - len(missing)) as advance:

        def keep(recording: Recording) -> None:
            episode, columns = recording
            store.add(episode, columns)
            if episode.failure:
                notice(f"Episode {episode.id} failed: {episode.failure}")
            advance()

        run_jobs(scene, missing, record, keep, workers)
