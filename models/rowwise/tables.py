"""The tensors that all rows read, and that compiled code reaches through pointers."""

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

from torch import Tensor
from torch.nn import Parameter

Place = tuple[int, int]
"""A table's number, and an element's offset in it."""


class Size(NamedTuple):
    """A fixed length, or that of a shared table."""

    length: int = 0
    table: int | None = None


class Tables:
    """The `shared` ones come first, and are given anew with each call. The others are constants."""

    def __init__(self, shared: Sequence[Tensor]) -> None:
        self.shared, self.tensors = list(shared), list(shared)

    @property
    def constants(self) -> list[Tensor]:
        return self.tensors[len(self.shared) :]

    def is_shared(self, view: Tensor) -> bool:
        return any(_holds(table, view) for table in self.shared)

    def places(self, view: Tensor, shape: Sequence[int]) -> list[Place]:
        """Of the elements within `shape` of a table's view. A new table is noted as a constant."""
        if not any(_holds(table, view) for table in self.tensors):
            whole = view.untyped_storage().nbytes() // view.itemsize
            self.tensors.append(view.as_strided([whole], [1], 0))
        number = next((n for n, table in enumerate(self.tensors) if _holds(table, view)), -1)
        first = (view.data_ptr() - self.tensors[number].data_ptr()) // view.itemsize
        steps = (range(n) for n in shape)
        return [
            (
                number,
                first + sum(i * stride for i, stride in zip(index, view.stride(), strict=False)),
            )
            for index in product(*steps)
        ]

    def matrix(self, place: tuple[int, int, int, int], rows: int, columns: int) -> Tensor:
        """The weights of a `product`, given their table, offset and strides."""
        number, offset, *strides = place
        table = self.tensors[number]
        return table.as_strided([rows, columns], strides, table.storage_offset() + offset)

    def size(self, view: Tensor) -> Size:
        """Of a view's first axis."""
        for number, table in enumerate(self.shared):
            if _holds(table, view) and len(view) == len(table):
                return Size(table=number)
        return Size(len(view))


def _holds(table: Tensor, view: Tensor) -> bool:
    is_plain = type(view) in (Tensor, Parameter) and view.numel() > 0
    return is_plain and 0 <= view.data_ptr() - table.data_ptr() < table.nbytes
