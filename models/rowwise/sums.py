"""The gradient for a program's parameters, which it sums over its rows as it goes."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor

from .program import parts_of
from .scalars import Scalar, Untraceable

LANES = 16  # the most that a vector of `lanes.h` has


class Sums:
    """From `Gradients.of_tables`, whose first tables are the `parameters`.

    Attributes:
        effects: The nodes that do the summing.
    """

    def __init__(
        self, parameters: Sequence[Tensor], of_tables: Mapping[Scalar, list[Scalar]]
    ) -> None:
        self.shapes = [parameter.shape for parameter in parameters]
        starts = torch.tensor([0, *(shape.numel() for shape in self.shapes)]).cumsum(0)
        self.effects: list[Scalar] = []
        places, first = [], 0
        for use, seeds in of_tables.items():
            table, offset, *strides = use.data if use.op == "load" else use.data[1]
            if table >= len(parameters):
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
            self.effects.append(use.graph.node(op, "effect", *args, data=(first, len(seeds))))
            places.append(place.flatten())
            first += place.numel()
        self.places = torch.cat(places)

    def zeros(self, batch: int) -> Tensor:
        """The `sums` for a call of the program."""
        return torch.zeros(parts_of(batch), len(self.places))

    def gradients(self, sums: Tensor) -> list[Tensor]:
        """For each parameter, from the `sums` after that call."""
        sizes = [shape.numel() for shape in self.shapes]
        parts = torch.bincount(self.places, sums.sum(0), sum(sizes) + 1)[:-1].split(sizes)
        return [part.view(shape) for part, shape in zip(parts, self.shapes, strict=True)]
