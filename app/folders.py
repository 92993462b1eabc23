"""Which folders nrd may write a run into."""

from collections.abc import Iterable
from pathlib import Path

from ..core.errors import require
from ..core.graph import REPORTS
from ..core.runs import ASSETS, CONFIG, RECORD, SUPERSEDED
from ..core.studies import read_yaml
from ..core.trust import OWNER
from ..datamodules.store import EpisodeStore

BESIDE_THE_RESULTS = (CONFIG, SUPERSEDED, *REPORTS)


def check_folder(folder: Path, names: Iterable[str] = (), for_reservoirs: bool = False) -> None:
    """Refuse a folder in which nrd would overwrite or move a user's files, or shipped ones.

    Args:
        names: What the command may write there, beside its settings and its report.
    """
    require(not folder.is_file(), f"{folder} is a file. Give --out a folder.")
    require(
        ASSETS.resolve() not in folder.resolve().parents,
        f"{folder} holds shipped assets. Use --from {folder.name} with another --out.",
    )
    if _is_a_run(folder):
        require(
            holds_reservoirs(folder) == for_reservoirs or not (folder / CONFIG).exists(),
            f"{folder} holds a {'robot' if for_reservoirs else 'reservoir'} study. "
            "Choose another --out.",
        )
        return
    for name in (*BESIDE_THE_RESULTS, *names):
        require(
            not (folder / Path(name).parts[0]).exists(),
            f"{folder} is not a run folder: its {name} is in the way. Choose another --out.",
        )


def _is_a_run(folder: Path) -> bool:
    config = folder / CONFIG
    if (
        (folder / RECORD).exists()
        or (folder / OWNER).exists()
        or EpisodeStore.exists(folder / "data")
    ):
        return True
    return config.is_file() and {"format", "study"} <= read_yaml(config).keys()


def holds_reservoirs(folder: Path) -> bool:
    """Whether it is the run folder of a reservoir study."""
    return (folder / CONFIG).is_file() and "matching" in read_yaml(folder / CONFIG)
