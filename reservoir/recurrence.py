"""The recurrence that steps an oscillator network, with a fused kernel for it and its gradient.

The values v are the state x (2 n), the drive's units (n), the coupling's units (n) and a 1.
At each step they are renewed in this order:

    drive's units = tanh([u, 1] drive);  coupling's units = tanh(v coupling);  x = v step

Shapes: Z networks, B series, T steps, K kept steps, U inputs.
"""

import ctypes
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from ..core.native import build

KERNEL = Path(__file__).with_suffix(".cpp")
LANES = 16


class Recurrence(NamedTuple):
    drive: Tensor  # (Z, U + 1, n)
    coupling: Tensor  # (Z, 4 n + 1, n)
    step: Tensor  # (Z, 4 n + 1, 2 n)

    def states(self, inputs: Tensor, kept: range, fused: bool = True) -> Tensor:
        """x (Z, B, K, 2 n) after the `kept` steps through the inputs (B, T, U), from 0."""
        sizes = self.drive.shape[-1], inputs.shape[-1]
        inputs = F.pad(inputs, (0, 1), value=1.0).float()
        if fused and inputs.is_cpu and (kernel := _kernel(*sizes)):
            weights = torch.cat([part.flatten(1) for part in self], dim=1).float()
            lanes = F.pad(inputs.permute(1, 2, 0), (0, -len(inputs) % LANES)).contiguous()
            states = _Fused.apply(kernel, weights, lanes, kept, self.step.shape[-1])
            return states[..., : len(inputs)].permute(0, 3, 1, 2)
        drive, coupling, step = (part.float() for part in self)
        zeros = inputs.new_zeros(len(step), len(inputs), step.shape[-1])
        x, coupled, one, found = zeros, zeros[..., ::2], 1 + zeros[..., :1], []
        for time, u in enumerate(inputs.unbind(1)):
            driven = torch.tanh(u @ drive)
            coupled = torch.tanh(torch.cat([x, driven, coupled, one], dim=-1) @ coupling)
            x = torch.cat([x, driven, coupled, one], dim=-1) @ step
            if time in kept:
                found.append(x)
        return torch.stack(found, dim=2)


@cache
def _kernel(units: int, inputs: int) -> Any:
    return build(KERNEL, {"UNITS": units, "INPUTS": inputs})


class _Fused(torch.autograd.Function):
    """With the series last: from the inputs (T, U + 1, B) to the states (Z, K, 2 n, B)."""

    @staticmethod
    def forward(
        context: Any, kernel: Any, weights: Tensor, inputs: Tensor, kept: range, width: int
    ) -> Tensor:
        steps, _, batch = inputs.shape
        slots = torch.full([steps], -1, dtype=torch.int32)
        slots[kept.start : kept.stop : kept.step] = torch.arange(len(kept))
        counts = torch.get_num_threads(), len(weights), batch, steps, len(kept)

        def call(name: str, *more: Tensor) -> Tensor:
            tensors = slots, weights, inputs, *more
            getattr(kernel, name)(*counts, *(ctypes.c_void_p(t.data_ptr()) for t in tensors))
            return more[-1]

        context.gradient = lambda slopes: call("backward", slopes, torch.zeros_like(weights))
        return call("forward", weights.new_empty(len(weights), len(kept), width, batch))

    @staticmethod
    def backward(context: Any, slopes: Tensor) -> tuple[Tensor | None, ...]:
        return None, context.gradient(slopes.contiguous()), None, None, None
