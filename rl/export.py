"""The model and the policy as self-contained ONNX files, in physical units.

Each takes and returns a flat `memory` (B, size). A row of zeros begins an episode.
"""

import json
import logging
import math
import warnings
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.export import Dim

from ..core.files import FORMAT
from ..models.dynamics import Cache, Dynamics
from .plant import predict_readings
from .task import Memory, Task

EXAMPLE_BATCH = 3


class Packing:
    """Between a memory's tensors and one float32 matrix, in which counts to 2^24 are exact."""

    def __init__(self, like: Memory) -> None:
        self.kinds = {key: (value.shape[1:], value.dtype) for key, value in like.items()}
        self.sizes = [shape.numel() for shape, _ in self.kinds.values()]

    def pack(self, memory: Memory) -> Tensor:
        parts = zip(self.kinds, self.sizes, strict=True)
        return torch.cat([memory[key].float().reshape(-1, size) for key, size in parts], dim=1)

    def unpack(self, matrix: Tensor) -> Memory:
        parts = zip(self.kinds.items(), matrix.split(self.sizes, dim=1), strict=True)
        return {key: part.reshape(-1, *shape).to(dtype) for (key, (shape, dtype)), part in parts}


class ModelStep(nn.Module):
    """Readings and a command to the readings one step later."""

    outputs = ("next_readings", "next_memory")

    def __init__(self, model: Dynamics) -> None:
        super().__init__()
        self.model, self.packing = model, Packing(self._named(model.empty_cache(1)))
        self.period = math.lcm(model.architecture.window, model.architecture.lags)

    def forward(self, readings: Tensor, command: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        clock, tokens, *rings = self.packing.unpack(memory.clone()).values()
        readings, cache = predict_readings(
            self.model, readings, command, Cache(clock, tokens, rings)
        )
        # Once the rings are full, only the clock's phase matters, so it never outgrows float32.
        clock = cache.clock.minimum(self.period + cache.clock % self.period)
        return readings, self.packing.pack(self._named(cache._replace(clock=clock)))

    def example(self) -> dict[str, Tensor]:
        roles = self.model.abstraction
        sizes = len(roles.readings), len(roles.action), sum(self.packing.sizes)
        names = "readings", "command", "memory"
        return {n: torch.zeros(EXAMPLE_BATCH, size) for n, size in zip(names, sizes, strict=True)}

    @staticmethod
    def _named(cache: Cache) -> Memory:
        rings = {f"ring{layer}": ring for layer, ring in enumerate(cache.rings)}
        return {"clock": cache.clock, "tokens": cache.tokens, **rings}


class PolicyStep(nn.Module):
    """Readings and the episode's whole reference to a command, within the task's limits."""

    outputs = ("command", "next_memory")

    def __init__(self, task: Task, policy: Callable[[Tensor], Tensor]) -> None:
        super().__init__()
        self.task, self.policy = task, policy
        readings, reference = task.example(1)
        case = task.cases_for(reference, readings, torch.zeros(1, len(task.controls)))
        started = {"started": torch.ones(1, dtype=torch.bool)}
        self.packing = Packing(task.begin(case.memory, readings) | started)

    def forward(
        self, readings: Tensor, reference: Tensor, last_command: Tensor, memory: Tensor
    ) -> tuple[Tensor, Tensor]:
        task, before = self.task, self.packing.unpack(memory)
        setting, started = task.controls.setting(last_command), before["started"]
        case = task.cases_for(reference, readings, setting)
        followed = task.follow(before, case.shared, readings, setting).memory
        begun = task.begin(case.memory, readings) | {"started": started}
        # Chosen while packed, because ONNX Runtime's Where takes no booleans.
        packed = self.packing.pack(followed).where(started[:, None], self.packing.pack(begun))
        now = self.packing.unpack(packed)
        action = self.policy(task.observation(now, case.shared, readings))
        now, setting = task.shape(now, readings, action)
        now = now | {"started": torch.ones_like(started)}
        return task.controls.command(setting), self.packing.pack(now)

    def example(self) -> dict[str, Tensor]:
        readings, reference = self.task.example(EXAMPLE_BATCH)
        return {
            "readings": readings,
            "reference": reference,
            "last_command": torch.zeros(EXAMPLE_BATCH, len(self.task.abstraction.action)),
            "memory": torch.zeros(EXAMPLE_BATCH, sum(self.packing.sizes)),
        }


def to_onnx(step: ModelStep | PolicyStep, metadata: Mapping[str, Any]) -> bytes:
    """The batch and a reference's length stay free. Metadata values are stored as JSON."""
    inputs, batch = step.example(), Dim("batch")
    free = {
        name: {0: batch, 1: Dim("steps", min=2)} if value.ndim == 3 else {0: batch}
        for name, value in inputs.items()
    }
    for name in ("torch.onnx", "onnxscript", "onnx_ir"):
        logging.getLogger(name).setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        # Traced here, because the ONNX exporter would quietly fix a size that it cannot keep free.
        traced = torch.export.export(step.eval(), tuple(inputs.values()), dynamic_shapes=free)
        program = torch.onnx.export(
            traced, output_names=step.outputs, dynamic_shapes=free, verbose=False
        )
    assert program is not None
    graph = program.model_proto
    for node in graph.graph.node:
        del node.metadata_props[:]  # stack traces, with this computer's paths
    described = {"format": FORMAT, "memory_size": sum(step.packing.sizes), **metadata}
    for key, value in described.items():
        graph.metadata_props.add(key=key, value=json.dumps(value))
    return graph.SerializeToString()
