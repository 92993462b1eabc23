"""Checks plain settings against their types, with errors that name the key."""

from collections.abc import Iterator
from dataclasses import fields, is_dataclass
from functools import cache
from typing import Annotated, Any, get_args, get_type_hints

from pydantic import ConfigDict, Field, TypeAdapter, ValidationError

from .errors import UserError, unknown

Count = Annotated[int, Field(gt=0)]
Positive = Annotated[float, Field(gt=0)]
NotNegative = Annotated[float, Field(ge=0)]
Share = Annotated[float, Field(ge=0, le=1)]
Seed = Annotated[int, Field(ge=0, lt=2**32)]
Names = Annotated[list[str], Field(min_length=1)]


def parse_settings(kind: Any, values: Any, prefix: str = "") -> Any:
    """`values` as an instance of the dataclass `kind`. `prefix` leads the keys in an error."""
    try:
        return _adapter(kind).validate_python(values)
    except ValidationError as errors:
        raise _explained(errors, kind, prefix) from None


def parse_value(hint: Any, value: Any, key: str) -> Any:
    """One setting as the type `hint`, which may be any that an argument has."""
    config = ConfigDict(arbitrary_types_allowed=True, allow_inf_nan=False)
    try:
        return TypeAdapter(tuple[hint], config=config).validate_python([value])[0]
    except ValidationError as errors:
        raise _explained(errors, hint, f"{key}.") from None


def _explained(errors: ValidationError, kind: Any, prefix: str) -> UserError:
    error = errors.errors()[0]
    names = [part for part in error["loc"] if isinstance(part, str) and "[" not in part]
    key = (prefix + ".".join(names)).rstrip(".")
    if error["type"] == "unexpected_keyword_argument":
        return unknown("setting", key, set(_keys(kind)))
    if error["type"] == "missing" and isinstance(error["loc"][-1], str):
        return UserError(f"The setting {key} is missing. Add it to the study.")
    problem = "It has too few items" if error["type"] == "missing" else error["msg"]
    return UserError(f"The setting {key} is {error['input']!r}. {problem}.")


@cache
def _adapter(kind: type) -> TypeAdapter:
    return TypeAdapter(kind)


def _keys(kind: Any) -> Iterator[str]:
    """The names of a type's fields, at any depth."""
    inner = get_args(kind)
    if is_dataclass(kind):
        yield from (field.name for field in fields(kind))
        inner = tuple(get_type_hints(kind).values())
    for each in inner:
        yield from _keys(each)
