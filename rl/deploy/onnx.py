"""The model and the policy as self-contained ONNX files, in physical units.

Each takes and returns a flat `memory` (B, size). A row of zeros begins an episode.
"""

import json
import logging
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
import onnxruntime
import torch
from torch import Tensor, nn
from torch.export import Dim

from ...core.files import FORMAT
from ..task.state import filled
from .model_step import ModelStep, Packing
from .policy_step import PolicyStep
from .step import ControlStep, Followed
from .subject import Files, Subject

EXAMPLE_BATCH = 3
OPSET, IR_VERSION = 18, 8  # what ONNX Runtime has read since 1.14
LARGEST_POSITION = 1e5  # m; further out, float32 has lost the centimetres


class PackedPolicy(nn.Module):
    """Takes the episode's whole reference, and counts its rows itself.

    The first column of `next_memory` is 1 on a fault, and the second has the status's bits.
    """

    outputs = ("command", "next_memory")

    def __init__(self, policy: PolicyStep) -> None:
        super().__init__()
        self.policy, step = policy, policy.step
        self.packing = Packing(
            dict.fromkeys(["fault", "status", "row"], torch.zeros(1)) | step.like
        )
        self.is_position = torch.zeros_like(step.is_position)
        self.is_position[step.aimed] = step.reference.is_position

    def forward(
        self, readings: Tensor, reference: Tensor, last_command: Tensor, memory: Tensor
    ) -> tuple[Tensor, Tensor]:
        step, known = self.policy.step, self.packing.unpack(memory)
        now = known["row"].long()
        known = step.take_over({key: known[key] for key in step.like}, last_command)
        is_coarse = self.is_position & (readings.abs() > LARGEST_POSITION)
        values = reference.double()
        targets = values if step.reference.is_timed else values[:, None]
        rows = filled(readings, targets.shape[1])

        def target_at(index: Tensor) -> Tensor:
            return targets[torch.arange(index.shape[0]), index] if step.aimed else values

        cases = step.reference.cases(values, readings, known["controls"]) if step.tables else None

        def rows_at(index: Tensor) -> Tensor:
            assert cases is not None
            (table,), first = cases.tables.values(), cases.memory["cursor"]
            return table[first.view(-1, *[1] * (index.ndim - 1)) + index]

        followed = Followed(target_at, rows_at, rows, now)
        sensed = readings.masked_fill(is_coarse, torch.nan).double()
        command, status, after = self.policy(known, sensed, followed)
        flags = {"fault": status > 0, "status": status, "row": (now + 1).minimum(rows)}
        return command, self.packing.pack(after | flags).nan_to_num(0, 0, 0)

    def example(self, batch: int) -> dict[str, Tensor]:
        interface = self.policy.step.interface
        readings, reference = interface.example(batch)
        return {
            "readings": readings,
            **({"reference": reference} if interface.reference.targets else {}),
            "last_command": torch.zeros(batch, len(interface.abstraction.action)),
            "memory": torch.zeros(batch, sum(self.packing.sizes)),
        }


class PackedPolicyWithoutReference(PackedPolicy):
    """Of a task that follows nothing."""

    def forward(  # type: ignore[override]
        self, readings: Tensor, last_command: Tensor, memory: Tensor
    ) -> tuple[Tensor, Tensor]:
        return super().forward(readings, readings[:, :0], last_command, memory)


def files(subject: Subject) -> Files:
    """`model.onnx` and `policy.onnx`. Their users take the `origin` off themselves."""
    history, run = subject.model.architecture.history, subject.free_run
    found = {"model.onnx": _to_onnx(subject.model_step, subject.metadata | {"history": history})}
    step, readings = _Session(found["model.onnx"]), [run.readings[0]]
    for command in run.commands:
        readings.append(step(readings=readings[-1], command=command))
    subject.check_model("model.onnx", np.array(readings[1:]))
    return found | ({"policy.onnx": _policy(subject)} if subject.live else {})


def _policy(subject: Subject) -> bytes:
    live = subject.controller
    local = ControlStep(live.model, live.task, {}, live.uncertainty, live.used)
    kind = PackedPolicy if live.targets else PackedPolicyWithoutReference
    origin = dict(subject.channels.origin)
    origin |= {
        name: origin[channel] for name, channel in subject.targets.items() if channel in origin
    }
    metadata = subject.policy_metadata | {"origin": origin, "used": live.used, "fault": 0}
    content = _to_onnx(kind(PolicyStep(local, subject.policy_step.network)), metadata)

    step, episode, commands, statuses = _Session(content), subject.episode, [], []
    reference = episode.reference if metadata["is_timed"] else episode.reference[0]
    given = {"reference": reference} if live.targets else {}
    unknown = np.full(len(live.actions), np.nan)
    for readings, last in zip(episode.readings, [unknown, *episode.commands], strict=False):
        commands.append(step(readings=readings, last_command=last, **given))
        statuses.append(step.memory[0, 1])
    subject.check_policy("policy.onnx", np.array(commands), np.array(statuses))
    return content


class _Session:
    """Steps a file for one robot."""

    def __init__(self, content: bytes) -> None:
        self.session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])
        self.memory = np.zeros((1, self.session.get_inputs()[-1].shape[1]), np.float32)

    def __call__(self, **inputs: np.ndarray) -> np.ndarray:
        rows = {name: value.astype(np.float32)[None] for name, value in inputs.items()}
        output, self.memory = self.session.run(None, rows | {"memory": self.memory})
        return output[0]


def _to_onnx(step: ModelStep | PackedPolicy, metadata: Mapping[str, Any]) -> bytes:
    """Serialise a step. The batch and a reference's length stay free, and metadata is JSON."""
    inputs, batch = step.example(EXAMPLE_BATCH), Dim("batch")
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
