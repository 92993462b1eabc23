"""PPO, from TorchRL's collector, advantage estimator and loss."""

import time
from collections import defaultdict
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any

import torch
from pydantic import ConfigDict, Field, with_config
from tensordict import TensorDictBase
from tensordict.nn import InteractionType, TensorDictModule
from torchrl.collectors import Collector
from torchrl.modules import IndependentNormal, ProbabilisticActor, ValueOperator
from torchrl.objectives import ClipPPOLoss
from torchrl.objectives.value import GAE

from ...core.errors import require
from ...core.settings import NotNegative, Positive, Share, parse_settings
from ...core.studies import defaults
from ...models.compiled import Compiled
from ..controllers.base import Setup
from ..controllers.policy import Actor, Policy, mlp
from .base import Learner, Training, Weights

FINAL_RATE = 0.03
MOST_SAMPLES = 1 << 24  # in one iteration

Count = Annotated[int, Field(gt=0, le=10**6)]


@with_config(ConfigDict(extra="forbid", allow_inf_nan=False))
@dataclass(frozen=True)
class PPOSettings:
    """The section `ppo`. `configs/parts/defaults.yaml` explains each."""

    iterations: Count
    num_envs: Annotated[int, Field(gt=0, le=1 << 18)]
    steps: Count
    epochs: Count
    minibatches: Count
    hidden: Annotated[list[Annotated[int, Field(gt=0, le=8192)]], Field(max_length=16)]
    learning_rate: Positive
    gamma: Annotated[float, Field(gt=0, lt=1)]
    gae_lambda: Share
    clip: Positive
    entropy: NotNegative
    initial_std: Positive
    validate_every: Count
    validation_cases: Annotated[int, Field(gt=0, le=10_000)]
    init_from: str | None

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


class PPO(Learner):
    """Each iteration collects one batch and learns from it. It takes the `PPOSettings`."""

    def __init__(self, training: Training, **init_args: Any) -> None:
        settings: PPOSettings = parse_settings(PPOSettings, defaults()["ppo"] | init_args)
        self.settings, self.iteration, self.iterations = settings, 0, settings.iterations
        self.validate_every = settings.validate_every
        self.validation_cases = settings.validation_cases
        self.env = env = training.env(settings.num_envs)
        inputs, outputs = env.observation_spec["observation"].shape[-1], env.action_spec.shape[-1]
        self.actor = Actor([inputs, *settings.hidden, outputs], settings.initial_std).to(env.device)
        critic = mlp([inputs, *settings.hidden, 1]).to(env.device)
        self.critic = ValueOperator(critic, ["observation"])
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
                total = losses["loss_objective"] + losses["loss_critic"] + losses["loss_entropy"]
                total.backward()
                for network in self.networks:
                    torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0)
                self.optimiser.step()
                for key in ("loss_objective", "loss_critic", "kl_approx", "clip_fraction"):
                    history[key].append(losses[key].detach())
        return {key: torch.stack(values).mean().item() for key, values in history.items()}

    def weights(self) -> Weights:
        terms = list(self.env.running.task.interface.observations)
        return {"sizes": self.actor.sizes, "actor": self.actor.state_dict(), "observations": terms}

    @classmethod
    def controller(cls, setup: Setup, weights: Weights, **init_args: Any) -> Policy:
        return Policy(setup, Actor.of(weights))

    def state_dict(self) -> Weights:
        return self.weights() | {
            "critic": self.critic.state_dict(),
            "optimiser": self.optimiser.state_dict(),
            "iteration": self.iteration,
        }

    def load_state_dict(self, state: Weights) -> None:
        self.start_from(state, state)
        self.optimiser.load_state_dict(state["optimiser"])
        self.iteration = state["iteration"]

    def start_from(self, weights: Weights, state: Weights) -> None:
        require(
            weights["sizes"] == self.actor.sizes,
            f"The policy to start from has the layers {weights['sizes']}, and this one "
            f"{self.actor.sizes}. Keep its ppo.hidden, its controls and what its task observes.",
        )
        self.actor.load_state_dict(weights["actor"])
        if "critic" in state:
            self.critic.load_state_dict(state["critic"])
