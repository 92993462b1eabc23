"""How a text file lays out its table: the separator, the header and the decimal mark."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache

from ...core.errors import UserError, require
from . import cells
from .names import BRACKETED, SUFFIXES, standard_unit

SEPARATORS = ("\t", ";", "|", ",", " ")
COMMENT = re.compile(r"\s*(#(?!N/A|[A-Z/0]+[!?])|%|//)")  # but not a spreadsheet's #DIV/0!
UNIT = re.compile(
    r"[(\[].*[)\]]|\w{1,3}/\w{1,3}(\^?\d)?|[-%1]|N\W?m|[kM]?(N|Pa|Hz)|V|A|rpm|[ck]m|mm"
)

LONGEST_LINE = 1 << 20

Row = list[str]

csv.field_size_limit(LONGEST_LINE)  # a wide row is one cell to any separator but its own


@dataclass(frozen=True)
class Layout:
    separator: str
    decimal: str | None
    first_line: int
    """Of the data, from 0."""
    width: int
    headings: list[str] | None


def split_lines(lines: Iterable[str], separator: str) -> Iterator[Row]:
    if separator == " ":
        lines = (line.strip().replace("\t", " ") for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def split_line(line: str, separator: str) -> Row:
    return next(split_lines([line], separator))


def trimmed(row: Row) -> Row:
    return row[: max((place + 1 for place, cell in enumerate(row) if cell.strip()), default=0)]


def find_layout(
    lines: list[str], origin: str, separator: str | None, decimal: str | None
) -> Layout:
    """From the first lines of a file."""
    require("".join(lines).strip(), f"{origin} is empty. Check the recording.")
    body = {n: line for n, line in enumerate(lines) if line.strip() and not COMMENT.match(line)}
    separator = separator or _find_separator(list(body.values())[-20:])
    data = _data_rows({number: split_line(line, separator) for number, line in body.items()})
    require(
        data,
        f"{origin} has no rows of numbers in its first {len(lines)} lines. "
        "Check the file, or name its separator with --separator.",
    )
    first = min(data)
    used = max(len(trimmed(row)) for row in data.values())
    headings = _find_headings(lines[:first], separator, used, len(data[first]))
    width = len(headings) if headings else used
    return Layout(separator, decimal or _find_decimal(data, origin), first, width, headings)


_is_value = lru_cache(maxsize=4096)(cells.is_value)


def _find_separator(lines: list[str]) -> str:
    """The one that leaves the fewest digits outside numbers."""

    def stray_digits(rows: list[Row]) -> int:
        texts = (cell for row in rows for cell in row if not _is_value(cell))
        return sum(map(str.isdigit, "".join(texts)))

    splits = {mark: [split_line(line, mark) for line in lines] for mark in SEPARATORS}
    dividing = [m for m, rows in splits.items() if 2 * sum(len(r) > 1 for r in rows) > len(rows)]
    return min(dividing, key=lambda mark: stray_digits(splits[mark]), default=",")


def _data_rows(rows: dict[int, Row]) -> dict[int, Row]:
    """The rows of the usual length that have more values than words in the columns of values."""
    with_values = {n: row for n, row in rows.items() if any(map(_is_value, row))}
    if not with_values:
        return {}
    late = list(with_values.values())[-20:]
    length = Counter(map(len, late)).most_common(1)[0][0]

    def balance(some_cells: Iterable[str]) -> int:
        return sum(1 if _is_value(cell) else -1 for cell in some_cells if not cells.is_blank(cell))

    late = [row for row in late if len(row) == length]
    numeric = [place for place in range(length) if balance(row[place] for row in late) >= 0]
    return {
        number: row
        for number, row in with_values.items()
        if len(row) == length and balance(row[place] for place in numeric) > 0
    }


def _find_headings(above: list[str], separator: str, used: int, length: int) -> list[str] | None:
    """The last line that has a name for each column, with the line of units below it, if any."""

    def fits(row: Row) -> bool:
        named = [cell for cell in row if cell.strip()]
        return len(row) >= used and len(trimmed(row)) <= length and not all(map(_is_value, named))

    rows = []
    for written in above:
        line = re.sub(r"^\s*(#+|%|//) *", "", written)
        # numpy.savetxt writes whatever header it is given, with any separator.
        marks = (separator, *SEPARATORS) if line != written else (separator,)
        rows += [row for mark in marks if fits(row := _split_header(line, mark))][:1]
    if not rows:
        return None
    units = rows.pop() if len(rows) > 1 and _are_units(rows[-1]) else []
    names = rows[-1][: max(used, len(trimmed(rows[-1])))]
    units = [unit.strip("()[] -") for unit in units] + [""] * len(names)
    return [
        f"{name} ({unit})" if unit and not BRACKETED.fullmatch(name) else name
        for name, unit in zip(names, units, strict=False)
    ]


def _split_header(line: str, separator: str) -> Row:
    return split_line(
        re.sub(r"(?<! ) +(?=[(\[])", "", line) if separator == " " else line, separator
    )


def _are_units(row: Row) -> bool:
    texts = [cell.strip() for cell in row if cell.strip()]
    known = [UNIT.fullmatch(text) or standard_unit(text) in SUFFIXES for text in texts]
    return 2 * sum(map(bool, known)) >= len(texts)


def _find_decimal(data: dict[int, Row], origin: str) -> str | None:
    lines = {cell: number + 1 for number, row in reversed(data.items()) for cell in row}
    proofs = cells.decimal_marks(lines)
    if len(proofs) == 1:
        return next(iter(proofs))
    for cell in (cell for cell in reversed(lines) if "," in cell and _is_value(cell)):
        raise UserError(
            f"{origin}, line {lines[cell]}: it is not clear whether the comma in {cell!r} is a "
            "decimal mark. Say so with --decimal , or else give --decimal ."
        )
    return None
