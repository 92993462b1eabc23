"""Keeps PPO and MPPI away from where the model knows nothing, and where they could exploit it."""

from dataclasses import dataclass
from os import PathLike

import numpy as np
import torch
from torch import Tensor

from ..core.errors import require
from ..models.dynamics import Dynamics
from ..models.uncertainty import Uncertainty, load_uncertainty
from .task import Outcome, Replay


@dataclass(frozen=True)
class UncertaintySettings:
    """`configs/parts/defaults.yaml` explains each."""

    enabled: bool
    penalty: float | None
    cut_off: float | None

    def __post_init__(self) -> None:
        require(
            self.penalty is None or self.penalty >= 0,
            f"uncertainty.penalty is {self.penalty}. Set it to 0 or more.",
        )
        require(
            self.cut_off is None or self.cut_off >= 1,
            f"uncertainty.cut_off is {self.cut_off}. Set it to 1, where the data ends, or more.",
        )
        require(
            self.enabled or not self.cautious,
            "uncertainty.penalty and cut_off need the estimate. Set uncertainty.enabled=true.",
        )

    @property
    def cautious(self) -> bool:
        return bool(self.penalty or self.cut_off)


@dataclass(frozen=True)
class Caution:
    """Amends the outcome of a step in the model. Steps inside the data stay as they are."""

    uncertainty: Uncertainty
    settings: UncertaintySettings

    def __call__(self, outcome: Outcome, readings: Tensor, command: Tensor) -> Outcome:
        novelty = self.uncertainty.novelty(torch.cat([readings, command], dim=-1))
        return outcome._replace(
            reward=outcome.reward - (self.settings.penalty or 0.0) * (novelty - 1).clamp(0, 1),
            failed=outcome.failed | (novelty > (self.settings.cut_off or torch.inf)),
        )


def load_caution(
    source: str | PathLike, model: Dynamics, settings: UncertaintySettings
) -> Caution | None:
    """On the model's device; none if the settings ask for none."""
    return Caution(load_uncertainty(source, model), settings) if settings.cautious else None


def share_outside(uncertainty: Uncertainty, replay: Replay) -> float:
    """Of an episode's steps, the share outside the data."""
    rows = np.stack([replay.columns[name] for name in uncertainty.model.abstraction.channels], 1)
    novelty = uncertainty.novelty(torch.from_numpy(rows).to(uncertainty.centres))
    return float((novelty > 1).float().mean())
