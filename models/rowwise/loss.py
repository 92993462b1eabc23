"""The gradient of a row-wise loss for its parameters, in one pass that stays in the cache."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from ...core.console import notice
from ...core.native import CompileError, fall_back
from ..compiled import Compiled
from .derivatives import gradients
from .program import Program
from .scalars import Untraceable
from .scan import layouts
from .sums import Sums
from .tracing import Tracer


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
        sums = self.sums.zeros(batch := len(inputs[0]))
        self.program([], inputs, self.parameters, sums=sums)
        for parameter, total in zip(self.parameters, self.sums.gradients(sums), strict=True):
            gradient = total / batch
            parameter.grad = gradient if parameter.grad is None else parameter.grad + gradient

    def _traced(self, inputs: Sequence[Tensor]) -> Program:
        tracer, given = Tracer(self.parameters), layouts(inputs)
        arguments = [tracer.input(*each) for each in given]
        with torch.no_grad(), tracer:
            losses = self.function(*arguments)
        found = gradients(tracer.row_of(losses), [tracer.graph.node("real", "float")])
        self.sums = Sums(self.parameters, found.of_tables)
        return Program([], [], given, [], tracer.tables, self.sums.effects)
