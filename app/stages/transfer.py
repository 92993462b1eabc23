"""Replays the controllers in the simulator, and in the model on the same cases."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from itertools import product
from pathlib import Path

import torch

from ...chrono_bridge.collect import derive_seed, record_missing
from ...chrono_bridge.replay import ReferenceRecorder, Replayer
from ...chrono_bridge.simulator import Simulator
from ...core.console import notice
from ...core.errors import require
from ...datamodules.datamodule import load_split
from ...datamodules.episodes import Episodes
from ...datamodules.store import Episode, EpisodeStore
from ...models.checkpoint import load_dynamics
from ...models.dynamics import Dynamics
from ...rl.evaluation import Controller, run_in_model
from ...rl.policy import load_policy
from ...rl.task import Cases, Replay, Task, build_task
from ..run import Run, Trial
from .selection import tuned_classical


def planned_trials(run: Run) -> dict[Trial, int]:
    """Each trial with its number of episodes."""
    transfer, trials = run.study.transfer, {}
    plants = ["surrogate", "simulator"] if run.has_simulator else ["surrogate"]
    controllers = [c for c in transfer.controllers if c == "ppo" or run.study.classical.class_path]
    for task, condition, controller in product(transfer.tasks, transfer.conditions, controllers):
        caps = [
            transfer.at_most.get(name, transfer.episodes) for name in (task, condition, controller)
        ]
        for plant in plants:
            trial = Trial(controller, condition, task, transfer.split, transfer.seed, plant)
            trials[trial] = min(transfer.episodes, *caps)
    return trials if run.study.task.class_path else {}


def unfinished_trials(run: Run) -> dict[Trial, int]:
    done = {trial: len(store.episodes) for trial, store in run.trials()}
    return {trial: n for trial, n in planned_trials(run).items() if done.get(trial, 0) < n}


def reason(run: Run) -> str | None:
    count = len(unfinished_trials(run))
    return f"{count} sets of replays are missing or unfinished" if count else None


def transfer(run: Run) -> None:
    require(planned_trials(run), "This study has no task, or no such controller. Declare one.")
    run.need("model", "nrd fit")
    model = load_dynamics(run.folder)
    names = dict.fromkeys(trial.controller for trial in planned_trials(run))
    controllers = {name: load_controller(run, model, name) for name in names}
    run.refresh()
    for trial, store in run.trials():
        if len(store.episodes) > planned_trials(run).get(trial, len(store.episodes)):
            notice(
                f"{trial.name} already holds {len(store.episodes)} episodes, and all of them count."
            )
    for trial, count in unfinished_trials(run).items():
        task = build_task(run.study.task_spec(trial.task), model)
        episodes, cases = trial_cases(run, trial, task, count)
        controller = controllers[trial.controller]
        with run.working_on(trial.name, asdict(trial)):
            if trial.plant == "simulator":
                replay_in_simulator(run, trial, task, controller, episodes, cases)
            else:
                save_model_replays(
                    run, trial, task, episodes, run_in_model(model, task, cases, controller)
                )


def load_controller(run: Run, model: Dynamics, name: str) -> Controller:
    if name == "ppo":
        run.need("policy", "nrd train-policy")
        policy = load_policy(run.folder).module
        return lambda _, observation: policy(observation)
    return tuned_classical(run, model)


def trial_cases(run: Run, trial: Trial, task: Task, count: int) -> tuple[list[Episode], Cases]:
    """Case i follows from the seed, the split and i alone, so every controller meets the same."""
    seed = trial.seed if trial.split == "test" else derive_seed(trial.split, trial.seed)
    episodes = [
        Episode(
            id=f"{trial.condition}-{index:05d}",
            split=trial.split,
            condition=trial.condition,
            seed=derive_seed("transfer", seed, trial.condition, index),
        )
        for index in range(count)
    ]
    if task.reference_seconds is None or not run.has_simulator:
        recorded = load_split(run.need_dataset(), task.abstraction, trial.split)
        cases = task.evaluation_cases(recorded, count, seed)
        return episodes[: len(cases)], cases
    references = record_references(run, trial, task, episodes)
    loaded = Episodes.load(
        references, task.abstraction, [references.episodes[e.id] for e in episodes]
    )
    # A replay takes its reference's seed, and so meets the same scene.
    return loaded.entries, task.evaluation_cases(loaded, count, seed)


def record_references(run: Run, trial: Trial, task: Task, episodes: list[Episode]) -> EpisodeStore:
    """Manoeuvres recorded apart from the dataset, taking the families in turn."""
    seconds, distance = task.reference_seconds, task.reference_distance
    identity = {"condition": trial.condition, "seconds": seconds, "distance": distance}
    name = f"references/{trial.condition}-{seconds:g}s-{distance:g}m-{trial.split}-{trial.seed}"
    family = run.study.collect.manoeuvres.family
    episodes = [replace(episode, family=family(index)) for index, episode in enumerate(episodes)]
    with run.working_on(name, identity):
        store = simulator_store(run, run.folder / name, trial.condition, {})
        record = ReferenceRecorder(run.recorder(seconds), task.position_names, distance)
        scene = run.scene(trial.condition)
        record_missing(store, scene, episodes, record, run.workers, "Recording references")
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
    return EpisodeStore(folder, run.study.rate, units | added, {"simulator": scene.simulator})


def replay_in_simulator(
    run: Run,
    trial: Trial,
    task: Task,
    controller: Controller,
    episodes: list[Episode],
    cases: Cases,
) -> None:
    store = simulator_store(run, run.folder / trial.name, trial.condition, task.channels)
    by_id = {e.id: cases.select([index]) for index, e in enumerate(episodes)}
    replayer, label = Replayer(task, controller, by_id), f"Replaying {Path(trial.name).name}"
    with one_torch_thread():
        record_missing(store, run.scene(trial.condition), episodes, replayer, run.workers, label)


def save_model_replays(
    run: Run, trial: Trial, task: Task, episodes: list[Episode], replays: list[Replay]
) -> None:
    data = run.dataset()
    units = {name: data.channels[name] if data else "" for name in task.abstraction.channels}
    source = {"simulator": "the learned model"}
    store = EpisodeStore(run.folder / trial.name, run.study.rate, units | task.channels, source)
    for episode, replay in zip(episodes, replays, strict=True):
        store.add(replace(episode, failure=replay.failure), replay.columns, index=False)
    store.save_index()


@contextmanager
def one_torch_thread() -> Iterator[None]:
    """The cores are for the simulators."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)
