"""A log: the tables of one file, or of a folder that holds one run."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from ...core.errors import UserError, require, unknown
from .arrays import read_npz, read_parquet
from .bags import read_bag
from .delimited import read_delimited
from .names import key, split_unit
from .notes import Notes, some
from .options import ReadOptions
from .table import Column, Table

BAGS = (".bag", ".mcap", ".db3")
PARQUET = (".parquet", ".pq")
SUFFIXES = (".csv", ".tsv", ".txt", ".dat", ".log", ".gz", ".npz", *PARQUET, *BAGS)
PAPERS = ("readme", "license", "licence", "notes")


@dataclass(eq=False)
class Log:
    name: str
    tables: list[Table]

    @property
    def columns(self) -> list[Column]:
        return [column for table in self.tables for column in table.columns]

    def table_of(self, column: Column) -> Table:
        return next(table for table in self.tables if column in table.columns)

    def names(self) -> dict[Column, str]:
        """Each column's own name; with its file's or topic's where that alone would not do."""
        counts = Counter(column.name for column in self.columns)
        return {
            column: column.full_name if table.received or counts[column.name] > 1 else column.name
            for table in self.tables
            for column in table.columns
        }

    def find(self, wanted: str, option: str) -> Column | None:
        found = matches(self.columns, wanted)
        if len(names := [column.full_name for column in found]) > 1:
            fix = f"Write one of {some(names)}"
            raise UserError(
                f"{self.name} has {len(found)} columns that {option} {wanted} could mean. "
                f"{fix if len(set(names)) > 1 else 'Rename them with --columns'}."
            )
        return found[0] if found else None

    def need(self, wanted: str, option: str, text_too: bool = False) -> Column:
        """A column that has values, all of which could be read."""
        column = self.find(wanted, option)
        if column is None:
            for table in (table for table in self.tables if not table.has_names):
                raise UserError(
                    f"{table.origin} has no header that names its {len(table.columns)} columns, "
                    f"so {option} cannot find '{wanted}'. Name them with "
                    f"--columns {Path(table.origin).name}=a,b,..."
                )
            raise unknown("column", wanted, self.names().values(), f"{self.name} ({option})")
        check_readable(column, self.table_of(column), option, text_too)
        return column


def check_readable(column: Column, table: Table, option: str, text_too: bool = False) -> None:
    require(not column.fault, str(column.fault))
    require(column.filled, f"{table.origin}: '{column.name}' has no values. Check {option}.")
    if column.labels and not text_too:
        raise UserError(
            f"{table.origin}: '{column.name}' holds text such as {next(iter(column.labels))!r}. "
            f"{option} needs plain numbers{' or ISO dates' if option == '--time' else ''}."
        )


def matches(columns: list[Column], wanted: str) -> list[Column]:
    """By the exact name, or else in any case and spelling, or else by the end of a dotted name."""
    name = split_unit(wanted)[0]
    spelling = key(name)

    def ends(column: Column) -> list[str]:
        parts = column.full_name.split(".")
        return [key(".".join(parts[start:])) for start in range(len(parts))]

    return (
        [column for column in columns if column.name == name]
        or [column for column in columns if key(column.name) == spelling]
        or [column for column in columns if spelling in ends(column)]
    )


def is_bag(path: Path) -> bool:
    if path.is_dir():
        return (path / "metadata.yaml").is_file() and any(p.suffix in BAGS for p in path.iterdir())
    return path.suffix.lower() in BAGS


def log_files(folder: Path) -> list[Path]:
    return [
        path
        for path in sorted(folder.iterdir())
        if path.is_file() and path.suffix.lower() in SUFFIXES
        if not path.name.startswith(".") and path.stem.lower() not in PAPERS
    ]


def read_log(path: Path, name: str, scratch: Path, options: ReadOptions, notes: Notes) -> Log:
    if not path.is_dir() or is_bag(path):
        tables = _read_file(path, name, scratch, options, notes)
    else:
        tables, files = [], log_files(path)
        require(files, f"{name} holds no log file. If its folders are runs, name them: {name}/*")
        for file in files:
            tables += _read_file(file, f"{name}/{file.name}", scratch, options, notes)
        for other in sorted(set(path.iterdir()) - set(files)):
            notes.add("Passed over what is no log file", other.name)
    tables = [table for table in tables if table.rows]
    require(tables, f"{name} holds no samples. Check the recording.")
    return Log(name, tables)


def _read_file(
    path: Path, origin: str, scratch: Path, options: ReadOptions, notes: Notes
) -> list[Table]:
    table, suffix = Table(origin, split_unit(path.stem)[0], scratch), path.suffix.lower()
    if is_bag(path):
        return read_bag(path, table, notes)
    if suffix == ".npz":
        return read_npz(path, table, notes)
    if suffix in PARQUET:
        read_parquet(path, table, notes)
    else:
        read_delimited(path, table, options, notes)
    return [table]
