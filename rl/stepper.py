"""Takes a rollout's steps in the quickest way that its device and its task allow."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from ..core.console import notice
from ..models import kernel
from ..models.compiled import Compiled
from ..models.rowwise.scan import Scan, Shared, Tensors
from .graphs import graphed
from .plant import LearnedPlant
from .rollout import Rollout
from .task.state import Cases

Step = Callable[..., Tensors]
"""From a rollout and some inputs (B, ...) to results (B, ...). It may change the rollout alone."""


class Stepper:
    """Runs a step plainly, as one native loop on a CPU, or under `torch.compile` on a GPU.

    Args:
        compiled: Without it, the step always runs plainly.
        parameters: Tensors that the step reads, and that change in place between calls.
        differentiable: Whether gradients are to flow through `once`, to its inputs and the rollout.
        graphs: Replay it as a CUDA graph. Nothing but `Stepper` may then replace the tensors of the
            rollout, which must be pinned.
    """

    def __init__(
        self,
        step: Step,
        compiled: bool,
        parameters: Sequence[Tensor] = (),
        differentiable: bool = False,
        graphs: bool = False,
    ) -> None:
        self.step, self.compiled, self.parameters = step, compiled, parameters
        self.differentiable, self.graphs = differentiable, graphs
        self.scan: Scan | None = None
        self.traced_with: list[Any] = []
        self.kept: tuple[Any, ...] = ()  # so that no other object gets the same id
        self.on_gpu: Step | None = None

    def once(self, rollout: Rollout, *inputs: Tensor) -> Tensors:
        """One step."""
        if not (native := self._native(rollout, inputs)):
            return self._unfused(rollout)(*inputs)
        scan, shared, carry = native
        if self.differentiable:
            carry, results, rings = scan.differentiable(shared, carry, inputs)
        else:
            (carry, results), rings = scan(shared, carry, inputs), list(shared.network[1:])
        rollout.put(carry, rings)
        return results

    @torch.no_grad()
    def over(self, rollout: Rollout, *inputs: Tensor) -> Tensors:
        """A step for each entry of the inputs (T, B, ...). The results are (T, B, ...) too."""
        if not (native := self._native(rollout, [each[0] for each in inputs])):
            steps = list(map(self._unfused(rollout), *inputs))
            return {key: torch.stack([each[key] for each in steps]) for key in steps[0]}
        scan, shared, carry = native
        carry, results = scan(shared, carry, inputs, len(inputs[0]))
        rollout.put(carry, shared.network[1:])
        return results

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"scan": None, "traced_with": [], "kept": (), "on_gpu": None}

    def _unfused(self, rollout: Rollout) -> Step:
        if not (self.compiled and rollout.readings.is_cuda):
            return partial(self.step, rollout)
        if self.graphs:
            self.on_gpu = self.on_gpu or graphed(Compiled(self.step), rollout)
            return self.on_gpu
        self.on_gpu = self.on_gpu or Compiled(self.step)
        return partial(self.on_gpu, rollout)

    def _native(
        self, rollout: Rollout, inputs: Sequence[Tensor]
    ) -> tuple[Scan, Shared, Tensors] | None:
        """The native loop and its arguments, if there can be one. It is traced when they change."""
        plant, cases, task = rollout.plant, rollout.cases, rollout.task
        if not (self.compiled and type(plant) is LearnedPlant and rollout.readings.is_cpu):
            return None
        if (network := plant.model.frozen_network) is None:
            return None
        carry, rings = rollout.carry(), [ring.contiguous() for ring in rollout.rings()]
        tables = {key: table.contiguous() for key, table in cases.tables.items()}
        shared = Shared([network, *rings], tables, self.parameters)
        objective, kept = task.objective, (network, cases.start, cases.memory, task)
        terms = objective.rewards, objective.failures, objective.successes
        traced_with = [
            *map(id, kept),
            *(item for each in (*terms, task.interface.observations) for item in each.items()),
            *((each.shape, each.dtype) for each in (*carry.values(), *rings, *inputs)),
            *((key, each.shape[1:], each.dtype) for key, each in tables.items()),
        ]
        if traced_with != self.traced_with:
            kernel.check_cache(plant.model.sizes, len(rollout.readings), carry["clock"], rings)
            self.scan = self._traced(rollout, shared, inputs)
            self.traced_with, self.kept = traced_with, kept
        return (self.scan, shared, carry) if self.scan else None

    def _traced(self, rollout: Rollout, shared: Shared, inputs: Sequence[Tensor]) -> Scan | None:
        carry, rings, cases = rollout.carry(), rollout.rings(), rollout.cases

        def step(shared: Shared, carried: Tensors, *given: Tensor) -> tuple[Tensors, Tensors]:
            rollout.cases = Cases(cases.start, cases.memory, shared.tables)
            rollout.put(carried, shared.network[1:])
            results = self.step(rollout, *given)
            return rollout.carry(), results

        shared = shared._replace(network=[each.detach() for each in shared.network])
        try:
            return Scan(step, shared, carry, inputs, self.differentiable)
        except Exception as error:  # one that is not the tracer's comes again on the plain path
            reason = str(error).partition("\n")[0].rstrip(".")
            notice(f"The task runs uncompiled, which is slower: {reason}.")
            return None
        finally:
            rollout.cases = cases
            rollout.put(carry, rings)
