"""What the report reads: the files of a run's current results."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np

from ...core.files import damaged, read_json
from ...core.stamps import Stamp
from ...datamodules.store import Columns, EpisodeStore
from ...rl.controllers.specs import Spec
from ..study import DEFAULT, Study
from .names import PLANTS, Metric, spelled
from .text import quantity, with_unit

Entry = dict[str, Any]
TOLERATED_CHATTER = 0.25  # of a set's episodes


class JsonObject(dict[str, Any]):
    """An object of a JSON file. Asking it for a key that it lacks blames the file."""

    def __init__(self, content: Entry, file: Path) -> None:
        self.file = file
        super().__init__({key: self._wrapped(value) for key, value in content.items()})

    def _wrapped(self, value: Any) -> Any:
        if isinstance(value, list):
            return [self._wrapped(item) for item in value]
        return JsonObject(value, self.file) if isinstance(value, dict) else value

    def __bool__(self) -> bool:
        return True  # a file that has lost all its keys is damaged, not absent

    def __missing__(self, key: str) -> Any:
        raise damaged(self.file, f"the key '{key}' is missing")


@dataclass(frozen=True)
class Score:
    """What a task judges an episode by."""

    name: str
    unit: str
    higher_is_better: bool

    @property
    def label(self) -> str:
        return with_unit(self.name, self.unit)

    @property
    def sign(self) -> int:
        """Times this, a lower score is better."""
        return -1 if self.higher_is_better else 1

    def text(self, value: float) -> str:
        return quantity(value, self.unit)


@dataclass(frozen=True, eq=False)
class Trial:
    """One controller's replays on one plant, with what `rl.scores` found in them."""

    name: str
    folder: Path
    scored: Entry
    controller: str
    condition: str
    task: str
    split: str
    seed: int
    plant: str
    paths: str | None = None

    @cached_property
    def stamp(self) -> Stamp:
        return Stamp.read(self.folder) or Stamp({}, {})

    @cached_property
    def store(self) -> EpisodeStore:
        return EpisodeStore.open(self.folder)

    @property
    def score(self) -> Score:
        score = Score(**self.scored["score"])
        return replace(score, name=spelled(score.name))

    def metric(self, key: str) -> Metric:
        return Metric.of(key, self.store.channels)

    @property
    def episodes(self) -> list[str]:
        return self.scored["episodes"]

    @cached_property
    def scores(self) -> np.ndarray:
        """One that is not finite counts as the worst."""
        scores = np.array(self.scored["scores"], dtype=float)
        return np.where(np.isnan(scores), self.score.sign * np.inf, scores)

    @property
    def failures(self) -> int:
        """The episodes that ended badly, as by a rollover, a crash or a time-out."""
        return self.scored["failures"]

    @property
    def unsuccessful(self) -> int:
        """Those, and the episodes whose error is beyond the task's bound."""
        return self.scored["successes"].count(False)

    @property
    def chatters(self) -> bool:
        """Recorded references may ask for some quick reversals. A user's paths each count."""
        tolerated = 0 if self.paths else TOLERATED_CHATTER * len(self.episodes)
        return self.scored["metrics"]["chattering_episodes"] > tolerated

    @property
    def simulated(self) -> bool:
        return self.plant == "simulator"

    @property
    def cases(self) -> tuple[str, str, str, str, int]:
        """Equal for trials that met the same references or goals under the same condition."""
        return self.task, self.condition, self.paths or "", self.split, self.seed

    @property
    def task_name(self) -> str:
        return self.scored["task_name"] if self.task == DEFAULT else self.task

    @property
    def title(self) -> str:
        return f"{self.task_name} on {self.condition}" + (", your paths" if self.paths else "")

    @property
    def label(self) -> str:
        return f"{self.controller} in {PLANTS[self.plant]}"

    def replay(self, episode: str) -> Columns:
        return self.store.read(self.store.episodes[episode])

    def episode_title(self, episode: str) -> str:
        entry = self.store.episodes[episode]
        return " ".join(filter(None, [entry.id, entry.family, entry.failure]))[:48]


def by_cases(trials: Sequence[Trial]) -> list[list[Trial]]:
    return [list(group) for _, group in groupby(trials, key=lambda trial: trial.cases)]


def shared_rows(trials: Sequence[Trial]) -> list[list[int]]:
    """For each trial, where the episodes that all of them hold stand among its own."""
    rows = [{episode: row for row, episode in enumerate(each.episodes)} for each in trials]
    shared = sorted(set.intersection(*map(set, rows)))
    return [[own[episode] for episode in shared] for own in rows]


def shared_scores(trials: Sequence[Trial]) -> np.ndarray:
    """The scores (trials, episodes) of the episodes that all of the trials hold."""
    return np.array([t.scores[rows] for t, rows in zip(trials, shared_rows(trials), strict=True)])


@dataclass(frozen=True)
class Results:
    """A run as the report sees it."""

    folder: Path
    study: Study
    """Only for names, tolerances, pass marks, conditions and the order of the controllers."""
    folders: Mapping[str, Path]
    """Where each current result lies, by its name."""
    lead_policy: Spec
    """The one that was timed and refined."""

    def read(self, result: str, file: str) -> Entry:
        """A JSON file of a result. It is empty unless that result is current and complete."""
        stamp = Stamp.read(self.folders[result]) if result in self.folders else None
        if not (stamp and stamp.complete and (path := self.folders[result] / file).exists()):
            return {}
        return JsonObject(read_json(path), path)

    @cached_property
    def data(self) -> EpisodeStore | None:
        folder = self.folders.get("data")
        return EpisodeStore.open(folder) if folder and EpisodeStore.exists(folder) else None

    @cached_property
    def trials(self) -> list[Trial]:
        """The default task first, sweeps last, and the simulator before the model."""
        scores = self.read("scores", "scores.json")
        trials = [
            Trial(name, self.folders[name], scored, **scored["labels"])
            for name, scored in (scores["trials"] if scores else {}).items()
            if name in self.folders
        ]
        controllers = [*self.study.transfer.controllers, *sorted(t.controller for t in trials)]

        def order(trial: Trial) -> tuple:
            place = trial.cases, not trial.simulated, controllers.index(trial.controller)
            return trial.task != DEFAULT, trial.condition in self.study.swept, *place

        return sorted(trials, key=order)

    def unit(self, channel: str) -> str:
        """Blank for a run that was copied without its data."""
        return self.data.channels.get(channel, "") if self.data else ""

    @property
    def unswept(self) -> list[Trial]:
        return [trial for trial in self.trials if trial.condition not in self.study.swept]

    @property
    def score(self) -> Score | None:
        """That of the study's task, once a controller has been replayed."""
        return self.trials[0].score if self.trials else None

    def mark(self, trial: Trial) -> float | None:
        """The median score that a trial must reach. A task's named options have none."""
        return self.study.pass_score(trial.condition) if trial.task == DEFAULT else None
