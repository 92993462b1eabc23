"""`nrd inspect`: a log's or dataset's channels, units, ranges and problems."""

from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from ..core.console import duration
from ..core.errors import UserError, require
from ..core.runs import ASSETS
from ..datamodules.logs.log import read_log
from ..datamodules.logs.notes import Notes
from ..datamodules.logs.options import ReadOptions
from ..datamodules.logs.selection import shards
from ..datamodules.logs.survey import HEADER, describe_time, survey_columns
from ..datamodules.store import INDEX, SPLITS, EpisodeStore
from .report.text import format_table


def inspect(name: str) -> None:
    path = Path(name).expanduser()
    in_store = path.is_file() and (path.name == INDEX or path.suffix == ".parquet")
    candidates = [path.parent] if in_store else [path, path / "data", ASSETS / name / "data"]
    for folder in filter(EpisodeStore.exists, candidates):
        return inspect_store(EpisodeStore.open(folder))
    require(
        path.exists(),
        f"{name} does not exist. Name a log, an episode store, a run or a shipped study.",
    )
    if files := sorted(shards(path)):
        print(f"{path} is a dataset of {len(files)} files. This is the first.")
    inspect_log(files[0] if files else path)


def inspect_log(path: Path) -> None:
    notes = Notes()
    with TemporaryDirectory() as scratch:
        log = read_log(path, str(path), Path(scratch), ReadOptions(), notes)
        for table in log.tables:
            print(f"{table.origin}: {table.rows} rows{describe_time(table, notes)}")
        rows = survey_columns(log, notes)
    print_findings(HEADER, rows, notes.lines())


def print_findings(header: list[str], rows: list[list[str]], problems: list[str]) -> None:
    print(f"\n{format_table(header, rows)}\n")
    print("\n".join(["Problems:", *(f"- {p}" for p in problems)]) if problems else "No problems.")


def inspect_store(store: EpisodeStore) -> None:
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
    source = store.source.model_dump(exclude_defaults=True, exclude={"episodes", "notes"})
    print("Source: " + ", ".join(f"{key} {value}" for key, value in source.items()))
    for note in store.source.notes:
        print(f"- {note}")
    for label, counts in {
        "Splits": {split: len(store.select(split)) for split in SPLITS},
        "Conditions": Counter(episode.condition for episode in episodes),
        "Families": Counter(episode.family for episode in episodes if episode.family),
    }.items():
        print(f"{label}: " + (", ".join(f"{key} {n}" for key, n in counts.items()) or "none"))
    ranges = zip(store.channels.items(), low, total / max(rows, 1), high, strict=True)
    cells = [[*channel, *(f"{value:.4g}" for value in values)] for channel, *values in ranges]
    print_findings(["channel", "unit", "min", "mean", "max"], cells, problems)
