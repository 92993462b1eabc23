"""Scores stored replays, so that a report can be written without their task or model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ..core.files import plain, write_json
from ..core.statistics import summarise
from ..datamodules.store import EpisodeStore
from ..models.uncertainty import Uncertainty
from .caution import share_outside
from .mppi import MPPI, planning_statistics
from .task import Replay, Task

FILE = "scores.json"
FRAMES = 40
TOLERATED_SHARE = 0.1  # of the time, outside the data
SAME_PATH_M = 0.05


@dataclass(frozen=True)
class Replayed:
    """One controller's stored episodes on one plant."""

    labels: Mapping[str, Any]
    """`controller`, `condition`, `task`, `split`, `seed`, `plant` and, on own paths, `paths`."""
    folder: Path
    task: Task
    trained_in: Task | None = None
    """The task that the controller learned in, if it is a trained policy."""


def write_scores(
    folder: Path,
    trials: Mapping[str, Replayed],
    uncertainty: Uncertainty | None,
    validation: Mapping[str, Sequence[Replay]],
) -> None:
    """Write `scores.json` into `folder`.

    Args:
        trials: By the name of their result, such as `transfer/ppo-flat-test-0`.
        uncertainty: Tells which steps are outside the data.
        validation: For controllers that have no trial yet, replays of validation cases in the
            model. Only their time outside the data is kept.
    """
    stores = {name: EpisodeStore.open(trial.folder) for name, trial in trials.items()}
    scores = {
        name: _scored(trials[name], store, uncertainty)
        for name, store in stores.items()
        if store.episodes
    }
    outside = {
        controller: [share_outside(uncertainty, replay) for replay in replays]
        for controller, replays in validation.items()
        if uncertainty
    }
    write_json(folder / FILE, plain({"trials": scores, "validation_outside": outside}))


def outside_warning(controller: str, cases: str, share: float) -> str | None:
    """The warning, if one is due, for a share of time outside the data in the model."""
    if share <= TOLERATED_SHARE:
        return None
    return (
        f"Warning: in the model, {controller} spends {share:.0%} of its time outside the recorded "
        f"data ({cases}), where the model's figures cannot be trusted. Record such motion, run "
        "`nrd refine`, or set uncertainty.penalty."
    )


def _scored(trial: Replayed, store: EpisodeStore, uncertainty: Uncertainty | None) -> dict:
    task, episodes = trial.task, store.select()
    replays = [Replay(store.read(episode), episode.failure) for episode in episodes]
    scores = [task.episode_score(replay) for replay in replays]
    successes = [replay.failure is None for replay in replays]
    statistics = {"successes": ("count", successes), **task.statistics(replays)}
    metrics, ci95 = summarise(statistics)
    if MPPI.channels.keys() <= store.channels.keys():
        metrics |= planning_statistics([replay.columns for replay in replays], task.dt)
    median = int(np.argsort(scores)[len(scores) // 2])
    return {
        "labels": trial.labels,
        "task_name": task.name,
        "score": {"name": task.score[0], "unit": task.score[1], "higher_is_better": False},
        "episodes": [episode.id for episode in episodes],
        "scores": scores,
        "successes": successes,
        "metrics": metrics,
        "ci95": ci95,
        "medians": {
            name: {"values": values, "higher_is_better": "efficiency" in name}
            for name, (kind, values) in statistics.items()
            if kind == "median"
        },
        "outside": [share_outside(uncertainty, replay) for replay in replays if uncertainty],
        "trained_on": [
            episode.id
            for episode, replay in zip(episodes, replays, strict=True)
            if trial.labels.get("paths") and _was_trained_on(trial, replay)
        ],
        "warnings": store.source.warnings,
        "positions": dict(zip(task.position_names, task.channels, strict=False)),
        "targets": dict(zip(task.targeted, task.target_names, strict=True)),
        "animation": _animation(task, episodes[median].id, replays[median]),
    }


def _animation(task: Task, episode: str, replay: Replay) -> dict[str, Any] | None:
    """Evenly spaced rows of a replay, with the robot's outline at each."""
    if len(task.position_names) < 2:
        return None
    count = len(replay.columns[task.position_names[0]])
    rows = np.linspace(0, count - 1, min(FRAMES, count)).round().astype(int)
    sketches = [task.sketch(replay.columns, row) for row in rows]
    return {"episode": episode, "rows": rows, "sketches": sketches}


def _was_trained_on(trial: Replayed, replay: Replay) -> bool:
    followed = trial.task.positions(replay)[1].T
    paths = getattr(trial.trained_in, "own_paths", ())
    return any(same_route(followed, np.asarray(path)) for path in paths)


def same_route(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether two paths (T, 2) in m are one line, wherever it lies and at whatever speed."""
    lines = []
    for path in first, second:
        points = path[:, 0] + 1j * path[:, 1]
        along = np.abs(np.diff(points, prepend=points[0])).cumsum()
        line = np.interp(np.linspace(0, along[-1], 200), along, points)
        lines.append(line - line.mean())
    turn = np.exp(1j * np.angle(np.vdot(*lines)))
    return bool(np.abs(lines[0] * turn - lines[1]).max() < SAME_PATH_M)
