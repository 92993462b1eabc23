"""Trims a finished run into `assets/`: `python -m nrd.app.ship RUN [--replays | --data]`."""

import argparse
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

from ..core.errors import require
from ..core.files import write_text
from ..core.graph import copy_result, stamped
from ..core.remembered import stored_study
from ..core.runs import ASSETS, CONFIG
from ..core.stamps import Stamp
from ..core.studies import STUDY_FORMAT, to_yaml
from ..datamodules.store import EpisodeStore
from ..models.checkpoint import BEST, load_checkpoint, save_checkpoint
from ..models.loading import checksum_of

DATA_BYTES = 700_000
INDEX_BYTES = 50_000
RESULTS = ("model", "evaluation", "uncertainty", "policy", "gradient", "throughput", "classical")
NOT_SHIPPED = ("last.*", "scene.log")


def ship(run: Path, replays: bool, data: bool = False, assets: Path = ASSETS) -> None:
    """Build the shipped study aside, and only then put it in the place of the old one."""
    config = stored_study(run)
    target = assets / config["study"]
    require(target.parent == assets and target.name != "..", "The study's name must be no path.")
    simulated = [f for f in run.glob("transfer/*") if replays and "-surrogate" not in f.name]
    with TemporaryDirectory(dir=assets, prefix=".") as scratch:
        new = Path(scratch, "new")
        new.mkdir()
        _copy_excerpt(EpisodeStore.open(run / "data"), new / "data", config["collect"]["episodes"])
        if not data:
            _copy_results(run, new, simulated)
            write_text(new / CONFIG, to_yaml({"format": STUDY_FORMAT, **config}))
        if target.exists():
            target.rename(Path(scratch, "old"))
        new.rename(target)


def _copy_results(run: Path, new: Path, replays: list[Path]) -> None:
    for folder in [*filter(Path.exists, (run / name for name in RESULTS)), *replays]:
        copy_result(folder, new / folder.relative_to(run))
    for file in [file for pattern in NOT_SHIPPED for file in new.rglob(pattern)]:
        file.unlink()
    shutil.copyfile(run / "report.json", new / "report.json")
    _keep_weights_alone(new)


def _keep_weights_alone(run: Path) -> None:
    """The optimiser's state is most of a checkpoint. What was made from the model stays current."""
    file = run / "model" / BEST
    whole, before = load_checkpoint(file), checksum_of(file)
    save_checkpoint(file, {key: whole[key] for key in ("hyper_parameters", "state_dict")})
    for folder, stamp in [*stamped([run], "*"), *stamped([run], "transfer/*")]:
        if stamp.needs.get("model") == before:
            stamp.needs["model"] = checksum_of(file)
            stamp.write(folder)


def _copy_excerpt(store: EpisodeStore, folder: Path, asked_for: int) -> None:
    """Copy the first episodes, with all their channels, up to `DATA_BYTES`."""
    excerpt = EpisodeStore(folder, store.rate, store.channels, store.source.model_copy())
    size = INDEX_BYTES
    folder.mkdir()
    for episode in sorted(store.select(), key=lambda episode: episode.id.rpartition("-")[2]):
        size += store.path(episode).stat().st_size
        if size > DATA_BYTES:
            excerpt.source.excerpt_of = store.source.excerpt_of or store.fingerprint()
            excerpt.source.asked_for = asked_for
            break
        shutil.copyfile(store.path(episode), excerpt.path(episode))
        excerpt.episodes[episode.id] = episode
    excerpt.save_index()
    if stamp := Stamp.read(store.folder):
        stamp.write(folder)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("--replays", action="store_true", help="keep the simulator's replays too")
    parser.add_argument("--data", action="store_true", help="only the data, as for the demo")
    ship(**vars(parser.parse_args()))
