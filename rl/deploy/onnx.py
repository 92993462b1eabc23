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

from ...core.files import FORMAT
from ...models.dynamics import Cache, Dynamics
from ..plant import LARGEST_READING, predict_readings
from ..task.interface import Interface
from ..task.state import Memory, State

EXAMPLE_BATCH = 3
OPSET, IR_VERSION = 18, 8  # what ONNX Runtime has read since 1.14
LARGEST_POSITION = 1e5  # m; further out, float32 has lost the centimetres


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
    """Readings and the episode's whole reference to a command, within the task's limits.

    An input that is not finite is a fault. The controls then go to their safe values, the first
    column of `next_memory` is 1, and the rest of it goes on from the last sound readings.
    """

    outputs = ("command", "next_memory")

    def __init__(self, interface: Interface, policy: Callable[[Tensor], Tensor]) -> None:
        super().__init__()
        self.interface, self.policy = interface, policy
        readings, reference = interface.example(1)
        case = interface.reference.cases(reference, readings, interface.controls.low[None])
        flags = dict.fromkeys(["fault", "started"], torch.ones(1, dtype=torch.bool))
        memory = interface.begin(case, readings).memory
        self.packing = Packing(flags | memory | {"readings": readings})
        aimed = interface.reference.targets.values() if interface.reference.is_position else []
        names = interface.abstraction.readings
        self.largest = torch.tensor(
            [LARGEST_POSITION if n in aimed else LARGEST_READING for n in names]
        )

    def forward(
        self, readings: Tensor, reference: Tensor, last_command: Tensor, memory: Tensor
    ) -> tuple[Tensor, Tensor]:
        interface, limits, before = (
            self.interface,
            self.interface.controls,
            self.packing.unpack(memory),
        )
        started, last = before["started"][:, None], limits.from_command(last_command)
        usual = limits.on_fault.where(limits.on_fault.isfinite(), (limits.low + limits.high) / 2)
        has_command = _is_sound(last_command, LARGEST_READING)
        last = last.where(has_command, before["controls"].where(started, usual))
        is_sound = has_command & _is_sound(readings, self.largest)
        if interface.reference.targets:
            is_sound = is_sound & _is_sound(reference.flatten(1), LARGEST_READING)
        readings = readings.where(is_sound, before["readings"])

        case, command = (
            interface.reference.cases(reference, readings, last),
            limits.to_command(last),
        )
        going_on = interface.advance(
            State(readings, before | {"controls": last}, case.tables, command)
        )
        begun = before | interface.begin(case, readings).memory
        # Chosen while packed, because ONNX Runtime's Where takes no booleans.
        packed = self.packing.pack(going_on.memory).where(started, self.packing.pack(begun))
        state = State(readings, self.packing.unpack(packed), case.tables, command)
        applied = interface.actuate(state, self.policy(interface.observe(state)))

        applied["controls"] = applied["controls"].where(is_sound, limits.safe(last))
        flags = {"fault": ~is_sound[:, 0], "started": (started | is_sound)[:, 0]}
        after = state.memory | applied | flags | {"readings": readings}
        return limits.to_command(applied["controls"]), self.packing.pack(after).nan_to_num(0, 0, 0)

    def example(self) -> dict[str, Tensor]:
        readings, reference = self.interface.example(EXAMPLE_BATCH)
        return {
            "readings": readings,
            **({"reference": reference} if self.interface.reference.targets else {}),
            "last_command": torch.zeros(EXAMPLE_BATCH, len(self.interface.abstraction.action)),
            "memory": torch.zeros(EXAMPLE_BATCH, sum(self.packing.sizes)),
        }


class PolicyStepWithoutReference(PolicyStep):
    """The step of a task that follows nothing."""

    def forward(  # type: ignore[override]
        self, readings: Tensor, last_command: Tensor, memory: Tensor
    ) -> tuple[Tensor, Tensor]:
        return super().forward(readings, readings[:, :0], last_command, memory)


def model_onnx(model: Dynamics, metadata: Mapping[str, Any]) -> bytes:
    """The content of `model.onnx`."""
    return _to_onnx(ModelStep(model), {**metadata, "history": model.architecture.history})


def policy_onnx(
    interface: Interface, policy: Callable[[Tensor], Tensor], metadata: Mapping[str, Any]
) -> bytes:
    """The content of `policy.onnx`, for a network from observations to actions."""
    targets, origin = interface.reference.targets, dict(metadata.get("origin", {}))
    origin |= {name: origin[channel] for name, channel in targets.items() if channel in origin}
    step = (PolicyStep if targets else PolicyStepWithoutReference)(interface, policy)
    return _to_onnx(step, {**metadata, "origin": origin, "reference": list(targets), "fault": 0})


def _is_sound(values: Tensor, largest: Tensor | float) -> Tensor:
    """(B, 1): whether all of a row is below `largest`, which NaN is not."""
    return (values.abs() < largest).float().amin(-1, keepdim=True) > 0


def _to_onnx(step: ModelStep | PolicyStep, metadata: Mapping[str, Any]) -> bytes:
    """Serialise a step. The batch and a reference's length stay free, and metadata is JSON."""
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
            traced,
            output_names=step.outputs,
            dynamic_shapes=free,
            opset_version=OPSET,
            verbose=False,
        )
    assert program is not None
    graph = program.model_proto
    graph.ir_version = IR_VERSION
    for node in graph.graph.node:
        del node.metadata_props[:]  # stack traces, with this computer's paths
    described = {"format": FORMAT, "memory_size": sum(step.packing.sizes), **metadata}
    for key, value in described.items():
        graph.metadata_props.add(key=key, value=json.dumps(value))
    return graph.SerializeToString()
