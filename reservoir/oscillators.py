"""A digital reservoir that is drawn at random: a Random Oscillators Network (Ceni et al., 2024).

Shapes: B series, T steps, U inputs, n oscillators.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from .settings import OscillatorSettings


def uniform(limits: tuple[float, float], generator: torch.Generator | None, *shape: int) -> Tensor:
    return torch.empty(shape, dtype=torch.double).uniform_(*limits, generator=generator)


@dataclass(frozen=True)
class Oscillators:
    """y'' = tanh(y coupling + u input_gain + bias) - stiffness y - damping y', from rest."""

    coupling: Tensor  # (n, n)
    input_gain: Tensor  # (U, n)
    bias: Tensor
    stiffness: Tensor
    damping: Tensor
    dt: float

    @classmethod
    def draw(cls, settings: OscillatorSettings, size: int, inputs: int, seed: int) -> Self:
        generator = torch.Generator().manual_seed(seed)
        coupling = uniform((-1, 1), generator, size, size)
        return cls(
            coupling * settings.spectral_radius / torch.linalg.eigvals(coupling).abs().max(),
            settings.input_scale * uniform((0, 1), generator, inputs, size),
            settings.input_scale * uniform((-1, 1), generator, size),
            uniform(settings.stiffness, generator, size),
            uniform(settings.damping, generator, size),
            settings.dt,
        )

    def acceleration(self, y: Tensor, yd: Tensor, u: Tensor) -> Tensor:
        push = torch.tanh(y @ self.coupling + u @ self.input_gain + self.bias)
        return push - self.stiffness * y - self.damping * yd

    def steps(self, inputs: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
        """y and y' (B, n) after each input of (B, T, U), by one semi-implicit Euler step each."""
        y = yd = inputs.new_zeros(len(inputs), len(self.bias))
        for u in inputs.unbind(1):
            yd = yd.add(self.acceleration(y, yd, u), alpha=self.dt)
            y = y.add(yd, alpha=self.dt)
            yield y, yd

    def positions(self, inputs: Tensor, first: int = 0) -> Tensor:
        """(B, T - first, n)."""
        return torch.stack(
            [y for time, (y, _) in enumerate(self.steps(inputs)) if time >= first], 1
        )

    def box(self, inputs: Tensor) -> Tensor:
        """(2, 2 n + U): the lowest and highest y, y' and u of its runs on these inputs."""
        ends = [torch.stack(torch.cat(state, -1).aminmax(dim=0)) for state in self.steps(inputs)]
        parts = torch.cat(ends), inputs.flatten(0, 1)
        return torch.cat([torch.stack(part.aminmax(dim=0)) for part in parts], dim=-1)
