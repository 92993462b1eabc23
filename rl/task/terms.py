"""Terms that serve any task. Those that measure a reference stand beside it."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from ...models.dynamics import Dynamics
from .state import Memory, State, Term

FAR_OUTSIDE = 8.0  # standard deviations of the training data


def squash(error: Tensor) -> Tensor:
    """Linear near 0 and a square root far out, so one input serves small and large errors."""
    return error * (1 + error.abs()).rsqrt()


def nearness(error: Term, state: State) -> Tensor:
    """A reward of 1 at no error, which has halved at an error of 1."""
    return 1 / (1 + error(state))


class Scaled(nn.Module):
    """Some readings, less their mean in the training data and over their standard deviation.

    A label of 0 or 1 stays as it is, and so does a recovered channel, which has no statistics.
    """

    mean: Tensor
    std: Tensor

    def __init__(self, model: Dynamics, names: Sequence[str], least_std: float = 0.0) -> None:
        super().__init__()
        self.columns = model.abstraction.indices(names)
        mean, std = reading_scale(model)[:, self.columns]
        self.register_buffer("mean", mean, persistent=False)
        self.register_buffer("std", std.clamp(min=least_std), persistent=False)

    def forward(self, state: State) -> Tensor:
        return (state.readings[:, self.columns] - self.mean) / self.std

    def far_outside(self, state: State) -> Tensor:
        """A failure: one of them is so far from the data that the model says nothing about it."""
        return (self(state).abs() > FAR_OUTSIDE).any(-1)


class Squashed(nn.Module):
    """What `Scaled` gives, for a robot that will go far beyond the data that it began with."""

    def __init__(self, scaled: Scaled) -> None:
        super().__init__()
        self.scaled = scaled

    def forward(self, state: State) -> Tensor:
        return squash(self.scaled(state))


class Angles(nn.Module):
    """The sines and then the cosines of some readings."""

    def __init__(self, model: Dynamics, names: Sequence[str]) -> None:
        super().__init__()
        self.columns = model.abstraction.indices(names)

    def forward(self, state: State) -> Tensor:
        angles = state.readings[:, self.columns]
        return torch.cat([angles.sin(), angles.cos()], dim=-1)


class History(nn.Module):
    """Remembers some terms, each (B, size), for the present step and for `steps` before it."""

    def __init__(self, terms: Sequence[Term], steps: int) -> None:
        super().__init__()
        self.terms, self.steps, self.parts = tuple(terms), steps, modules_of(terms)

    def begin(self, state: State) -> Memory:
        """Its memory at the start, as if the robot had always been so."""
        return {"recent": self._snapshot(state).repeat(1, self.steps + 1, 1)}

    def advance(self, state: State) -> Memory:
        """Its memory after a step."""
        return {"recent": torch.cat([self._snapshot(state), state.memory["recent"][:, :-1]], dim=1)}

    def _snapshot(self, state: State) -> Tensor:
        return torch.cat([term(state) for term in self.terms], dim=-1)[:, None]


def present(state: State) -> Tensor:
    """What the `History` holds of this step."""
    return state.memory["recent"][:, 0]


def changes(state: State) -> Tensor:
    """The differences between the steps of the `History`, magnified since they are small."""
    return 10 * state.memory["recent"].diff(dim=1)


def squashed_changes(state: State) -> Tensor:
    """Like `changes`, for a robot whose channels may move far in one step."""
    return squash(5 * state.memory["recent"].diff(dim=1))


def context_terms(model: Dynamics) -> dict[str, Term]:
    """The observation of the abstraction's context, if it has one. Every task ends with it."""
    context = model.abstraction.context
    return {"context": Scaled(model, context)} if context else {}


def reading_scale(model: Dynamics) -> Tensor:
    """What `Scaled` takes off each reading and divides it by, as (2, R)."""
    roles, tokens = model.abstraction, model.token_scale
    unscaled = tokens.mean.new_tensor([[0.0], [1.0]])
    first = len(tokens.mean) - len(roles.context)
    mean, std = context = torch.stack([tokens.mean[first:], tokens.std[first:]])
    is_label = torch.isclose(std.square(), mean * (1 - mean), rtol=1e-3, atol=0)
    is_label |= (mean == 1) & (std == 1)  # it never varied
    recovered = unscaled.expand(-1, len(roles.recovered_channels))
    return torch.cat([model.state_scale(), recovered, torch.where(is_label, unscaled, context)], 1)


def modules_of(terms: Sequence[object]) -> nn.ModuleList:
    """Those of the terms that must move to a device with their owner."""
    return nn.ModuleList([term for term in terms if isinstance(term, nn.Module)])
