"""PPO, from TorchRL's collector, advantage estimator and loss."""

import time
from collections import defaultdict
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from tensordict import TensorDictBase
from tensordict.nn import InteractionType, TensorDictModule
from torchrl.collectors import Collector
from torchrl.modules import IndependentNormal, ProbabilisticActor, ValueOperator
from torchrl.objectives import ClipPPOLoss
from torchrl.objectives.value import GAE

from ..core.errors import require, require_positive
from ..models.compiled import Compiled
from .env import TaskEnv
from .policy import Actor, mlp

FINAL_RATE = 0.03


@dataclass(frozen=True)
class PPOSettings:
    """`configs/parts/defaults.yaml` explains each."""

    iterations: int
    num_envs: int
    steps: int
    epochs: int
    minibatches: int
    hidden: list[int]
    learning_rate: float
    gamma: float
    gae_lambda: float
    clip: float
    entropy: float
    initial_std: float
    validate_every: int
    validation_cases: int

    def __post_init__(self) -> None:
        free = "hidden", "entropy"
        require_positive("ppo", **{k: v for k, v in vars(self).items() if k not in free})
        require_positive("ppo", hidden=min(self.hidden, default=1))
        require(self.gamma < 1 >= self.gae_lambda, "Keep ppo.gamma below 1, gae_lambda at most 1.")


def advantage_estimator(critic: TensorDictModule, gamma: float, gae_lambda: float) -> GAE:
    """Bootstraps from the final observation on truncation, and never on termination."""
    return GAE(
        gamma=gamma, lmbda=gae_lambda, value_network=critic, vectorized=False, deactivate_vmap=True
    )


def losses_of(loss: ClipPPOLoss, minibatch: TensorDictBase) -> TensorDictBase:
    return loss(minibatch)


class PPO:
    """Each call of `iterate` collects one batch and learns from it."""

    def __init__(self, env: TaskEnv, settings: PPOSettings) -> None:
        self.env, self.settings, self.iteration = env, settings, 0
        inputs, outputs = env.observation_spec["observation"].shape[-1], env.action_spec.shape[-1]
        self.actor = Actor([inputs, *settings.hidden, outputs], settings.initial_std).to(env.device)
        self.critic = ValueOperator(mlp([inputs, *settings.hidden, 1]), ["observation"]).to(
            env.device
        )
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
            track_traj_ids=False,
            trust_policy=True,
            auto_register_policy_transforms=False,
        )
        self.batches = iter(self.collector)

    def iterate(self) -> dict[str, float]:
        started = time.perf_counter()
        batch = next(self.batches)
        after = batch["next"]
        metrics = {
            "reward": after["reward"].mean().item(),
            "failures": after["failed"].sum().item(),
            "diverged": after["diverged"].sum().item(),
        }
        metrics |= self._learn(self._samples(batch))
        self.iteration += 1
        return metrics | {
            "std": self.actor.log_std.exp().mean().item(),
            "seconds": time.perf_counter() - started,
        }

    def _samples(self, batch: TensorDictBase) -> TensorDictBase:
        batch = batch.copy()
        # Values then stay near 1 whatever the horizon.
        batch["next", "reward"] = batch["next", "reward"] * (1 - self.settings.gamma)
        with torch.no_grad():
            self.advantage(batch)
        keys = "observation", "action", "action_log_prob", "advantage", "value_target"
        sound = ~batch["next", "diverged"].flatten()
        samples = batch.select(*keys).reshape(-1)
        return samples if sound.all() else samples[sound]

    def _learn(self, samples: TensorDictBase) -> dict[str, float]:
        settings = self.settings
        share_left = max(FINAL_RATE, 1 - self.iteration / settings.iterations)
        self.optimiser.param_groups[0]["lr"] = settings.learning_rate * share_left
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
                (
                    losses["loss_objective"] + losses["loss_critic"] + losses["loss_entropy"]
                ).backward()
                for network in self.networks:
                    torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0)
                self.optimiser.step()
                for key in ("loss_objective", "loss_critic", "kl_approx", "clip_fraction"):
                    history[key].append(losses[key].detach())
        return {key: torch.stack(values).mean().item() for key, values in history.items()}

    def state_dict(self) -> dict[str, Any]:
        return {
            "sizes": self.actor.sizes,
            "actor": self.actor.state_dict(),
            "critic": self.critic.state_dict(),
            "optimiser": self.optimiser.state_dict(),
            "iteration": self.iteration,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.actor.load_state_dict(state["actor"])
        self.critic.load_state_dict(state["critic"])
        self.optimiser.load_state_dict(state["optimiser"])
        self.iteration = state["iteration"]
