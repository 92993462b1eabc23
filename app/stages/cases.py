"""The references or goals that a trial meets."""

import re
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import torch

from ...chrono_bridge.collect import record_missing
from ...chrono_bridge.replay import ReferenceRecorder
from ...chrono_bridge.simulator import Simulator
from ...core.errors import require
from ...core.seeds import derive_seed
from ...core.studies import find_file
from ...datamodules.datamodule import ENOUGH_ROWS, load_split
from ...datamodules.episodes import Episodes
from ...datamodules.paths import read_path
from ...datamodules.store import Episode, EpisodeStore, Source
from ...rl.task import Cases, Task
from ...rl.tasks.paths import from_rest
from ...rl.tasks.tracking import PathTracking
from ..run import Run, Trial


class Protocol(NamedTuple):
    """Case i belongs to episode i."""

    episodes: list[Episode]
    cases: Cases
    warnings: tuple[str, ...] = ()


def protocol_of(run: Run, trial: Trial, task: Task, count: int) -> Protocol:
    if trial.paths:
        return own_paths(run, trial, task, count)
    return Protocol(*trial_cases(run, trial, task, count))


def plan(run: Run, trial: Trial, count: int) -> tuple[list[Episode], str, int]:
    """A trial's episodes, the condition whose references they follow, and the seed of its cases."""
    condition = run.study.condition(trial.condition).references or trial.condition
    seed = trial.seed if trial.split == "test" else derive_seed(trial.split, trial.seed)
    episodes = [
        Episode(
            id=f"{condition}-{index:05d}",
            split=trial.split,
            condition=trial.condition,
            seed=derive_seed("transfer", seed, condition, index),
        )
        for index in range(count)
    ]
    return episodes, condition, seed


def trial_cases(run: Run, trial: Trial, task: Task, count: int) -> tuple[list[Episode], Cases]:
    """Case i follows from the seed, the split and i alone, so every controller meets the same."""
    episodes, condition, seed = plan(run, trial, count)
    if task.reference_seconds is None or not run.has_simulator:
        cases = task.evaluation_cases(recorded(run, task, trial.split, condition), count, seed)
        return episodes[: len(cases)], cases
    references = record_references(run, replace(trial, condition=condition), task, episodes)
    loaded = Episodes.load(
        references, task.abstraction, [references.episodes[e.id] for e in episodes]
    )
    # A replay takes its reference's seed, and so meets the same scene.
    episodes = [replace(entry, condition=trial.condition) for entry in loaded.entries]
    return episodes, task.evaluation_cases(loaded, count, seed)


def recorded(run: Run, task: Task, split: str, condition: str) -> Episodes:
    """A split's episodes under the condition or, if it was never recorded, all of them."""
    episodes = load_split(run.need_dataset(), task.abstraction, split, ENOUGH_ROWS)
    return episodes.by_condition().get(condition, episodes)


def own_paths(run: Run, trial: Trial, task: Task, count: int) -> Protocol:
    """Each path is moved to where the robot stands."""
    assert isinstance(task, PathTracking)
    episodes, condition, _ = plan(run, trial, count)
    data = recorded(run, task, "train", condition)
    start, _ = task.resting_starts(data, len(episodes))
    paths, run_ups, warnings = [], [], []
    for index, name in enumerate(run.study.transfer.references[: len(episodes)]):
        file = find_file(name)
        path = read_path(file, task.dt)
        warnings += task.warnings_about(file.name, torch.from_numpy(path), data)
        path, run_up = from_rest(path, start[index, task.pose].numpy(), task.dt)
        paths.append(torch.from_numpy(path).float())
        run_ups.append(run_up)
        stem = re.sub(r"[^\w-]+", "_", file.stem)[:60]
        episodes[index] = replace(episodes[index], id=f"{index:02d}-{stem}")
    return Protocol(episodes, task.cases_from_paths(paths, start, run_ups), tuple(warnings))


def record_references(run: Run, trial: Trial, task: Task, episodes: list[Episode]) -> EpisodeStore:
    """Manoeuvres recorded apart from the dataset, taking the families in turn."""
    seconds, distance = task.reference_seconds, task.reference_distance
    identity = {"condition": trial.condition, "seconds": seconds, "distance": distance}
    name = f"references/{trial.condition}-{seconds:g}s-{distance:g}m-{trial.split}-{trial.seed}"
    family = run.study.collect.manoeuvres.family
    episodes = [
        replace(episode, condition=trial.condition, family=family(index))
        for index, episode in enumerate(episodes)
    ]
    with run.working_on(name, identity):
        store = simulator_store(run, run.folder / name, trial.condition, {})
        record = ReferenceRecorder(run.recorder(seconds), task.position_names, distance)
        scene = run.scene(trial.condition)
        record_missing(store, scene, episodes, record, run.pool, "Recording references")
    for entry in (store.episodes[episode.id] for episode in episodes):
        require(
            not entry.failure,
            f"No '{entry.family}' manoeuvre gives a reference: {entry.failure}. "
            "Lower task.init_args.min_distance, or change that family.",
        )
    return store


def simulator_store(run: Run, folder: Path, condition: str, added: dict[str, str]) -> EpisodeStore:
    if EpisodeStore.exists(folder):
        return EpisodeStore.open(folder)
    with Simulator(run.scene(condition)) as simulator:
        scene = simulator.describe()
    idle = scene.actions.keys() - set(run.study.abstraction.action) if added else set()
    units = {name: unit for name, unit in scene.units.items() if name not in idle}
    return EpisodeStore(
        folder, run.study.rate, with_added(units, added), Source(simulator=scene.simulator)
    )


def with_added(units: dict[str, str], added: dict[str, str]) -> dict[str, str]:
    """A target that states no unit has that of its channel."""
    return units | {
        k: unit or units.get(k.removeprefix("target_"), "") for k, unit in added.items()
    }
