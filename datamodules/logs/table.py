"""A log's columns, kept on disk so that memory does not grow with the size of the file."""

from dataclasses import dataclass, field
from pathlib import Path
from uuid import uuid4

import numpy as np

from ...core.errors import require
from .names import split_unit

MOST_ROWS = 50_000_000
CHUNK_CELLS = 100_000


@dataclass(eq=False)
class Column:
    """Float64 values in a scratch file. An empty cell is NaN, and text is a code."""

    file: Path
    name: str = ""
    unit: str = ""
    group: str = ""
    """The file's stem or the topic, which tells columns of one name apart."""
    rows: int = 0
    filled: int = 0
    labels: dict[str, int] | None = None
    """The code of each text, if this is a column of text."""
    is_date: bool = False
    fault: str | None = None
    """The first cell that could not be read. It matters only if the column is used."""

    @property
    def full_name(self) -> str:
        return f"{self.group}.{self.name}"

    def append(self, values: np.ndarray) -> None:
        finite = np.isfinite(values)
        with self.file.open("ab") as file:
            file.write(np.where(finite, values, np.nan).astype(np.float64, copy=False).data)
        self.rows += len(values)
        self.filled += int(finite.sum())

    def pad(self, rows: int) -> None:
        if rows > self.rows:
            self.append(np.full(rows - self.rows, np.nan))

    def read(self, rows: range | None = None) -> np.ndarray:
        rows = range(self.rows) if rows is None else rows
        return np.fromfile(self.file, count=len(rows), offset=8 * rows.start)

    def label(self, row: int) -> str:
        value = self.read(range(row, row + 1))[0]
        if np.isnan(value):
            return ""
        return f"{value:.15g}" if self.labels is None else list(self.labels)[int(value)]


@dataclass(eq=False)
class Table:
    """Columns that share their rows: a file, or a topic of a bag."""

    origin: str
    """How messages name it."""
    group: str
    scratch: Path
    columns: list[Column] = field(default_factory=list)
    breaks: list[int] = field(default_factory=list)
    """Rows at which the file's own form starts another run."""
    lines: Column | None = None
    """The line of each row, in a text file."""
    received: Column | None = None
    """When each message reached the recorder, in a bag."""
    has_names: bool = True

    @property
    def rows(self) -> int:
        return max((column.rows for column in self.columns), default=0)

    def blank_column(self) -> Column:
        return Column(self.scratch / uuid4().hex, group=self.group)

    def add(self, heading: str) -> Column:
        column = self.blank_column()
        name, column.unit = split_unit(heading)
        column.name = name or f"column_{len(self.columns) + 1}"
        self.columns.append(column)
        return column

    def place(self, row: int) -> str:
        if self.lines is None:
            return f"{self.origin}, row {row}"
        return f"{self.origin}, line {self.lines.label(row)}"

    def check_size(self) -> None:
        require(
            self.rows <= MOST_ROWS,
            f"{self.origin} has over {MOST_ROWS:,} rows. Cut it into several files.",
        )
