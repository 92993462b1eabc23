"""A round's episodes in the simulator, on cases that have nothing to do with the test ones."""

from dataclasses import replace

import numpy as np
import torch

from ...chrono_bridge.collect import derive_seed
from ...chrono_bridge.simulator import Simulator
from ...core.errors import require
from ...datamodules.episodes import Episodes, Rows
from ...datamodules.store import Episode
from ...models.checkpoint import load_dynamics
from ...models.dynamics import Dynamics
from ...rl.evaluation import run_in_model
from ...rl.task import Cases, Replay, Task, build_task
from ..run import Run
from ..stages.cases import recorded, simulator_store
from ..stages.transfer import load_controller, one_torch_thread, record_replays
from .data import planned, replay_folder

IMAGINED_PER_CASE = 8
RANGE_MARGIN = 0.25


def fresh_cases(
    run: Run, model: Dynamics, task: Task, condition: str, count: int, seed: int
) -> Cases:
    """Goals drawn anew or, as references, new manoeuvres driven in the model. Those cost no
    simulator time, and give more variety than the few that a small dataset holds."""
    episodes = recorded(run, task, "train", condition)
    if task.reference_seconds is not None:
        steps, many = round(task.reference_seconds / model.dt), IMAGINED_PER_CASE * count
        episodes = imagined(run, model, episodes, condition, steps, many, seed)
    return task.prepared(task.evaluation_cases(episodes, count, seed))


def imagined(
    run: Run, model: Dynamics, data: Episodes, condition: str, steps: int, count: int, seed: int
) -> Episodes:
    """Without those that end far beyond the data's range, where the model has broken down."""
    roles, manoeuvres = model.abstraction, run.study.collect.manoeuvres
    with Simulator(run.scene(condition)) as simulator:
        limits = simulator.describe().actions
    starts = data.table[data.first_rows[torch.arange(count) % len(data)]]
    windows = starts[:, None].repeat(1, steps + 1, 1)
    for index, actions in enumerate(Rows.split(windows, roles).action):
        family, drawn = manoeuvres.family(index), derive_seed(seed, index)
        commands = manoeuvres.commands(family, drawn, steps + 1, data.rate, limits)
        actions[:] = torch.tensor(np.stack([commands[name] for name in roles.action], 1))
    predicted = model.predict(windows, 1)
    windows[:, 1:, : predicted.shape[-1]] = predicted
    low, high = data.with_mirror_images().table[:, model.others].aminmax(dim=0)
    offsets = (windows[..., model.others] - (low + high) / 2).abs()
    within = (offsets <= (0.5 + RANGE_MARGIN) * (high - low)) | (low == high)
    windows = windows[within.flatten(1).all(1) & windows.isfinite().flatten(1).all(1)]
    entries = [
        Episode(str(index), "train", condition, rows=steps + 1) for index in range(len(windows))
    ]
    require(
        entries,
        "The model breaks down on every new manoeuvre, so there is nothing to replay. "
        "Fit it for longer, or raise collect.episodes.",
    )
    return replace(data, entries=entries, table=windows.flatten(0, 1))


def replay(run: Run, first: Run, split: str, count: int, seed: int) -> dict[str, list[float]]:
    """Replay a round's policy into `replays/<split>-<condition>`. Gives its scores by plant.

    The cases are drawn in the model of `first`, so equal arguments give every round the same.
    """
    model, drawn_in = (load_dynamics(each.folder, run.study.compile) for each in (run, first))
    policy, conditions = load_controller(run, model, "ppo"), run.study.collect.conditions
    share = -(-count // len(conditions))
    scores: dict[str, list[float]] = {"simulator": [], "surrogate": []}
    for condition in conditions:
        task = build_task(run.study.task_spec(condition=condition), model)
        own_seed = derive_seed("refine", split, seed, condition)
        cases = fresh_cases(first, drawn_in, task, condition, share, own_seed)
        episodes = planned(condition, split, ["policy"] * len(cases), own_seed)
        folder = replay_folder(run, split, condition)
        with one_torch_thread():
            store = simulator_store(run, folder, condition, task.channels)
            record_replays(run, store, task, policy, episodes, cases)
            expected = run_in_model(model, task, cases, policy)
        seen = [Replay(store.read(entry), entry.failure) for entry in store.select()]
        scores["simulator"] += map(task.episode_score, seen)
        scores["surrogate"] += map(task.episode_score, expected)
    return scores
