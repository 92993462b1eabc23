"""What a round adds to the dataset, and the simulator time that it has cost."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np

from ...chrono_bridge.collect import record_missing
from ...core.files import write_bytes
from ...core.seeds import derive_seed
from ...datamodules.store import Episode, EpisodeStore
from ..run import Run

ADDED = "refined+"  # begins the id of an added episode, and no condition's name


def replay_folder(run: Run, split: str, condition: str) -> Path:
    return run.folder / "replays" / f"{split}-{condition}"


def replay_stores(run: Run, split: str) -> list[EpisodeStore]:
    conditions = run.study.collect.conditions
    return [EpisodeStore.open(replay_folder(run, split, name)) for name in conditions]


def planned(condition: str, split: str, families: Iterable[str], seed: int) -> list[Episode]:
    return [
        Episode(f"{condition}-{index:05d}", split, condition, family, derive_seed(seed, index))
        for index, family in enumerate(families)
    ]


def record_manoeuvres(run: Run, count: int, seed: int) -> None:
    """In place of the policy's replays, and as long as its checks, so that both cost the same."""
    collect, data = run.study.collect, run.need_dataset()
    families = list(map(collect.manoeuvres.family, range(-(-count // len(collect.conditions)))))
    for condition, checks in zip(collect.conditions, replay_stores(run, "validation"), strict=True):
        folder = replay_folder(run, "train", condition)
        store = EpisodeStore(folder, data.rate, data.channels, data.source)
        store = EpisodeStore.open(folder) if EpisodeStore.exists(folder) else store
        episodes = planned(condition, "train", families, derive_seed(seed, condition))
        record = run.recorder(simulated_seconds(run, [checks]) / len(checks.episodes))
        record_missing(store, run.scene(condition), episodes, record, run.pool, "Recording")


def grow_dataset(run: Run, before: Run) -> None:
    old = before.need_dataset()
    with run.working_on("data"):
        new = replace(old, folder=run.folder / "data", episodes=dict(old.episodes))
        for episode in old.select():
            write_bytes(new.path(episode), old.path(episode).read_bytes())
        for store in [*replay_stores(before, "train"), *replay_stores(before, "validation")]:
            for episode in store.select():
                rows = rows_lived(run, store, episode)
                # A replay lacks the scene's commands that the abstraction leaves idle.
                columns = dict.fromkeys(new.channels, np.zeros(rows)) | store.read(episode)
                added = replace(episode, id=f"{ADDED}{len(new.episodes):05d}")
                new.add(added, {name: v[:rows] for name, v in columns.items()}, index=False)
        new.save_index()


def rows_lived(run: Run, store: EpisodeStore, episode: Episode) -> int:
    """Without the copies of its last row that fill up a failed replay."""
    if not episode.failure or episode.rows < 2:
        return episode.rows
    state = store.read_array(episode, run.study.abstraction.state)
    changes = np.flatnonzero(np.diff(state, axis=0).any(1))
    return int(changes[-1]) + 2 if len(changes) else 1


def simulated_seconds(run: Run, stores: Iterable[EpisodeStore]) -> float:
    rows = (rows_lived(run, store, episode) for store in stores for episode in store.select())
    return sum(max(count - 1, 0) for count in rows) / run.study.rate
