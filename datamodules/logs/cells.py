"""Cells of text: numbers in either decimal style, dates, and labels."""

import re
import unicodedata
from collections.abc import Callable, Iterable
from datetime import UTC, datetime
from math import nan

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .table import LARGEST_EXACT, LAST_DIGITS, Column

MOST_LABELS = 200_000
WORDS = {
    **dict.fromkeys(["", "-", "--", "na", "n/a", "#n/a", "null", "none", "nat"], nan),
    **dict.fromkeys(["nan", "-nan", "inf", "+inf", "-inf", "infinity", "-infinity"], nan),
    "true": 1.0,
    "false": 0.0,
}
PLAIN = r"[+-]?(\d+({0}\d*)?|{0}\d+)(e[+-]?\d+)?"
GROUPED = r"|[+-]?[1-9]\d{{0,2}}([{1} ']\d{{3}})+({0}\d*)?"
NUMBERS = {
    ".": re.compile((PLAIN + GROUPED).format(r"\.", ",")),
    ",": re.compile((PLAIN + GROUPED).format(",", ".")),
    None: re.compile(PLAIN.format(r"\.")),
}
"""By decimal mark. While that is not known, 1,234 is no number: it could be either."""
DATE = re.compile(r"\d{4}-\d\d-\d\d[T ]\d")
TIME_OF_DAY = re.compile(r"(\d+):(\d\d):(\d\d(?:[.,]\d+)?)")


def tidy(cell: str) -> str:
    return unicodedata.normalize("NFKC", cell).strip().replace("\N{MINUS SIGN}", "-")


def parse_number(cell: str, decimal: str | None) -> float | None:
    """NaN for a cell that says that it has no value; none for one that is no number."""
    text = tidy(cell).lower()
    if text in WORDS:
        return WORDS[text]
    if not NUMBERS[decimal].fullmatch(text):
        return None
    if decimal == ",":
        text = text.replace(".", "").replace(",", ".")
    return float(re.sub("[, ']", "", text))


def parse_date(cell: str) -> float | None:
    """Seconds, from an ISO date (UTC unless it names a zone) or from H:MM:SS."""
    text = tidy(cell)
    if match := TIME_OF_DAY.fullmatch(text):
        return 3600 * int(match[1]) + 60 * int(match[2]) + float(match[3].replace(",", "."))
    try:
        moment = datetime.fromisoformat(text) if DATE.match(text) else None
    except ValueError:
        return None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() if moment else None


def is_blank(cell: str) -> bool:
    return WORDS.get(cell.strip().lower()) is nan


def is_value(cell: str) -> bool:
    """Whether it is a number in either style, or a date."""
    if NUMBERS[None].fullmatch(cell):
        return True
    readings = (parse_number(cell, "."), parse_number(cell, ","), parse_date(cell))
    return not is_blank(cell) and any(reading is not None for reading in readings)


def decimal_marks(cells: Iterable[str]) -> dict[str, str]:
    """For each decimal mark, a cell that can be read with that mark alone."""
    proofs: dict[str, str] = {}
    for cell in cells:
        marks = [mark for mark in ".," if parse_number(cell, mark) is not None]
        if len(marks) == 1:
            proofs.setdefault(marks[0], cell)
    return proofs


def append_cells(
    column: Column, cells: pa.Array, decimal: str | None, place: Callable[[int], str]
) -> None:
    """The first cells that hold anything decide whether a column has numbers, dates or labels."""
    cells = pc.utf8_trim_whitespace(cells).fill_null("")
    is_numeric = column.labels is None and not column.is_date
    if is_numeric and (numbers := _plain_numbers(cells, decimal)) is not None:
        return append_numbers(column, numbers, cells)
    encoded = cells.dictionary_encode()
    texts, indices = encoded.dictionary.to_pylist(), encoded.indices.to_numpy()
    if is_numeric and not column.filled:
        _choose_kind(column, [texts[index] for index in indices])
    values = [_value(column, text, decimal) for text in texts]
    if None in values and not column.fault:
        bad = values.index(None)
        column.fault = _fault(
            column, texts[bad], place(column.rows + int(np.argmax(indices == bad)))
        )
    append_numbers(column, np.array(values, dtype=np.float64)[indices], cells)


def append_numbers(column: Column, numbers: np.ndarray, cells: pa.Array) -> None:
    """Append the values of `cells`, and keep the digits of large integers that float64 loses."""
    large = abs(numbers) >= LARGEST_EXACT
    if large.any() and not pa.types.is_floating(cells.type):
        texts = cells.cast(pa.string())
        whole = pc.and_(pc.match_substring_regex(texts, r"^[+-]?\d+$"), pa.array(large))
        digits = pc.if_else(whole, pc.utf8_slice_codeunits(texts, -LAST_DIGITS), "0")
        column.last_digits = column.last_digits or Column(column.file.with_suffix(".digits"))
        column.last_digits.pad(column.rows)
        column.last_digits.append(digits.cast(pa.float64()).to_numpy(zero_copy_only=False))
    column.append(numbers)


def _plain_numbers(cells: pa.Array, decimal: str | None) -> np.ndarray | None:
    """The fast way, which serves nearly every chunk."""
    if decimal == ",":
        if pc.any(pc.match_substring(cells, ".")).as_py():
            return None
        cells = pc.replace_substring(cells, ",", ".")
    try:
        numbers = pc.if_else(pc.equal(cells, ""), None, cells).cast(pa.float64())
    except pa.ArrowInvalid:
        return None
    return numbers.to_numpy(zero_copy_only=False)


def _choose_kind(column: Column, cells: list[str]) -> None:
    sample = [cell for cell in cells if not is_blank(cell)][:200]
    if 2 * sum(parse_date(cell) is not None for cell in sample) > len(sample):
        column.is_date, column.unit = True, "s"
    elif 2 * sum(map(is_value, sample)) < len(sample):
        column.labels = {}


def _value(column: Column, text: str, decimal: str | None) -> float | None:
    if column.labels is None and is_blank(text):
        return nan
    if column.labels is None:
        return parse_date(text) if column.is_date else parse_number(text, decimal)
    if len(column.labels) >= MOST_LABELS:
        return column.labels.get(text)
    return column.labels.setdefault(text, len(column.labels)) if text else nan


def _fault(column: Column, text: str, place: str) -> str:
    if column.labels is not None:
        return f"{place}: '{column.name}' has over {MOST_LABELS:,} different texts."
    fix = "Name the decimal mark with --decimal" if is_value(text) else "Mend or empty that cell"
    kind = "ISO date" if column.is_date else "number"
    return f"{place}, column '{column.name}': {text[:40]!r} is no {kind}. {fix}."
