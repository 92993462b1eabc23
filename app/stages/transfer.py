"""Replays the controllers in the simulator, and in the model on the same cases."""

from copy import deepcopy
from dataclasses import replace
from itertools import product
from pathlib import Path

from ...chrono_bridge.collect import record_missing
from ...chrono_bridge.replay import Replayer
from ...core.console import notice
from ...core.errors import require
from ...core.studies import find_file
from ...datamodules.datamodule import ENOUGH_ROWS, load_split
from ...datamodules.store import Episode, EpisodeStore, Source, units_of
from ...models.checkpoint import load_dynamics
from ...models.devices import choose_device, one_torch_thread
from ...models.dynamics import Dynamics
from ...rl.evaluation import Controller, Planner, run_in_model
from ...rl.mppi import MPPI
from ...rl.policy import load_policy, policy_controller
from ...rl.task import Cases, Replay, Task, build_task
from ..report.uncertainty import time_outside, warnings_of
from ..run import Run, Trial, paths_label
from ..settings import PLANTS
from .cases import protocol_of, simulator_store, with_added
from .cases import record_references as record_references
from .cases import trial_cases as trial_cases
from .selection import tuned_classical
from .uncertainty import caution_of, estimated


def path_files(run: Run) -> list[Path]:
    return [find_file(name) for name in run.study.transfer.references]


def planned_trials(run: Run) -> dict[Trial, int]:
    """Each trial with its number of episodes."""
    study, transfer, trials = run.study, run.study.transfer, {}
    if not study.task.class_path:
        return {}
    plants, paths = PLANTS if run.has_simulator else PLANTS[:1], paths_label(path_files(run))
    split, seed = ("test", 0) if paths else (transfer.split, transfer.seed)
    controllers = [
        c for c in transfer.controllers if c != "classical" or study.classical.class_path
    ]
    for names in product(transfer.tasks, study.transfer_conditions, controllers, plants):
        task, condition, controller, plant = names
        known_as = {*names, *[study.sweep_base] * (condition in study.swept)}
        caps = [n for key, n in transfer.at_most.items() if set(key.split("/")) <= known_as]
        if count := min([transfer.episodes, *caps]):
            trial = Trial(controller, condition, task, split, seed, plant, paths)
            trials[trial] = len(transfer.references) if paths else count
    return trials


def unfinished_trials(run: Run) -> dict[Trial, int]:
    """A trial counts as holding all that it was asked for, if the test data had no more cases."""
    done = {t: max(len(s.episodes), s.source.asked_for) for t, s in run.trials()}
    return {trial: n for trial, n in planned_trials(run).items() if done.get(trial, 0) < n}


def reason(run: Run) -> str | None:
    count = len(unfinished_trials(run))
    return f"{count} sets of replays are missing or unfinished" if count else None


def transfer(run: Run) -> None:
    planned = planned_trials(run)
    require(planned, "This study has no task, or no such controller. Declare one.")
    run.need("model", "nrd fit")
    model = load_dynamics(run.folder, run.study.compile)
    for name in dict.fromkeys(trial.controller for trial in planned if trial.controller != "mppi"):
        load_controller(run, model, name)  # tunes it, or says that it is missing
    run.refresh()
    for trial, store in run.trials():
        if len(store.episodes) > planned.get(trial, len(store.episodes)):
            notice(
                f"{trial.name} already holds {len(store.episodes)} episodes, and all of them count."
            )
    warned: set[str] = set()
    for trial, count in unfinished_trials(run).items():
        task = build_task(run.study.task_spec(trial.task, trial.condition), model)
        episodes, cases, warnings = protocol_of(run, trial, task, count)
        # A policy's one row at a time is quicker on the CPU, beside its simulator.
        batched = trial.plant == "surrogate" or trial.controller == "mppi"
        device = choose_device(run.study.device if batched else "cpu")
        cases, task = task.prepared(cases).to(device), task.to(device)
        placed = deepcopy(model).to(device)
        for line in sorted(set(warnings) - warned):
            warned.add(line)
            notice(line)
        with run.working_on(trial.name, trial.identity), one_torch_thread():
            controller: Controller
            if trial.controller == "mppi":
                controller = planner(run, placed, task, cases)
            else:
                controller = load_controller(run, placed, trial.controller)
            if trial.plant == "simulator":
                store = replay_in_simulator(run, trial, task, controller, episodes, cases)
            else:
                replays = run_in_model(placed, task, cases, controller)
                store = save_model_replays(run, trial, task, episodes, replays, controller)
                warn_if_outside(run, model, trial, replays)
            store.source.asked_for, store.source.warnings = count, list(warnings)
            store.source.paths = list(map(str, path_files(run))) if trial.paths else []
            store.save_index()


def warn_if_outside(run: Run, model: Dynamics, trial: Trial, replays: list[Replay]) -> None:
    """Now, since the simulator's turn on the same cases may take long."""
    if trial.controller == "ppo" and (uncertainty := estimated(run, model)):
        entry = time_outside(uncertainty, trial.controller, trial.condition, trial.plant, replays)
        for line in warnings_of([entry]):
            notice(line)


def load_controller(run: Run, model: Dynamics, name: str) -> Controller:
    if name == "classical":
        return tuned_classical(run, model)
    run.need("policy", "nrd train-policy")
    return policy_controller(load_policy(run.folder).to(model.device))


def planner(run: Run, model: Dynamics, task: Task, cases: Cases) -> MPPI:
    recorded = load_split(run.need_dataset(), model.abstraction, "train", ENOUGH_ROWS)
    mppi = MPPI(model, task, run.study.mppi, recorded, run.study.compile, caution_of(run, model))
    mppi.warm_up(cases)
    return mppi


def added_channels(task: Task, controller: Controller | None) -> dict[str, str]:
    return task.channels | (controller.channels if isinstance(controller, Planner) else {})


def replay_in_simulator(
    run: Run,
    trial: Trial,
    task: Task,
    controller: Controller,
    episodes: list[Episode],
    cases: Cases,
) -> EpisodeStore:
    added = added_channels(task, controller)
    store = simulator_store(run, run.folder / trial.name, trial.condition, added)
    record_replays(run, store, task, controller, episodes, cases)
    return store


def record_replays(
    run: Run,
    store: EpisodeStore,
    task: Task,
    controller: Controller,
    episodes: list[Episode],
    cases: Cases,
) -> None:
    """The episodes share one condition."""
    by_id = {episode.id: cases.select([row]) for row, episode in enumerate(episodes)}
    replayer, label = Replayer(task, controller, by_id), f"Replaying {store.folder.name}"
    # A planner runs one episode at a time and on this machine, which also keeps its timing true.
    workers = 1 if isinstance(controller, Planner) else run.pool
    record_missing(store, run.scene(episodes[0].condition), episodes, replayer, workers, label)


def save_model_replays(
    run: Run,
    trial: Trial,
    task: Task,
    episodes: list[Episode],
    replays: list[Replay],
    controller: Controller | None = None,
) -> EpisodeStore:
    units = units_of(run.dataset(), task.abstraction.channels)
    units = with_added(units, added_channels(task, controller))
    source = Source(simulator="the learned model")
    store = EpisodeStore(run.folder / trial.name, run.study.rate, units, source)
    for episode, replay in zip(episodes, replays, strict=True):
        store.add(replace(episode, failure=replay.failure), replay.columns, index=False)
    store.save_index()
    return store
