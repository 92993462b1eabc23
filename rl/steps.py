"""Takes a rollout's steps in the quickest way that its device and its task allow."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import torch
from torch import Tensor

from ..core.console import notice
from ..core.native import CompileError
from ..models.compiled import Compiled
from ..models.rowwise.scalars import Untraceable
from ..models.rowwise.scan import Scan, Tensors
from .graphs import graphed
from .plant import LearnedPlant
from .rollout import Rollout
from .task.state import Cases

Step = Callable[..., Tensors]
"""From a rollout and some inputs (B, ...) to results (B, ...). It may change the rollout alone."""


class Steps:
    """Runs a step plainly, as one native loop on a CPU, or under `torch.compile` on a GPU.

    Args:
        compiled: Without it, the step always runs plainly.
        parameters: Tensors that the step reads, and that change in place between calls.
        differentiable: Whether gradients are to flow through `once`, to its inputs and the rollout.
        graphs: Replay it as a CUDA graph. Nothing but `Steps` may then replace the tensors of the
            rollout, which must be pinned.
    """

    def __init__(
        self,
        step: Step,
        compiled: bool,
        parameters: Mapping[str, Tensor] | None = None,
        differentiable: bool = False,
        graphs: bool = False,
    ) -> None:
        self.step, self.compiled, self.parameters = step, compiled, dict(parameters or {})
        self.differentiable, self.graphs = differentiable, graphs
        self.scan: Scan | None = None
        self.network: Tensor | None = None  # that the scan was traced with
        self.lengths: list[int] | None = []  # of its tables, until they prove not to matter
        self.on_gpu: Step | None = None

    def once(self, rollout: Rollout, *inputs: Tensor) -> Tensors:
        """One step."""
        if not (scan := self._scan(rollout, inputs)):
            return self._unfused(rollout)(*inputs)
        carry, shared = self._split(rollout)
        if self.differentiable:
            carry, results, rings = scan.differentiable(carry, inputs, shared)
            shared |= {f"rings/{index}": ring for index, ring in enumerate(rings)}
        else:
            carry, results = scan(carry, inputs, shared)
        rollout.put(shared | carry)
        return results

    @torch.no_grad()
    def over(self, rollout: Rollout, *inputs: Tensor) -> Tensors:
        """A step for each entry of the inputs (T, B, ...). The results are (T, B, ...) too."""
        if not (scan := self._scan(rollout, tuple(each[0] for each in inputs))):
            steps = list(map(self._unfused(rollout), *inputs))
            return {key: torch.stack([each[key] for each in steps]) for key in steps[0]}
        carry, shared = self._split(rollout)
        carry, results = scan(carry, inputs, shared, len(inputs[0]))
        rollout.put(shared | carry)
        return results

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"scan": None, "network": None, "on_gpu": None}

    def _unfused(self, rollout: Rollout) -> Step:
        if not (self.compiled and rollout.readings.is_cuda):
            return partial(self.step, rollout)
        if self.graphs:
            self.on_gpu = self.on_gpu or graphed(Compiled(self.step), rollout)
            return self.on_gpu
        self.on_gpu = self.on_gpu or Compiled(self.step)
        return partial(self.on_gpu, rollout)

    def _scan(self, rollout: Rollout, inputs: tuple[Tensor, ...]) -> Scan | None:
        """The native loop, if there can be one. New weights or longer tables may change it."""
        plant = rollout.plant
        if not (self.compiled and type(plant) is LearnedPlant and rollout.readings.is_cpu):
            return None
        network, lengths = plant.model.frozen_network, list(map(len, rollout.cases.tables.values()))
        if network is not self.network or (self.scan and self.lengths not in (None, lengths)):
            old = self.scan if network is self.network else None
            self.scan, self.network = None, network
            try:
                self.scan = None if network is None else self._traced(rollout, inputs)
            except (Untraceable, CompileError) as error:
                notice(f"The task runs uncompiled, which is slower: {error}.")
            is_same = old and self.scan and old.forward.identity == self.scan.forward.identity
            self.lengths = None if is_same else lengths
        return self.scan

    def _split(self, rollout: Rollout) -> tuple[Tensors, Tensors]:
        """What goes from step to step in each row, and what all rows share."""
        assert self.network is not None
        carry = rollout.tensors()
        rings = {
            key: carry.pop(key).contiguous() for key in list(carry) if key.startswith("rings/")
        }
        tables = {
            f"tables/{key}": table.contiguous() for key, table in rollout.cases.tables.items()
        }
        return carry, {"network": self.network} | rings | tables | self.parameters

    def _traced(self, rollout: Rollout, inputs: tuple[Tensor, ...]) -> Scan:
        before, cases = rollout.tensors(), rollout.cases
        carry, shared = self._split(rollout)
        shared = {key: tensor.detach() for key, tensor in shared.items()}

        def step(carried: Tensors, *given: Tensor) -> tuple[Tensors, Tensors]:
            rollout.put(shared | carried)
            results = self.step(rollout, *given)
            return self._split(rollout)[0], results

        rings = len(before) - len(carry)
        tables = {key: shared[f"tables/{key}"] for key in cases.tables}
        rollout.cases = Cases(cases.start, cases.memory, tables)
        try:
            return Scan(step, carry, inputs, shared, rings if self.differentiable else None)
        except (RuntimeError, TypeError, ValueError, IndexError) as error:  # as `numpy()` gives
            raise Untraceable(str(error).partition("\n")[0].rstrip(".")) from error
        finally:
            rollout.cases = cases
            rollout.put(before)
