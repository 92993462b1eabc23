"""Keeps learners and planners inside the data, where they cannot exploit the model's errors."""

from dataclasses import dataclass
from functools import partial
from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor

from ..core.errors import require
from ..core.settings import NotNegative
from ..models.uncertainty import Uncertainty
from .task.objective import Objective, Rewards, lost_steps
from .task.state import Replay, State, Term
from .task.task import Task


@dataclass(frozen=True)
class UncertaintySettings:
    """The section `uncertainty`. `configs/parts/defaults.yaml` explains each."""

    enabled: bool = True
    penalty: NotNegative | None = None
    cut_off: Annotated[float, Field(ge=1)] | None = None

    def __post_init__(self) -> None:
        require(
            self.enabled or not self.is_used,
            "uncertainty.penalty and cut_off need the estimate. Set uncertainty.enabled=true.",
        )

    @property
    def is_used(self) -> bool:
        """Whether learners and planners need the estimate."""
        return bool(self.penalty or self.cut_off)


@dataclass(frozen=True)
class Novelty:
    """Terms on a step's distance from the training data, which ends at 1."""

    uncertainty: Uncertainty
    settings: UncertaintySettings

    def of(self, state: State) -> Tensor:
        return self.uncertainty.novelty(torch.cat([state.readings, state.command], dim=-1))

    def excess(self, state: State) -> Tensor:
        return (self.of(state) - 1).clamp(0, 1)

    def past_the_cut_off(self, state: State) -> Tensor:
        return self.of(state) > (self.settings.cut_off or torch.inf)

    def added_to(self, task: Task) -> Task:
        """The task with the penalty and the cut-off among its terms."""
        own, rewards, failures = task.objective, Rewards(), dict[str, Term]()
        if self.settings.penalty:
            rewards["outside_the_data"] = self.excess, -self.settings.penalty
        if self.settings.cut_off:
            failures["outside_the_data"] = self.past_the_cut_off
            cut_off = Objective(own.rewards, failures)
            rewards["cut_off"] = partial(lost_steps, cut_off, task.protocol.steps), 1.0
        return task.judged_by(own.rewards | rewards, failures)


def share_outside(uncertainty: Uncertainty, replay: Replay) -> float:
    """Of an episode's steps, the share outside the data."""
    roles = uncertainty.model.abstraction
    rows = replay.table(roles.channels)[: replay.rows_lived(roles.state)]
    novelty = uncertainty.novelty(torch.from_numpy(rows).to(uncertainty.centres))
    return float((novelty > 1).float().mean())
