"""A trained network as a controller."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn

from ...core.errors import require
from ..task.state import State
from .base import Controller, Setup


def mlp(sizes: Sequence[int]) -> nn.Sequential:
    """Linear layers of these widths, with a ReLU between each two."""
    layers = [part for a, b in pairwise(sizes) for part in (nn.Linear(a, b), nn.ReLU(True))]
    return nn.Sequential(*layers[:-1])


class Actor(nn.Module):
    """A Gaussian over actions. The task clips them, so log-probabilities are always finite."""

    def __init__(self, sizes: Sequence[int], std: float = 1.0) -> None:
        super().__init__()
        self.sizes = list(sizes)
        self.mean = mlp(sizes)
        self.log_std = nn.Parameter(torch.full((sizes[-1],), std).log())
        with torch.no_grad():
            for parameter in self.mean[-1].parameters():
                parameter.mul_(0.01)

    @classmethod
    def of(cls, weights: Mapping[str, Any]) -> "Actor":
        """The frozen actor with a learner's `sizes` and `actor`."""
        with torch.random.fork_rng(devices=[]):  # loading must not change what is drawn next
            actor = cls(weights["sizes"])
        actor.load_state_dict(weights["actor"])
        return actor.requires_grad_(False).eval()

    def forward(self, observation: Tensor) -> tuple[Tensor, Tensor]:
        mean = self.mean(observation)
        return mean, self.log_std.exp().expand_as(mean)

    def deterministic(self) -> nn.Module:
        """From observations to the mean action, within [-1, 1]."""
        return nn.Sequential(self.mean, nn.Hardtanh())


class Policy(Controller):
    """Acts on the task's observation alone, so it can be exported."""

    def __init__(self, setup: Setup, actor: Actor) -> None:
        super().__init__(setup)
        self.network, self.inputs = actor.deterministic().to(setup.model.device), actor.sizes[0]

    def act(self, state: State) -> Tensor:
        observation = self.interface.observe(state)
        require(
            observation.shape[1] == self.inputs,
            f"The policy takes {self.inputs} observations, and this task gives "
            f"{observation.shape[1]}. Change what it sees only under task.init_args.",
        )
        return self.network(observation)


class Exploring(Controller):
    """Another controller, with Gaussian noise of `std` on its actions."""

    def __init__(self, controller: Controller, std: float, seed: int) -> None:
        self.controller, self.interface, self.std = controller, controller.interface, std
        self.generator = torch.Generator().manual_seed(seed)

    def act(self, state: State) -> Tensor:
        action = self.controller.act(state)
        return action + self.std * torch.randn(action.shape, generator=self.generator)
