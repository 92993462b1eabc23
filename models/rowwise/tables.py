"""The tensors that all rows read, and that compiled code reaches through pointers."""

from collections.abc import Mapping, Sequence
from itertools import product

from torch import Tensor
from torch.nn import Parameter

Place = tuple[int, int]
"""A table's number, and an element's offset in it."""


class Tables:
    """The `shared` ones come first, and are given anew with each call. The others are constants."""

    def __init__(self, shared: Mapping[str, Tensor]) -> None:
        self.names, self.tensors = list(shared), list(shared.values())

    @property
    def constants(self) -> list[Tensor]:
        return self.tensors[len(self.names) :]

    def is_shared(self, view: Tensor) -> bool:
        return any(_holds(table, view) for table in self.tensors[: len(self.names)])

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

    def size(self, view: Tensor) -> str | int:
        """A view's length or, where that is a shared table's and may change, that table's name."""
        for name, table in zip(self.names, self.tensors, strict=False):
            if _holds(table, view) and len(view) == len(table):
                return name
        return len(view)


def _holds(table: Tensor, view: Tensor) -> bool:
    is_plain = type(view) in (Tensor, Parameter) and view.numel() > 0
    return is_plain and 0 <= view.data_ptr() - table.data_ptr() < table.nbytes
