"""A study in its run folder, and which of the results there are current."""

from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager
from dataclasses import asdict, dataclass
from pathlib import Path

from ..chrono_bridge.cluster import Cluster
from ..chrono_bridge.collect import Recorder
from ..chrono_bridge.scene import Scene
from ..core.console import notice
from ..core.errors import require
from ..core.files import digest
from ..core.machine import usable_cores
from ..core.runs import STAMP, SUPERSEDED, Stamp, copy_result, flatten, supersede, working_on
from ..core.studies import Config, named_files
from ..core.tracking import Tracker
from ..datamodules.store import Episode, EpisodeStore
from . import inputs
from .folders import RESULTS
from .request import Resolved
from .settings import DEFAULT, parse_study


def paths_label(files: list[Path]) -> str | None:
    return digest([(f.name, digest(f.read_bytes())) for f in files])[:6] if files else None


@dataclass(frozen=True)
class Trial:
    """One controller on one plant: an entry of the transfer table, and a folder of replays."""

    controller: str
    condition: str
    task: str
    split: str
    seed: int
    plant: str
    paths: str | None = None
    """Set if it follows a user's own paths, to a label that changes with their content."""

    @property
    def name(self) -> str:
        task = "" if self.task == DEFAULT else f"-{self.task}"
        plant = "-surrogate" if self.plant == "surrogate" else ""
        cases = f"paths-{self.paths}" if self.paths else f"{self.split}-{self.seed}"
        return f"transfer/{self.controller}-{self.condition}{task}-{cases}{plant}"

    @property
    def identity(self) -> Config:
        return {key: value for key, value in asdict(self).items() if value is not None}


class Run:
    """A result is current if the stamp in its folder matches what the study would now give it."""

    def __init__(self, request: Resolved, reuse_replays: bool = True) -> None:
        self.folder, self.source, self.config = request.folder, request.source, request.config
        self.study, self.remembered = parse_study(self.config), request.remembered
        self.tracker = Tracker(self.folder, self.study.wandb, self.config)
        self.reuse_replays, self.peers = reuse_replays, request.peers
        self.cluster, self.parent = request.cluster, request.parent
        self.takes_refined = request.takes_refined
        self.current: dict[str, Path] = {}
        """Where each current result lies: here, under `superseded/`, or in the source."""
        self.stale: dict[str, str] = {}
        """Why each other result in the folder is not current."""

    def survey(self) -> None:
        """Find out what is current, changing nothing."""
        self.current, self.stale = {}, {}
        places = self.places()
        nested = [f"{kind}/*/{STAMP}" for kind in ("references", "transfer")]
        found = [s.parent.relative_to(p) for p in places for n in nested for s in p.glob(n)]
        for name in [*RESULTS, *sorted({path.as_posix() for path in found})]:
            for place in places:
                if place == self.source and name.startswith("transfer/") and not self.reuse_replays:
                    continue
                holds_this_run = (place / name).resolve() in self.folder.resolve().parents
                if (place / name).is_dir() and name not in self.current and not holds_this_run:
                    reason = self._why_stale(name, place / name)
                    if reason is None:
                        self.current[name] = place / name
                    elif place == self.folder:
                        self.stale[name] = reason

    def refresh(self, only: Collection[str] | None = None) -> None:
        """Set stale results aside, and bring in the current ones that lie elsewhere."""
        self.survey()
        if only is not None:
            self.current = {name: place for name, place in self.current.items() if name in only}
        for name, reason in self.stale.items():
            notice(
                f"{name} is stale ({reason}): moved to {supersede(self.folder, self.folder / name)}"
            )
        if self.stale:
            for report in self.folder.glob("report.*"):
                supersede(self.folder, report)
        for name, place in self.current.items():
            if place != self.folder / name:
                notice(f"{name} is reused from {place}")
                copy_result(place, self.folder / name)
                self.current[name] = self.folder / name

    def places(self) -> list[Path]:
        aside = sorted((self.folder / SUPERSEDED).glob("*"), reverse=True)
        places = [self.folder, *([self.source] if self.source else []), *self.peers, *aside]
        return places + [first for place in places if (first := place / "rounds" / "0").is_dir()]

    @property
    def is_refined(self) -> bool:
        stamp = Stamp.read(self.current["data"]) if "data" in self.current else None
        return stamp is not None and "refined" in stamp.inputs

    def is_complete(self, name: str) -> bool:
        stamp = Stamp.read(self.current[name]) if name in self.current else None
        return stamp is not None and stamp.complete

    def need(self, name: str, command: str) -> Path:
        require(
            self.is_complete(name), f"{self.folder} has no current {name}. Run `{command}` first."
        )
        return self.current[name]

    def working_on(self, name: str, identity: Config | None = None) -> AbstractContextManager[None]:
        self.current[name] = self.folder / name
        made_from = inputs.of(self, name, identity or {})
        if name == "data" and self.parent:
            made_from["refined"] = inputs.rounds(self)
        return working_on(self.folder / name, made_from)

    def trials(self) -> Iterator[tuple[Trial, EpisodeStore]]:
        for name, folder in self.current.items():
            stamp = Stamp.read(folder) if name.startswith("transfer/") else None
            if stamp and EpisodeStore.exists(folder):
                yield Trial(**stamp.inputs["identity"]), EpisodeStore.open(folder)

    def _why_stale(self, name: str, folder: Path) -> str | None:
        stamp = Stamp.read(folder)
        if name == "data" and not self.study.scene.class_path:
            return None  # not recorded by this study, so no setting can outdate it
        if stamp is None:
            return f"it has no {STAMP}" if any(folder.glob("[!.]*")) else None
        wanted = inputs.of(self, name, stamp.inputs.get("identity", {}))
        if stamp.inputs.get("simulated"):  # what Chrono did holds on a machine without it too
            wanted["simulated"] = True
        if (refined := "refined" in stamp.inputs) and self.takes_refined:
            wanted["refined"] = inputs.rounds(self)
        if self.is_from_whole_dataset(stamp):
            wanted["dataset"] = stamp.inputs["dataset"]
        changes = [key for key in stamp.changes(wanted) if not self._by_name(stamp, key)]
        if not changes and name == "data" and not refined and EpisodeStore.exists(folder):
            surplus = EpisodeStore.open(folder).episodes.keys() - {e.id for e in self.planned()}
            changes = ["collect.episodes"] if surplus else []
        if (label := stamp.inputs.get("identity", {}).get("paths")) and EpisodeStore.exists(folder):
            files = [Path(name) for name in EpisodeStore.open(folder).source.paths]
            if files and all(map(Path.is_file, files)) and paths_label(files) != label:
                changes.append("transfer.references")
        return f"{', '.join(changes[:3])} changed" if changes else None

    def _by_name(self, stamp: Stamp, key: str) -> bool:
        """Whether the stamp holds the name of a file that is still in use, not yet its checksum."""
        stored = flatten(stamp.inputs).get(key)
        return isinstance(stored, str) and Path(stored) in filter(
            Path.is_absolute, named_files(self.config)
        )

    def is_from_whole_dataset(self, stamp: Stamp | None) -> bool:
        """Whether a result was made from all the data of which this run has a shipped excerpt."""
        store = self.dataset() if stamp and "dataset" in stamp.inputs else None
        return bool(stamp and store and store.source.excerpt_of == stamp.inputs["dataset"])

    def dataset(self) -> EpisodeStore | None:
        folder = self.current.get("data")
        return EpisodeStore.open(folder) if folder and EpisodeStore.exists(folder) else None

    def learning_dataset(self) -> EpisodeStore:
        store = self.need_dataset()
        if store.source.excerpt_of:
            notice(f"Using the {len(store.episodes)} shipped episodes. `nrd collect` records all.")
        return store

    def need_dataset(self) -> EpisodeStore:
        store = self.dataset()
        require(store, f"{self.folder} has no current data. Run `nrd collect` first.")
        assert store is not None
        return store

    def planned(self) -> list[Episode]:
        return self.study.collect.planned()

    @property
    def has_simulator(self) -> bool:
        return self.why_no_simulator() is None

    def why_no_simulator(self) -> str | None:
        return self.study.scene.why_unavailable()

    def scene(self, condition: str) -> Scene:
        return self.study.scene.scene(self.study.scene_settings(condition))

    def recorder(self, seconds: float | None = None) -> Recorder:
        collect = self.study.collect
        return Recorder(collect.manoeuvres, seconds or collect.seconds, self.study.rate)

    @property
    def workers(self) -> int:
        return self.study.workers or usable_cores()

    @property
    def pool(self) -> int | Cluster:
        return self.cluster or self.workers
