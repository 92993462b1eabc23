"""Compiles scalars into `scan.cpp`, and calls that with tensors."""

import ctypes
from array import array
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor

from ...core.native import compiled
from .. import kernel
from .scalars import Scalar, Untraceable
from .source import Source
from .tables import Tables

SOURCE = Path(__file__).with_name("scan.cpp")
LEAST_ROWS, PARTS_FOR_A_THREAD = 16, 4
# Further passes make such long and straight code slow to compile, and no quicker.
OPTIMISATION = "-O1", "-fexpensive-optimizations", "-ftree-vectorize"


class Layout(NamedTuple):
    """Of one row of a tensor."""

    shape: torch.Size
    dtype: torch.dtype


class Program:
    """Computes `scalars` from a graph's inputs, for each row and step.

    Args:
        carry: The first of the inputs and of the scalars, which go from one step to the next.
        inputs: The further inputs, which each step has its own of.
        results: The further scalars.
        effects: Nodes that must run for their own sake.
    """

    def __init__(
        self,
        scalars: Sequence[Scalar],
        carry: Sequence[Layout],
        inputs: Sequence[Layout],
        results: Sequence[Layout],
        tables: Tables,
        effects: Sequence[Scalar] = (),
    ) -> None:
        source = Source(scalars, effects)
        self.carry, self.inputs, self.results, self.sizes = carry, inputs, results, source.sizes
        self.text, self.constants = source.text, tables.constants
        groups = {"CARRIED": carry, "TAKES": [*carry, *inputs], "GIVES": [*carry, *results]}
        counts = {name: sum(each.shape.numel() for each in group) for name, group in groups.items()}
        self.scan = compiled(SOURCE, counts, source.text, OPTIMISATION)[0].scan
        self.scan.argtypes = [ctypes.c_int] * 5 + [ctypes.c_void_p] * 5

        layouts = [*carry, *inputs, *carry, *results]
        self.buffers = array("q", [n for s, dtype in layouts for n in (dtype.itemsize, s.numel())])
        self.floats = array("f", source.floats)
        counted = len(carry), len(inputs), len(results)
        parts = _address(self.buffers), *counted, _address(self.floats), *_network(source.scalars)
        self.program = array("Q", parts)  # the fields of `Program` in scan.cpp

    def __call__(
        self,
        carry: Sequence[Tensor],
        inputs: Sequence[Tensor],
        shared: Sequence[Tensor],
        steps: int | None = None,
        sums: Tensor | None = None,
    ) -> list[Tensor]:
        """The carry (B, ...) after the last step, and then the results (steps, B, ...).

        Without `steps` there is one, and neither the inputs nor the results have that axis.
        Its effects add to `sums`, which has a row for each of the `parts_of` the batch.
        """
        batch = len(carry[0] if carry else inputs[0])
        rows = (batch,) if steps is None else (steps, batch)
        given = [
            *(_as(tensor, (batch,), each) for tensor, each in zip(carry, self.carry, strict=True)),
            *(_as(tensor, rows, each) for tensor, each in zip(inputs, self.inputs, strict=True)),
        ]
        found = [
            *(torch.empty(batch, *shape, dtype=dtype) for shape, dtype in self.carry),
            *(torch.empty(*rows, *shape, dtype=dtype) for shape, dtype in self.results),
        ]
        data = array("Q", [tensor.data_ptr() for tensor in (*given, *found)])
        pointers = array("Q", [table.data_ptr() for table in (*shared, *self.constants)])
        sizes = array("i", [n if table is None else len(shared[table]) for n, table in self.sizes])
        summed, place = (0, 0) if sums is None else (sums.shape[1], sums.data_ptr())
        parts = parts_of(batch)
        counts = min(torch.get_num_threads(), parts), parts, batch, 1 if steps is None else steps
        self.scan(*counts, summed, *map(_address, (self.program, data, pointers, sizes)), place)
        return found


def parts_of(batch: int) -> int:
    """The shares in which a batch's rows go to the threads."""
    return max(1, min(PARTS_FOR_A_THREAD * torch.get_num_threads(), batch // LEAST_ROWS))


def _as(tensor: Tensor, rows: tuple[int, ...], layout: Layout) -> Tensor:
    """Contiguous and of the layout, since the compiled code checks nothing."""
    if tensor.shape != (shape := (*rows, *layout.shape)):
        tensor = tensor.expand(shape)
    is_right = tensor.dtype is layout.dtype and tensor.is_cpu and tensor.is_contiguous()
    return tensor if is_right else tensor.to("cpu", layout.dtype).contiguous()


def _address(numbers: array) -> int:
    return numbers.buffer_info()[0]


def _network(scalars: Sequence[Scalar]) -> tuple[int, ...]:
    """The addresses of its kernel's two functions, and the bytes that a row's activations take."""
    calls = [scalar for scalar in scalars if scalar.op == "network"]
    if len(calls) > 1:
        raise Untraceable("it steps the model more than once")
    if not calls:
        return 0, 0, 0
    library = kernel.library(calls[0].data[1])
    functions = library.step_rows, library.step_rows_backward
    addresses = (ctypes.cast(function, ctypes.c_void_p).value or 0 for function in functions)
    return *addresses, 4 * library.frame_floats() // kernel.TILE
