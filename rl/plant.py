"""Plants: anything that can be reset and stepped with a batch of commands."""

from typing import Protocol

import torch
from torch import Tensor

from ..datamodules.episodes import Rows
from ..models.dynamics import Cache, Dynamics

LARGEST_READING = 1e12  # its square is still finite in float32


class Plant(Protocol):
    """Readings are (batch, abstraction.readings) and commands (batch, abstraction.action)."""

    def reset(self, mask: Tensor, start: Tensor) -> Tensor:
        """Restart the masked rows, at `start` if the plant can be placed. Return all readings."""

    def step(self, command: Tensor) -> tuple[Tensor, Tensor]:
        """Return the readings, and which rows failed. Those keep their last readings."""


def predict_readings(
    model: Dynamics, readings: Tensor, command: Tensor, cache: Cache
) -> tuple[Tensor, Cache]:
    now = Rows.split(readings, model.abstraction)
    state, cache = model.step(now.state, command, now.context, cache)
    recovered = model.recover(now.recovered, torch.stack([now.state, state], dim=1))[:, 0]
    return torch.cat([state, recovered, now.context], dim=-1), cache


class LearnedPlant:
    """A `Plant` of copies of a frozen model, streaming through its cache."""

    def __init__(self, model: Dynamics, batch: int) -> None:
        self.model = model
        self.cache = model.empty_cache(batch)
        self.readings = self.cache.tokens.new_zeros(batch, len(model.abstraction.readings))

    def reset(self, mask: Tensor, start: Tensor) -> Tensor:
        self.cache = self.cache.reset(mask)
        self.readings = torch.where(mask[:, None], start, self.readings)
        return self.readings

    def step(self, command: Tensor) -> tuple[Tensor, Tensor]:
        readings, self.cache = predict_readings(self.model, self.readings, command, self.cache)
        failed = ~(readings.abs().sum(-1) < LARGEST_READING)
        self.readings = torch.where(failed[:, None], self.readings, readings)
        return self.readings, failed
