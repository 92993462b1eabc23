"""A row-wise step over time, whose parameters get their gradient from one compiled loop back."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from ...core.console import notice
from ...core.native import CompileError, fall_back
from .derivatives import gradients
from .program import Layout, Program
from .scalars import Scalar, Untraceable
from .scan import layouts
from .sums import Sums
from .tracing import Tracer

Step = Callable[..., tuple[Sequence[Tensor], Tensor]]
"""From the carry, a list of floats (B, ...), and some inputs, to the next carry and a result."""


class Recurrence:
    """Calling it with a carry and inputs (T, B, ...) gives the results (T, B, ...).

    Only the `parameters` get a gradient. Whatever else the step reads must not change.
    """

    def __init__(self, step: Step, parameters: Sequence[Tensor]) -> None:
        self.step, self.parameters, self.is_native = step, list(parameters), True
        self.loops: _Loops | None = None

    def __call__(self, carry: Sequence[Tensor], *inputs: Tensor) -> Tensor:
        if self.is_native and not self.loops:
            given = layouts([each[0] for each in inputs])
            try:
                self.loops = _Loops(self.step, self.parameters, layouts(carry), given)
            except Untraceable as error:
                notice(f"The model's rollouts run uncompiled, which is slower: {error}.")
            except CompileError as error:
                fall_back(str(error))
            self.is_native = bool(self.loops)
        if self.loops:
            return _Through.apply(self.loops, carry, inputs, *self.parameters)
        results = []
        for now in zip(*inputs, strict=True):
            carry, result = self.step(carry, *now)
            results.append(result)
        return torch.stack(results)


class _Drawing(Tracer):
    """Takes the random numbers of noise and dropout as further inputs."""

    def __init__(self, shared: Sequence[Tensor]) -> None:
        super().__init__(shared)
        self.draws: list[tuple[Callable[..., Tensor], Layout]] = []

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        draw = {"randn_like": torch.randn, "bernoulli_": torch.rand}.get(op.overloadpacket.__name__)
        if not draw:
            return super().__torch_dispatch__(op, types, args, kwargs)
        self.draws.append((draw, layouts(args[:1])[0]))
        drawn = self.input(*self.draws[-1][1])
        chance = args[1] if args[1:] else 0.5  # PyTorch leaves out a default
        with self:
            return drawn if draw is torch.randn else args[0].copy_(drawn < chance)


class _Loops:
    """Going forward, it keeps each step's carry. Going back, it does that step again."""

    def __init__(
        self, step: Step, parameters: list[Tensor], kept: list[Layout], given: list[Layout]
    ) -> None:
        def traced(tracer: Tracer) -> tuple[list[Scalar], list[Scalar], list[Layout]]:
            """The scalars of the carry, those of the next one and the result, and its layout."""
            carry, inputs = ([tracer.input(*each) for each in group] for group in (kept, given))
            before = [scalar for tensor in carry for scalar in tracer.row_of(tensor)]
            with torch.no_grad(), tracer:
                after, result = step(carry, *inputs)
            found = [scalar for tensor in (*after, result) for scalar in tracer.row_of(tensor)]
            return before, found, layouts([result])

        tracer = _Drawing(parameters)
        before, found, result = traced(tracer)
        self.draws, taken = tracer.draws, [*given, *(layout for _, layout in tracer.draws)]
        self.forward = Program(found + before, kept, taken, result + kept, tracer.tables)

        tracer = _Drawing(parameters)
        seeds = [seed for each in kept for seed in tracer.row_of(tracer.input(*each))]
        real = tracer.graph.node("real", "float")
        seeds += [real * seed for seed in tracer.row_of(tracer.input(*result[0]))]
        before, found, _ = traced(tracer)
        known, of_tables, _ = gradients(found, seeds)
        slopes = [known.get(scalar, tracer.graph.constant(0.0)) for scalar in before]
        self.sums, taken = Sums(parameters, of_tables), [*result, *kept, *taken]
        self.backward = Program(slopes, kept, taken, [], tracer.tables, self.sums.effects)


class _Through(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, loops: _Loops, carry: list[Tensor], inputs: list[Tensor], *parameters: Tensor
    ) -> Tensor:
        steps, batch = inputs[0].shape[:2]
        inputs = [*inputs, *(draw(steps, batch, *layout.shape) for draw, layout in loops.draws)]
        results, *tape = loops.forward(carry, inputs, parameters, steps)[len(carry) :]
        ctx.loops, ctx.tape, ctx.inputs, ctx.parameters = loops, tape, inputs, parameters
        return results

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, seeds: Tensor) -> tuple[Tensor | None, ...]:
        loops, last = ctx.loops, [torch.zeros_like(each[0]) for each in ctx.tape]
        sums = loops.sums.zeros(seeds.shape[1])
        backwards = [each.flip(0) for each in (seeds, *ctx.tape, *ctx.inputs)]
        loops.backward(last, backwards, ctx.parameters, len(seeds), sums)
        return None, None, None, *loops.sums.gradients(sums)
