"""One round of refinement: its replays, what they add to the data, and when to stop."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from ..core.errors import require
from ..core.files import write_bytes
from ..core.seeds import derive_seed
from ..core.settings import Positive
from ..core.statistics import estimate
from ..datamodules.episodes import Episodes
from ..datamodules.store import Episode, EpisodeStore
from ..rl.controllers.base import Controller, Setup
from ..rl.evaluation import run_in_model
from ..rl.task.state import Cases, Replay
from .collect import Recorder, record_missing
from .imagination import Imagination
from .pool import Pool
from .replay import replay_in_simulator
from .scene import Scene
from .trials import replays_in

ADDED = "refined+"  # begins the id of an added episode, and no condition's name
IMAGINED_PER_CASE = 8
PRACTISED = 256  # per condition
LEAST_GAIN = 0.05

Entry = dict[str, Any]
EpisodeCount = Annotated[int, Field(gt=0, le=10_000)]


@dataclass(frozen=True)
class RefineSettings:
    """The section `refine`. `configs/parts/defaults.yaml` explains each."""

    rounds: Annotated[int, Field(ge=0)]
    episodes: EpisodeCount
    checks: EpisodeCount
    simulator_seconds: Positive | None
    patience: Annotated[int, Field(gt=0)]
    effort: Positive
    source: Literal["policy", "manoeuvres"]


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
        return [EpisodeStore.open(self._place(split, condition)) for condition in self.sites]

    def practice(self, seed: int) -> list[Episodes]:
        """Imagined references for the round's policy to train on, if its task follows any."""
        return [
            site.imagination.episodes(seconds, PRACTISED, derive_seed("practice", seed, condition))
            for condition, site in self.sites.items()
            if (seconds := site.setup.task.protocol.reference_seconds)
        ]

    def replay(
        self, policies: Mapping[str, Controller], first: "Round", split: str, count: int, seed: int
    ) -> dict[str, list[float]]:
        """Replay the policy of each condition. Gives each episode's scores and failure cost.

        The cases are drawn in the model of `first`, so equal arguments give every round the same.
        """
        found: dict[str, list[float]] = {"simulator": [], "surrogate": [], "failure_cost": []}
        for condition, site in self.sites.items():
            task, policy = site.setup.task, policies[condition]
            own_seed = derive_seed("refine", split, seed, condition)
            cases = first.sites[condition].fresh_cases(self._share(count), own_seed)
            episodes = _planned(condition, split, ["policy"] * len(cases), own_seed)
            place = self._place(split, condition)
            store = replay_in_simulator(place, site.scene, self.pool, task, policy, episodes, cases)
            seen, expected = replays_in(store), run_in_model(site.setup.model, task, cases, policy)
            found["simulator"] += map(task.protocol.episode_score, seen)
            found["surrogate"] += map(task.protocol.episode_score, expected)
            found["failure_cost"] += map(task.protocol.failure_cost, seen)
        return found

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
            seconds = self.simulated_seconds([checks]) / len(checks.episodes)
            record = Recorder(manoeuvres, seconds, data.rate)
            record_missing(store, site.scene, episodes, record, self.pool, "Recording")

    def grow(self, data: EpisodeStore, folder: Path) -> None:
        """Write the next round's dataset: this one's, with its replays and its checks."""
        grown = replace(data, folder=folder, episodes=dict(data.episodes))
        for episode in data.select():
            write_bytes(grown.path(episode), data.path(episode).read_bytes())
        for store in [*self.stores("train"), *self.stores("validation")]:
            for episode, replay in zip(store.select(), replays_in(store), strict=True):
                rows = self._rows_lived(replay)
                # A replay lacks the scene's commands that the abstraction leaves idle.
                columns = dict.fromkeys(grown.channels, np.zeros(rows)) | replay.columns
                added = replace(episode, id=f"{ADDED}{len(grown.episodes):05d}")
                grown.add(added, {name: v[:rows] for name, v in columns.items()}, index=False)
        grown.save_index()

    def described(self, data: EpisodeStore, checked: Mapping[str, list[float]]) -> Entry:
        """Its figures, given what `replay` gave for its checks.

        `simulator_s` is all that was simulated up to here, those checks included.
        """
        checks = self.stores("validation")
        entry: Entry = {
            "episodes": len(data.episodes),
            "simulator_s": self.simulated_seconds([data, *checks]),
            "failures": sum(cost > 0 for cost in checked["failure_cost"]),
            "failure_cost": sum(checked["failure_cost"]),
            "ci95": {},
        }
        scores = {plant: checked[plant] for plant in ("simulator", "surrogate")}
        scores["gap"] = np.abs(np.subtract(scores["simulator"], scores["surrogate"])).tolist()
        # Not the mean: one imagined reference that no vehicle can follow would decide it.
        for name, values in scores.items():
            entry[name], entry["ci95"][name] = estimate("interquartile_mean", values)
        return entry

    def why_stop(self, entries: Sequence[Entry], settings: RefineSettings) -> str | None:
        """Why this round, the last of `entries`, is the final one; none if it is not."""
        gaps = [entry["gap"] for entry in entries]
        recent, earlier = gaps[-settings.patience :], gaps[: -settings.patience]
        if earlier and min(recent) > (1 - LEAST_GAIN) * min(earlier):
            return "the gap between the model and the simulator has stopped shrinking"
        if len(entries) > settings.rounds:
            return f"refine.rounds is {settings.rounds}"
        checked = self.simulated_seconds(self.stores("validation"))
        following = entries[-1]["simulator_s"] + checked * (1 + settings.episodes / settings.checks)
        if (budget := settings.simulator_seconds) and following > budget:
            return f"another round would simulate more than {budget:g} s in all"
        return None

    def best(self, entries: Sequence[Entry]) -> int:
        """The round whose checks failed least and latest, and then scored best."""
        score = next(iter(self.sites.values())).setup.task.protocol.score
        standings = [(entry["failure_cost"], score.loss(entry["simulator"])) for entry in entries]
        return standings.index(min(standings))

    def simulated_seconds(self, stores: Sequence[EpisodeStore]) -> float:
        steps = (max(self._rows_lived(r) - 1, 0) for store in stores for r in replays_in(store))
        return sum(steps) / stores[0].rate

    def _rows_lived(self, replay: Replay) -> int:
        return replay.rows_lived(next(iter(self.sites.values())).setup.task.abstraction.state)

    def _place(self, split: str, condition: str) -> Path:
        return self.folder / "replays" / f"{split}-{condition}"

    def _share(self, count: int) -> int:
        return math.ceil(count / len(self.sites))


def _planned(condition: str, split: str, families: Iterable[str], seed: int) -> list[Episode]:
    return [
        Episode(f"{condition}-{index:05d}", split, condition, family, derive_seed(seed, index))
        for index, family in enumerate(families)
    ]
