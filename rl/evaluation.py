"""Runs a controller through one episode in each environment, on either plant."""

from collections.abc import Callable

import torch
from tensordict import TensorDictBase
from torch import Tensor

from ..models.dynamics import Dynamics
from .env import Arena, TaskEnv
from .plant import LearnedPlant
from .task import Cases, Replay, Task

Controller = Callable[[Arena, Tensor], Tensor]
"""From the running episodes and their observations (B, size) to actions (B, controls)."""

OUT_OF_BOUNDS = "left the task's bounds"
TIMED_OUT = "ran out of time"
DIVERGED = "the plant diverged"


@torch.no_grad()
def run_episodes(env: TaskEnv, controller: Controller) -> list[Replay]:
    """One replay per row of an environment that takes its cases in order."""
    arena, task = env.arena, env.arena.task
    step: TensorDictBase = env.reset()
    rows, commands, ends = [], [], []
    running = torch.ones(env.batch_size, dtype=torch.bool, device=env.device)
    while True:
        added = task.record(arena.memory, arena.cases.shared, arena.readings)
        rows.append(torch.cat([arena.readings, added], dim=-1))
        if not running.any():
            break
        step = env.step(step.set("action", controller(arena, step["observation"]))).pop("next")
        commands.append(task.controls.command(arena.memory["setting"]))
        flags = torch.cat([step[key] for key in ("done", "diverged", "failed", "terminated")], -1)
        ends.append(flags & running[:, None])
        running = running & ~flags[:, 0]

    names = [*task.abstraction.readings, *task.channels, *task.abstraction.action]
    table = torch.cat([torch.stack(rows), torch.stack([*commands, commands[-1]])], -1).cpu().numpy()
    end_flags = torch.stack(ends).cpu()
    replays = []
    for row, last in enumerate(end_flags[..., 0].byte().argmax(0).tolist()):
        _, diverged, failed, terminated = end_flags[last, row].tolist()
        failure = DIVERGED if diverged else OUT_OF_BOUNDS if failed else None
        episode = table[: last + 2, row]
        episode[-1, -commands[0].shape[1] :] = episode[-2, -commands[0].shape[1] :]
        columns = dict(zip(names, episode.T, strict=True))
        late = TIMED_OUT if task.time_out_fails and not terminated else None
        replays.append(Replay(columns, failure or late))
    return replays


def completed(task: Task, replays: list[Replay], cases: Cases) -> list[Replay]:
    """The replays of cases taken in order, after the task's last word on each."""
    return [
        task.complete(replay, cases.select([row % len(cases)]))
        for row, replay in enumerate(replays)
    ]


def run_in_model(
    model: Dynamics, task: Task, cases: Cases, controller: Controller, repeats: int = 1
) -> list[Replay]:
    batch = len(cases) * repeats
    env = TaskEnv(task, LearnedPlant(model, batch), cases, batch, in_order=True)
    return completed(task, run_episodes(env, controller), cases)
