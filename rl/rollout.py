"""A batch of running episodes: a task on a plant."""

from typing import Any

import torch
from torch import Tensor

from .plant import Plant
from .task.objective import Outcome
from .task.state import Cases, Memory, State
from .task.task import Task

CHANGING = ("readings", "true_readings", "memory", "true_memory", "command", "reward_sums")


class Rollout:
    """Its steps are plain tensor code, so they compile whole.

    `readings` and `memory` are what a controller knows. Episodes are judged and recorded on
    `true_readings` and `true_memory`, which differ from those only under sensor noise.
    """

    def __init__(
        self, task: Task, plant: Plant, cases: Cases, batch: int, noisy: bool = True
    ) -> None:
        self.task, self.plant, self.cases = task, plant, task.prepared(cases)
        self.noisy = noisy and task.imperfections.noisy
        first = self.cases.select(cases.start.new_zeros(batch, dtype=torch.long))
        self.readings, self.memory, _, self.command, _ = task.interface.begin(first, first.start)
        self.true_readings, self.true_memory = self.readings, self.memory
        self.reward_sums = {name: first.start.new_zeros(batch) for name in task.objective.rewards}
        """Of each reward term, over the calls of `advance`."""

    @property
    def state(self) -> State:
        """As a controller knows it."""
        return State(self.readings, self.memory, self.cases.tables, self.command)

    @property
    def true_state(self) -> State:
        return State(self.true_readings, self.true_memory, self.cases.tables, self.command)

    def restart(self, mask: Tensor, case: Tensor) -> Tensor:
        """Begin `case` (B,) in the masked rows, and return every row's observation."""
        fresh = self.cases.select(case)
        self.readings = self.true_readings = self.plant.reset(mask, fresh.start)
        begun = self.task.interface.begin(fresh, self.readings)
        self.command = torch.where(mask[:, None], begun.command, self.command)
        self.memory = _choose(mask, begun.memory, self.memory)
        if self.noisy:
            self.true_memory = _choose(mask, begun.memory, self.true_memory)
            self.readings = self.task.imperfections.sense(self.memory, self.readings)
        else:
            self.true_memory = self.memory
        return self.task.interface.observe(self.state)

    def restart_rows(self, mask: Tensor, rows: Tensor, case: Tensor, observation: Tensor) -> Tensor:
        """`restart` without work for the rows that go on, given the last `observation`.

        `rows` lists the mask's. It writes into the memory, and there must be no sensor noise.
        """
        fresh = self.cases.select(case[rows])
        start = fresh.start.new_zeros(len(mask), fresh.start.shape[1])
        start = start.index_put((rows,), fresh.start)
        self.readings = self.true_readings = self.plant.reset(mask, start)
        begun = self.task.interface.begin(fresh, self.readings[rows])
        self.command.index_put_((rows,), begun.command)
        for key, value in begun.memory.items():
            self.memory[key].index_put_((rows,), value.to(self.memory[key].dtype))
        return observation.index_put((rows,), self.task.interface.observe(begun))

    def step(self, action: Tensor) -> tuple[Outcome, Tensor]:
        """Apply actions (B, C). Gives the true outcome, and the rows in which the plant broke."""
        task, tables, before = self.task, self.cases.tables, self.true_memory
        applied, self.command = task.send(self.state, action)
        readings, diverged = self.plant.step(self.command)
        truth = task.interface.advance(State(readings, before | applied, tables, self.command))
        outcome = task.objective.judge(State(readings, truth.memory, tables, self.command, before))
        known = truth
        if self.noisy:
            sensed = task.imperfections.sense(truth.memory, readings)
            known = task.interface.advance(
                State(sensed, self.memory | applied, tables, self.command)
            )
        self.true_readings, self.true_memory = truth.readings, truth.memory
        self.readings, self.memory = known.readings, known.memory
        return outcome, diverged | ~outcome.reward.isfinite()

    def advance(self, action: Tensor) -> dict[str, Tensor]:
        """A step, with the observation and the signals that TorchRL expects."""
        outcome, diverged = self.step(action)
        self.reward_sums = {
            name: self.reward_sums[name] + reward.detach().masked_fill(diverged, 0.0)
            for name, reward in outcome.rewards.items()
        }
        failed = outcome.failed | diverged
        terminated, truncated = failed | outcome.succeeded, self.memory["steps"] <= 0
        signals = {
            "reward": outcome.reward.masked_fill(diverged, 0.0),
            "terminated": terminated,
            "truncated": truncated,
            "done": terminated | truncated,
            "failed": failed,
            "diverged": diverged,
        }
        observation = self.task.interface.observe(self.state)
        return {"observation": observation} | {k: v[:, None] for k, v in signals.items()}

    def tensors(self) -> dict[str, Any]:
        """Every tensor that a step on a learned plant may replace."""
        plant = {key: getattr(self.plant, key) for key in ("readings", "cache")}
        return {key: getattr(self, key) for key in CHANGING} | {"plant": plant}

    def put(self, tensors: dict[str, Any]) -> None:
        """Take these in the place of its `tensors`."""
        vars(self).update({key: tensors[key] for key in CHANGING})
        vars(self.plant).update(tensors["plant"])

    def take_reward_sums(self) -> dict[str, float]:
        """Each reward term's sum over all rows, since the last call."""
        sums = {name: rows.sum().item() for name, rows in self.reward_sums.items()}
        for rows in self.reward_sums.values():
            rows.zero_()
        return sums


def _choose(mask: Tensor, chosen: Memory, other: Memory) -> Memory:
    return {
        key: torch.where(mask.view(-1, *[1] * (value.ndim - 1)), value, other[key])
        for key, value in chosen.items()
    }
