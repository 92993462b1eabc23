"""A trial: one controller on one plant, and the references or goals that it meets there."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

from ..core.errors import UserError, require
from ..core.files import Config, digest
from ..core.seeds import derive_seed
from ..datamodules.episodes import Episodes
from ..datamodules.maps import Maps
from ..datamodules.paths.route import READING, as_points, read_route
from ..datamodules.store import Episode, EpisodeStore, Source
from ..models.devices import one_torch_thread
from ..rl.controllers.base import Controller, Setup
from ..rl.evaluation import run_in_model
from ..rl.protocols.routes import doubles_of
from ..rl.task.protocol import Protocol, path_length
from ..rl.task.state import Cases, Replay
from .collect import Recorder, Recording, record_missing
from .pool import Pool
from .replay import replay_units
from .scene import Scene
from .simulator import EpisodeFailed, Simulator, describe

DEFAULT = "default"
"""The name of the condition, and of the task option, that change nothing."""
PLANTS = ("surrogate", "simulator")
REFERENCE_ATTEMPTS = 30


@dataclass(frozen=True)
class Trial:
    """An entry of the transfer table, and a folder of replays."""

    controller: str
    condition: str
    task: str
    split: str
    seed: int
    plant: str
    paths: str | None = None
    """Set if it follows a user's own paths, to their `paths_label`."""

    @property
    def name(self) -> str:
        task = "" if self.task == DEFAULT else f"-{self.task}"
        plant = "" if self.is_simulated else f"-{self.plant}"
        cases = f"paths-{self.paths}" if self.paths else f"{self.split}-{self.seed}"
        return f"transfer/{self.controller}-{self.condition}{task}-{cases}{plant}"

    @property
    def identity(self) -> Config:
        return {key: value for key, value in asdict(self).items() if value is not None}

    @property
    def is_simulated(self) -> bool:
        return self.plant == "simulator"

    @property
    def cases_seed(self) -> int:
        return self.seed if self.split == "test" else derive_seed(self.split, self.seed)

    def episodes(self, followed: str, count: int) -> list[Episode]:
        """Its first episodes, given the condition whose references it follows.

        Episode i follows from the seed, the split and i alone, so every controller meets the same.
        """
        return [
            Episode(
                id=f"{followed}-{index:05d}",
                split=self.split,
                condition=self.condition,
                seed=derive_seed("transfer", self.cases_seed, followed, index),
            )
            for index in range(count)
        ]


def paths_label(files: Sequence[Path]) -> str | None:
    """A short name for some path files, which changes with their content."""
    return digest([(f.name, digest(f.read_bytes())) for f in files])[:6] if files else None


def why_paths_changed(store: EpisodeStore, label: str | None) -> str | None:
    """Why the replays in a store are no longer those of its path files, if these are at hand."""
    files = [Path(name) for name in store.source.paths]
    if not files or not all(map(Path.is_file, files)):
        return None
    if paths_label(files) != label:
        return "transfer.references changed"
    if store.source.reading == READING:
        return None
    for file, replay in zip(files, replays_in(store), strict=False):
        targets = as_points(replay.table(["target_x", "target_y"]))
        with suppress(UserError):
            if read_route(file, 1 / store.rate).was_followed(targets):
                continue
        return f"{file.name} now reads differently"
    return None


@dataclass(frozen=True)
class Assignment:
    """A trial's episodes, and the case of each. On a user's own paths, also the route of each."""

    episodes: list[Episode]
    cases: Cases
    routes: Mapping[str, object] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)


def on_own_paths(
    files: Sequence[Path], episodes: Sequence[Episode], protocol: Protocol, recorded: Episodes
) -> Assignment:
    """The episodes are named after their files."""
    named = []
    for index, (file, episode) in enumerate(zip(files, episodes, strict=True)):
        stem = re.sub(r"[^\w-]+", "_", file.stem)[:60]
        named.append(replace(episode, id=f"{index:02d}-{stem}"))
    cases, routes, warnings = protocol.on_routes(files, recorded)
    by_id = {episode.id: route for episode, route in zip(named, routes, strict=True)}
    return Assignment(named, cases, by_id, warnings)


def maps_of(scene: Scene, episodes: Sequence[Episode], layers: Sequence[str]) -> Maps:
    """Those that the episodes will meet in a scene."""
    found = []
    with Simulator(scene) as simulator:
        for episode in episodes:
            with suppress(EpisodeFailed):  # its replay will say so
                simulator.reset(episode.seed)
            found.append(Maps.of(simulator.maps, layers, scene))
    return Maps.join(found)


@dataclass(frozen=True)
class ReferenceRecorder:
    """Draws manoeuvres of an episode's family until one goes far enough without failing."""

    record: Recorder
    position: list[str]
    distance: float

    def __call__(self, simulator: Simulator, episode: Episode) -> Recording:
        for attempt in range(REFERENCE_ATTEMPTS):
            seed = derive_seed(episode.seed, attempt)
            # Drawn settings stay, or those in which it is hard to go far would be left out.
            drawn = episode if simulator.scene.vary else replace(episode, seed=seed)
            drawn, columns = self.record(simulator, drawn, seed)
            if drawn.failure:
                continue
            if (
                not self.distance
                or path_length(Replay(columns, None).table(self.position)) >= self.distance
            ):
                return drawn, columns
        return replace(drawn, failure=drawn.failure or f"never went {self.distance:g} m"), columns


def record_references(
    folder: Path, scene: Scene, pool: Pool, recorder: ReferenceRecorder, episodes: Sequence[Episode]
) -> None:
    """Record manoeuvres apart from the dataset, taking the families in turn."""
    if EpisodeStore.exists(folder):
        store = EpisodeStore.open(folder)
    else:
        description = describe(scene)
        store = EpisodeStore(folder, recorder.record.rate, description.units, description.source())
    family = recorder.record.manoeuvres.family
    episodes = [replace(episode, family=family(index)) for index, episode in enumerate(episodes)]
    record_missing(store, scene, episodes, recorder, pool, "Recording references")
    for entry in (store.episodes[episode.id] for episode in episodes):
        require(
            not entry.failure,
            f"No '{entry.family}' manoeuvre gives a reference: {entry.failure}. "
            "Lower task.init_args.min_distance, or change that family.",
        )


def replay_in_model(
    folder: Path,
    setup: Setup,
    controller: Controller,
    episodes: Sequence[Episode],
    cases: Cases,
    units: dict[str, str],
    routes: Mapping[str, object] = {},
) -> EpisodeStore:
    """Write a store with a replay of each episode in the model, on the case in its place."""
    with one_torch_thread():
        replays = run_in_model(setup.model, setup.task, cases, controller)
    units, source = (
        replay_units(units, setup.task, controller),
        Source(simulator="the learned model"),
    )
    store = EpisodeStore(folder, round(1 / setup.task.dt, 9), units, source)
    protocol = setup.task.protocol
    store.source.doubles = doubles_of(protocol) if routes else []
    for episode, replay in zip(episodes, replays, strict=True):
        route = routes.get(episode.id)
        columns = protocol.in_files_frame(replay.columns, route) if route else replay.columns
        store.add(replace(episode, failure=replay.failure), columns, index=False)
    store.save_index()
    return store


def replays_in(store: EpisodeStore) -> list[Replay]:
    """Those that a store holds, in the order of their ids."""
    return [Replay(store.read(episode), episode.failure) for episode in store.select()]
