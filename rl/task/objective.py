"""The part of a task that learners and planners optimise: reward, failure and success."""

from collections.abc import Mapping
from typing import NamedTuple

import torch
from torch import Tensor, nn

from .state import State, Term
from .terms import modules_of

Rewards = dict[str, tuple[Term, float]]
"""Named terms, each with its weight."""


class Outcome(NamedTuple):
    """What a step was worth. Each tensor is (B,). A failure or a success ends the episode."""

    reward: Tensor
    rewards: dict[str, Tensor]  # its weighted terms
    failed: Tensor
    failures: dict[str, Tensor]
    succeeded: Tensor


class Objective(nn.Module):
    """Named terms, each a pure function of the state after a step.

    Args:
        rewards: Each term with its weight. The reward is their sum.
        failures: The episode fails where any of them is true.
        successes: It ends well where any of them is true.
        error: The distance from the target, in tolerances. Far away a bounded reward is nearly
            level, and a planner needs this to find the way back.
    """

    def __init__(
        self,
        rewards: Mapping[str, tuple[Term, float]],
        failures: Mapping[str, Term] | None = None,
        successes: Mapping[str, Term] | None = None,
        error: Term | None = None,
    ) -> None:
        super().__init__()
        self.rewards, self.error = dict(rewards), error
        self.failures, self.successes = dict(failures or {}), dict(successes or {})
        weighted = [term for term, _ in rewards.values()]
        self.parts = modules_of([*weighted, *self.failures.values(), *self.successes.values()])

    def judge(self, state: State) -> Outcome:
        """The outcome of the step that led to `state`, which has the memory `before` it too."""
        rewards = {name: weight * term(state) for name, (term, weight) in self.rewards.items()}
        first, *others = rewards.values()
        failures = {name: term(state) for name, term in self.failures.items()}
        failed = _any_of(list(failures.values()), state)
        return Outcome(sum(others, first), rewards, failed, failures, self.succeeded(state))

    def failed(self, state: State) -> Tensor:
        """Whether any failure term holds, as (B,)."""
        return _any_of([term(state) for term in self.failures.values()], state)

    def succeeded(self, state: State) -> Tensor:
        """Whether any success term holds, as (B,)."""
        return _any_of([term(state) for term in self.successes.values()], state)


def _any_of(flags: list[Tensor], state: State) -> Tensor:
    result = torch.zeros_like(state.memory["steps"], dtype=torch.bool)
    for flag in flags:
        result = result | flag
    return result


def lost_steps(objective: Objective, most: int, state: State) -> Tensor:
    """A reward term: where an episode fails, what it would lose by staying as it is to the end.

    Without it, failing would pay wherever rewards are below 0. An episode has `most` steps.
    """
    outcome = objective.judge(state)
    cost = outcome.reward.clamp(max=0) * state.memory["steps"].clamp(max=most)
    return cost.masked_fill(~outcome.failed, 0.0)
