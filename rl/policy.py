"""The actor and critic networks."""

from collections.abc import Sequence
from itertools import pairwise
from os import PathLike

import torch
from tensordict.nn import TensorDictModule
from torch import Tensor, nn

from ..core.runs import find_result
from ..models.checkpoint import load_checkpoint
from .evaluation import Controller

BEST_POLICY = "policy/best.pt"


def mlp(sizes: Sequence[int]) -> nn.Sequential:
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

    def forward(self, observation: Tensor) -> tuple[Tensor, Tensor]:
        mean = self.mean(observation)
        return mean, self.log_std.exp().expand_as(mean)

    def deterministic(self) -> nn.Module:
        return nn.Sequential(self.mean, nn.Hardtanh())


def load_policy(source: str | PathLike) -> TensorDictModule:
    """The selected policy of a run folder or a shipped study, from `observation` to `action`."""
    checkpoint = load_checkpoint(find_result(source, BEST_POLICY, "nrd train-policy"))
    actor = Actor(checkpoint["sizes"])
    actor.load_state_dict(checkpoint["actor"])
    policy = TensorDictModule(actor.deterministic(), in_keys=["observation"], out_keys=["action"])
    return policy.requires_grad_(False).eval()


def policy_controller(policy: TensorDictModule) -> Controller:
    return lambda _, observation: policy.module(observation)
