"""PPO, from TorchRL's collector, advantage estimator and loss."""

import time
from collections import defaultdict
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch
from pydantic import ConfigDict, with_config
from tensordict import TensorDictBase
from tensordict.nn import InteractionType, TensorDictModule
from torch import Tensor
from torchrl.collectors import Collector
from torchrl.modules import IndependentNormal, ProbabilisticActor
from torchrl.objectives import ClipPPOLoss
from torchrl.objectives.value import GAE

from ...core.errors import require
from ...core.settings import NotNegative, Positive, Share, parse_settings
from ...core.studies import defaults
from ...models.compiled import Compiled
from ..controllers.base import Setup
from ..task.controls import TRAVEL
from .actor_critic import ActorCritic, Count, PolicySettings
from .base import Training

MOST_SAMPLES = 1 << 24  # in one iteration
STEADINESS = 0.06  # the weight of `_unsteadiness` in the loss, for a task's calmness of 1
STEADIED_ROWS = 512  # of each minibatch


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


def advantage_estimator(critic: TensorDictModule, gamma: float, gae_lambda: float) -> GAE:
    """Bootstraps from the final observation on truncation, and never on termination."""
    return GAE(
        gamma=gamma, lmbda=gae_lambda, value_network=critic, vectorized=False, deactivate_vmap=True
    )


def losses_of(loss: ClipPPOLoss, minibatch: TensorDictBase) -> TensorDictBase:
    return loss(minibatch)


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
        policy = ProbabilisticActor(
            TensorDictModule(self.actor, in_keys=["observation"], out_keys=["loc", "scale"]),
            in_keys=["loc", "scale"],
            distribution_class=IndependentNormal,
            return_log_prob=True,
            default_interaction_type=InteractionType.RANDOM,
        )
        self.advantage = advantage_estimator(self.critic, settings.gamma, settings.gae_lambda)
        self.loss = ClipPPOLoss(
            policy,
            self.critic,
            clip_epsilon=settings.clip,
            entropy_coeff=settings.entropy,
            critic_coeff=1.0,
            loss_critic_type="l2",
            normalize_advantage=True,
            functional=False,
            log_explained_variance=False,
        )
        self.compiled_loss = Compiled(losses_of) if env.compiled else losses_of
        self.networks = [self.actor, self.critic]
        parameters = [p for network in self.networks for p in network.parameters()]
        self.optimiser = torch.optim.Adam(parameters, settings.learning_rate, fused=True)
        self.collector = Collector(
            env,
            policy,
            frames_per_batch=settings.num_envs * settings.steps,
            return_same_td=True,
            no_cuda_sync=True,  # or it would hand out the batch inside a side stream
            track_traj_ids=False,
            trust_policy=True,
            auto_register_policy_transforms=False,
        )
        self.batches = iter(self.collector)

    @classmethod
    def check(cls, setup: Setup, **init_args: Any) -> None:
        parse_settings(PPOSettings, defaults()["ppo"] | init_args)

    def iterate(self) -> dict[str, float]:
        started = time.perf_counter()
        batch = next(self.batches)
        after = batch["next"]
        metrics = {
            "reward": after["reward"].mean().item(),
            "failures": after["failed"].sum().item(),
            "diverged": after["diverged"].sum().item(),
        }
        frames, sums = batch.numel(), self.env.running.take_reward_sums()
        metrics |= {f"reward/{name}": total / frames for name, total in sums.items()}
        metrics |= self._learn(self.samples(batch)) | {"frames": frames}
        self.iteration += 1
        return metrics | {
            "std": self.actor.log_std.exp().mean().item(),
            "seconds": time.perf_counter() - started,
        }

    def samples(self, batch: TensorDictBase) -> TensorDictBase:
        """The steps of a batch with their advantages, but for those in which the model diverged."""
        batch = batch.copy()
        # Values then stay near 1 whatever the horizon.
        batch["next", "reward"] = batch["next", "reward"] * (1 - self.settings.gamma)
        with torch.no_grad():
            self.advantage(batch)
        keys = ["observation", "action", "action_log_prob", "advantage", "value_target"]
        if self.calmness:
            batch["next_observation"] = batch["next", "observation"]
            keys.append("next_observation")
        sound = ~batch["next", "diverged"].flatten()
        samples = batch.select(*keys).reshape(-1)
        return samples if sound.all() else samples[sound]

    def _learn(self, samples: TensorDictBase) -> dict[str, float]:
        settings = self.settings
        self.optimiser.param_groups[0]["lr"] = settings.learning_rate * self.share_left
        history = defaultdict(list)
        usual = settings.num_envs * settings.steps // settings.minibatches
        for _ in range(settings.epochs if len(samples) >= 2 * settings.minibatches else 0):
            order = torch.randperm(len(samples), device=self.env.device)
            for rows in order.tensor_split(settings.minibatches):
                # Several times quicker than indexing.
                select = partial(torch.index_select, dim=0, index=rows)
                # Diverged rows leave odd sizes, each of which would be compiled anew.
                compute = self.compiled_loss if len(rows) == usual else losses_of
                minibatch = samples.apply(select, batch_size=rows.shape)
                assert minibatch is not None
                losses = compute(self.loss, minibatch)
                self.optimiser.zero_grad()
                total = losses["loss_objective"] + losses["loss_critic"] + losses["loss_entropy"]
                if self.calmness:
                    total = total + STEADINESS * self.calmness * self._unsteadiness(minibatch)
                total.backward()
                for network in self.networks:
                    torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0)
                self.optimiser.step()
                for key in ("loss_objective", "loss_critic", "kl_approx", "clip_fraction"):
                    history[key].append(losses[key].detach())
        return {key: torch.stack(values).mean().item() for key, values in history.items()}

    def _unsteadiness(self, minibatch: TensorDictBase) -> Tensor:
        """How far the mean action moves in a step, as in CAPS (Mysore et al., 2021)."""
        now, then = (minibatch[key][:STEADIED_ROWS] for key in ("observation", "next_observation"))
        return (self.actor.mean(then) - self.actor.mean(now)).abs().sum(-1).mean()
