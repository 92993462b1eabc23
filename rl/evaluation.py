"""Runs a controller through one episode in each environment, on either plant."""

from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np
import torch
from tensordict import TensorDictBase
from torch import Tensor

from ..datamodules.store import Columns
from ..models.dynamics import Dynamics
from .env import Arena, TaskEnv
from .plant import LearnedPlant
from .task import Cases, Replay, Task

Controller = Callable[[Arena, Tensor], Tensor]
"""From the running episodes and their observations (B, size) to actions (B, controls)."""


class Planner(ABC):
    """A controller with a memory of its own, which therefore runs one episode at a time."""

    channels: dict[str, str]
    """The unit of each channel that it adds to a replay."""
    log: list[dict[str, float]]
    """Those channels at each step since `reset`."""

    @abstractmethod
    def reset(self, history: Tensor | None = None) -> None:
        """Begin an episode, after the rows (T, abstraction.channels) if they are known."""

    @abstractmethod
    def __call__(self, arena: Arena, observation: Tensor) -> Tensor: ...

    def columns(self) -> Columns:
        """The last row, in which nothing is planned, repeats the one before."""
        rows = [*self.log, self.log[-1]]
        return {name: np.array([row[name] for row in rows], np.float32) for name in self.channels}


OUT_OF_BOUNDS = "left the task's bounds"
TIMED_OUT = "ran out of time"
DIVERGED = "the plant diverged"


@torch.no_grad()
def run_episodes(env: TaskEnv, controller: Controller) -> list[Replay]:
    """One replay per row of an environment that takes its cases in order."""
    arena, task = env.arena, env.arena.task
    step: TensorDictBase = env.reset()
    if isinstance(controller, Planner):
        # A dry step, since a new thread may have to load the compiled code again.
        controller(arena, step["observation"])
        controller.reset()
    rows, commands, ends = [], [], []
    running = torch.ones(env.batch_size, dtype=torch.bool, device=env.device)
    while True:
        added = task.record(arena.true_memory, arena.cases.shared, arena.true_readings)
        rows.append(torch.cat([arena.true_readings, added], dim=-1))
        if not running.any():
            break
        step = env.step(step.set("action", controller(arena, step["observation"]))).pop("next")
        commands.append(arena.command)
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
        columns |= controller.columns() if isinstance(controller, Planner) else {}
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
    if isinstance(controller, Planner) and len(cases) > 1:
        singles = (task.prepared(cases).select([row]) for row in range(len(cases)))
        return [run_in_model(model, task, case, controller)[0] for case in singles]
    batch = len(cases) * repeats
    env = TaskEnv(task, LearnedPlant(model, batch), cases, batch, in_order=True)
    return completed(task, run_episodes(env, controller), cases)
