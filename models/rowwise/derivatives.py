"""Differentiates a graph of scalars in reverse, by adding to it."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from .operations import sign
from .scalars import ARITHMETIC, Scalar, needed_for


def _over(numerator: Any, size: Scalar) -> Scalar:
    """0 where the size is, as PyTorch has it for a norm."""
    return (size > 0).where(numerator / size, 0)


# For each operation, from its result and its arguments, its slope by each of those.
SLOPES: dict[str, Callable[..., Sequence[Any]]] = {
    "add": lambda y, a, b: (1, 1),
    "subtract": lambda y, a, b: (1, -1),
    "multiply": lambda y, a, b: (b, a),
    "divide": lambda y, a, b: (1 / b, -y / b),
    "negate": lambda y, x: [-1],
    "abs": lambda y, x: [sign(x)],
    "sqrt": lambda y, x: [_over(0.5, y)],
    "hypot": lambda y, a, b: (_over(a, y), _over(b, y)),
    "pow": lambda y, x, n: (
        n.apply("equal", 0).where(0, n * x.apply("pow", n - 1)),
        x.apply("equal", 0).where(0, y * x.apply("log")),
    ),
    "sigmoid": lambda y, x: [y * (1 - y)],
    "sin": lambda y, x: [x.apply("cos")],
    "cos": lambda y, x: [-x.apply("sin")],
    "tan": lambda y, x: [1 + y * y],
    "asin": lambda y, x: [1 / y.apply("cos")],
    "acos": lambda y, x: [-1 / y.apply("sin")],
    "atan": lambda y, x: [1 / (1 + x * x)],
    "atan2": lambda y, a, b: (_over(b, a * a + b * b), _over(-a, a * a + b * b)),
    "sinh": lambda y, x: [x.apply("cosh")],
    "cosh": lambda y, x: [x.apply("sinh")],
    "tanh": lambda y, x: [1 - y * y],
    "asinh": lambda y, x: [1 / (1 + x * x).apply("sqrt")],
    "exp": lambda y, x: [y],
    "expm1": lambda y, x: [y + 1],
    "log": lambda y, x: [1 / x],
    "log1p": lambda y, x: [1 / (1 + x)],
    "erf": lambda y, x: [(-x * x).apply("exp") * (2 / math.sqrt(math.pi))],
}
LEVEL = "input", "constant", "cast", "detach", "floor", "ceil", "trunc", "rint"


class Gradients(NamedTuple):
    """What going back through a graph finds.

    Args:
        of_scalars: Those that are not 0.
        of_tables: For each load and product, that of what it gives.
        effects: The steps back through the network. They change the gradients for its rings, so
            they must run even where nothing needs their items.
    """

    of_scalars: dict[Scalar, Scalar]
    of_tables: dict[Scalar, list[Scalar]]
    effects: list[Scalar]


def gradients(results: Sequence[Scalar], seeds: Sequence[Scalar]) -> Gradients:
    """From the gradient for each result."""
    zero, found = results[0].graph.constant(0.0), Gradients({}, {}, [])
    sums, of_items = found.of_scalars, dict[Scalar, list[Scalar]]()

    def add(scalars: Sequence[Scalar], parts: Sequence[Scalar]) -> None:
        for scalar, part in zip(scalars, parts, strict=True):
            if scalar.kind == "float":
                sums[scalar] = sums.get(scalar, zero) + part

    add(results, seeds)
    for y in reversed(needed_for(results)):
        if y in of_items:
            parts = _through_items(y, of_items[y])
            add(y.args[-len(parts) :], parts)
            if y.op == "network":
                found.effects.extend(parts[0].args)
            else:
                found.of_tables[y] = of_items[y]
        elif y not in sums or y.op in LEVEL:
            continue
        elif y.op == "load":
            found.of_tables[y] = [sums[y]]
        elif y.op == "item":
            of_items.setdefault(y.args[0], [zero] * y.args[0].data[0])[y.data] = sums[y]
        elif y.op == "where":
            add(y.args[1:], [y.args[0].where(sums[y], zero), y.args[0].where(zero, sums[y])])
        else:
            parts = [sums[y] * slope for slope in SLOPES[y.op](y, *y.args)]
            if y.op not in ARITHMETIC:  # in a branch that was not taken, a slope may be infinite
                parts = [sums[y].apply("equal", 0).where(0, part) for part in parts]
            add(y.args, parts)
    return found


def _through_items(whole: Scalar, seeds: list[Scalar]) -> list[Scalar]:
    """The gradients for the floats that a product or the network takes."""
    graph, (_, data) = whole.graph, whole.data
    if whole.op == "network":
        clock, *token = whole.args
        return graph.items("network_backward", len(token), whole, clock, *seeds, data=data)
    table, offset, *strides = data
    return graph.items("product", len(whole.args), *seeds, data=(table, offset, *strides[::-1]))
