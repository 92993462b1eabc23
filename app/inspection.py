"""`nrd inspect`: a dataset's channels, units, ranges and problems."""

from collections import Counter
from pathlib import Path

import numpy as np

from ..core.console import duration
from ..core.errors import UserError, require
from ..core.runs import ASSETS
from ..datamodules.store import INDEX, SPLITS, EpisodeStore
from .report.text import format_table


def find_store(name: str) -> EpisodeStore:
    path = Path(name).expanduser()
    candidates = [path.parent] if path.is_file() else [path, path / "data", ASSETS / name / "data"]
    folders = [folder for folder in candidates if EpisodeStore.exists(folder)]
    require(folders, f"{name} has no {INDEX}. Name an episode store, a run or a shipped study.")
    return EpisodeStore.open(folders[0])


def inspect(name: str) -> None:
    store = find_store(name)
    episodes, names = store.select(), list(store.channels)
    problems = [
        f"{episode.id} failed: {episode.failure}" for episode in episodes if episode.failure
    ]
    low, high = np.full(len(names), np.inf), np.full(len(names), -np.inf)
    total, rows = np.zeros(len(names)), 0
    for episode in (episode for episode in episodes if episode.rows):
        try:
            array = store.read_array(episode, names)
        except UserError as error:
            problems.append(str(error))
            continue
        low, high = np.minimum(low, array.min(0)), np.maximum(high, array.max(0))
        total, rows = total + array.sum(0, dtype=np.float64), rows + len(array)
    if constant := [name for name, a, b in zip(names, low, high, strict=True) if a == b]:
        problems.append(f"These channels never vary: {', '.join(constant)}")

    length = duration(sum(max(episode.rows - 1, 0) for episode in episodes) / store.rate)
    print(f"{store.folder}: {len(episodes)} episodes, {length} at {store.rate:g} Hz")
    print("Source: " + ", ".join(f"{key} {value}" for key, value in store.source.items()))
    for label, counts in {
        "Splits": {split: len(store.select(split)) for split in SPLITS},
        "Conditions": Counter(episode.condition for episode in episodes),
        "Families": Counter(episode.family for episode in episodes if episode.family),
    }.items():
        print(f"{label}: " + (", ".join(f"{key} {n}" for key, n in counts.items()) or "none"))
    ranges = zip(store.channels.items(), low, total / max(rows, 1), high, strict=True)
    cells = [[*channel, *(f"{value:.4g}" for value in values)] for channel, *values in ranges]
    print(f"\n{format_table(['channel', 'unit', 'min', 'mean', 'max'], cells)}\n")
    print("\n".join(["Problems:", *(f"- {p}" for p in problems)]) if problems else "No problems.")
