"""A step of row-wise PyTorch code, as a compiled loop over steps or as one differentiable step."""

from collections.abc import Callable, Sequence
from itertools import compress
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from .derivatives import gradients
from .program import Layout, Program
from .scalars import Scalar, Untraceable, fingerprint
from .tracing import Tracer

Tensors = dict[str, Tensor]


class Shared(NamedTuple):
    """What a step reads beside its rows, and may be other tensors at each call.

    Any further tensor or number that it reads is a constant.

    Args:
        network: If it steps the fused network: its weights and then its rings, which it changes.
        tables: Their lengths may change too.
        parameters: The step may also reach these through their modules.
    """

    network: Sequence[Tensor] = ()
    tables: Tensors = {}  # noqa: RUF012
    parameters: Sequence[Tensor] = ()

    def in_order(self, ring_gradients: Sequence[Tensor] = ()) -> list[Tensor]:
        """That in which `step_rows_backward` of kernel.cpp looks for them."""
        return [*self.network, *ring_gradients, *self.tables.values(), *self.parameters]


Step = Callable[..., tuple[Tensors, Tensors]]
"""From `Shared`, the carry and some inputs, to the next carry and some results, all batch first."""


def layouts(tensors: Sequence[Tensor]) -> list[Layout]:
    return [Layout(tensor.shape[1:], tensor.dtype) for tensor in tensors]


class Scan:
    """Traces `step` on tensors like these, and compiles it, or raises `Untraceable`."""

    def __init__(
        self,
        step: Step,
        shared: Shared,
        carry: Tensors,
        inputs: Sequence[Tensor],
        differentiable: bool = False,
    ) -> None:
        self.carried, self.is_differentiable = list(carry), differentiable
        kept, given = layouts(list(carry.values())), layouts(inputs)
        tracer, scalars, outputs = self._traced(step, shared, kept, given, rows=2, row=0)
        longer = shared._replace(tables={k: torch.cat([t, t]) for k, t in shared.tables.items()})
        if fingerprint(scalars) != fingerprint(self._traced(step, longer, kept, given, 3, 2)[1]):
            raise Untraceable("it depends on a row's number, a tensor's length, or on chance")
        self.forward = Program(scalars, kept, given, outputs[len(kept) :], tracer.tables)
        if differentiable:
            seeded, sloped = (
                [each for each in group if each.dtype.is_floating_point]
                for group in (outputs, kept + given)
            )
            sources = [scalar for scalar in tracer.inputs if scalar.kind == "float"]
            seeds = [seed for each in seeded for seed in tracer.row_of(tracer.input(*each))]
            known, _, effects = gradients([s for s in scalars if s.kind == "float"], seeds)
            slopes = [known.get(scalar, tracer.graph.constant(0.0)) for scalar in sources]
            taken = [*kept, *given, *seeded]
            self.backward = Program(slopes, [], taken, sloped, tracer.tables, effects)

    def __call__(
        self, shared: Shared, carry: Tensors, inputs: Sequence[Tensor], steps: int | None = None
    ) -> tuple[Tensors, Tensors]:
        """The last carry and the results, as `Program` gives them. The rings change in place."""
        kept = [carry[name] for name in self.carried]
        return self._named(self.forward(kept, inputs, self._tables(shared), steps))

    def differentiable(
        self, shared: Shared, carry: Tensors, inputs: Sequence[Tensor]
    ) -> tuple[Tensors, Tensors, list[Tensor]]:
        """One step under autograd, which also gives new rings. No table gets a gradient."""
        rings, kept = shared.network[1:], [carry[name] for name in self.carried]
        found = _Step.apply(self, shared, *rings, *kept, *inputs)
        return *self._named(found[len(rings) :]), list(found[: len(rings)])

    def _traced(
        self,
        step: Step,
        shared: Shared,
        kept: list[Layout],
        given: list[Layout],
        rows: int,
        row: int,
    ) -> tuple[Tracer, list[Scalar], list[Layout]]:
        """The scalars of the next carry and of the results, and their tensors' layouts."""
        tracer = Tracer(self._tables(shared), rows, row, self.is_differentiable)
        carry = {name: tracer.input(*each) for name, each in zip(self.carried, kept, strict=True)}
        inputs = [tracer.input(*each) for each in given]
        with torch.set_grad_enabled(self.is_differentiable), tracer:
            after, results = step(shared, carry, *inputs)
        if after.keys() != carry.keys() or layouts([after[name] for name in carry]) != kept:
            raise Untraceable("its memory changes in size or type")
        outputs, self.results = [*(after[name] for name in carry), *results.values()], list(results)
        return tracer, [s for output in outputs for s in tracer.row_of(output)], layouts(outputs)

    def _tables(self, shared: Shared) -> list[Tensor]:
        """Going forward, the rings also hold the places of their gradients."""
        return shared.in_order(shared.network[1:] if self.is_differentiable else ())

    def _named(self, found: Sequence[Tensor]) -> tuple[Tensors, Tensors]:
        results = dict(zip(self.results, found[len(self.carried) :], strict=True))
        return dict(zip(self.carried, found, strict=False)), results


class _Step(torch.autograd.Function):
    """Going back, it does the step again, which is quicker than keeping all that it computed."""

    @staticmethod
    def forward(ctx: Any, scan: Scan, shared: Shared, *tensors: Tensor) -> tuple[Tensor, ...]:
        ctx.rings = len(shared.network[1:])
        rings, given = [ring.clone() for ring in tensors[: ctx.rings]], tensors[ctx.rings :]
        network = [*shared.network[:1], *(ring.detach() for ring in rings)]
        ctx.scan, ctx.shared = scan, shared._replace(network=network)
        ctx.save_for_backward(*rings, *given)
        carry, inputs = given[: len(scan.carried)], given[len(scan.carried) :]
        found = scan.forward(carry, inputs, scan._tables(ctx.shared))
        ctx.floats = [tensor.is_floating_point() for tensor in found]
        return *rings, *found

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, *seeds: Tensor) -> tuple[Tensor | None, ...]:
        given = ctx.saved_tensors[ctx.rings :]
        of_rings = [seed.contiguous() for seed in seeds[: ctx.rings]]  # only this step has them
        floats = compress(seeds[ctx.rings :], ctx.floats)
        slopes = iter(ctx.scan.backward([], [*given, *floats], ctx.shared.in_order(of_rings)))
        of_given = (next(slopes) if tensor.is_floating_point() else None for tensor in given)
        return None, None, *of_rings, *of_given
