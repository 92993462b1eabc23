"""Numbers and tables as text, for the terminal and the page alike."""

import math
from collections.abc import Sequence
from typing import NamedTuple


class Table(NamedTuple):
    header: list[str]
    rows: list[list[str]]


def format_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    lines = ("  ".join(map(str.ljust, row, widths)).rstrip() for row in [header, *rows])
    return "\n".join(lines)


def number(value: float | None, percent: bool = False) -> str:
    if value is None or not math.isfinite(value):
        return "diverged"
    if percent:
        return f"{100 * value:.2f}%" if value < 100 else "diverged"
    return f"{value:,.0f}" if isinstance(value, int) or abs(value) >= 999.5 else f"{value:.3g}"


def with_interval(value: float | None, ci95: Sequence[float] | None, percent: bool = False) -> str:
    if not ci95 or value is None or ci95[0] == ci95[1]:
        return number(value, percent)
    return f"{number(value, percent)} [{number(ci95[0], percent)}, {number(ci95[1], percent)}]"


def with_unit(name: str, unit: str) -> str:
    """A pure number, whose unit is blank or 1, goes by its name alone."""
    return name if unit in ("", "1") else f"{name} ({unit})"


def quantity(value: float | None, unit: str) -> str:
    return number(value) if unit in ("", "1") else f"{number(value)} {unit}"
