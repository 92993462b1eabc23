"""Conditions on rows, such as `pz>0.3`. They are parsed, never evaluated."""

import operator
import re
from dataclasses import dataclass
from typing import Self

import numpy as np

from ...core.errors import UserError, require
from .cells import parse_number, tidy
from .table import Column

COMPARISONS = {
    "<=": operator.le,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    ">": operator.gt,
    "=": operator.eq,
}
INTEGER = re.compile(r"[+-]?[0-9]+")
CONDITION = re.compile(rf"([^<>=!]+)({'|'.join(COMPARISONS)})([^<>=]+)")


@dataclass(frozen=True)
class Filter:
    column: str
    comparison: str
    value: str

    def __str__(self) -> str:
        return f"{self.column}{self.comparison}{self.value}"

    @classmethod
    def parse(cls, text: str) -> Self:
        if not (match := CONDITION.fullmatch(text)):
            raise UserError(
                f"Cannot read --keep {text!r}. Write a column, one of < <= > >= == !=, and a "
                "value, in quotes: --keep 'pz>0.3'. Repeat --keep for more conditions."
            )
        return cls(match[1].strip(), match[2], match[3].strip(" '\""))

    def holds(self, column: Column, rows: range) -> np.ndarray:
        """For each row 1 or 0, and NaN where the cell is empty."""
        values = column.read(rows)
        return np.where(np.isnan(values), np.nan, self._compare(column, rows, values))

    def _compare(self, column: Column, rows: range, values: np.ndarray) -> np.ndarray:
        compare = COMPARISONS[self.comparison]
        is_equality = compare in (operator.eq, operator.ne)
        if column.labels is not None:
            require(
                is_equality,
                f"--keep '{self}': that column holds text, so compare it with == or !=.",
            )
            wanted = tidy(self.value).casefold()
            codes = [n for text, n in column.labels.items() if tidy(text).casefold() == wanted]
            return compare(np.isin(values, codes), True)
        if is_equality and INTEGER.fullmatch(self.value):
            return compare(column.equals(self.value, rows), True)
        if (number := parse_number(self.value, None)) is None:
            raise UserError(f"--keep '{self}' must compare with a number.")
        return compare(values, number)
