"""The one TorchRL environment: a task on a plant."""

from typing import Any

import torch
from tensordict import TensorDict, TensorDictBase
from torch import Tensor
from torchrl.data import Bounded, Categorical, Composite, Unbounded
from torchrl.envs import EnvBase

from ..models.compiled import Compiled
from .caution import Caution
from .graphs import Graphed, pin
from .plant import LearnedPlant, Plant
from .task import OBSERVATION_LIMIT as OBSERVATION_LIMIT
from .task import Cases, Memory, Outcome, Task

FLAGS = "done", "terminated", "truncated", "failed", "diverged"


class Arena:
    """A batch of running episodes. Its steps are plain tensor code, so they compile whole.

    `readings` and `memory` are what a controller knows. Episodes are judged and recorded on
    `true_readings` and `true_memory`, which differ from those only under sensor noise.
    `command` is the last one that reached the plant.
    """

    def __init__(
        self,
        task: Task,
        plant: Plant,
        cases: Cases,
        batch: int,
        noisy: bool = True,
        caution: Caution | None = None,
    ) -> None:
        self.task, self.plant, self.cases, self.caution = task, plant, task.prepared(cases), caution
        self.noisy = noisy and task.imperfections.noisy
        first = self.cases.select(cases.start.new_zeros(batch, dtype=torch.long))
        self.readings, self.memory = first.start, task.begin(first.memory, first.start)
        self.true_readings, self.true_memory = self.readings, self.memory
        self.command = task.controls.command(self.memory["setting"])

    def restart(self, mask: Tensor, case: Tensor) -> Tensor:
        """Begin `case` (B,) in the masked rows, and return every row's observation."""
        fresh = self.cases.select(case)
        self.readings = self.true_readings = self.plant.reset(mask, fresh.start)
        begun = self.task.begin(fresh.memory, self.readings)
        self.memory = choose(mask, begun, self.memory)
        self.true_memory = choose(mask, begun, self.true_memory) if self.noisy else self.memory
        if self.noisy:
            self.readings = self.task.imperfections.sense(self.memory, self.readings)
        return self.observe()

    def restart_rows(self, mask: Tensor, rows: Tensor, case: Tensor, observation: Tensor) -> Tensor:
        """`restart` without work for the rows that go on, given the last `observation`.

        `rows` lists the mask's. There must be no sensor noise.
        """
        fresh = self.cases.select(case[rows])
        start = fresh.start.new_zeros(len(mask), fresh.start.shape[1])
        start = start.index_put((rows,), fresh.start)
        self.readings = self.true_readings = self.plant.reset(mask, start)
        begun = self.task.begin(fresh.memory, self.readings[rows])
        self.memory = self.true_memory = {
            key: self.memory[key].index_put((rows,), value.to(self.memory[key].dtype))
            for key, value in begun.items()
        }
        opening = self.task.observation(begun, self.cases.shared, self.readings[rows])
        return observation.index_put((rows,), opening)

    def step(self, action: Tensor) -> tuple[Outcome, Tensor]:
        """The true outcome, and the rows in which the plant broke down."""
        task, shared = self.task, self.cases.shared
        memory, setting = task.shape(self.memory, self.readings, action)
        memory, arrived = task.imperfections.arriving(memory, setting)
        self.command = task.controls.command(arrived)
        readings, diverged = self.plant.step(self.command)
        shaped = {key: value for key, value in memory.items() if value is not self.memory.get(key)}
        truth = self.true_memory | shaped if self.noisy else memory
        outcome = task.follow(truth, shared, readings, setting)
        if self.caution is not None:
            outcome = self.caution(outcome, readings, self.command)
        self.readings = self.true_readings = readings
        self.memory = self.true_memory = outcome.memory
        if self.noisy:
            self.readings = task.imperfections.sense(outcome.memory, readings)
            self.memory = task.follow(memory, shared, self.readings, setting).memory
        return outcome, diverged | ~outcome.reward.isfinite()

    def advance(self, action: Tensor) -> dict[str, Tensor]:
        """A step, with the observation and the signals that TorchRL expects."""
        outcome, diverged = self.step(action)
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
        return {"observation": self.observe()} | {k: v[:, None] for k, v in signals.items()}

    def observe(self) -> Tensor:
        return self.task.observation(self.memory, self.cases.shared, self.readings)


def choose(mask: Tensor, chosen: Memory, other: Memory) -> Memory:
    return {
        key: torch.where(mask.view(-1, *[1] * (value.ndim - 1)), value, other[key])
        for key, value in chosen.items()
    }


class TaskEnv(EnvBase):
    """A batch of environments, each step `dt` seconds long.

    Beside the usual keys, a step gives `failed`, and `diverged` where the plant itself broke down.

    Args:
        task: The same object serves a learned plant and a simulator.
        plant: With `num_envs` rows.
        cases: Each reset draws one at random or, with `in_order`, row i takes case i.
        compiled: Use `torch.compile` and, on a GPU, CUDA graphs. For learned plants only.
        caution: Penalises or ends the episodes that leave the model's data.
    """

    def __init__(
        self,
        task: Task,
        plant: Plant,
        cases: Cases,
        num_envs: int,
        in_order: bool = False,
        compiled: bool = False,
        caution: Caution | None = None,
    ) -> None:
        super().__init__(device=cases.start.device, batch_size=[num_envs])
        self.dt, self.in_order, self.compiled = task.dt, in_order, compiled
        self.arena = Arena(task, plant, cases, num_envs, caution=caution)
        self.generator = torch.Generator(self.device)
        self._set_seed(int(torch.randint(2**62, ())))
        steps: list[Any] = [Arena.advance, Arena.restart]
        if compiled:
            steps = [Compiled(step) for step in steps]
        # Another kind of plant may have state that a graph would not know of.
        if compiled and cases.start.is_cuda and type(plant) is LearnedPlant:
            pin(self.arena)
            steps = [Graphed(step) for step in steps]
        self._advance, self._restart = steps
        # A CUDA graph needs fixed shapes, so only the CPU picks out the rows that have ended.
        sparse = compiled and cases.start.is_cpu and not self.arena.noisy
        self._restart_rows = Compiled(Arena.restart_rows) if sparse and num_envs > 1 else None
        self._observation = self.arena.observe()

        def flags(*keys: str) -> Composite:
            flag = Categorical(2, (num_envs, 1), self.device, torch.bool)
            return Composite({key: flag.clone() for key in keys}, shape=[num_envs])

        observation = Unbounded(self._observation.shape, self.device)
        self.observation_spec = flags("failed", "diverged").set("observation", observation)
        self.action_spec = Bounded(-1.0, 1.0, (num_envs, len(task.controls)), self.device)
        self.reward_spec = Unbounded((num_envs, 1), self.device)
        self.done_spec = flags("done", "terminated", "truncated")

    def step_and_maybe_reset(
        self, tensordict: TensorDictBase
    ) -> tuple[TensorDictBase, TensorDictBase]:
        """As TorchRL's, whose general bookkeeping would take a fifth of the step."""
        if self._is_customised(tensordict):
            return super().step_and_maybe_reset(tensordict)
        after = self._step(tensordict)
        following, done = tensordict.copy(), after["done"]
        # On a GPU, asking whether any row has ended would make the host wait.
        begun = self._begin(done) if not done.is_cpu or done.any() else after.exclude("reward")
        return tensordict.set("next", after), following.update(begun)

    @torch.no_grad()
    def _step(self, tensordict: TensorDictBase) -> TensorDictBase:
        results = self._advance(self.arena, tensordict["action"].detach().contiguous())
        self._observation = results["observation"]
        return TensorDict(results, self.batch_size, self.device)

    def _reset(self, tensordict: TensorDictBase | None, **_: object) -> TensorDictBase:
        mask = None if tensordict is None else tensordict.get("_reset", None)
        everywhere = torch.ones(self.batch_size, dtype=torch.bool, device=self.device)
        return self._begin(everywhere if mask is None else mask)

    @torch.no_grad()
    def _begin(self, mask: Tensor) -> TensorDictBase:
        size, count, mask = self.batch_size, len(self.arena.cases), mask.flatten()
        if self.in_order:
            case = torch.arange(size[0], device=self.device) % count
        else:
            case = torch.randint(count, size, generator=self.generator, device=self.device)
        if self._restart_rows and len(rows := mask.nonzero()[:, 0]):
            rows = rows.repeat(2 if len(rows) == 1 else 1)  # a size of 1 would be compiled anew
            torch._dynamo.maybe_mark_dynamic(rows, 0)
            observation = self._restart_rows(self.arena, mask, rows, case, self._observation)
        else:
            observation = self._restart(self.arena, mask, case)
        self._observation = observation
        flags = torch.zeros(len(FLAGS), *size, 1, dtype=torch.bool, device=self.device)
        results = {"observation": observation, **dict(zip(FLAGS, flags, strict=True))}
        return TensorDict(results, size, self.device)

    def _is_customised(self, tensordict: TensorDictBase) -> bool:
        """Whether a subclass, a hook or the input asks TorchRL for more than a plain step."""
        return (
            type(self) is not TaskEnv
            or self._post_step_mdp_hooks is not None
            or tensordict.device != self.device
            or any(key in tensordict for key in ("_step", "next"))
        )

    def _set_seed(self, seed: int | None) -> None:
        if seed is not None:
            self.generator.manual_seed(seed)
