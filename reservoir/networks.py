"""Oscillator networks that robots can imitate: their oscillators are coupled as a body's are.

Shapes: Z networks, R robots of N coordinates, n = R N, B series, T samples, U inputs.
"""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from .loop import Layers, mlp
from .recurrence import Recurrence


@dataclass(frozen=True)
class Networks:
    """y'' = (drive(u) + coupling(y)) gain - y stiffness - y' damping, from rest.

    Input and state each have a layer of n tanh units, as the robots' two controllers then do.
    """

    gain: Tensor  # (Z, R, N, N), like the next two
    stiffness: Tensor
    damping: Tensor
    drive: Layers
    coupling: Layers
    dt: Tensor  # (Z,): the seconds per sample

    def acceleration(self, y: Tensor, yd: Tensor, u: Tensor) -> Tensor:
        gain, stiffness, damping = map(block_diagonal, (self.gain, self.stiffness, self.damping))
        return (mlp(self.drive, u) + mlp(self.coupling, y)) @ gain - y @ stiffness - yd @ damping

    def states(self, inputs: Tensor, samples: range, fused: bool = True) -> Tensor:
        """y and y' (Z, B, K, 2 n) at K of the samples of the inputs (B, T, U).

        The oscillators are integrated exactly, under the push at the middle of each step.
        """
        half = self._half_step()
        (weight, bias), size = self.coupling[0], self.coupling[0][1].shape[-1]
        coupling = self._of_values(half)[..., :size] @ weight
        recurrence = Recurrence(
            torch.cat([self.drive[0][0], self.drive[0][1][:, None]], dim=1),
            coupling + F.pad(bias[:, None], (0, 0, 4 * size, 0)),
            self._of_values(half @ half),
        )
        later = samples[1:] if samples.start == 0 else samples  # no step leads to sample 0
        steps = range(later.start - 1, later.stop - 1, later.step)
        x = recurrence.states((inputs[:, 1:] + inputs[:, :-1]) / 2, steps, fused)
        x = F.pad(x, (0, 0, len(samples) - len(steps), 0))
        return torch.cat([x[..., :size], x[..., size:] / self.dt.to(x)[:, None, None, None]], -1)

    def one(self, index: int) -> "Networks":
        """A batch of that network alone."""

        def own(tensor: Tensor) -> Tensor:
            return tensor[index : index + 1]

        drive, coupling = (
            [(own(w), own(b)) for w, b in each] for each in (self.drive, self.coupling)
        )
        return Networks(
            own(self.gain), own(self.stiffness), own(self.damping), drive, coupling, own(self.dt)
        )

    def _half_step(self) -> Tensor:
        """(Z, R, 3 N, 3 N): how y, y' dt and a steady push change in half a sample."""
        dt, count = self.dt[:, None, None, None], self.gain.shape[-1]
        forces = torch.cat([-self.stiffness * dt**2, -self.damping * dt, self.gain * dt**2], -2)
        speed = F.pad(torch.eye(count).to(dt), (0, 2 * count, count, count))
        return ((speed + F.pad(forces, (count, count))) / 2).matrix_exp()

    def _of_values(self, change: Tensor) -> Tensor:
        """That change, as a map (Z, 4 n + 1, 2 n) from a `Recurrence`'s values to its state."""
        y, yd, push = (
            torch.cat([block_diagonal(block) for block in rows.chunk(3, -1)[:2]], dim=-1)
            for rows in change.chunk(3, -2)
        )
        (driving, offset), (coupling, more) = self.drive[1], self.coupling[1]
        pushes = torch.cat([driving, coupling, (offset + more)[:, None]], dim=1)
        return torch.cat([y, yd, pushes @ push], dim=1)


def block_diagonal(blocks: Tensor) -> Tensor:
    """From each robot's matrix (..., R, N, N), that of all (..., n, n)."""
    spread = torch.diag_embed(blocks.movedim(-3, -1), dim1=-4, dim2=-2)
    return spread.flatten(-4, -3).flatten(-2)
