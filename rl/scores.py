"""Scores stored replays, so that a report can be written without their task or model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ..core.files import plain, write_json
from ..core.statistics import FEWEST_EPISODES, summarise
from ..datamodules.store import EpisodeStore
from ..models.uncertainty import Uncertainty
from .activity import activity, chattering, rate_limit_share
from .controllers.timing import PLANNING, planning_statistics
from .novelty import share_outside
from .references.planar import PlanarReference
from .task.protocol import Protocol, Statistics
from .task.state import Replay
from .task.task import Task

FILE = "scores.json"
VERSION = 5
"""Raise it whenever scoring changes, so that stored replays are scored again."""
FRAMES = 40
TOLERATED_SHARE = 0.1  # of the time, outside the data


@dataclass(frozen=True)
class Replayed:
    """One controller's stored episodes on one plant."""

    labels: Mapping[str, Any]
    """`controller`, `condition`, `task`, `split`, `seed`, `plant` and, on own paths, `paths`."""
    folder: Path
    task: Task
    has_learned: bool = False
    """Whether the controller has met the task's training cases."""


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
    task, protocol, episodes = trial.task, trial.task.protocol, store.select()
    reference, score = task.interface.reference, protocol.score
    replays = [Replay(store.read(episode), episode.failure) for episode in episodes]
    scores = [protocol.episode_score(replay) for replay in replays]
    successes = [protocol.succeeded(replay) for replay in replays]
    outside = [share_outside(uncertainty, replay) for replay in replays if uncertainty]
    statistics = {"successes": ("count", successes), **protocol.statistics(replays)}
    chatter = [chattering(protocol, replay) for replay in replays]
    statistics |= _smoothness(protocol, replays)
    statistics["chattering_episodes"] = "count", list(map(bool, chatter))
    metrics, ci95 = summarise(statistics)
    roles = task.abstraction
    distinct = len({r.table([*roles.channels, *reference.columns]).tobytes() for r in replays})
    if distinct < min(len(replays), FEWEST_EPISODES):  # copies of an episode are no evidence
        ci95 = {}
    if set(PLANNING) <= store.channels.keys():
        metrics |= planning_statistics(_planned_steps(task, replays), task.dt)
        metrics |= {"outside_data_share": np.mean(outside)} if outside else {}
    median = int(np.argsort(scores)[len(scores) // 2])
    may_know_them = trial.has_learned and trial.labels.get("paths")
    targets = dict(zip(reference.targets.values(), reference.columns, strict=True))
    axes = protocol.actual_and_target(replays[0])[0].shape[1] if reference.is_position else 0
    return {
        "labels": trial.labels,
        "task_name": task.name,
        "score": score._asdict(),
        "episodes": [episode.id for episode in episodes],
        "scores": scores,
        "distinct": distinct,
        "successes": successes,
        "failures": sum(replay.failure is not None for replay in replays),
        "metrics": metrics,
        "ci95": ci95,
        "medians": {
            name: {"values": values, "higher_is_better": name in protocol.higher_is_better}
            for name, (kind, values) in statistics.items()
            if kind == "median"
        },
        "drawn": {name: [r.columns[name][0] for r in replays] for name in task.imperfections.drawn},
        "outside": outside,
        "chatter": chatter,
        "covered": _covered(task, replays),
        "trained_on": [
            episode.id
            for episode, replay in zip(episodes, replays, strict=True)
            if may_know_them and protocol.trains_on(replay)
        ],
        "warnings": store.source.warnings,
        "positions": dict(list(targets.items())[:axes]),
        "targets": targets or dict.fromkeys([*roles.state[:3], *roles.action[:2]]),
        "animation": _animation(task, episodes[median].id, replays[median]),
    }


def _smoothness(protocol: Protocol, replays: Sequence[Replay]) -> Statistics:
    moved = [activity(protocol, replay) for replay in replays]
    limited = [rate_limit_share(protocol, replay) for replay in replays]
    return {f"activity_{k}": ("median", [each[k] for each in moved]) for k in moved[0]} | {
        f"rate_limit_share_{k}": ("mean", [each[k] for each in limited]) for k in limited[0]
    }


def _covered(task: Task, replays: Sequence[Replay]) -> dict[str, list[float]]:
    """The least and the most of what the episodes tried, in s, m and m/s."""
    reference = task.interface.reference
    found: dict[str, Any] = {"seconds": [(replay.rows - 1) * task.dt for replay in replays]}
    if reference.is_position and reference.is_timed:
        found["start_error"] = [task.protocol.target_distance(replay)[0] for replay in replays]
    if isinstance(reference, PlanarReference):
        forward = reference.velocity_names[0]
        found["speed"] = [v for r in replays if not r.failure for v in r.columns[forward].tolist()]
    return {name: [min(values), max(values)] for name, values in found.items() if values}


def _planned_steps(task: Task, replays: Sequence[Replay]) -> dict[str, np.ndarray]:
    """Those of every step. Nothing is planned in a replay's final row, or after a failure."""
    counts = [max(1, replay.rows_lived(task.abstraction.state) - 1) for replay in replays]
    pairs = list(zip(replays, counts, strict=True))
    return {name: np.concatenate([r.columns[name][:n] for r, n in pairs]) for name in PLANNING}


def _animation(task: Task, episode: str, replay: Replay) -> dict[str, Any] | None:
    """Evenly spaced rows of a replay, with the robot's outline at each, around its position."""
    if not task.interface.reference.is_position:
        return None
    rows = np.linspace(0, replay.rows - 1, min(FRAMES, replay.rows)).round().astype(int)
    # JSON keeps six digits, which in a map's frame would be tens of metres.
    places = task.protocol.actual_and_target(replay)[0]
    outlines = [task.protocol.sketch(replay.columns, row) for row in rows]
    sketches = [
        np.reshape(o, (-1, places.shape[1])) - places[r]
        for o, r in zip(outlines, rows, strict=True)
    ]
    target = task.protocol.target_sketch(replay.columns).reshape(-1, places.shape[1]) - places[0]
    return {"episode": episode, "rows": rows, "sketches": sketches, "target": target}
