"""A batch of running episodes: a task on a plant."""

from collections.abc import Sequence

import torch
from torch import Tensor

from ..datamodules.maps import Maps
from ..models.dynamics import Cache
from .plant import LearnedPlant, Plant
from .task.objective import Outcome
from .task.state import MAP, Cases, Memory, State
from .task.task import Task

TERM = "reward/"  # before the name of each term of the reward


class Rollout:
    """Its steps are plain tensor code, so they compile whole.

    `readings` and `memory` are what a controller knows. Episodes are judged and recorded on
    `true_readings` and `true_memory`, which differ from those only under sensor noise, or with
    hidden channels. A rollout that is not `noisy` is a planner's, and never looks up a hidden one.
    """

    def __init__(
        self, task: Task, plant: Plant, cases: Cases, batch: int, noisy: bool = True
    ) -> None:
        self.task, self.plant, self.cases = task, plant, task.prepared(cases)
        self.noisy = noisy and task.imperfections.noisy
        self.held = () if noisy else task.imperfections.hidden
        first = self.cases.select(cases.start.new_zeros(batch, dtype=torch.long))
        self.readings, self.memory, _, self.command, _ = task.interface.begin(first, first.start)
        self.true_readings, self.true_memory = self.readings, self.memory

    @property
    def state(self) -> State:
        """As the task's interface knows it."""
        command = self.task.believed(self.memory, self.command)
        return State(self.readings, self.memory, self.cases.tables, command)

    @property
    def shown(self) -> State:
        """That state for a controller: without the case's draws, and without hidden maps."""
        state, imperfections = self.state, self.task.imperfections
        untold = set() if imperfections.told else set(imperfections.drawn)
        if self.task.abstraction.looked_up.keys() <= imperfections.hidden.keys():
            untold |= {MAP, *Maps._fields}
        memory, tables = (
            {key: value for key, value in each.items() if key not in untold}
            for each in (state.memory, state.tables)
        )
        return state._replace(memory=memory, tables=tables)

    @property
    def true_state(self) -> State:
        return State(self.true_readings, self.true_memory, self.cases.tables, self.command)

    def restart(self, mask: Tensor, case: Tensor) -> Tensor:
        """Begin `case` (B,) in the masked rows, and return every row's observation."""
        fresh = self.cases.select(case * mask)  # the other rows all read one, which stays cached
        maps = _choose(mask, {MAP: fresh.memory[MAP]}, self.memory) if MAP in self.memory else {}
        self.readings = self._on_the_ground(self.plant.reset(mask, fresh.start), maps)
        self.true_readings = self.readings
        begun = self.task.interface.begin(fresh, self.readings)
        self.command = torch.where(mask[:, None], begun.command, self.command)
        self.memory = _choose(mask, begun.memory, self.memory)
        if self.noisy:
            self.true_memory = _choose(mask, begun.memory, self.true_memory)
            self.readings = self.task.imperfections.sense(self.memory, self.readings)
        else:
            self.true_memory = self.memory
        return self.task.interface.observe(self.state)

    def step(self, action: Tensor) -> tuple[Outcome, Tensor]:
        """Apply actions (B, C). Gives the true outcome, and the rows in which the plant broke."""
        task, tables, before = self.task, self.cases.tables, self.true_memory
        applied, self.command = task.send(self.state, action)
        readings, diverged = self.plant.step(self.command)
        readings = self._on_the_ground(readings, before)
        truth = task.interface.advance(State(readings, before | applied, tables, self.command))
        outcome = task.objective.judge(State(readings, truth.memory, tables, self.command, before))
        known = truth
        if self.noisy:
            sensed = task.imperfections.sense(truth.memory, readings)
            command = task.believed(truth.memory, self.command)
            known = task.interface.advance(State(sensed, self.memory | applied, tables, command))
        self.true_readings, self.true_memory = truth.readings, truth.memory
        self.readings, self.memory = known.readings, known.memory
        return outcome, diverged | ~outcome.reward.isfinite()

    def advance(self, action: Tensor) -> dict[str, Tensor]:
        """A step, with the observation and the signals that TorchRL expects, and each `TERM`."""
        outcome, diverged = self.step(action)
        failed = outcome.failed | diverged
        terminated, truncated = failed | outcome.succeeded, self.memory["steps"] <= 0
        terms = {TERM + name: reward.detach() for name, reward in outcome.rewards.items()}
        rewards = {"reward": outcome.reward} | terms
        signals = {name: reward.masked_fill(diverged, 0.0) for name, reward in rewards.items()} | {
            "terminated": terminated,
            "truncated": truncated,
            "done": terminated | truncated,
            "failed": failed,
            "diverged": diverged,
        }
        observation = self.task.interface.observe(self.state)
        return {"observation": observation} | {k: v[:, None] for k, v in signals.items()}

    def carry(self) -> dict[str, Tensor]:
        """Every tensor that a step on a learned plant may replace, but for its `rings`."""
        found = {"readings": self.readings, "command": self.command, "plant": self.learned.readings}
        found |= {f"memory/{key}": value for key, value in self.memory.items()}
        if self.noisy:
            found |= {f"true/{key}": value for key, value in self.true_memory.items()}
        return found | {"clock": self.learned.cache.clock, "gated": self.learned.cache.memory}

    def rings(self) -> list[Tensor]:
        """Those of the model's cache: the tokens', and then each layer's."""
        return [self.learned.cache.tokens, *self.learned.cache.rings]

    def put(self, carry: dict[str, Tensor], rings: Sequence[Tensor]) -> None:
        """Take these in the place of its own."""
        keys = [name.removeprefix("memory/") for name in carry if name.startswith("memory/")]
        self.readings, self.command = carry["readings"], carry["command"]
        self.memory = self.true_memory = {key: carry[f"memory/{key}"] for key in keys}
        if self.noisy:
            self.true_memory = {key: carry[f"true/{key}"] for key in keys}
        self.learned.readings = self.true_readings = carry["plant"]
        self.learned.cache = Cache(carry["clock"], rings[0], list(rings[1:]), carry["gated"])

    def _on_the_ground(self, readings: Tensor, memory: Memory) -> Tensor:
        """With what their poses look up, which a learned plant needs for its next step."""
        if MAP not in memory:
            return readings
        maps = Maps.among(self.cases.tables)
        readings = maps.looked_up(self.task.abstraction, memory[MAP], readings, self.held)
        if isinstance(self.plant, LearnedPlant):
            self.plant.readings = readings
        return readings

    @property
    def learned(self) -> LearnedPlant:
        assert isinstance(self.plant, LearnedPlant)
        return self.plant


def mean_rewards(steps: dict[str, Tensor], counted: Tensor) -> dict[str, float]:
    """Of the reward and of each term, over the `counted` ones of some results of `advance`."""
    names = ["reward", *(name for name in steps if name.startswith(TERM))]
    return {name: steps[name][counted].mean().item() for name in names}


def _choose(mask: Tensor, chosen: Memory, other: Memory) -> Memory:
    return {
        key: torch.where(mask.view(-1, *[1] * (value.ndim - 1)), value, other[key])
        for key, value in chosen.items()
    }
