"""Which folders nrd may write a run into."""

from pathlib import Path

from ..core.errors import require
from ..core.runs import ASSETS, CONFIG, SUPERSEDED
from ..core.studies import read_yaml
from ..datamodules.store import EpisodeStore

RESULTS = (
    *("data", "abstractions", "model", "evaluation", "uncertainty"),
    *("policy", "classical", "export", "rounds"),
)
"""In the order in which they build on each other. `references/*` and `transfer/*` follow."""
OUR_NAMES = (
    CONFIG,
    *RESULTS,
    "references",
    "transfer",
    "predictions",
    "variants",
    "comparison.json",
    "comparison.html",
    "report.json",
    "report.html",
)
RESERVOIR_NAMES = (CONFIG, "cells", "designs", "report.json", "report.html")


def check_folder(folder: Path, for_reservoirs: bool = False) -> None:
    """Never overwrite or move a user's own files, nor write to the shipped assets."""
    require(not folder.is_file(), f"{folder} is a file. Give --out a folder.")
    require(
        ASSETS.resolve() not in folder.resolve().parents,
        f"{folder} holds shipped assets. Use --from {folder.name} with another --out.",
    )
    config = folder / CONFIG
    saved_by_us = config.is_file() and {"format", "study"} <= read_yaml(config).keys()
    if saved_by_us or EpisodeStore.exists(folder / "data"):
        require(
            holds_reservoirs(folder) == for_reservoirs,
            f"{folder} holds a {'robot' if for_reservoirs else 'reservoir'} study. "
            "Choose another --out.",
        )
    if not (saved_by_us or EpisodeStore.exists(folder / "data") or (folder / SUPERSEDED).is_dir()):
        for name in RESERVOIR_NAMES if for_reservoirs else OUR_NAMES:
            require(
                not (folder / name).exists(),
                f"{folder} is not a run folder: its {name} is in the way. Choose another --out.",
            )


def holds_reservoirs(folder: Path) -> bool:
    return (folder / CONFIG).is_file() and "matching" in read_yaml(folder / CONFIG)
