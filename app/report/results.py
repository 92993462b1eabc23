"""Gathers what a run folder holds into the content of `report.json`."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import version
from typing import Any

import numpy as np

from ...core.files import read_json
from ...core.machine import hardware
from ...core.runs import Stamp
from ...core.statistics import summarise
from ...datamodules.store import Episode
from ...models.checkpoint import load_dynamics
from ...rl.mppi import planning_statistics
from ...rl.task import Replay, Task, build_task
from ..run import Run, Trial
from ..settings import CONTROLLERS, DEFAULT

STAGE_OF = {"data": "collect", "model": "fit", "evaluation": "evaluate", "policy": "train-policy"}
STAGE_OF |= {"uncertainty": "evaluate", "abstractions": "abstract", "rounds": "refine"}


@dataclass(frozen=True)
class Replays:
    """A trial's episodes, read back from its folder."""

    trial: Trial
    task: Task
    episodes: list[Episode]
    replays: list[Replay]
    stamp: Stamp
    warnings: Sequence[str] = ()
    pass_score: float | None = None
    """Its condition's own."""
    swept: tuple[str, float] | None = None
    """The setting and value, if it is part of a robustness sweep."""

    @cached_property
    def scores(self) -> np.ndarray:
        return np.array([self.task.episode_score(replay) for replay in self.replays])

    @property
    def cases(self) -> tuple[str, str, str, int, str]:
        """Equal for trials that met the same references or goals under the same condition."""
        trial = self.trial
        return trial.task, trial.condition, trial.split, trial.seed, trial.paths or ""

    @property
    def task_name(self) -> str:
        return self.task.name if self.trial.task == DEFAULT else self.trial.task

    @property
    def title(self) -> str:
        return f"{self.task_name} on {self.trial.condition}" + ", your paths" * bool(
            self.trial.paths
        )

    @cached_property
    def by_id(self) -> dict[str, float]:
        return dict(zip([episode.id for episode in self.episodes], self.scores, strict=True))

    def entry(self) -> dict[str, Any]:
        failed = [replay.failure is not None for replay in self.replays]
        successes = {"successes": ("count", [not failure for failure in failed])}
        statistics = self.task.statistics(self.replays)
        metrics, ci95 = summarise({**successes, **statistics})
        if self.trial.controller == "mppi":
            metrics |= planning_statistics([r.columns for r in self.replays], self.task.dt)
        entry = self.trial.identity | {
            "task": self.task_name,
            "path": self.trial.name,
            "command": self.stamp.command,
            "complete": self.stamp.complete,
            "episodes": len(failed),
            "failures": sum(failed),
            "metrics": metrics,
            "ci95": ci95,
        }
        if self.trial.paths:  # few and unlike, so each is listed
            medians = {
                k.replace("_median", ""): v for k, (_, v) in statistics.items() if "_median" in k
            }
            entry["per_episode"] = {
                episode.id: {name: values[row] for name, values in medians.items()}
                for row, episode in enumerate(self.episodes)
            }
        return entry


def read_replays(run: Run) -> list[Replays]:
    """The default task first, the simulator before the model, and PPO before the baselines."""
    swept = run.study.swept
    trials = sorted(
        run.trials(),
        key=lambda pair: (
            (t := pair[0]).task != DEFAULT,
            t.condition in swept,
            *(t.task, t.condition, t.paths or "", t.split, t.seed, t.plant),
            CONTROLLERS.index(t.controller),
        ),
    )
    model = load_dynamics(run.folder) if trials else None
    found = []
    for trial, store in trials:
        assert model is not None
        replays = [Replay(store.read(episode), episode.failure) for episode in store.select()]
        task = build_task(run.study.task_spec(trial.task, trial.condition), model)
        stamp, warnings = Stamp.read(store.folder) or Stamp({}), store.source.get("warnings", [])
        own = run.study.condition(trial.condition).pass_score, swept.get(trial.condition)
        found.append(Replays(trial, task, store.select(), replays, stamp, warnings, *own))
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
        "pose_floor": pose_floor(run),
        **stored(run, "abstractions", "search.json"),
        "refinement": refinement(run),
    }
    report = {key: value for key, value in report.items() if value}
    if trust := trusted_horizons(run):
        report |= {"trust": trust, "trusted_horizon_s": min(t["trusted_horizon_s"] for t in trust)}
    return report


def refinement(run: Run) -> dict[str, Any]:
    """If the run's results are those of its best round."""
    found, data = stored(run, "rounds", "rounds.json"), run.dataset()
    return found if found and data and found["dataset"] == data.fingerprint() else {}


def pose_floor(run: Run) -> dict[str, float]:
    data = run.dataset()
    check = data.source.get("pose_check", {}) if data and run.study.abstraction.recovered else {}
    keys = "horizon_s", "position_rmse_m", "yaw_rmse_rad"
    return {key: check[key] for key in keys if "inputs" in check}


def trusted_horizons(run: Run) -> list[dict[str, Any]]:
    """For each channel with a tolerance, how long the model's test RMSE stays within it."""
    entries = []
    for curve in stored(run, "evaluation", "rollout.json").get("curves", []):
        for name, limit in (
            run.study.rollout.tolerances.items() if curve["predictor"] == "model" else ()
        ):
            within = np.array(curve["rmse"][name], dtype=float) <= limit
            entries.append(
                {
                    "condition": curve["condition"],
                    "channel": name,
                    "tolerance": limit,
                    "trusted_horizon_s": curve["dt"] * int(within.cumprod().sum()),
                    "tested_s": curve["dt"] * len(within),
                }
            )
    return entries


def provenance(run: Run) -> dict[str, Any]:
    seconds: dict[str, float] = {}
    commands: dict[str, None] = {}
    # The time of the kept round is part of that of all rounds.
    left_out = ["export", *(("data", "model", "policy") if run.is_refined else ())]
    for name, folder in run.current.items():
        if name not in left_out and (stamp := Stamp.read(folder)):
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


def shared_scores(trials: Sequence[Replays]) -> np.ndarray:
    """(trials, episodes), on the episodes that all of them hold."""
    scores = [trial.by_id for trial in trials]
    ids = sorted(set.intersection(*map(set, scores)))
    return np.array([[each[id] for id in ids] for each in scores])
