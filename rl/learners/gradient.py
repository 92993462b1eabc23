"""Learns a policy by back-propagating the reward through short rollouts of the frozen model.

A learned value may stand for what comes after a rollout, as in SHAC (Xu et al., 2022).
Shapes: T steps of a rollout, B environments, C controls.
"""

import time
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from pydantic import ConfigDict, with_config
from torch import Tensor
from torch.utils._pytree import tree_map
from torchrl.objectives.value.functional import td_lambda_return_estimate

from ...core.errors import require
from ...core.settings import NotNegative, Share, parse_settings
from ...core.studies import defaults
from ...models.soap import Soap
from ..controllers.base import Setup
from ..rollout import Rollout, mean_rewards
from ..stepper import Stepper
from .actor_critic import ActorCritic, PolicySettings
from .base import Training
from .differentiable import check_differentiable

MOST_SAMPLES = 1 << 20  # in one iteration; each keeps a copy of the model's cache
UNCLIPPED_SHARE = 0.9
SATURATION_COST = 0.1
CRITIC_BATCHES = 4
CRITIC_RATE = 0.005

Unrolled = dict[str, Tensor]
"""What `Rollout.advance` gives, and the `action`, each as (T, B, size)."""


@with_config(ConfigDict(extra="forbid", allow_inf_nan=False))
@dataclass(frozen=True)
class GradientSettings(PolicySettings):
    """The section `gradient`. `configs/parts/defaults.yaml` explains each."""

    td_lambda: Share
    caution: NotNegative
    value_weight: Share

    def __post_init__(self) -> None:
        samples = self.num_envs * self.steps
        require(
            CRITIC_BATCHES <= samples <= MOST_SAMPLES,
            f"gradient.num_envs times gradient.steps is {samples:,}. Keep it from "
            f"{CRITIC_BATCHES} to {MOST_SAMPLES:,}.",
        )


def tamed(gradient: Tensor) -> Tensor:
    """An action's gradient (B, C), in which no row outweighs the usual ones.

    Where a vehicle spins or the model diverges, a single row's would swamp all the others.
    """
    gradient = gradient.nan_to_num(0.0, 0.0, 0.0)
    size = gradient.norm(dim=-1, keepdim=True)
    largest = size.where(size > 0, torch.nan).nanquantile(UNCLIPPED_SHARE).nan_to_num(0.0)
    return gradient * (largest / size.clamp(min=1e-30)).clamp(max=1)


def _cut(tensor: Tensor, requires_grad: bool) -> Tensor:
    return tensor.detach().requires_grad_(requires_grad and tensor.is_floating_point())


class Gradient(ActorCritic):
    """Each iteration drives every environment on, and makes one update of the policy.

    It takes the `GradientSettings`. An episode that ends waits for the next iteration.
    """

    settings: GradientSettings

    def __init__(self, training: Training, **init_args: Any) -> None:
        settings = parse_settings(GradientSettings, defaults()["gradient"] | init_args)
        super().__init__(training, settings)
        self.rollout = rollout = self.env.running
        delay = rollout.task.imperfections.delay
        require(
            settings.steps > delay,
            f"gradient.steps is {settings.steps}, and a command arrives after {delay}. Raise it.",
        )
        check_differentiable(rollout.task, training.setup.model, rollout.cases)
        self.advance = Stepper(Rollout.advance, self.env.compiled, differentiable=True).once
        groups = [{"params": net.parameters()} for net in (self.actor.mean, self.critic)]
        self.optimiser = Soap(groups, settings.learning_rate)
        self.ended = torch.ones(settings.num_envs, dtype=torch.bool, device=self.env.device)
        self._restart()
        self.ended.zero_()
        # Or episodes of one length would all be in the same phase at every update.
        steps = rollout.memory["steps"]
        steps.copy_((steps * torch.rand(len(steps), device=steps.device)).ceil())

    @classmethod
    def check(cls, setup: Setup, **init_args: Any) -> None:
        parse_settings(GradientSettings, defaults()["gradient"] | init_args)

    def iterate(self) -> dict[str, float]:
        started, first = time.perf_counter(), self._restart()
        with torch.enable_grad():
            steps = self._unrolled(first)
            done = steps["done"]
            running = done.cumsum(0) == done.long()  # up to and with the step that ends an episode
            self._update(0, self._loss(steps, running), self.settings.learning_rate)
        self._cut_off(requires_grad=False)
        steps, self.ended = {key: each.detach() for key, each in steps.items()}, done.any(0)[:, 0]
        metrics = mean_rewards(steps, running) | {
            "failures": steps["failed"][running].sum().item(),
            "diverged": steps["diverged"][running].sum().item(),
        }
        if self.settings.value_weight:
            metrics["loss_critic"] = self._fit_value(first, steps, running & ~steps["diverged"])
        self.iteration += 1
        return metrics | {"frames": done.numel(), "seconds": time.perf_counter() - started}

    @torch.no_grad()
    def _restart(self) -> Tensor:
        """Begin new episodes where the last ones have ended. Gives every row's observation."""
        case = torch.randint_like(self.ended, len(self.rollout.cases), dtype=torch.long)
        return self.rollout.restart(self.ended, case)

    def _cut_off(self, requires_grad: bool) -> None:
        """Bar the gradient's way to earlier steps."""
        cut = partial(_cut, requires_grad=requires_grad)
        self.rollout.put(*tree_map(cut, (self.rollout.carry(), self.rollout.rings())))

    def _unrolled(self, observation: Tensor) -> Unrolled:
        self._cut_off(requires_grad=True)  # so that the first step compiles like the others
        results = []
        for _ in range(self.settings.steps):
            action = self.actor.mean(observation)
            applied = action.clone()
            applied.register_hook(tamed)
            results.append(self.advance(self.rollout, applied) | {"action": action})
            observation = results[-1]["observation"]
        return {key: torch.stack([each[key] for each in results]) for key in results[0]}

    def _loss(self, steps: Unrolled, running: Tensor) -> Tensor:
        """Less the discounted return, times 1 - gamma so that values stay near 1."""
        gamma, weight = self.settings.gamma, self.settings.value_weight
        discount = gamma ** torch.arange(len(running), device=running.device)[:, None, None]
        beyond = self.beyond_bounds(steps["action"])
        change = steps["action"].diff(dim=0, prepend=steps["action"][:1])
        sudden = self.settings.caution * change.square().sum(-1, keepdim=True)
        gain = discount * steps["reward"] - SATURATION_COST * beyond - sudden
        gain = (1 - gamma) * gain.where(running, 0.0).sum(0)
        if weight:
            last = running.sum(0)[:, 0] - 1
            final = last, torch.arange(len(last), device=last.device)
            value = self.critic.module(steps["observation"][final]) * ~steps["terminated"][final]
            gain = gain + weight * gamma * discount[last, 0] * value
        return -gain.mean()

    def _fit_value(self, first: Tensor, steps: Unrolled, sound: Tensor) -> float:
        settings, value, after = self.settings, self.critic.module, steps["observation"]
        rewards, ends = (1 - settings.gamma) * steps["reward"], (steps["done"], steps["terminated"])
        with torch.no_grad():
            targets = td_lambda_return_estimate(
                settings.gamma, settings.td_lambda, value(after), rewards, *ends, time_dim=0
            )
        seen, targets = torch.cat([first[None], after[:-1]])[sound[..., 0]], targets[sound[..., 0]]
        for rows in torch.randperm(len(seen), device=seen.device).tensor_split(CRITIC_BATCHES):
            with torch.enable_grad():
                loss = (value(seen[rows]) - targets[rows]).square().sum() / max(1, len(rows))
                self._update(1, loss, CRITIC_RATE)
        return loss.item()

    def _update(self, network: int, loss: Tensor, rate: float) -> None:
        """One step of the actor (0) or of the critic (1)."""
        group = self.optimiser.param_groups[network]
        group["lr"] = rate * self.share_left
        self.optimiser.zero_grad()
        loss.backward(inputs=group["params"])
        torch.nn.utils.clip_grad_norm_(group["params"], 1.0)
        self.optimiser.step()
