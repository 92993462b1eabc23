"""PyTorch's pointwise operations and reductions, on scalars. They go by their names in ATen.

PyTorch itself decomposes most others into these.
"""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import torch

from .scalars import Scalar, Untraceable

LARGEST = {"float": torch.finfo(torch.float32).max, "double": torch.finfo(torch.float64).max}
FUNCTIONS = (  # of math.h and lanes.h
    *("sqrt", "sin", "cos", "tan", "asin", "acos", "atan", "atan2", "sinh", "cosh", "tanh"),
    *("asinh", "exp", "expm1", "log", "log1p", "erf", "hypot", "sigmoid"),
)


def minimum(a: Scalar, b: Scalar) -> Scalar:
    """NaN if either is."""
    return (b < a if b.op == "constant" else (b < a) | is_nan(b)).where(b, a)


def maximum(a: Scalar, b: Scalar) -> Scalar:
    return (b > a if b.op == "constant" else (b > a) | is_nan(b)).where(b, a)


def is_nan(x: Scalar) -> Scalar:
    return ~x.apply("equal", x) if x.is_floating else x.graph.constant(False)


def sign(x: Scalar) -> Scalar:
    return (x > 0).to(x.kind) - (x < 0).to(x.kind)


def _clamp(x: Scalar, min: Scalar | None = None, max: Scalar | None = None) -> Scalar:
    x = x if min is None else maximum(x, min)
    return x if max is None else minimum(x, max)


def _nan_to_num(x: Scalar, nan: Any = None, posinf: Any = None, neginf: Any = None) -> Scalar:
    if not x.is_floating:
        return x
    most = LARGEST[x.kind]
    above, below = posinf or most, neginf or -most  # a node is never false
    return is_nan(x).where(nan or 0.0, (x > most).where(above, (x < -most).where(below, x)))


def _rounded(name: str, x: Scalar) -> Scalar:
    return x.apply(name) if x.is_floating else x


def _divide(a: Scalar, b: Scalar, rounding_mode: str | None = None) -> Scalar:
    if rounding_mode is None:
        return a / b
    a, b = a.graph.promoted(a, b, least="int")
    if a.is_floating:
        return a.graph.node("divide", a.kind, a, b).apply(rounding_mode)  # `/` may round twice
    towards_zero = a.graph.node("quotient", "int", a, b)
    is_above = (sign(a - towards_zero * b) * sign(b) < 0) & (rounding_mode == "floor")
    return towards_zero - is_above


def _power(x: Scalar, exponent: Scalar) -> Scalar:
    x, _ = x.graph.promoted(x, exponent)
    if exponent.op == "constant" and exponent.data in (1, 2, 3, 4):
        return x if exponent.data == 1 else x * _power(x, x.graph.constant(exponent.data - 1))
    return x.apply("sqrt") if exponent.is_constant(0.5) else x.apply("pow", exponent).to(x.kind)


def _add(a: Scalar, b: Scalar, alpha: Any = 1) -> Scalar:
    return a | b if a.kind == b.kind == "bool" else a + b * alpha


def _multiply(a: Scalar, b: Scalar) -> Scalar:
    return a & b if a.kind == b.kind == "bool" else a * b


def _function(name: str, x: Scalar, *others: Scalar) -> Scalar:
    return x.apply(name, *others)


def _round(x: Scalar, decimals: Any = None) -> Scalar:
    if decimals is not None:
        raise Untraceable("it rounds to decimals")
    return _rounded("rint", x)


POINTWISE: dict[str, Callable[..., Scalar]] = {
    **{name: partial(_function, name) for name in (*FUNCTIONS, "abs")},
    **{name: partial(_rounded, name) for name in ("floor", "ceil", "trunc")},
    **{name: getattr(operator, name) for name in ("neg", "lt", "le", "gt", "ge")},
    "round": _round,
    "add": _add,
    "sub": lambda a, b, alpha=1: a - b * alpha,
    "rsub": lambda a, b, alpha=1: b - a * alpha,
    "mul": _multiply,
    "div": _divide,
    "floor_divide": lambda a, b: _divide(a, b, "floor"),
    "remainder": lambda a, b: a - _divide(a, b, "floor") * b,
    "fmod": lambda a, b: a - _divide(a, b, "trunc") * b,
    "reciprocal": lambda x: 1 / x,
    "rsqrt": lambda x: 1 / x.apply("sqrt"),
    "pow": _power,
    "sign": sign,
    "minimum": minimum,
    "maximum": maximum,
    "clamp": _clamp,
    "clamp_min": maximum,
    "clamp_max": minimum,
    "relu": lambda x: (x <= 0).where(0, x),
    "lerp": lambda a, b, weight: a + weight * (b - a),
    "eq": lambda a, b: a.apply("equal", b),
    "ne": lambda a, b: ~a.apply("equal", b),
    "isnan": is_nan,
    "isfinite": lambda x: x.apply("abs") <= LARGEST.get(x.kind, LARGEST["float"]),
    "nan_to_num": _nan_to_num,
    "bitwise_and": operator.and_,
    "bitwise_or": operator.or_,
    "bitwise_xor": lambda a, b: (a | b) & ~(a & b),
    "bitwise_not": operator.invert,
    "where": Scalar.where,
    "masked_fill": lambda x, mask, value: mask.where(value.to(x.kind), x),
    "copy": lambda x, source, *_: source.to(x.kind),
    "fill": lambda x, value: value.to(x.kind),
    "detach": lambda x: x.apply("detach") if x.is_floating else x,
}

REDUCTIONS: dict[str, tuple[Callable[[Any, Any], Scalar], Any]] = {  # each with its start
    "sum": (operator.add, 0),
    "prod": (operator.mul, 1),
    "amin": (minimum, None),
    "amax": (maximum, None),
    "any": (lambda a, b: a | b.to("bool"), False),
    "all": (lambda a, b: a & b.to("bool"), True),
}
