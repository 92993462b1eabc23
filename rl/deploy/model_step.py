"""The model's step as one function of tensors, from which each of its exports is derived."""

import math
from functools import cached_property

import torch
from torch import Tensor, nn

from ...models.dynamics import Cache, Dynamics
from ...models.rowwise.routines import Trace, trace
from ..plant import predict_readings
from ..task.state import Memory


class Packing:
    """Between a memory's tensors and one float32 matrix, in which counts to 2^24 are exact."""

    def __init__(self, like: Memory) -> None:
        self.kinds = {key: (x.shape[1:], x.dtype) for key, x in like.items() if x.numel()}
        self.empty = {key: x for key, x in like.items() if not x.numel()}
        self.sizes = [shape.numel() for shape, _ in self.kinds.values()]

    def pack(self, memory: Memory) -> Tensor:
        parts = zip(self.kinds, self.sizes, strict=True)
        return torch.cat([memory[key].float().reshape(-1, size) for key, size in parts], dim=1)

    def unpack(self, matrix: Tensor) -> Memory:
        parts = zip(self.kinds.items(), matrix.split(self.sizes, dim=1), strict=True)
        found = {key: part.reshape(-1, *shape).to(dtype) for (key, (shape, dtype)), part in parts}
        return found | {k: x.expand(matrix.shape[0], *x.shape[1:]) for k, x in self.empty.items()}


class ModelStep(nn.Module):
    """Readings and a command to the readings one step later. A `memory` of zeros has no past."""

    outputs = ("next_readings", "next_memory")

    def __init__(self, model: Dynamics) -> None:
        super().__init__()
        self.model, self.packing = model, Packing(self._named(model.empty_cache(1)))
        self.period = math.lcm(model.architecture.window, model.architecture.lags)

    def forward(self, readings: Tensor, command: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        parts = self.packing.unpack(memory.clone())
        clock, tokens, gated = (parts.pop(name) for name in ("clock", "tokens", "gated"))
        cache = Cache(clock, tokens, list(parts.values()), gated)
        readings, cache = predict_readings(self.model, readings, command, cache)
        # Once the rings are full, only the clock's phase matters, so it never outgrows float32.
        clock = cache.clock.minimum(self.period + cache.clock % self.period)
        return readings, self.packing.pack(self._named(cache._replace(clock=clock)))

    def example(self, batch: int) -> dict[str, Tensor]:
        roles = self.model.abstraction
        sizes = len(roles.readings), len(roles.action), sum(self.packing.sizes)
        names = "readings", "command", "memory"
        return {n: torch.zeros(batch, size) for n, size in zip(names, sizes, strict=True)}

    @cached_property
    def traced(self) -> Trace:
        return trace(
            lambda given: dict(zip(self.outputs, self(**given), strict=True)), self.example(1)
        )

    @staticmethod
    def _named(cache: Cache) -> Memory:
        rings = {f"ring{layer}": ring for layer, ring in enumerate(cache.rings)}
        return {"clock": cache.clock, "tokens": cache.tokens, **rings, "gated": cache.memory}
