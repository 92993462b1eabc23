"""Follows PyTorch's operations on a tiny batch, and notes those on one of its rows as scalars.

The other rows are `unknown`, which shows up any result that depends on them.
"""

from collections.abc import Callable, Sequence
from functools import reduce
from itertools import accumulate
from typing import Any

import torch
from torch import Tensor
from torch._decomp import decomposition_table
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from .. import kernel
from .indexing import BY_SELECTION
from .operations import POINTWISE, REDUCTIONS, maximum, minimum
from .scalars import Graph, Scalar, Untraceable
from .tables import Tables

DTYPES = {"bool": torch.bool, "int": torch.long, "float": torch.float32, "double": torch.float64}
MOST_SCALARS = 60_000  # beyond them, compiling takes longer than it saves
FEW_WEIGHTS = 128  # a product with no more is written out
MOVES = (  # they only place the elements of their first argument
    *("cat", "stack", "clone", "repeat", "flip", "roll", "_unsafe_view", "rev"),
    *("index", "index_select", "gather"),
)
OTHER_ROWS = "one row's result depends on other rows"


class Traced(Tensor):
    """A tensor with the numbers of scalars in place of values. Views share them, as they should."""

    numbers: Tensor
    __torch_function__ = torch._C._disabled_torch_function_impl  # type: ignore[assignment]

    @staticmethod
    def __new__(cls: Any, numbers: Tensor, kind: str) -> "Traced":
        traced: Any = Tensor._make_wrapper_subclass(
            cls, numbers.shape, numbers.stride(), numbers.storage_offset(), dtype=DTYPES[kind]
        )
        traced.numbers = numbers
        return traced

    @classmethod
    def __torch_dispatch__(cls, *_: Any, **__: Any) -> Any:
        raise Untraceable("it keeps a tensor from one step to the next")

    def _values(self, *_: Any, **__: Any) -> Any:
        raise Untraceable("it reads a value in Python")

    numpy = tolist = __array__ = _values


def kind_of(dtype: torch.dtype) -> str:
    for kind, known in DTYPES.items():
        if dtype == known:
            return kind
    raise Untraceable(f"it computes in {dtype}")


def _only_views(op: Any) -> bool:
    return op.is_view and not op._can_decompose()  # or else it may copy, as `reshape` does


def _is_computed_index(tensor: Tensor) -> bool:
    return isinstance(tensor, Traced) and tensor.dtype == torch.long


class Tracer(TorchDispatchMode):
    """While it is entered, operations on `Traced` tensors add to its `graph`.

    Args:
        shared: Tensors that all rows read, and whose values are not known yet. Any other tensor
            is a constant.
        rows: Of the batch.
        row: The one that it follows.
        differentiable: Refuse what hides from autograd, since its gradient would come out wrong.
    """

    def __init__(
        self, shared: Sequence[Tensor], rows: int = 2, row: int = 0, differentiable: bool = False
    ) -> None:
        super().__init__()
        self.graph, self.tables, self.differentiable = Graph(), Tables(shared), differentiable
        self.rows, self.row = rows, row
        self.inputs: list[Scalar] = []

    def input(self, shape: Sequence[int], dtype: torch.dtype) -> Traced:
        """A further input (rows, *shape)."""
        kind, first, count = kind_of(dtype), len(self.inputs), torch.Size(shape).numel()
        self.inputs += [self.graph.node("input", kind, data=first + i) for i in range(count)]
        rows = [[self.graph.unknown(kind, OTHER_ROWS)] * count] * self.rows
        rows[self.row] = self.inputs[first:]
        return self._tensor([scalar for row in rows for scalar in row], (self.rows, *shape), kind)

    def row_of(self, tensor: Tensor) -> list[Scalar]:
        """The scalars of a result, in the row that it follows."""
        if tensor.shape[:1] != (self.rows,):
            raise Untraceable(OTHER_ROWS)
        return self._scalars(self._numbers(tensor)[self.row])

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = op.overloadpacket.__name__, kwargs or {}
        tensors = [each for each in tree_leaves((args, kwargs)) if torch.is_tensor(each)]
        if torch.Tag.nondeterministic_seeded in op.tags:
            raise Untraceable("it draws random numbers")
        reads_a_table = any(map(self.tables.is_shared, tensors)) and not _only_views(op)
        if not (reads_a_table or any(isinstance(tensor, Traced) for tensor in tensors)):
            return op(*args, **kwargs)
        if len(self.graph.scalars) > MOST_SCALARS:
            raise Untraceable(f"a row takes over {MOST_SCALARS:,} operations")
        if self.differentiable and not torch.is_grad_enabled():
            raise Untraceable("it has a gradient of its own, or is under no_grad")
        if name.endswith("_") and isinstance(args[0], Traced) and name[:-1] in POINTWISE:
            result = self._pointwise(POINTWISE[name[:-1]], *args, **kwargs)
            args[0].numbers.copy_(self._numbers(result, kind_of(args[0].dtype)))
            return args[0]
        if name in POINTWISE and "out" not in kwargs:
            return self._pointwise(POINTWISE[name], *args, **kwargs)
        if name in REDUCTIONS:
            return self._reduced(*REDUCTIONS[name], *args, **kwargs)
        if name in BY_SELECTION and ("arg" in name or any(map(_is_computed_index, tensors[1:]))):
            with self:
                return BY_SELECTION[name](*args, **kwargs)
        if rule := getattr(self, f"_on_{name}", None):
            return rule(*args, **kwargs)
        if op._can_decompose():  # as happens to it before it gets here, but for inside this method
            with self:
                return op.decompose(*args, **kwargs)
        if name.startswith("new_") or name.endswith("_like"):
            made = op(torch.zeros(args[0].shape, dtype=args[0].dtype), *args[1:], **kwargs)
            return Traced(self._numbers(made), kind_of(made.dtype))
        if op.is_view or name in MOVES:
            return self._moved(op, *args, **kwargs)
        if op not in decomposition_table or name.endswith("_"):
            raise Untraceable("it reads a value in Python" if "scalar" in name else f"it uses {op}")
        with self:
            return decomposition_table[op](*args, **kwargs)

    # Between tensors and scalars

    def _tensor(self, scalars: Sequence[Scalar], shape: Sequence[int], kind: str) -> Traced:
        numbers = torch.tensor([scalar.number for scalar in scalars], dtype=torch.long)
        return Traced(numbers.view(shape), kind)

    def _scalars(self, numbers: Tensor) -> list[Scalar]:
        return [self.graph.scalars[number] for number in numbers.flatten().tolist()]

    def _numbers(self, tensor: Tensor, kind: str | None = None) -> Tensor:
        """Those of any tensor's scalars, converted to `kind`."""
        if isinstance(tensor, Traced):
            if kind in (None, kind_of(tensor.dtype)):
                return tensor.numbers
            scalars = self._scalars(tensor.numbers)
        elif tensor.numel() > MOST_SCALARS:
            raise Untraceable("it computes with a whole table")
        elif self.tables.is_shared(tensor):
            zero, places = self.graph.constant(0), self.tables.places(tensor, tensor.shape)
            scalars = [self.graph.node("load", kind_of(tensor.dtype), zero, data=p) for p in places]
        else:
            values, kind = tensor.flatten().tolist(), kind or self._kind(tensor)
            scalars = [self.graph.constant(value) for value in values]
        return self._tensor([s.to(kind or s.kind) for s in scalars], tensor.shape, "int").numbers

    def _kind(self, tensor: Tensor) -> str:
        is_a_number = tensor.ndim == 0 and not isinstance(tensor, Traced)  # it promotes nothing
        return "float" if is_a_number and tensor.is_floating_point() else kind_of(tensor.dtype)

    # Families of operations

    def _pointwise(self, rule: Callable[..., Scalar], *args: Any, **kwargs: Any) -> Traced:
        operands = [*args, *kwargs.values()]
        shape = torch.broadcast_shapes(*(x.shape for x in operands if torch.is_tensor(x)))

        def elements(x: Any) -> list[Any]:
            """Led by one that only serves to find the kind, also of an empty result."""
            if torch.is_tensor(x):
                any_one = self.graph.unknown(self._kind(x), OTHER_ROWS)
                return [any_one, *self._scalars(self._numbers(x).expand(shape))]
            return [self.graph.constant(x) if isinstance(x, int | float) else x] * (
                1 + shape.numel()
            )

        first, *scalars = (
            rule(*each[: len(args)], **dict(zip(kwargs, each[len(args) :], strict=True)))
            for each in zip(*map(elements, operands), strict=True)
        )
        return self._tensor(scalars, shape, first.kind)

    def _reduced(
        self,
        combine: Callable[[Any, Any], Scalar],
        start: Any,
        x: Tensor,
        dim: Any = None,
        keepdim: bool = False,
        dtype: torch.dtype | None = None,
        output_dtype: None = None,
    ) -> Traced:
        dims = [d % x.ndim for d in ([dim] if isinstance(dim, int) else dim or range(x.ndim))]
        kind = kind_of(dtype or x.dtype)
        groups = self._numbers(x, kind).movedim(dims, list(range(-len(dims), 0)))
        groups = groups.flatten(-len(dims)).unsqueeze(0).flatten(0, -2)
        first = [] if start is None else [self.graph.constant(start)]
        any_one = self.graph.unknown(kind, OTHER_ROWS)
        kind = reduce(combine, [*first, any_one]).kind
        scalars = [reduce(combine, first + self._scalars(group)).to(kind) for group in groups]
        shape = [1 if d in dims else n for d, n in enumerate(x.shape) if keepdim or d not in dims]
        return self._tensor(scalars, shape, kind)

    def _moved(self, op: Any, data: Any, *args: Any, **kwargs: Any) -> Any:
        if any(isinstance(each, Traced | torch.dtype) for each in tree_leaves((args, kwargs))):
            raise Untraceable(f"it uses {op} with a computed index, or on bits")
        kind = kind_of(reduce(torch.promote_types, (each.dtype for each in tree_leaves(data))))
        moved = op(tree_map_only(Tensor, lambda x: self._numbers(x, kind), data), *args, **kwargs)
        return tree_map_only(Tensor, lambda numbers: Traced(numbers, kind), moved)

    # Single operations

    def _on__to_copy(self, x: Tensor, dtype: torch.dtype | None = None, **_: Any) -> Traced:
        kind = kind_of(dtype or x.dtype)
        return Traced(self._numbers(x, kind).clone(), kind)

    _on_convert_element_type = _on__to_copy

    def _on_constant_pad_nd(self, x: Tensor, pad: list[int], value: float = 0) -> Traced:
        filler = self.graph.constant(value).to(kind := kind_of(x.dtype))
        return Traced(torch.constant_pad_nd(self._numbers(x), pad, filler.number), kind)

    def _on_cumsum(self, x: Tensor, dim: int, dtype: None = None) -> Any:
        with self:
            return torch.stack(list(accumulate((x + 0).unbind(dim))), dim)

    def _extreme(self, combine: Callable[..., Scalar], x: Tensor, *along: Any) -> Any:
        values = self._reduced(combine, None, x, *along)
        place = self.graph.unknown("int", "it uses the place of a minimum or a maximum")
        places = self._tensor([place] * values.numel(), values.shape, "int")
        return (values, places) if along else values

    def _on_min(self, *args: Any) -> Any:
        return self._extreme(minimum, *args)

    def _on_max(self, *args: Any) -> Any:
        return self._extreme(maximum, *args)

    def _on_bmm(self, a: Tensor, b: Tensor) -> Tensor:
        with self:
            return (a[..., None] * b[..., None, :, :]).sum(-2)

    def _on_mm(self, x: Tensor, weights: Tensor) -> Tensor:
        if isinstance(weights, Traced) or weights.numel() <= FEW_WEIGHTS:
            return self._on_bmm(x, weights)
        (place,) = self.tables.places(weights, (1, 1))
        count, data = weights.shape[1], (*place, *weights.stride())
        rows = [self._scalars(row) for row in self._numbers(x)]
        scalars = [s for row in rows for s in self.graph.items("product", count, *row, data=data)]
        return self._tensor(scalars, (len(x), count), kind_of(weights.dtype))

    def _on_index(self, table: Tensor, indices: list[Any]) -> Traced:
        """Rows of a table, by a computed index into its first axis. One beyond it is clamped."""
        index, *others = indices
        if isinstance(table, Traced) or not isinstance(index, Traced) or others:
            return self._moved(torch.ops.aten.index.Tensor, table, indices)
        if index.dtype == torch.bool:
            raise Untraceable("it selects by a mask")
        graph, kind, scalars = self.graph, kind_of(table.dtype), []
        places, size = self.tables.places(table, (1, *table.shape[1:])), self.tables.size(table)
        length = graph.node("size", "int", data=size)
        for row in self._scalars(index.numbers):
            row = minimum(
                maximum((row < 0).where(row + length, row), graph.constant(0)), length - 1
            )
            scalars += [graph.node("load", kind, row * table.stride(0), data=p) for p in places]
        return self._tensor(scalars, (*index.shape, *table.shape[1:]), kind)

    def _on_step(
        self, sizes: list[int], network: Tensor, tokens: Tensor, clock: Tensor, rings: list[Tensor]
    ) -> Traced:
        """The fused network. Its weights and its rings must be the first shared tensors."""
        size = kernel.Sizes(*sizes)
        rows = zip(self._scalars(self._numbers(clock)), self._numbers(tokens), strict=True)
        scalars = [
            scalar
            for time, token in rows
            for scalar in self.graph.items(
                "network", size.outputs, time, *self._scalars(token), data=size
            )
        ]
        return self._tensor(scalars, (self.rows, size.outputs), "float")
