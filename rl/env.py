"""The one TorchRL environment: a task on a plant."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from tensordict import TensorDict, TensorDictBase
from torch import Tensor
from torchrl.data import Bounded, Categorical, Composite, Unbounded
from torchrl.envs import EnvBase

from ..models.compiled import Compiled
from .graphs import graphed, pin
from .plant import LearnedPlant, Plant
from .rollout import Rollout
from .task.state import Cases
from .task.task import Task

FLAGS = "done", "terminated", "truncated", "failed", "diverged"


class TaskEnv(EnvBase):
    """A batch of environments, each step `dt` seconds long.

    Beside the usual keys, a step gives `failed`, and `diverged` where the plant itself broke down.

    Args:
        task: The same object serves a learned plant and a simulator.
        plant: With `num_envs` rows.
        cases: Each reset draws one at random or, with `in_order`, row i takes case i.
        compiled: Use `torch.compile` and, on a GPU, CUDA graphs. For learned plants only.
    """

    def __init__(
        self,
        task: Task,
        plant: Plant,
        cases: Cases,
        num_envs: int,
        in_order: bool = False,
        compiled: bool = False,
    ) -> None:
        super().__init__(device=cases.start.device, batch_size=[num_envs])
        self.dt, self.in_order, self.compiled = task.dt, in_order, compiled
        self.running = running = Rollout(task, plant, cases, num_envs)
        self.generator = torch.Generator(self.device)
        self._set_seed(int(torch.randint(2**62, ())))
        steps: list[Callable[..., Any]] = [Rollout.advance, Rollout.restart]
        if compiled:
            steps = [Compiled(step) for step in steps]
        # Another kind of plant may have state that a graph would not know of.
        if compiled and cases.start.is_cuda and type(plant) is LearnedPlant:
            pin(running)
            self._advance, self._restart = (graphed(step, running) for step in steps)
        else:
            self._advance, self._restart = (partial(step, running) for step in steps)
        # A CUDA graph needs fixed shapes, so only the CPU picks out the rows that have ended.
        sparse = compiled and cases.start.is_cpu and not running.noisy and num_envs > 1
        self._restart_rows = Compiled(Rollout.restart_rows) if sparse else None
        self._observation = task.interface.observe(running.state)

        def flags(*keys: str) -> Composite:
            flag = Categorical(2, (num_envs, 1), self.device, torch.bool)
            return Composite({key: flag.clone() for key in keys}, shape=[num_envs])

        observation = Unbounded(self._observation.shape, self.device)
        self.observation_spec = flags("failed", "diverged").set("observation", observation)
        controls = len(task.interface.controls)
        self.action_spec = Bounded(-1.0, 1.0, (num_envs, controls), self.device)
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
        results = self._advance(tensordict["action"].detach().contiguous())
        self._observation = results["observation"]
        return TensorDict(results, self.batch_size, self.device)

    def _reset(self, tensordict: TensorDictBase | None, **_: object) -> TensorDictBase:
        mask = None if tensordict is None else tensordict.get("_reset", None)
        everywhere = torch.ones(self.batch_size, dtype=torch.bool, device=self.device)
        return self._begin(everywhere if mask is None else mask)

    @torch.no_grad()
    def _begin(self, mask: Tensor) -> TensorDictBase:
        size, count, mask = self.batch_size, len(self.running.cases), mask.flatten()
        if self.in_order:
            case = torch.arange(size[0], device=self.device) % count
        else:
            case = torch.randint(count, size, generator=self.generator, device=self.device)
        if self._restart_rows and len(rows := mask.nonzero()[:, 0]):
            rows = rows.repeat(2 if len(rows) == 1 else 1)  # a size of 1 would be compiled anew
            torch._dynamo.maybe_mark_dynamic(rows, 0)
            observation = self._restart_rows(self.running, mask, rows, case, self._observation)
        else:
            observation = self._restart(mask, case)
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
