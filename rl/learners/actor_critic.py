"""What the learners of a policy share: an actor and a critic, in the task's environment."""

from dataclasses import dataclass
from typing import Annotated, Any

import torch
from pydantic import Field
from torch import Tensor
from torchrl.modules import ValueOperator

from ...core.errors import require
from ...core.settings import Positive
from ..controllers.base import Setup
from ..controllers.policy import Actor, Policy, mlp
from .base import Learner, Training, Weights

FINAL_RATE = 0.03

Count = Annotated[int, Field(gt=0, le=10**6)]


@dataclass(frozen=True)
class PolicySettings:
    """Those that the sections `ppo` and `gradient` both have."""

    iterations: Count
    num_envs: Annotated[int, Field(gt=0, le=1 << 18)]
    steps: Count
    hidden: Annotated[list[Annotated[int, Field(gt=0, le=8192)]], Field(max_length=16)]
    learning_rate: Positive
    gamma: Annotated[float, Field(gt=0, lt=1)]
    validate_every: Count
    validation_cases: Annotated[int, Field(ge=0, le=10_000)]
    init_from: str | None


class ActorCritic(Learner):
    """Holds the networks. A subclass gives them an `optimiser`, and writes `iterate`.

    Args:
        std: Of the actions at first, for a learner that explores.
    """

    optimiser: torch.optim.Optimizer

    def __init__(self, training: Training, settings: PolicySettings, std: float = 1.0, /) -> None:
        self.settings, self.iteration, self.iterations = settings, 0, settings.iterations
        self.validate_every = settings.validate_every
        self.validation_cases = settings.validation_cases
        self.env = env = training.env(settings.num_envs)
        inputs, outputs = env.observation_spec["observation"].shape[-1], env.action_spec.shape[-1]
        self.actor = Actor([inputs, *settings.hidden, outputs], std).to(env.device)
        # It begins at the usual command, since a vehicle that stands on its brake learns nothing.
        usual = env.running.cases.memory["controls"].mean(0)
        *_, bias = self.actor.mean.parameters()
        bias.data.copy_(training.setup.task.interface.controls.action_for(usual, usual))
        critic = mlp([inputs, *settings.hidden, 1]).to(env.device)
        self.critic = ValueOperator(critic, ["observation"])

    @staticmethod
    def beyond_bounds(action: Tensor) -> Tensor:
        """A cost (..., 1). There an action has no effect, so nothing else would bring it back."""
        return (action.abs() - 1).clamp(min=0).square().sum(-1, keepdim=True)

    @property
    def share_left(self) -> float:
        """Of the learning rate, which falls linearly."""
        return max(FINAL_RATE, 1 - self.iteration / self.iterations)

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
            f"{self.actor.sizes}. Keep its `hidden`, its controls and what its task observes.",
        )
        self.actor.load_state_dict(weights["actor"])
        if "critic" in state:
            self.critic.load_state_dict(state["critic"])
