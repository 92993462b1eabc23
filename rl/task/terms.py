"""Terms that serve any task. Those that measure a reference stand beside it."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from ...models.dynamics import Dynamics
from .state import Memory, State, Term

FAR_OUTSIDE = 8.0  # standard deviations of the training data
ROUGHNESS_WEIGHT = 0.08  # of each step in its average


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
    """Remembers some terms, each (B, size), for the present step and for `steps` before it.

    From a longer past a policy can tell what nobody tells it: a load from how speed has followed
    the throttle, or a sensor's noise from how rough its readings are. So it may also keep fading
    averages, whose cost does not grow with their reach.

    Args:
        fading: The time constant of each average, in steps.
        errors: Terms that only those averages hold, as an integrator would.
    """

    weights: Tensor

    def __init__(
        self,
        terms: Sequence[Term],
        steps: int,
        fading: Sequence[float] = (),
        errors: Sequence[Term] = (),
    ) -> None:
        super().__init__()
        self.terms, self.steps, self.parts = tuple(terms), steps, modules_of([*terms, *errors])
        self.fading, self.errors = tuple(sorted(fading)), tuple(errors)
        weights = 1 - (-1 / torch.tensor(self.fading)[:, None]).exp()
        self.register_buffer("weights", weights, persistent=False)

    def begin(self, state: State) -> Memory:
        """Its memory at the start, as if the robot had always been so."""
        now = self._snapshot(state)
        memory = {"recent": now.repeat(1, self.steps + 1, 1)}
        if self.fading:
            memory["averages"] = self._averaged(state, now).repeat(1, len(self.fading), 1)
            memory["roughness"] = torch.zeros_like(now[:, 0])
        return memory

    def advance(self, state: State) -> Memory:
        """Its memory after a step."""
        now, before = self._snapshot(state), state.memory
        memory = {"recent": torch.cat([now, before["recent"][:, :-1]], dim=1)}
        if self.fading:
            averages, roughness = before["averages"], before["roughness"]
            bend = (now[:, 0] - 2 * before["recent"][:, 0] + before["recent"][:, 1]).detach()
            memory["averages"] = averages + self.weights * (self._averaged(state, now) - averages)
            memory["roughness"] = roughness + ROUGHNESS_WEIGHT * (bend.abs() - roughness)
        return memory

    def faded(self, state: State) -> list[Tensor]:
        """A term: how far each term is from its averages, the errors' averages, and how rough."""
        now, averages = state.memory["recent"][:, :1], state.memory["averages"]
        terms, errors = averages[..., : now.shape[2]], averages[..., now.shape[2] :]
        trends = squash(5 * (now - terms) * self.weights.sqrt())
        return [trends, errors, (1 + 300 * state.memory["roughness"]).log() / 2]

    def _snapshot(self, state: State) -> Tensor:
        return torch.cat([term(state) for term in self.terms], dim=-1)[:, None]

    def _averaged(self, state: State, now: Tensor) -> Tensor:
        errors = (term(state)[:, None].nan_to_num(0.0, 0.0, 0.0) for term in self.errors)
        return torch.cat([now, *errors], dim=-1)


def present(state: State) -> Tensor:
    """What the `History` holds of this step."""
    return state.memory["recent"][:, 0]


def changes(state: State) -> Tensor:
    """The differences between the steps of the `History`, magnified since they are small."""
    return 10 * state.memory["recent"].diff(dim=1)


def squashed_changes(state: State) -> Tensor:
    """Like `changes`, for a robot whose channels may move far in one step."""
    return squash(5 * state.memory["recent"].diff(dim=1))


def context_terms(model: Dynamics, hidden: Sequence[str] = ()) -> dict[str, Term]:
    """The observation of the abstraction's context, if it has one. Every task ends with it."""
    context = [name for name in model.abstraction.context if name not in hidden]
    return {"context": Scaled(model, context)} if context else {}


def usual_readings(model: Dynamics, context: Sequence[str]) -> list[float]:
    """The mean of some context channels in the training data."""
    names = model.abstraction.context[::-1]
    return [model.token_scale.mean[-1 - names.index(name)].item() for name in context]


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
