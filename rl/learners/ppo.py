"""PPO, from TorchRL's advantage estimator and loss."""

import math
import time
from dataclasses import dataclass, replace
from typing import Any, Literal

import torch
from pydantic import ConfigDict, with_config
from tensordict import TensorDict, TensorDictBase
from tensordict.nn import InteractionType, TensorDictModule
from torch import Tensor
from torchrl.modules import IndependentNormal, ProbabilisticActor
from torchrl.objectives import ClipPPOLoss
from torchrl.objectives.value import GAE

from ...core.errors import require
from ...core.settings import NotNegative, Positive, Share, parse_settings
from ...core.studies import defaults
from ...models.rollout import step_errors
from ...models.rowwise.loss import Loss
from ...models.soap import Soap
from ..controllers.base import Setup
from ..rollout import Rollout, mean_rewards
from ..stepper import Stepper
from ..task.controls import TRAVEL
from .actor_critic import ActorCritic, Count, PolicySettings
from .base import Training

MOST_SAMPLES = 1 << 24  # in one iteration
STEADINESS = 0.06  # the weight of `_unsteadiness` in the loss, for a task's calmness of 1
CRITIC_HASTE = 3.0
SATURATION_COST = 0.01
STEADIED_ROWS = 512  # of each minibatch
LEARNED_FROM = "observation", "action", "action_log_prob", "advantage", "value_target"
LOGGED = "loss_objective", "loss_critic", "kl_approx", "clip_fraction"


@with_config(ConfigDict(extra="forbid", allow_inf_nan=False))
@dataclass(frozen=True)
class PPOSettings(PolicySettings):
    """The section `ppo`. `configs/parts/defaults.yaml` explains each."""

    epochs: Count
    minibatches: Count
    gae_lambda: Share
    clip: Positive
    entropy: NotNegative
    initial_std: Positive
    least_std: Positive | None
    disturbance: Positive | None
    optimiser: Literal["adam", "soap"] | None

    def __post_init__(self) -> None:
        samples = self.num_envs * self.steps
        require(
            samples <= MOST_SAMPLES,
            f"ppo.num_envs times ppo.steps is {samples:,}. Lower it to {MOST_SAMPLES:,} or less.",
        )
        require(
            samples >= 2 * self.minibatches,
            f"ppo.num_envs times ppo.steps gives {samples} samples, too few for two in each of "
            f"{self.minibatches} minibatches. Raise those, or lower ppo.minibatches.",
        )


def advantage_estimator(gamma: float, gae_lambda: float) -> GAE:
    """Bootstraps from the final `state_value` on truncation, and never on termination."""
    return GAE(gamma=gamma, lmbda=gae_lambda, value_network=None, vectorized=False, time_dim=0)


class PPO(ActorCritic):
    """Each iteration collects one batch and learns from it. It takes the `PPOSettings`."""

    settings: PPOSettings

    def __init__(self, training: Training, **init_args: Any) -> None:
        settings: PPOSettings = parse_settings(PPOSettings, defaults()["ppo"] | init_args)
        # Charged for its own exploration, a policy would hide on the brake, where noise is free.
        task = training.setup.task
        rewards = dict(task.objective.rewards)
        self.calmness = -rewards.pop(TRAVEL, (None, 0.0))[1]
        training = replace(training, setup=replace(training.setup, task=task.judged_by(rewards)))
        super().__init__(training, settings, settings.initial_std)
        env = self.env
        self.policy = ProbabilisticActor(
            TensorDictModule(self.actor, in_keys=["observation"], out_keys=["loc", "scale"]),
            in_keys=["loc", "scale"],
            distribution_class=IndependentNormal,
            distribution_kwargs={"validate_args": False},
            return_log_prob=True,
            default_interaction_type=InteractionType.RANDOM,
        )
        self.advantage = advantage_estimator(settings.gamma, settings.gae_lambda)
        self.loss = ClipPPOLoss(
            self.policy,
            self.critic,
            clip_epsilon=settings.clip,
            entropy_bonus=False,  # its check for a finite one cannot be compiled
            critic_coeff=1.0,
            loss_critic_type="l2",
            reduction="none",
            functional=False,
            log_explained_variance=False,
        )
        self.networks = [self.actor, self.critic]
        parameters = [*self.actor.parameters(), *self.critic.parameters()]
        if settings.optimiser == "soap":  # its steps have one size, and a value has further to go
            groups: list[dict[str, Any]] = [{"params": self.actor.parameters()}]
            groups.append({"params": self.critic.parameters(), "haste": CRITIC_HASTE})
            self.optimiser = Soap(groups, settings.learning_rate)
        else:
            self.optimiser = torch.optim.Adam(parameters, settings.learning_rate, fused=True)
        self.jolt = None
        if settings.disturbance:
            self.jolt = settings.disturbance * step_errors(training.setup.model, training.episodes)
        self.explore = Stepper(self._explore, env.compiled, parameters, graphs=env.graphs).over
        self.total_loss = Loss(self._total_loss, parameters, env.compiled)
        self.unsteadiness = Loss(self._unsteadiness, [*self.actor.parameters()], env.compiled)
        env.reset()

    @classmethod
    def check(cls, setup: Setup, **init_args: Any) -> None:
        parse_settings(PPOSettings, defaults()["ppo"] | init_args)

    def iterate(self) -> dict[str, float]:
        started = time.perf_counter()
        steps = self.collect()
        metrics = mean_rewards(steps, ~steps["diverged"]) | {
            "failures": steps["failed"].sum().item(),
            "diverged": steps["diverged"].sum().item(),
            "frames": steps["done"].numel(),
            **self._learn(self.samples(steps)),
        }
        self.iteration += 1
        return metrics | {
            "std": self.actor.log_std.exp().mean().item(),
            "seconds": time.perf_counter() - started,
        }

    def collect(self) -> dict[str, Tensor]:
        """What `Rollout.advance` gives, with what was seen, done and expected: (T, B, ...)."""
        env, steps = self.env, self.settings.steps
        noise = torch.randn(steps, *env.action_spec.shape, device=env.device)
        inputs = [noise, env.draw_cases(steps)]
        if self.jolt is not None:
            jolts = torch.randn(steps, *env.running.readings.shape) * self.jolt
            inputs.append(jolts.to(env.device))
        return self.explore(env.running, *inputs)

    @torch.no_grad()
    def samples(self, steps: dict[str, Tensor]) -> dict[str, Tensor]:
        """The steps with their advantages, but for those in which the model diverged."""
        after = {key: steps[key] for key in ("done", "terminated")} | {
            "state_value": steps["value_after"],
            "reward": steps["reward"] * (1 - self.settings.gamma),  # so that values stay near 1
        }
        batch = TensorDict({"state_value": steps["value"], "next": after}, steps["done"].shape[:2])
        samples = {key: steps[key] for key in ("action", "action_log_prob")} | {
            "observation": steps["seen"],
            "next": steps["observation"],
            **self.advantage(batch).select("advantage", "value_target"),
        }
        sound = ~steps["diverged"][..., 0]
        return {k: v.flatten(0, 1) if sound.all() else v[sound] for k, v in samples.items()}

    def _explore(
        self, rollout: Rollout, noise: Tensor, case: Tensor, jolt: Tensor | None = None
    ) -> dict[str, Tensor]:
        seen = rollout.task.interface.observe(rollout.state)
        mean, std = self.actor(seen)
        action = mean + std * noise
        if jolt is not None:
            rollout.learned.readings = rollout.learned.readings + jolt
        results = rollout.advance(action)
        rollout.restart(results["done"][:, 0], case)
        likelihood = IndependentNormal(mean, std, validate_args=False).log_prob(action)
        return results | {
            "seen": seen,
            "action": action,
            "action_log_prob": likelihood,
            "value": self.critic.module(seen),
            "value_after": self.critic.module(results["observation"]),
        }

    @torch.no_grad()
    def _learn(self, samples: dict[str, Tensor]) -> dict[str, float]:
        """It gives the losses on the last minibatch."""
        settings, count = self.settings, len(samples["action"])
        if count < 2 * settings.minibatches:
            return {}
        for group in self.optimiser.param_groups:
            group["lr"] = group.get("haste", 1) * settings.learning_rate * self.share_left
        for _ in range(settings.epochs):
            order = torch.randperm(count, device=self.env.device)
            for rows in order.tensor_split(settings.minibatches):
                # Several times quicker than indexing.
                minibatch = {key: samples[key].index_select(0, rows) for key in LEARNED_FROM}
                std, mean = torch.std_mean(minibatch["advantage"])
                minibatch["advantage"] = (minibatch["advantage"] - mean) / std.clamp(min=1e-6)
                self.optimiser.zero_grad()
                self.total_loss(*minibatch.values())
                if self.calmness:
                    after = samples["next"].index_select(0, rows[:STEADIED_ROWS])
                    self.unsteadiness(minibatch["observation"][:STEADIED_ROWS], after)
                for network in self.networks:
                    torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0, foreach=True)
                self.optimiser.step()
        if settings.least_std:
            self.actor.log_std.clamp_(min=math.log(settings.least_std))
        losses = self._losses(*minibatch.values())
        return {key: losses[key].mean().item() for key in LOGGED}

    def _losses(self, *minibatch: Tensor) -> TensorDictBase:
        rows = dict(zip(LEARNED_FROM, minibatch, strict=True))
        return self.loss(TensorDict(rows, [len(minibatch[0])]))

    def _total_loss(self, *minibatch: Tensor) -> Tensor:
        losses = self._losses(*minibatch)
        bonus = self.settings.entropy * self.actor.log_std.sum()  # a Gaussian's, but for a constant
        total = losses["loss_objective"] + losses["loss_critic"] - bonus
        if self.settings.least_std:  # a mean far beyond its bounds would not explore either
            total = (
                total + SATURATION_COST * self.beyond_bounds(self.actor.mean(minibatch[0]))[:, 0]
            )
        return total

    def _unsteadiness(self, now: Tensor, then: Tensor) -> Tensor:
        """How far the mean action moves in a step, as in CAPS (Mysore et al., 2021)."""
        change = (self.actor.mean(then) - self.actor.mean(now)).abs().sum(-1)
        return STEADINESS * self.calmness * change
