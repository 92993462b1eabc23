"""Writes graphs of scalars as C99 that needs `math.h` alone."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from textwrap import fill, indent

import numpy as np
from torch import Tensor

from .branches import branches
from .scalars import Routine, Scalar
from .tables import Tables

TYPES = {"bool": "int", "int": "long", "float": "float", "double": "double"}
OPERATORS = {
    "add": "{} + {}",
    "subtract": "{} - {}",
    "multiply": "{} * {}",
    "divide": "{} / {}",
    "negate": "-{}",
    "less": "{} < {}",
    "at_most": "{} <= {}",
    "equal": "{} == {}",
    "and": "{} & {}",
    "or": "{} | {}",
    "not": "!{}",
    "where": "{} ? {} : {}",
    "detach": "{}",
    "quotient": "{1} ? {0} / {1} : 0",
}
SHARED = "const double *table, long length"
"""The parameters through which a function reads the one shared table, and its count of rows."""


class Unit:
    """A translation unit. Its `definitions` must stand before the bodies that it has given."""

    def __init__(self, tables: Tables) -> None:
        self.tables, self.definitions = tables, list[str]()
        self._defined: dict[object, str] = {}

    def body(self, inputs: Mapping[Scalar, str], outputs: Mapping[str, Scalar]) -> str:
        """Statements that read each input from its expression, and lastly assign each output."""
        lines: list[str] = []
        for condition, run in branches(list(outputs.values())):
            lines += self._block([s for s in run if s.op != "constant"], condition, inputs)
        lines += [f"{place} = {_name(scalar)};" for place, scalar in outputs.items()]
        return indent("\n".join(lines), "    ")

    def _block(
        self, scalars: list[Scalar], condition: Scalar | None, inputs: Mapping[Scalar, str]
    ) -> Iterator[str]:
        statements = []
        for scalar in scalars:
            name = _name(scalar)
            if scalar.kind == "array":
                kind = scalar.data[1].results[0].kind if scalar.op == "call" else "float"
                yield f"{TYPES[kind]} {name}[{scalar.data[0]}] = {{0}};"
                statements.append(self._filling(scalar))
            elif condition:
                yield f"{TYPES[scalar.kind]} {name} = 0;"
                statements.append(f"{name} = {self._expression(scalar, inputs)};")
            else:
                statements.append(
                    f"const {TYPES[scalar.kind]} {name} = {self._expression(scalar, inputs)};"
                )
        if condition:
            statements = [f"if ({_name(condition)}) {{", indent("\n".join(statements), "    "), "}"]
        yield from statements

    def _expression(self, scalar: Scalar, inputs: Mapping[Scalar, str]) -> str:
        args, suffix = [_name(arg) for arg in scalar.args], "f" * (scalar.kind == "float")
        match scalar.op:
            case "input" | "argument":
                return inputs[scalar]
            case "size":
                return str(scalar.data.length) if scalar.data.table is None else "length"
            case "load":
                return f"{self._table(scalar.data[0], scalar.kind)}[{args[0]} + {scalar.data[1]}]"
            case "item":
                return f"{args[0]}[{scalar.data}]"
            case "cast" if scalar.kind == "int":  # C leaves it undefined beyond the range
                return f"{args[0]} > -2e9f && {args[0]} < 2e9f ? (long){args[0]} : 0"
            case "cast":
                return f"({scalar.kind}){args[0]}"
            case "abs" if scalar.kind == "int":
                return f"{args[0]} < 0 ? -{args[0]} : {args[0]}"
            case "abs":
                return f"fabs{suffix}({args[0]})"
            case "sigmoid":
                return f"1 / (1 + exp{suffix}(-{args[0]}))"
            case op if op in OPERATORS:
                return OPERATORS[op].format(*args)
            case op:
                return f"{op}{suffix}({', '.join(args)})"

    def _filling(self, scalar: Scalar) -> str:
        """The statement that computes the results of a `call` or of a `product`."""
        (count, data), name, size = scalar.data, _name(scalar), len(scalar.args)
        given = f"const {TYPES[scalar.args[0].kind]} in[] = {_braced(map(_name, scalar.args))};"
        if scalar.op == "call":
            lines = [f"{self._routine(data)}(table, length, in, {name});"]
        else:
            weights = self._constant(data, self.tables.matrix(data, size, count), "float")
            lines = [
                f"for (int i = 0; i < {size}; i++)",
                f"    for (int j = 0; j < {count}; j++)",
                f"        {name}[j] += in[i] * {weights}[i * {count} + j];",
            ]
        return "{\n" + indent("\n".join([given, *lines]), "    ") + "\n}"

    def _routine(self, routine: Routine) -> str:
        if routine not in self._defined:
            inputs = {scalar: f"in[{i}]" for i, scalar in enumerate(routine.arguments)}
            body = self.body(inputs, {f"out[{i}]": s for i, s in enumerate(routine.results)})
            name = self._defined[routine] = f"routine{len(self._defined)}"
            takes, gives = (TYPES[scalars[0].kind] for scalars in routine)
            self.definitions.append(
                f"static void {name}({SHARED}, const {takes} *in, {gives} *out) {{\n"
                f"    (void)table, (void)length;\n{body}\n}}"
            )
        return self._defined[routine]

    def _table(self, number: int, kind: str) -> str:
        is_shared = number < len(self.tables.shared)
        return "table" if is_shared else self._constant(number, self.tables.tensors[number], kind)

    def _constant(self, key: object, values: Tensor, kind: str) -> str:
        if key not in self._defined:
            name = self._defined[key] = f"constants{len(self._defined)}"
            self.definitions.append(f"static const {TYPES[kind]} {name}[] = {array(values, kind)};")
        return self._defined[key]


def literal(value: float, kind: str) -> str:
    """A number in the fewest digits that give it back."""
    if kind in ("bool", "int"):
        text = str(int(value))
    elif kind == "float" and math.isfinite(value):
        with np.errstate(over="ignore"):
            text = f"{np.float32(value)!s}f".replace("inff", "INFINITY")
    else:
        text = repr(float(value)).replace("inf", "INFINITY").replace("nan", "NAN")
    return f"({text})" if text.startswith("-") else text


def array(values: Tensor | np.ndarray, kind: str = "double") -> str:
    """The initialiser of a flat array."""
    return _braced(literal(value, kind).strip("()") for value in values.flatten().tolist() or [0])


def strings(texts: Sequence[str]) -> str:
    """A list of string literals, in which no character can be taken for code."""

    def escaped(byte: int) -> str:
        is_plain = byte < 128 and (chr(byte).isalnum() or chr(byte) in "_. ")
        return chr(byte) if is_plain else f"\\{byte:03o}"

    return ", ".join(f'"{"".join(map(escaped, text.encode()))}"' for text in texts)


def _braced(entries: Iterable[str]) -> str:
    return fill(f"{{{', '.join(entries)}}}", 96, subsequent_indent="    ", break_on_hyphens=False)


def _name(scalar: Scalar) -> str:
    return literal(scalar.data, scalar.kind) if scalar.op == "constant" else f"v{scalar.number}"
