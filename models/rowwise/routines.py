"""Traces a function of one row for an export, in which code that repeats is written once."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.utils._python_dispatch import _get_current_dispatch_mode

from .scalars import Routine, Scalar, Untraceable, needed_for
from .tables import Tables
from .tracing import Traced, Tracer, kind_of

Function = Callable[[Tensor], Tensor]
Named = dict[str, list[Scalar]]


def routine(function: Function, x: Tensor) -> Tensor:
    """`function(x)`, which maps (..., N) to (..., M). Exported C calls it for each of the `...`."""
    tracer = _get_current_dispatch_mode() if isinstance(x, Traced) else None
    return tracer.call(function, x) if isinstance(tracer, _RoutineTracer) else function(x)


class Trace(NamedTuple):
    """The scalars of each of a function's inputs and outputs, and the tables that it reads."""

    inputs: Named
    outputs: Named
    tables: Tables

    def sources(self, results: Iterable[Scalar]) -> set[tuple[str, int]]:
        """The elements of the inputs that some results come from."""
        needed = set(needed_for(results))
        return {
            (name, index)
            for name, scalars in self.inputs.items()
            for index, scalar in enumerate(scalars)
            if scalar in needed
        }


def trace(
    function: Callable[[dict[str, Tensor]], Mapping[str, Tensor]],
    like: Mapping[str, Tensor],
    shared: Sequence[Tensor] = (),
) -> Trace:
    """Of a function from named tensors `like` these to named tensors, all batch first."""
    tracer = _RoutineTracer(shared)
    inputs: dict[str, Tensor] = {k: tracer.input(x.shape[1:], x.dtype) for k, x in like.items()}
    before = {name: tracer.row_of(tensor) for name, tensor in inputs.items()}
    with torch.no_grad(), tracer:
        outputs = function(inputs)
    return Trace(before, {name: tracer.row_of(x) for name, x in outputs.items()}, tracer.tables)


class _RoutineTracer(Tracer):
    def __init__(self, shared: Sequence[Tensor]) -> None:
        super().__init__(shared)
        self.routines: dict[Function, Routine] = {}

    def call(self, function: Function, x: Tensor) -> Tensor:
        if function not in self.routines:
            self.routines[function] = self._routine(function, x.shape[-1], kind_of(x.dtype))
        called = self.routines[function]
        count, kind = len(called.results), called.results[0].kind
        scalars = [
            scalar
            for each in self._numbers(x).reshape(-1, x.shape[-1])
            for scalar in self.graph.items(
                "call", count, *self._scalars(each), data=called, kind=kind
            )
        ]
        return self._tensor(scalars, (*x.shape[:-1], count), kind)

    def _routine(self, function: Function, size: int, kind: str) -> Routine:
        arguments = [self.graph.node("argument", kind, data=(function, i)) for i in range(size)]
        results = self._scalars(self._numbers(function(self._tensor(arguments, (1, size), kind))))
        if any(scalar.op == "input" for scalar in needed_for(results)):
            raise Untraceable("a routine reads more than its argument")
        return Routine(tuple(arguments), tuple(results))
