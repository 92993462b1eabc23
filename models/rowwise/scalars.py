"""A graph of one row's scalars. Equal expressions are one node, and trivial ones are none."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import partialmethod
from typing import Any, NamedTuple

KINDS = {"bool": bool, "int": int, "float": float, "double": float}  # in the order of promotion
COMPARISONS = "less", "at_most", "equal"
LOGIC = "and", "or", "not"
ARITHMETIC = "add", "subtract", "multiply", "negate", "abs"
"""These keep integers. Any further operation is a function of floats."""
NEUTRAL = {"add": 0, "or": 0, "multiply": 1, "and": 1}  # their operands may be swapped
DECISIVE = {"or": True, "and": False}


class Untraceable(Exception):
    """The code does what no graph of scalars can. The message says what."""


@dataclass(frozen=True, eq=False, slots=True)
class Scalar:
    """A node. Python's operators make further ones, but for `==`, which tells nodes apart.

    Beside the pure operations, there are these, with their `data`:

    - `input` (its number), `constant` (its value), and `real`, which is 1 in each true row.
    - `size` (a `Size`), and `load` (a `Place`), which is at a further offset.
    - `product` (its count of results, with its weights' table, offset and two strides), and
      `network` and `network_backward` (that count, with the `Sizes`). An `item` is one result.
    - `call` (its count of results, with its `Routine`), and that routine's `argument`s.
    - `sum` and `sum_products` (their offset in the sums, with their count of gradients).
    - `unknown` (the reason), which no result may come from.
    """

    graph: "Graph"
    number: int
    op: str
    kind: str
    args: tuple["Scalar", ...]
    data: Any

    @property
    def is_floating(self) -> bool:
        return KINDS[self.kind] is float

    def apply(self, op: str, *others: Any) -> "Scalar":
        return self.graph.apply(op, self, *others)

    def _reflected(self, op: str, other: Any) -> "Scalar":
        return self.graph.apply(op, other, self)

    __add__ = __radd__ = partialmethod(apply, "add")
    __mul__ = __rmul__ = partialmethod(apply, "multiply")
    __sub__, __rsub__ = partialmethod(apply, "subtract"), partialmethod(_reflected, "subtract")
    __lt__, __gt__ = partialmethod(apply, "less"), partialmethod(_reflected, "less")
    __le__, __ge__ = partialmethod(apply, "at_most"), partialmethod(_reflected, "at_most")
    __truediv__ = partialmethod(apply, "divide")
    __rtruediv__ = partialmethod(_reflected, "divide")
    __neg__ = partialmethod(apply, "negate")
    __and__ = partialmethod(apply, "and")
    __or__ = partialmethod(apply, "or")
    __invert__ = partialmethod(apply, "not")

    def where(self, chosen: Any, other: Any) -> "Scalar":
        """`chosen` if it is true, or else `other`."""
        chosen, other = self.graph.promoted(chosen, other)
        if self.op == "constant":
            return chosen if self.data else other
        return self.graph.node("where", chosen.kind, self, chosen, other)

    def to(self, kind: str) -> "Scalar":
        if kind == self.kind:
            return self
        if self.op == "constant":
            return self.graph.node("constant", kind, data=KINDS[kind](self.data))
        if self.kind == "bool":
            return self.where(*(self.graph.constant(value).to(kind) for value in (1, 0)))
        return ~self.apply("equal", 0) if kind == "bool" else self.graph.node("cast", kind, self)

    def is_constant(self, value: float) -> bool:
        return self.op == "constant" and self.data == value


class Routine(NamedTuple):
    """A part of the graph that is called with other scalars in place of its `arguments`."""

    arguments: tuple[Scalar, ...]
    results: tuple[Scalar, ...]


class Graph:
    """Its `scalars` stand in an order in which they can be computed."""

    def __init__(self) -> None:
        self.scalars: list[Scalar] = []
        self._known: dict[Hashable, Scalar] = {}

    def node(self, op: str, kind: str, *args: Scalar, data: Hashable = None) -> Scalar:
        for arg in args:
            if arg.op == "unknown":
                return self.unknown(kind, arg.data)
        key = op, kind, args, data
        if key not in self._known:
            self._known[key] = Scalar(self, len(self.scalars), op, kind, args, data)
            self.scalars.append(self._known[key])
        return self._known[key]

    def unknown(self, kind: str, reason: str) -> Scalar:
        return self.node("unknown", kind, data=reason)

    def constant(self, value: Any) -> Scalar:
        """The node of a Python number. A node stays as it is."""
        if isinstance(value, Scalar):
            return value
        kind = "bool" if isinstance(value, bool) else "int" if isinstance(value, int) else "float"
        return self.node("constant", kind, data=value)

    def items(
        self, op: str, count: int, *args: Scalar, data: Hashable, kind: str = "float"
    ) -> list[Scalar]:
        """The `count` results of an operation."""
        whole = self.node(op, "array", *args, data=(count, data))
        return [self.node("item", kind, whole, data=index) for index in range(count)]

    def promoted(self, *operands: Any, least: str = "bool") -> list[Scalar]:
        scalars = [self.constant(each) for each in operands]
        kind = max(least, *(each.kind for each in scalars), key=list(KINDS).index)
        return [each.to(kind) for each in scalars]

    def apply(self, op: str, *operands: Any) -> Scalar:
        """A pure operation on nodes or numbers."""
        least = "bool" if op in LOGIC else "int" if op in (*COMPARISONS, *ARITHMETIC) else "float"
        args = self.promoted(*operands, least=least)
        first, last = args[0], args[-1]
        if op in LOGIC and first.kind != "bool":
            raise Untraceable("it works on the bits of a number")
        if op in DECISIVE and any(each.is_constant(DECISIVE[op]) for each in args):
            return self.constant(DECISIVE[op])
        if op in COMPARISONS and first is last and first.op != "unknown" and first.kind == "int":
            return self.constant(op != "less")
        if op == "divide" and last.op == "constant" and last.data:
            return first * (1 / last.data)
        if (neutral := NEUTRAL.get(op)) is not None:
            if first.is_constant(neutral) or last.is_constant(neutral):
                return last if first.is_constant(neutral) else first
            args.sort(key=lambda each: each.number)
        return self.node(op, "bool" if op in COMPARISONS else first.kind, *args)


def needed_for(results: Iterable[Scalar]) -> list[Scalar]:
    """The nodes that some results come from, in the graph's order."""
    found, waiting = set(), list(results)
    while waiting:
        if (scalar := waiting.pop()) not in found:
            if scalar.op == "unknown":
                raise Untraceable(scalar.data)
            found.add(scalar)
            waiting += scalar.args
    return sorted(found, key=lambda scalar: scalar.number)


def fingerprint(results: Sequence[Scalar]) -> list[int]:
    """Equal for two graphs that compute the same, in whichever order they were built."""
    hashes: dict[Scalar, int] = {}
    for scalar in needed_for(results):
        args = [hashes[arg] for arg in scalar.args]
        args = sorted(args) if scalar.op in NEUTRAL else args
        hashes[scalar] = hash((scalar.op, scalar.kind, repr(scalar.data), *args))
    return [hashes[scalar] for scalar in results]
