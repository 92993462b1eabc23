"""Operations with a computed index into a small tensor, as choices among all its places."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from .scalars import Untraceable


def _gather(x: Tensor, dim: int, index: Tensor) -> Tensor:
    x = x[tuple(slice(None if d == dim % x.ndim else n) for d, n in enumerate(index.shape))]
    chosen, *others = x.split(1, dim)
    for place, other in enumerate(others, 1):
        chosen = torch.where(index == place, other, chosen)
    return chosen.expand(index.shape)


def _index_select(x: Tensor, dim: int, index: Tensor) -> Tensor:
    x = x.movedim(dim, 0)
    index = index.view(-1, *[1] * (x.ndim - 1)).expand(-1, *x.shape[1:])
    return _gather(x, 0, index).movedim(0, dim)


def _index_put_(
    x: Tensor, indices: list[Tensor], values: Tensor, accumulate: bool = False
) -> Tensor:
    if accumulate or any(index is None or index.shape != values.shape[:1] for index in indices):
        raise Untraceable("it writes at a computed index")
    for entry, value in enumerate(values):
        is_there = torch.tensor(True)
        for dim, index in enumerate(indices):
            places = torch.arange(x.shape[dim]).view(-1, *[1] * (x.ndim - dim - 1))
            is_there = is_there & (places == index[entry])
        x.copy_(torch.where(is_there, value, x))
    return x


def _first_extreme(sign: int, x: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
    if dim is None:
        raise Untraceable("it searches a whole batch")
    best, *others = (sign * x).unbind(dim)
    found = torch.zeros_like(best, dtype=torch.long)
    for place, other in enumerate(others, 1):
        is_better = other > best
        best, found = other.where(is_better, best), found.masked_fill(is_better, place)
    return found.unsqueeze(dim) if keepdim else found


BY_SELECTION: dict[str, Callable[..., Tensor]] = {
    "gather": _gather,
    "index_select": _index_select,
    "index_put_": _index_put_,
    "argmax": partial(_first_extreme, 1),
    "argmin": partial(_first_extreme, -1),
}
