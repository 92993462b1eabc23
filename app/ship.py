"""Trims a finished run into `assets/`: `python -m nrd.app.ship RUN [--replays]`."""

import argparse
import shutil
from pathlib import Path

from ..core.runs import ASSETS, CONFIG, STAMP, copy_result
from ..core.studies import read_study
from ..datamodules.store import EpisodeStore

DATA_BYTES = 4_000_000
RESULTS = ("model", "evaluation", "uncertainty", "policy", "classical")


def ship(run: Path, replays: bool) -> None:
    target = ASSETS / read_study(run / CONFIG)["study"]
    shutil.rmtree(target, ignore_errors=True)
    simulated = [f for f in run.glob("transfer/*") if replays and "-surrogate" not in f.name]
    for folder in [*(run / name for name in RESULTS if (run / name).exists()), *simulated]:
        copy_result(folder, target / folder.relative_to(run))
    for resumable in target.glob("*/last.*"):
        resumable.unlink()
    for name in (CONFIG, "report.json"):
        shutil.copyfile(run / name, target / name)
    copy_excerpt(EpisodeStore.open(run / "data"), target / "data")


def copy_excerpt(store: EpisodeStore, folder: Path) -> None:
    """The first episodes, with all their channels, up to `DATA_BYTES`."""
    excerpt, size = (
        EpisodeStore(folder, store.rate, store.channels, store.source.model_copy()),
        50_000,
    )
    folder.mkdir()
    for episode in sorted(store.select(), key=lambda episode: episode.id.rpartition("-")[2]):
        size += store.path(episode).stat().st_size
        if size > DATA_BYTES:
            excerpt.source.excerpt_of = store.fingerprint()
            break
        shutil.copyfile(store.path(episode), excerpt.path(episode))
        excerpt.episodes[episode.id] = episode
    excerpt.save_index()
    shutil.copyfile(store.folder / STAMP, folder / STAMP)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("--replays", action="store_true", help="keep the simulator's replays too")
    ship(**vars(parser.parse_args()))
