"""A log's columns, kept on disk so that memory does not grow with the size of the file."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from uuid import uuid4

import numpy as np

from ...core.errors import UserError, require
from .names import split_unit

MOST_ROWS = 50_000_000
MOST_COLUMNS = 20_000
LONGEST_NAME = 1000
WIDEST_LIST = 256
"""Longer lists are images or scans, not signals."""
DEEPEST_NESTING = 32
CHUNK_CELLS = 100_000
LARGEST_EXACT = 2.0**53
"""From here on, float64 merges neighbouring integers."""
LAST_DIGITS = 15
LARGEST_VALUE = 1e30
"""Beyond it, a cell stands for "none", as the largest float32 does in many drivers."""


@dataclass(eq=False)
class Column:
    """Float64 values in a scratch file. An empty cell is NaN, and text is a code."""

    file: Path
    name: str = ""
    unit: str = ""
    group: str = ""
    """The file's stem or the topic, which tells columns of one name apart."""
    table: "Table | None" = field(default=None, repr=False)
    heading: str = ""
    """As the file has it."""
    aliases: list[str] = field(default_factory=list)
    """Its other names, such as those of the file's columns that it was made from."""
    rows: int = 0
    filled: int = 0
    largest: float = 0.0
    """Of the values' sizes."""
    labels: dict[str, int] | None = None
    """The code of each text, if this is a column of text."""
    is_date: bool = False
    last_digits: "Column | None" = None
    """Of the integers that are too large for float64."""
    fault: str | None = None
    """Why a cell could not be read. It matters only if the column is used."""
    dropped: bool = False
    """Whether it is left out of the dataset, unless it has a role."""
    skipped: bool = False
    """Whether its values are thrown away as they are read."""

    @property
    def full_name(self) -> str:
        return f"{self.group}.{self.name}"

    def append(self, values: np.ndarray) -> None:
        self.rows += len(values)
        if not self.skipped:
            finite = np.isfinite(values)
            with self.file.open("ab") as file:
                file.write(np.where(finite, values, np.nan).astype(np.float64, copy=False).data)
            self.filled += int(finite.sum())
            self.largest = float(np.max(abs(values), where=finite, initial=self.largest))

    def rewrite(self, values: np.ndarray) -> None:
        """Replace all values."""
        self.file.unlink()
        self.rows = self.filled = 0
        self.append(values)

    def pad(self, rows: int) -> None:
        """Append empty cells up to this length."""
        if self.skipped:
            self.rows = max(rows, self.rows)
        elif rows > self.rows:
            self.append(np.full(rows - self.rows, np.nan))

    def skip(self) -> None:
        """Delete the values, and keep none that follow."""
        self.file.unlink(missing_ok=True)
        if self.last_digits:
            self.last_digits.skip()
        self.skipped, self.dropped, self.filled = True, True, 0

    def read(self, rows: range | None = None) -> np.ndarray:
        """The values of these rows, or of all."""
        rows = range(self.rows) if rows is None else rows
        if self.skipped:
            return np.full(len(rows), np.nan)
        return np.fromfile(self.file, count=len(rows), offset=8 * rows.start)

    def identities(self) -> np.ndarray:
        """Numbers that are equal only where the cells are, also for ids of 64 bits."""
        values = self.read()
        if self.last_digits is None:
            return values
        codes = np.unique(values + 1j * self._last_digits(), return_inverse=True)[1]
        return np.where(np.isnan(values), np.nan, codes)

    def equals(self, text: str, rows: range) -> np.ndarray:
        """Whether each row holds the integer that `text` spells, to its last digit."""
        same = self.read(rows) == float(text)
        if self.last_digits and abs(float(text)) >= LARGEST_EXACT:
            same &= self._last_digits(rows) == int(text[-LAST_DIGITS:])
        return same

    def _last_digits(self, rows: range | None = None) -> np.ndarray:
        assert self.last_digits
        self.last_digits.pad(self.rows)
        return np.nan_to_num(self.last_digits.read(rows))

    def label(self, row: int) -> str:
        """One cell as text."""
        value = self.read(range(row, row + 1))[0]
        if np.isnan(value):
            return ""
        return f"{value:.15g}" if self.labels is None else list(self.labels)[int(value)]


@dataclass(eq=False)
class Table:
    """Columns that share their rows: a file, or a topic of a bag or ULog."""

    origin: str
    """How messages name it."""
    group: str
    scratch: Path
    skip_unwanted: Callable[["Table"], None] | None = None
    """Called once the first rows show what each column holds."""
    columns: list[Column] = field(default_factory=list)
    breaks: list[int] = field(default_factory=list)
    """Rows at which the file's own form starts another run."""
    lines: Column | None = None
    """The line of each row, in a text file."""
    received: Column | None = None
    """The time of each message of a topic, in s, on the clock that all topics share."""
    has_names: bool = True
    fault: str | None = None
    """Why it could not be read. It matters only if one of its columns is asked for."""

    @property
    def rows(self) -> int:
        return self.columns[0].rows if self.columns else 0

    def sibling(self, **changes: object) -> "Table":
        """An empty table of the same file."""
        return replace(self, **{"columns": [], "breaks": list(self.breaks), **changes})  # type: ignore[arg-type]

    def topic(self, name: str, clock: str) -> tuple["Table", Column]:
        """An empty table for one topic of this file, and its column `received`, headed `clock`."""
        table = self.sibling(origin=f"{self.origin} ({name})", group=split_unit(name)[0])
        table.received = table.add(clock)
        return table, table.received

    def blank_column(self) -> Column:
        return Column(self.scratch / uuid4().hex, group=self.group, table=self)

    def add(self, heading: str) -> Column:
        """A new column, with the name and unit that the heading gives."""
        self.check_size(columns=len(self.columns) + 1)
        if len(heading) > LONGEST_NAME:
            raise UserError(
                f"{self.origin} has a column name of over {LONGEST_NAME:,} characters, "
                f"{heading[:30]!r}... Shorten it."
            )
        column = self.blank_column()
        name, column.unit = split_unit(heading)
        column.name, column.heading = name or f"column_{len(self.columns) + 1}", heading.strip()
        self.columns.append(column)
        return column

    def adopt(self, columns: list[Column]) -> None:
        """Take over columns of another table."""
        self.columns += columns
        for column in columns:
            column.table = self

    def end_chunk(self, rows: int) -> None:
        """Bring all columns to this length, after a reader has appended to those that it found."""
        self.check_size(rows=rows)
        for column in self.columns:
            column.pad(rows)
        if self.skip_unwanted:
            self.skip_unwanted(self)
            self.skip_unwanted = None

    def place(self, row: int) -> str:
        """A row, as messages name it."""
        if self.lines is None:
            return f"{self.origin}, row {row}"
        return f"{self.origin}, line {self.lines.label(row)}"

    def check_size(self, rows: int = 0, columns: int = 0) -> None:
        require(
            rows <= MOST_ROWS,
            f"{self.origin} has over {MOST_ROWS:,} rows. Cut it into several files.",
        )
        require(
            columns <= MOST_COLUMNS,
            f"{self.origin} has over {MOST_COLUMNS:,} columns. Keep the signals that matter, "
            "with one sample to a row.",
        )
