"""Gathers what a run folder holds into the content of `report.json`."""

from dataclasses import asdict, dataclass
from importlib.metadata import version
from typing import Any

import numpy as np

from ...core.files import read_json
from ...core.machine import hardware
from ...core.runs import Stamp
from ...datamodules.store import Episode
from ...models.checkpoint import load_dynamics
from ...rl.task import Replay, Task, build_task
from ..run import Run, Trial
from ..settings import DEFAULT
from .statistics import summarise

STAGE_OF = {"data": "collect", "model": "fit", "evaluation": "evaluate", "policy": "train-policy"}


@dataclass(frozen=True)
class Replays:
    """A trial's episodes, read back from its folder."""

    trial: Trial
    task: Task
    episodes: list[Episode]
    replays: list[Replay]
    stamp: Stamp

    @property
    def scores(self) -> np.ndarray:
        return np.array([self.task.episode_score(replay) for replay in self.replays])

    @property
    def cases(self) -> tuple[str, str, str, int]:
        """Equal for trials that met the same references or goals."""
        return self.trial.task, self.trial.condition, self.trial.split, self.trial.seed

    @property
    def task_name(self) -> str:
        return self.task.name if self.trial.task == DEFAULT else self.trial.task

    def entry(self) -> dict[str, Any]:
        failed = [replay.failure is not None for replay in self.replays]
        successes = {"successes": ("count", [not failure for failure in failed])}
        metrics, ci95 = summarise({**successes, **self.task.statistics(self.replays)})
        return asdict(self.trial) | {
            "task": self.task_name,
            "path": self.trial.name,
            "command": self.stamp.command,
            "complete": self.stamp.complete,
            "episodes": len(failed),
            "failures": sum(failed),
            "metrics": metrics,
            "ci95": ci95,
        }


def read_replays(run: Run) -> list[Replays]:
    """The default task first, the simulator before the model, and PPO before the baselines."""
    trials = sorted(
        run.trials(),
        key=lambda pair: (
            (t := pair[0]).task != DEFAULT,
            *(t.task, t.condition, t.split, t.seed, t.plant, t.controller != "ppo"),
        ),
    )
    model = load_dynamics(run.folder) if trials else None
    found = []
    for trial, store in trials:
        assert model is not None
        replays = [Replay(store.read(episode), episode.failure) for episode in store.select()]
        task = build_task(run.study.task_spec(trial.task), model)
        found.append(
            Replays(trial, task, store.select(), replays, Stamp.read(store.folder) or Stamp({}))
        )
    return found


def stored(run: Run, result: str, file: str) -> dict[str, Any]:
    path = run.folder / result / file
    return read_json(path) if run.is_complete(result) and path.exists() else {}


def gather(run: Run, replays: list[Replays]) -> dict[str, Any]:
    abstraction = run.study.abstraction
    roles = {role: getattr(abstraction, role) for role in ("state", "action", "context")}
    report = {
        "study": run.study.study,
        "abstraction": roles | {"recovered": abstraction.recovered_channels},
        "provenance": provenance(run),
        "rollout": stored(run, "evaluation", "rollout.json").get("rollout"),
        "transfer": [each.entry() for each in replays],
        "throughput": stored(run, "policy", "throughput.json").get("throughput"),
    }
    return {key: value for key, value in report.items() if value}


def provenance(run: Run) -> dict[str, Any]:
    seconds: dict[str, float] = {}
    commands: dict[str, None] = {}
    for name, folder in run.current.items():
        if stamp := Stamp.read(folder):
            commands[stamp.command] = None
            stage = STAGE_OF.get(name, "transfer")
            seconds[stage] = seconds.get(stage, 0.0) + stamp.seconds
    data = run.dataset()
    return {
        "version": version("neural-reduced-dynamics"),
        "simulator": data.source.get("simulator") if data else None,
        "command": " && ".join(commands),
        "hardware": hardware(),
        "seconds": seconds,
    }
