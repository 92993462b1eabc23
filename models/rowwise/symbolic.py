"""Turns graphs of scalars into CasADi's expressions, in which every kind is a double."""

import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import casadi

from .scalars import Scalar, needed_for
from .tables import Tables


def _trunc(x: Any) -> Any:
    return casadi.sign(x) * casadi.floor(casadi.fabs(x))


def _rint(x: Any) -> Any:
    """Halves go to the even neighbour."""
    up = casadi.floor(x + 0.5)
    return up - (up - x == 0.5) * casadi.fabs(casadi.fmod(up, 2))


OPERATIONS: dict[str, Callable[..., Any]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "negate": operator.neg,
    "less": operator.lt,
    "at_most": operator.le,
    "equal": operator.eq,
    "pow": operator.pow,
    "and": casadi.logic_and,
    "or": casadi.logic_or,
    "not": casadi.logic_not,
    "where": casadi.if_else,
    "abs": casadi.fabs,
    "detach": lambda x: x,
    "trunc": _trunc,
    "rint": _rint,
    "quotient": lambda a, b: _trunc(a / b),
    "sigmoid": lambda x: (1 + casadi.tanh(x / 2)) / 2,  # its slope never overflows
}
"""Any other has the same name there."""


def expressions(results: Sequence[Scalar], given: Mapping[Scalar, Any], tables: Tables) -> Any:
    """A column of the results, from an expression for each of the inputs."""
    known = dict(given)
    for scalar in needed_for(results):
        if scalar not in known:
            known[scalar] = _expression(scalar, [known[arg] for arg in scalar.args], tables)
    return casadi.vertcat(*(known[scalar] for scalar in results))


def _expression(scalar: Scalar, args: list[Any], tables: Tables) -> Any:
    data = scalar.data
    match scalar.op:
        case "constant":
            return casadi.SX(float(data))
        case "size":
            return casadi.SX(data.length)
        case "load":
            values = casadi.DM(tables.tensors[data[0]].tolist())
            return casadi.dot(args[0] + data[1] == casadi.DM(range(values.numel())), values)
        case "product":
            weights = tables.matrix(data[1], len(args), data[0])
            return casadi.DM(weights.T.tolist()) @ casadi.vertcat(*args)
        case "call":
            arguments, results = data[1]
            return expressions(results, dict(zip(arguments, args, strict=True)), tables)
        case "item":
            return args[0][data]
        case "cast":
            return _trunc(args[0]) if scalar.kind == "int" else args[0]
        case op:
            return (OPERATIONS.get(op) or getattr(casadi, op))(*args)
