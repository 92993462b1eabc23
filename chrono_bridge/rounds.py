"""One round of refinement: its replays, and what they add to the data."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ..core.errors import require
from ..core.files import read_json, share, write_json
from ..core.seeds import derive_seed
from ..core.statistics import estimate
from ..datamodules.episodes import Episodes
from ..datamodules.store import Episode, EpisodeStore
from ..rl.controllers.base import Controller, Setup
from ..rl.evaluation import run_in_model
from ..rl.task.state import ENDLESS, Cases
from ..rl.task.task import Task
from .budget import Checks, Entry
from .collect import Recorder, record_missing
from .imagination import Imagination
from .pool import Pool
from .replay import replay_for_steps, replay_in_simulator, steps_taken
from .scene import Scene
from .trials import replays_in

ADDED = "refined+"  # begins the id of an added episode, and no condition's name
IMAGINED_PER_CASE = 8
PRACTISED = 256  # per condition
MOST_REPLAYS = 512  # of a growing round, per condition
HELD_OUT = {7: "validation", 15: "test"}  # of each 16 episodes that growing rounds add


@dataclass(frozen=True)
class Site:
    """What a round has under one recorded condition."""

    setup: Setup
    scene: Scene
    imagination: Imagination

    def fresh_cases(self, count: int, seed: int) -> Cases:
        """Goals drawn anew, or imagined references. They have nothing to do with the test cases."""
        protocol, episodes = self.setup.task.protocol, self.imagination.recorded
        if protocol.reference_seconds is not None:
            seconds = protocol.reference_seconds
            episodes = self.imagination.episodes(seconds, IMAGINED_PER_CASE * count, seed)
            require(
                len(episodes),
                "The model breaks down on every new manoeuvre, so there is nothing to replay. "
                "Fit it for longer, or raise collect.episodes.",
            )
        return protocol.evaluation_cases(episodes, count, seed)


@dataclass(frozen=True)
class Round:
    """The run folder of a round, with a `Site` for each recorded condition."""

    folder: Path
    sites: Mapping[str, Site]
    pool: Pool

    def stores(self, split: str) -> list[EpisodeStore]:
        """The replays that it has, to learn from (`train`) or as its checks (`validation`)."""
        places = (self._place(split, condition) for condition in self.sites)
        return [EpisodeStore.open(place) for place in places if EpisodeStore.exists(place)]

    def practice(self, seed: int) -> list[Episodes]:
        """Imagined references for the round's policy to train on, if its task follows any."""
        return [
            site.imagination.episodes(seconds, PRACTISED, derive_seed("practice", seed, condition))
            for condition, site in self.sites.items()
            if (seconds := site.setup.task.protocol.reference_seconds)
        ]

    def replay(
        self,
        policies: Mapping[str, Controller],
        first: "Round",
        split: str,
        count: int,
        seed: int,
        noise: float | None = None,
        steps: int = ENDLESS,
    ) -> dict[str, list[float]]:
        """Replay the policy of each condition. Gives each episode's scores and failure cost.

        The cases are drawn in the model of `first`, so equal arguments give every round the same.
        """
        found: dict[str, list[float]] = defaultdict(list)
        for condition, site in self.sites.items():
            task, policy = site.setup.task, policies[condition]
            own_seed = derive_seed("refine", split, seed, condition)
            cases = first.sites[condition].fresh_cases(self._share(count), own_seed)
            cases = cases.lasting(steps)
            episodes = _planned(condition, split, ["policy"] * len(cases), own_seed)
            place = self._place(split, condition)
            store = replay_in_simulator(
                place, site.scene, self.pool, task, policy, episodes, cases, noise=noise
            )
            seen, expected = replays_in(store), run_in_model(site.setup.model, task, cases, policy)
            found["simulator"] += map(task.protocol.episode_score, seen)
            found["surrogate"] += map(task.protocol.episode_score, expected)
            found["failed"] += [replay.failure is not None for replay in seen]
            found["failure_cost"] += map(task.protocol.failure_cost, seen)
        return found

    def checks(self, planned: Checks) -> Checks:
        """Those that it was first given, whatever the budget has become since."""
        if not (file := self.folder / "checks.json").exists():
            write_json(file, planned._asdict())
        return Checks(**read_json(file))

    def explore(
        self, policies: Mapping[str, Controller], steps: int, seed: int, noise: float | None
    ) -> None:
        """Replay the policies on new cases, for so many steps in all."""
        for condition, site in self.sites.items():
            own_seed = derive_seed("refine", "train", seed, condition)
            cases = site.fresh_cases(MOST_REPLAYS, own_seed)
            episodes = _planned(condition, "train", ["policy"] * len(cases), own_seed)
            arguments = site.scene, site.setup.task, policies[condition], episodes, cases
            replay_for_steps(
                self._place("train", condition), *arguments, steps // len(self.sites), noise
            )
        stores = self.stores("train")
        require(
            self.steps_in(stores),
            f"No replay got past its first step: {stores[0].select()[0].failure}. Mend the scene, "
            "and choose another --out.",
        )

    def record_manoeuvres(self, data: EpisodeStore, count: int, seed: int) -> None:
        """Add random data in place of replays, as long as the checks so that both cost the same."""
        for (condition, site), checks in zip(
            self.sites.items(), self.stores("validation"), strict=True
        ):
            manoeuvres, place = site.imagination.manoeuvres, self._place("train", condition)
            store = EpisodeStore(place, data.rate, data.channels, data.source)
            store = EpisodeStore.open(place) if EpisodeStore.exists(place) else store
            families = map(manoeuvres.family, range(self._share(count)))
            episodes = _planned(condition, "train", families, derive_seed(seed, condition))
            seconds = self.steps_in([checks]) / checks.rate / len(checks.episodes)
            record = Recorder(manoeuvres, seconds, data.rate)
            record_missing(store, site.scene, episodes, record, self.pool, "Recording")

    def grow(self, data: EpisodeStore, folder: Path, holds_out: bool) -> None:
        """Write the next round's dataset: this one's, with its replays and its checks.

        The checks are for validation, unless it `holds_out` a few of the other replays instead.
        """
        grown = replace(data, folder=folder, episodes=dict(data.episodes))
        for episode in data.select():
            share(data.path(episode), grown.path(episode))
        for store in [*self.stores("train"), *self.stores("validation")]:
            for episode in store.select():
                number, split = len(grown.episodes), episode.split
                if holds_out:
                    split = HELD_OUT.get(number % 16, "train") if split == "train" else "train"
                rows = 1 + steps_taken(store, episode, self.task.abstraction)
                # A replay lacks the scene's commands that the abstraction leaves idle.
                columns = dict.fromkeys(grown.channels, np.zeros(rows)) | store.read(episode)
                added = replace(episode, id=f"{ADDED}{number:05d}", split=split)
                columns = {name: values[:rows] for name, values in columns.items()}
                grown.add(added, columns, index=False, maps=store.read_maps(episode))
        grown.save_index()

    def described(self, data: EpisodeStore, checked: Mapping[str, list[float]] | None) -> Entry:
        """Its figures, given what `replay` gave for its checks, if it had any.

        `steps` and `simulator_s` are all that was simulated up to here, those checks included.
        """
        on_checks = self.steps_in(self.stores("validation"))
        steps = steps_of(data) + on_checks
        entry: Entry = {"episodes": len(data.episodes), "steps": steps, "check_steps": on_checks}
        entry |= {"simulator_s": steps / data.rate, "ci95": {}}
        if checked is None:
            return entry | dict.fromkeys(["simulator", "surrogate", "gap", "failures"])
        entry["failures"] = sum(map(bool, checked["failed"]))
        entry["failure_cost"] = sum(checked["failure_cost"])
        scores = {plant: checked[plant] for plant in ("simulator", "surrogate")}
        scores["gap"] = np.abs(np.subtract(scores["simulator"], scores["surrogate"])).tolist()
        # Not the mean: one imagined reference that no vehicle can follow would decide it.
        for name, values in scores.items():
            entry[name], entry["ci95"][name] = estimate("interquartile_mean", values)
        return entry

    def explored(self) -> float | None:
        """The mean score of the replays to learn from, but for any that the budget cut short."""
        protocol, scores = self.task.protocol, list[float]()
        for store in self.stores("train"):
            *others, last = replays_in(store)
            is_whole = last.failure or last.rows > protocol.steps
            scores += map(protocol.episode_score, [*others, last] if is_whole else others)
        return float(np.mean(scores)) if scores else None

    def best(self, entries: Sequence[Entry]) -> int:
        """The round whose checks failed least and latest, and then scored best; or the later.

        Only those compete that had the same checks as the last.
        """
        checked = [e for e in reversed(entries) if e["checks"] == entries[-1]["checks"]]
        loss = self.task.protocol.score.loss
        return min(checked, key=lambda e: (e["failure_cost"], loss(e["simulator"])))["round"]

    def steps_in(self, stores: Sequence[EpisodeStore]) -> int:
        """That their replays took."""
        roles = self.task.abstraction
        return sum(steps_taken(store, e, roles) for store in stores for e in store.select())

    @property
    def task(self) -> Task:
        """That of the first condition."""
        return next(iter(self.sites.values())).setup.task

    def _place(self, split: str, condition: str) -> Path:
        return self.folder / "replays" / f"{split}-{condition}"

    def _share(self, count: int) -> int:
        return math.ceil(count / len(self.sites))


def steps_of(data: EpisodeStore) -> int:
    """That a dataset took to simulate."""
    return sum(max(episode.rows - 1, 0) for episode in data.select())


def _planned(condition: str, split: str, families: Iterable[str], seed: int) -> list[Episode]:
    return [
        Episode(f"{condition}-{index:05d}", split, condition, family, derive_seed(seed, index))
        for index, family in enumerate(families)
    ]
