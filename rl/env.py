"""The one TorchRL environment: a task on a plant."""

from typing import Any

import torch
from tensordict import TensorDict, TensorDictBase
from torch import Tensor
from torchrl.data import Bounded, Categorical, Composite, Unbounded
from torchrl.envs import EnvBase

from .graphs import pin
from .plant import LearnedPlant, Plant
from .rollout import TERM, Rollout
from .stepper import Stepper
from .task.state import Cases
from .task.task import Task

FLAGS = "done", "terminated", "truncated", "failed", "diverged"


def _step(rollout: Rollout, action: Tensor) -> dict[str, Tensor]:
    return {k: v for k, v in rollout.advance(action).items() if not k.startswith(TERM)}


def _restart(rollout: Rollout, mask: Tensor, case: Tensor) -> dict[str, Tensor]:
    return {"observation": rollout.restart(mask, case)}


def _step_and_restart(rollout: Rollout, action: Tensor, case: Tensor) -> dict[str, Tensor]:
    results = _step(rollout, action)
    return results | {"following": rollout.restart(results["done"][:, 0], case)}


class TaskEnv(EnvBase):
    """A batch of environments, each step `dt` seconds long.

    Beside the usual keys, a step gives `failed`, and `diverged` where the plant itself broke down.

    Args:
        task: The same object serves a learned plant and a simulator.
        plant: With `num_envs` rows.
        cases: Each reset draws one at random or, with `in_order`, row i takes case i.
        compiled: Compile the steps, as `Stepper` does. For learned plants only.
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
        # Another kind of plant may have state that a graph would not know of.
        self.graphs = compiled and cases.start.is_cuda and type(plant) is LearnedPlant
        if self.graphs:
            pin(running)
        self._stepping, self._restarting, self._both = (
            Stepper(step, compiled, graphs=self.graphs)
            for step in (_step, _restart, _step_and_restart)
        )

        def flags(*keys: str) -> Composite:
            flag = Categorical(2, (num_envs, 1), self.device, torch.bool)
            return Composite({key: flag.clone() for key in keys}, shape=[num_envs])

        observation = Unbounded(task.interface.observe(running.state).shape, self.device)
        self.observation_spec = flags("failed", "diverged").set("observation", observation)
        controls = len(task.interface.controls)
        self.action_spec = Bounded(-1.0, 1.0, (num_envs, controls), self.device)
        self.reward_spec = Unbounded((num_envs, 1), self.device)
        self.done_spec = flags("done", "terminated", "truncated")

    def draw_cases(self, *steps: int) -> Tensor:
        """The case (*steps, B) that each row begins if it is reset."""
        size, count = (*steps, *self.batch_size), len(self.running.cases)
        if self.in_order:
            return (torch.arange(size[-1], device=self.device) % count).expand(size)
        return torch.randint(count, size, generator=self.generator, device=self.device)

    @torch.no_grad()
    def step_and_maybe_reset(
        self, tensordict: TensorDictBase
    ) -> tuple[TensorDictBase, TensorDictBase]:
        """As TorchRL's, but in one compiled call."""
        if not self.compiled or self._is_customised(tensordict):
            return super().step_and_maybe_reset(tensordict)
        after = self._both.once(self.running, tensordict["action"].detach(), self.draw_cases())
        following = self._as_tensordict(
            dict(tensordict.items()) | self._begun(after.pop("following"))
        )
        return tensordict.set("next", self._as_tensordict(after)), following

    @torch.no_grad()
    def _step(self, tensordict: TensorDictBase) -> TensorDictBase:
        results = self._stepping.once(self.running, tensordict["action"].detach().contiguous())
        return self._as_tensordict(results)

    def _reset(self, tensordict: TensorDictBase | None, **_: object) -> TensorDictBase:
        mask = None if tensordict is None else tensordict.get("_reset", None)
        return self._as_tensordict(self._begun(self.restart(mask)))

    @torch.no_grad()
    def restart(self, mask: Tensor | None) -> Tensor:
        """Begin anew the rows of `mask` (B, ...), or all. Gives every row's observation."""
        # A reset of all rows is rare, and not worth compiling.
        restart = _restart if mask is None and not self.graphs else self._restarting.once
        if mask is None:
            mask = torch.ones(self.batch_size, dtype=torch.bool, device=self.device)
        return restart(self.running, mask.flatten(), self.draw_cases())["observation"]

    def _begun(self, observation: Tensor) -> dict[str, Tensor]:
        flags = torch.zeros(len(FLAGS), *self.batch_size, 1, dtype=torch.bool, device=self.device)
        return {"observation": observation, **dict(zip(FLAGS, flags.unbind(), strict=True))}

    def _as_tensordict(self, entries: dict[Any, Any]) -> TensorDictBase:
        """Without the checks of each entry, which would take a tenth of a step."""
        return TensorDict._new_unsafe(entries, self.batch_size, self.device, nested=False)

    def _is_customised(self, tensordict: TensorDictBase) -> bool:
        """Whether a subclass, a hook or the input asks TorchRL for more than a plain step."""
        return (
            type(self) is not TaskEnv
            or self._post_step_mdp_hooks is not None
            or tensordict.device != self.device
            or any(
                key == "_step" or not torch.is_tensor(entry) for key, entry in tensordict.items()
            )
        )

    def _set_seed(self, seed: int | None) -> None:
        if seed is not None:
            self.generator.manual_seed(seed)
