"""A step of row-wise PyTorch code, as a compiled loop over steps or as one differentiable step."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from .derivatives import gradients
from .program import Layout, Program
from .scalars import Untraceable
from .tracing import Tracer

Tensors = dict[str, Tensor]
Step = Callable[..., tuple[Tensors, Tensors]]
"""From the carry and some inputs, to the next carry and some results. All are batch first."""


def layouts(tensors: Sequence[Tensor]) -> list[Layout]:
    return [Layout(tensor.shape[1:], tensor.dtype) for tensor in tensors]


class Scan:
    """Traces `step` on tensors like these, and compiles it. It raises `Untraceable` if it cannot.

    Args:
        shared: What the step reads beside its arguments, and may differ from call to call in its
            values and its length. Any other tensor or number that it reads is a constant. If it
            steps the fused network, they begin with its weights and then its rings.
        rings: How many of those there are, if gradients are to flow through the step.
    """

    def __init__(
        self,
        step: Step,
        carry: Tensors,
        inputs: Sequence[Tensor],
        shared: Mapping[str, Tensor],
        rings: int | None = None,
    ) -> None:
        self.rings, self.carried = rings or 0, list(carry)
        if rings is not None:
            shared = self._with_gradients(shared, [torch.empty(0)] * rings)
        tracer = Tracer(shared, differentiable=rings is not None)
        kept, given = layouts(list(carry.values())), layouts(inputs)
        before = {name: tracer.input(*each) for name, each in zip(carry, kept, strict=True)}
        arguments = [tracer.input(*each) for each in given]
        with torch.set_grad_enabled(rings is not None), tracer:
            after, results = step(before, *arguments)
        if after.keys() != carry.keys() or layouts([after[name] for name in carry]) != kept:
            raise Untraceable("its memory changes in size or type")
        outputs = [*(after[name] for name in carry), *results.values()]
        scalars = [scalar for output in outputs for scalar in tracer.row_of(output)]
        self.results, found = list(results), layouts(outputs)
        self.forward = Program(scalars, kept, given, found[len(kept) :], tracer.tables)
        if rings is not None:
            sources = [scalar for scalar in tracer.inputs if scalar.kind == "float"]
            seeded = [each for each in found if each.dtype.is_floating_point]
            seeds = [s for each in seeded for s in tracer.row_of(tracer.input(*each))]
            floats = [scalar for scalar in scalars if scalar.kind == "float"]
            known, _, effects = gradients(floats, seeds)
            slopes = [known.get(scalar, tracer.graph.constant(0.0)) for scalar in sources]
            sloped = [each for each in (*kept, *given) if each.dtype.is_floating_point]
            taken = [*kept, *given, *seeded]
            self.backward = Program(slopes, [], taken, sloped, tracer.tables, effects)

    def __call__(
        self, carry: Tensors, inputs: Sequence[Tensor], shared: Tensors, steps: int | None = None
    ) -> tuple[Tensors, Tensors]:
        """The last carry and the results, as `Program` gives them. Rings change in place."""
        kept = [carry[name] for name in self.carried]
        return self._named(self.forward(kept, inputs, shared, steps))

    def differentiable(
        self, carry: Tensors, inputs: Sequence[Tensor], shared: Tensors
    ) -> tuple[Tensors, Tensors, list[Tensor]]:
        """One step under autograd, which also gives new rings. No other table gets a gradient."""
        rings = list(shared.values())[1 : 1 + self.rings]
        found = _Step.apply(self, shared, *rings, *(carry[name] for name in self.carried), *inputs)
        return *self._named(found[self.rings :]), list(found[: self.rings])

    def _named(self, found: Sequence[Tensor]) -> tuple[Tensors, Tensors]:
        results = dict(zip(self.results, found[len(self.carried) :], strict=True))
        return dict(zip(self.carried, found, strict=False)), results

    def _with_gradients(self, shared: Mapping[str, Tensor], of_rings: Sequence[Tensor]) -> Tensors:
        """In the order in which the network's kernel looks for them."""
        items, added = list(shared.items()), [(f"gradient {i}", g) for i, g in enumerate(of_rings)]
        return dict(items[: 1 + self.rings] + added + items[1 + self.rings :])


class _Step(torch.autograd.Function):
    """Going back, it does the step again, which is quicker than keeping all that it computed."""

    @staticmethod
    def forward(ctx: Any, scan: Scan, shared: Tensors, *tensors: Tensor) -> tuple[Tensor, ...]:
        rings, given = [ring.clone() for ring in tensors[: scan.rings]], tensors[scan.rings :]
        ctx.scan, ctx.shared = scan, shared | dict(zip(list(shared)[1:], rings, strict=False))
        ctx.save_for_backward(*rings, *given)
        carry, inputs = given[: len(scan.carried)], given[len(scan.carried) :]
        found = scan.forward(carry, inputs, scan._with_gradients(ctx.shared, rings))
        ctx.floats = [tensor.is_floating_point() for tensor in found]
        ctx.shared = {name: table.detach() for name, table in ctx.shared.items()}
        return *rings, *found

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, *seeds: Tensor) -> tuple[Tensor | None, ...]:
        scan, given = ctx.scan, ctx.saved_tensors[ctx.scan.rings :]
        of_rings = [seed.contiguous() for seed in seeds[: scan.rings]]  # only this step has them
        floats = [
            s for s, is_float in zip(seeds[scan.rings :], ctx.floats, strict=True) if is_float
        ]
        shared = scan._with_gradients(ctx.shared, of_rings)
        slopes = iter(scan.backward([], [*given, *floats], shared))
        return (
            None,
            None,
            *of_rings,
            *(next(slopes) if t.is_floating_point() else None for t in given),
        )
