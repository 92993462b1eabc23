"""Writes a graph of scalars as the function `step` of `scan.cpp`."""

from collections.abc import Sequence
from typing import Any

from . import c99
from .scalars import Scalar, Untraceable, needed_for
from .tables import Size

TYPES = {"bool": "Ints", "int": "Ints", "float": "Floats"}  # true has all its bits set
ELEMENTS = {"bool": "bool", "int": "int64_t", "float": "float"}
OPERATORS = c99.OPERATORS | {
    "not": "~{}",
    "abs": "absolute({})",
    "quotient": "quotient({}, {})",
    "sin": "sine({}, 0)",
    "cos": "sine({}, 1)",
}


class Source:
    """The text, and the numbers that it leaves out so that other models and paths can share it.

    Attributes:
        floats: Its constants.
        sizes: The lengths of the tables that it looks rows up in.
    """

    def __init__(self, results: Sequence[Scalar], effects: Sequence[Scalar] = ()) -> None:
        self.floats: list[float] = []
        self.sizes: list[Size] = []
        self.scalars = needed_for([*results, *effects])
        self.names = {scalar: f"v{number}" for number, scalar in enumerate(self.scalars)}
        lines = [self._statement(scalar) for scalar in self.scalars]
        lines += [f"out[{i}] = (Floats){self.names[scalar]};" for i, scalar in enumerate(results)]
        self.text = "\n".join(lines)

    def _statement(self, scalar: Scalar) -> str:
        name = self.names[scalar]
        if scalar.kind == "double":
            raise Untraceable("it computes in float64")
        if scalar.kind == "effect":
            (first, count), args = scalar.data, [self.names[arg] for arg in scalar.args]
            if scalar.op == "sum":
                return f"*(Floats*)(tile.sums + {first}) += {args[0]};"
            arrays = f"{_array(args[:-count])}, {_array(args[-count:])}"
            return f"sum_products<{len(args) - count}, {count}>({arrays}, tile.sums + {first});"
        if scalar.kind == "array":
            count, data = scalar.data
            return f"Floats {name}[{count}]; {self._call(scalar, name, count, data)};"
        return f"{TYPES[scalar.kind]} {name} = {self._expression(scalar)};"

    def _expression(self, scalar: Scalar) -> str:
        args, data, lanes = (
            [self.names[arg] for arg in scalar.args],
            scalar.data,
            TYPES[scalar.kind],
        )
        match scalar.op:
            case "input":
                return f"({lanes})in[{data}]"
            case "real":
                return "tile.real"
            case "constant" if scalar.kind == "float":
                self.floats.append(data)
                return f"splat(tile.floats[{len(self.floats) - 1}])"
            case "constant":
                return f"splat({-data if scalar.kind == 'bool' else data})"
            case "size":
                self.sizes.append(data)
                return f"splat(tile.sizes[{len(self.sizes) - 1}])"
            case "load":
                table = f"(const {ELEMENTS[scalar.kind]}*)tile.tables[{data[0]}] + {data[1]}"
                is_one = scalar.args[0].is_constant(0)
                return f"splat(lane(*({table})))" if is_one else f"gather({table}, {args[0]})"
            case "item":
                return f"{args[0]}[{data}]"
            case "cast":
                return f"__builtin_convertvector({args[0]}, {lanes})"
            case op if op in OPERATORS:
                return OPERATORS[op].format(*args)
            case op:
                return f"each<{op}f>({', '.join(args)})"

    def _call(self, scalar: Scalar, name: str, count: int, data: Any) -> str:
        floats = [self.names[arg] for arg in scalar.args if arg.kind == "float"]
        array = _array(floats)
        if scalar.op == "product":
            table, offset, *strides = data
            sizes = ", ".join(map(str, [len(floats), count, *strides]))
            weights = f"(const float*)tile.tables[{table}] + {offset}"
            return f"product<{sizes}>({array}, {weights}, {name})"
        (clock,) = (self.names[arg] for arg in scalar.args if arg.kind == "int")
        return f"tile.run(tile.{scalar.op}, {clock}, {array}, {name})"


def _array(names: Sequence[str]) -> str:
    return f"Array<{len(names)}>{{{', '.join(names)}}}.lanes"
