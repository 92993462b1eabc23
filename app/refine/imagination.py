"""New manoeuvres driven in the model. They cost no simulator time, and give references of more
variety than the few that a small dataset holds."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from ...chrono_bridge.simulator import Simulator
from ...core.seeds import derive_seed
from ...datamodules.datamodule import ENOUGH_ROWS, load_split
from ...datamodules.episodes import Episodes, Rows
from ...datamodules.store import Episode
from ...models.checkpoint import load_dynamics
from ...models.dynamics import Dynamics
from ...rl.task import Task, build_task
from ..run import Run
from ..stages.cases import recorded

PRACTISED = 256  # per condition
RANGE_MARGIN = 0.25
LEAST_MARGIN = 0.01


def practice(run: Run) -> Episodes:
    """What a round's policy trains on: the recorded episodes and, as references, imagined ones."""
    model = load_dynamics(run.folder, run.study.compile)
    parts = [load_split(run.need_dataset(), model.abstraction, "train", ENOUGH_ROWS)]
    for condition in run.study.collect.conditions:
        task = build_task(run.study.task_spec(condition=condition), model)
        if task.reference_seconds is not None:
            seed = derive_seed("practice", run.study.seed, condition)
            parts.append(imagined(run, model, task, condition, PRACTISED, seed))
    entries = [entry for part in parts for entry in part.entries]
    return replace(parts[0], entries=entries, table=torch.cat([part.table for part in parts]))


def imagined(
    run: Run, model: Dynamics, task: Task, condition: str, count: int, seed: int
) -> Episodes:
    """Those of `count` that stay plausible, each as long as the task's references."""
    assert task.reference_seconds is not None
    roles, manoeuvres = model.abstraction, run.study.collect.manoeuvres
    data = recorded(run, task, "train", condition)
    rows = round(task.reference_seconds / model.dt) + 1
    with Simulator(run.scene(condition)) as simulator:
        limits = simulator.describe().actions
    starts = data.table[data.first_rows[torch.arange(count) % len(data)]]
    windows = starts[:, None].repeat(1, rows, 1)
    for index, actions in enumerate(Rows.split(windows, roles).action):
        family, drawn = manoeuvres.family(index), derive_seed(seed, index)
        commands = manoeuvres.commands(family, drawn, rows, data.rate, limits)
        actions[:] = torch.tensor(np.stack([commands[name] for name in roles.action], 1))
    predicted = model.predict(windows, 1)
    windows[:, 1:, : predicted.shape[-1]] = predicted
    known = data.with_mirror_images().table[:, model.others]
    windows = windows[plausible(windows[..., model.others], known) & windows.isfinite().all((1, 2))]
    entries = [Episode(str(index), "train", condition, rows=rows) for index in range(len(windows))]
    return replace(data, entries=entries, table=windows.flatten(0, 1))


def plausible(rollouts: Tensor, known: Tensor) -> Tensor:
    """Which rollouts (B, T, channels) keep near the range of the known rows (N, channels).

    An end of the range near zero is likely a wall: a vehicle that the brakes have always stopped
    may go faster than it did, but not backwards.
    """
    ends = torch.stack(known.aminmax(dim=0))
    span = ends[1] - ends[0]
    margins = RANGE_MARGIN * ends.abs().minimum(span) + LEAST_MARGIN * span
    within = (rollouts >= ends[0] - margins[0]) & (rollouts <= ends[1] + margins[1])
    return (within | (span == 0)).all((1, 2))
