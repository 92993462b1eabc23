"""Runs a controller through one episode in each row of a rollout, on either plant."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..models.dynamics import Dynamics
from .controllers.base import Controller
from .plant import LearnedPlant
from .rollout import Rollout
from .task.protocol import Protocol
from .task.state import Cases, Replay
from .task.task import Task

TIMED_OUT = "ran out of time"
DIVERGED = "the plant diverged"
NO_REWARD = "a reward term was not finite"
DRY_STEPS = 2


class Standing(NamedTuple):
    """What controllers are chosen by, lowest first: failing, or failing sooner, never helps."""

    failure_cost: float
    loss: float

    @classmethod
    def of(cls, protocol: Protocol, replay: Replay) -> "Standing":
        return cls(
            protocol.failure_cost(replay), protocol.score.loss(protocol.episode_score(replay))
        )

    @classmethod
    def mean(cls, standings: Sequence["Standing"]) -> "Standing":
        return cls(*np.mean(standings, axis=0).tolist())


def added_channels(task: Task, controller: Controller) -> dict[str, str]:
    """The unit of each channel that a replay has beside the plant's. A target's is left blank."""
    shield = {"shielded": "1"} if task.interface.shield is not None else {}
    targets = dict.fromkeys(task.interface.reference.columns, "")
    return targets | shield | task.imperfections.drawn | dict(controller.channels)


@torch.no_grad()
def run_episodes(rollout: Rollout, controller: Controller) -> list[Replay]:
    """One replay for each row. Row i takes case i, and the cases repeat if there are more rows."""
    task, count, device = rollout.task, len(rollout.readings), rollout.readings.device
    running = torch.ones(count, dtype=torch.bool, device=device)
    rollout.restart(running, torch.arange(count, device=device) % len(rollout.cases))
    for _ in range(DRY_STEPS if controller.is_timed else 0):  # so that no step waits for a compiler
        controller.reset(running)
        controller.act(rollout.shown)
    controller.reset(running)

    states, actions, ends = [_recorded(rollout)], [], []
    while running.any():
        outcome, diverged = rollout.step(controller.act(rollout.shown))
        noted = controller.diagnostics()
        notes = [rollout.command.new_zeros(count) + noted[name] for name in controller.channels]
        states.append(_recorded(rollout))
        actions.append(torch.stack([*rollout.command.unbind(-1), *notes], dim=-1))
        ending = [*outcome.failures.values(), outcome.succeeded]
        is_late = rollout.memory["steps"] <= 0
        flags = torch.stack([~outcome.reward.isfinite(), diverged, *ending, is_late], -1)
        ends.append(flags & running[:, None])
        running = running & ~flags.any(-1)

    # An episode ends for the first of its flags that is set.
    late = TIMED_OUT if task.protocol.time_out_fails else None
    reasons = [NO_REWARD, DIVERGED, *task.objective.failures, None, late]
    added = [name for name in added_channels(task, controller) if name not in controller.channels]
    names = [*task.abstraction.readings, *added, *task.abstraction.action, *controller.channels]
    state_table, action_table, end_table = (
        torch.stack(rows, dim=1).cpu().numpy() for rows in (states, actions, ends)
    )
    replays = []
    for row, end_flags in enumerate(end_table):
        last, reason = np.argwhere(end_flags)[0]
        # The final row has no action of its own, and repeats the one before.
        acted = action_table[row, np.arange(last + 2).clip(max=last)]
        columns = np.concatenate([state_table[row, : last + 2], acted], axis=1).T
        replays.append(Replay(dict(zip(names, columns, strict=True)), reasons[reason]))
    return replays


def run_in_model(
    model: Dynamics, task: Task, cases: Cases, controller: Controller, repeats: int = 1
) -> list[Replay]:
    """The completed replays of all the cases in the model, `repeats` times over."""
    cases = task.prepared(cases)
    if controller.is_timed and len(cases) > 1:
        singles = (cases.select([row]) for row in range(len(cases)))
        return [run_in_model(model, task, case, controller)[0] for case in singles]
    batch = len(cases) * repeats
    replays = run_episodes(Rollout(task, LearnedPlant(model, batch), cases, batch), controller)
    return [
        task.protocol.complete(replay, cases.select([row % len(cases)]))
        for row, replay in enumerate(replays)
    ]


def _recorded(rollout: Rollout) -> Tensor:
    state, interface = rollout.true_state, rollout.task.interface
    parts = [state.readings, interface.reference.target(state)]
    if interface.shield is not None:
        parts.append(state.memory["shielded"][:, None].float())
    parts += [state.memory[name][:, None] for name in rollout.task.imperfections.drawn]
    return torch.cat(parts, dim=-1)
