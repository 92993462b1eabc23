"""The gradient of a row-wise loss for its parameters, in one pass that stays in the cache."""

from collections.abc import Callable, Mapping, Sequence

import torch
from torch import Tensor

from ...core.console import notice
from ...core.native import CompileError, fall_back
from ..compiled import Compiled
from .derivatives import gradients
from .program import Program, parts_of
from .scalars import Scalar, Untraceable
from .scan import layouts
from .tracing import Tracer

LANES = 16  # the most that a vector of `lanes.h` has


class Loss:
    """Calling it adds the gradient of the rows' mean loss to that of the parameters.

    Args:
        function: From tensors (B, ...) to each row's loss (B,).
        compiled: Make it native code on a CPU, and use `torch.compile` on a GPU.
    """

    def __init__(
        self, function: Callable[..., Tensor], parameters: Sequence[Tensor], compiled: bool
    ) -> None:
        is_cpu = all(parameter.is_cpu for parameter in parameters)
        self.function, self.on_gpu = function, compiled and not is_cpu
        self.by_size: dict[int, Compiled] = {}
        self.parameters, self.is_native = list(parameters), compiled and is_cpu
        self.program: Program | None = None

    def __call__(self, *inputs: Tensor) -> None:
        if self.is_native and not self.program:
            try:
                self.program = self._traced(inputs)
            except Untraceable as error:
                notice(f"The loss runs uncompiled, which is slower: {error}.")
                self.is_native = False
            except CompileError as error:
                fall_back(str(error))
                self.is_native = False
        if not self.program:
            if self.on_gpu and not self.by_size:  # any later size would be compiled anew
                self.by_size[len(inputs[0])] = Compiled(self.function)
            with torch.enable_grad():
                self.by_size.get(len(inputs[0]), self.function)(*inputs).mean().backward()
            return
        batch, sizes = len(inputs[0]), [each.numel() for each in self.parameters]
        sums = torch.zeros(parts_of(batch), len(self.places))
        self.program([], inputs, self.parameters, sums=sums)
        flat = torch.bincount(self.places, sums.sum(0), sum(sizes) + 1).div_(batch)
        for parameter, part in zip(self.parameters, flat[:-1].split(sizes), strict=True):
            gradient = part.view_as(parameter)
            parameter.grad = gradient if parameter.grad is None else parameter.grad + gradient

    def _traced(self, inputs: Sequence[Tensor]) -> Program:
        tracer, given = Tracer(self.parameters), layouts(inputs)
        arguments = [tracer.input(*each) for each in given]
        with torch.no_grad(), tracer:
            losses = self.function(*arguments)
        found = gradients(tracer.row_of(losses), [tracer.graph.node("real", "float")])
        return Program([], [], given, [], tracer.tables, self._summing(found.of_tables))

    def _summing(self, of_tables: Mapping[Scalar, list[Scalar]]) -> list[Scalar]:
        """Nodes that sum the parameters' gradients. It notes the `places` that those belong to."""
        starts = torch.tensor([0, *(p.numel() for p in self.parameters)]).cumsum(0)
        effects, places, first = [], [], 0
        for use, seeds in of_tables.items():
            table, offset, *strides = use.data if use.op == "load" else use.data[1]
            if table >= len(self.parameters):
                continue
            if use.op == "product":  # for each output, a row of whole vectors
                inputs = torch.arange(len(use.args) + -len(use.args) % LANES)
                place = inputs * strides[0] + torch.arange(len(seeds))[:, None] * strides[1]
                place = (starts[table] + offset + place).where(inputs < len(use.args), starts[-1])
                op, args = "sum_products", (*use.args, *seeds)
            elif use.args[0].is_constant(0):
                place, op, args = (starts[table] + offset).expand(LANES), "sum", (*seeds,)
            else:
                raise Untraceable("it looks a parameter up")
            effects.append(use.graph.node(op, "effect", *args, data=(first, len(seeds))))
            places.append(place.flatten())
            first += place.numel()
        self.places = torch.cat(places)
        return effects
