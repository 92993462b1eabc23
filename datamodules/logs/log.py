"""A log: the tables of one file, or of a folder that holds one run."""

import shlex
import shutil
from collections import Counter
from dataclasses import dataclass, field, replace
from itertools import tee
from pathlib import Path
from tempfile import mkdtemp

from ...core.errors import UserError, require, require_extra, unknown
from .arrays import read_npz, read_parquet
from .choice import Choice, endings, matches
from .delimited import read_delimited
from .formats import GIVE_A_LOG, PARQUET, has_suffix, is_bag, is_json_lines, is_log_file, log_files
from .joints import sort_by_name
from .json_lines import read_json_lines
from .matlab import read_matlab
from .names import key, split_unit
from .notes import Notes, some
from .options import ReadOptions
from .table import Column, Table
from .text import open_lines
from .times import join_split_times

MOST_LISTED = 40
DEEPEST_FOLDER = 4


@dataclass(eq=False)
class Log:
    name: str
    tables: list[Table]
    scratch: Path
    choice: Choice = field(default_factory=Choice)
    unreadable: list[Table] = field(default_factory=list)
    """Files and topics that were left out, each with its `fault`."""

    @property
    def columns(self) -> list[Column]:
        return [column for table in self.tables for column in table.columns]

    def table_of(self, column: Column) -> Table:
        assert column.table
        return column.table

    def may_need(self, table: Table) -> bool:
        return any(map(self.choice.may_need, table.columns))

    def leave_out(self, table: Table, fault: str, notes: Notes) -> None:
        """Go on without a table. Asking for one of its columns then raises its fault."""
        table.fault = fault
        self.tables.remove(table)
        self.unreadable.append(table)
        notes.add("Left out", fault.rstrip("."))

    def discard(self) -> None:
        """Delete the values of all columns."""
        shutil.rmtree(self.scratch, ignore_errors=True)

    def names(self) -> dict[Column, str]:
        """Each column's own name; with its file's or topic's where that alone would not do."""
        counts = Counter(column.name for column in self.columns)
        return {
            column: column.full_name if table.received or counts[column.name] > 1 else column.name
            for table in self.tables
            for column in table.columns
        }

    def find(self, wanted: str, option: str) -> Column | None:
        """The column that a name means, if there is one. Several are an error."""
        found = matches(self.columns, wanted)
        if len(found) > 1:
            raise UserError(
                f"{self.name} has {len(found)} columns that {option} {wanted} could mean. "
                f"{_how_to_choose(found)}."
            )
        return found[0] if found else None

    def need(self, wanted: str, option: str, text_too: bool = False) -> Column:
        """A column that has values, all of which could be read."""
        column = self.find(wanted, option)
        if column is None:
            raise self._missing(wanted, option)
        check_readable(column, self.table_of(column), option, text_too)
        return column

    def _missing(self, wanted: str, option: str) -> UserError:
        spelling, names = key(split_unit(wanted)[0]), self.names()
        for table in self.unreadable:
            if f"{spelling}_".startswith(f"{key(table.group)}_") or matches(table.columns, wanted):
                return UserError(table.fault)
        for table in (table for table in self.tables if not table.has_names):
            return UserError(
                f"{table.origin} has no header that names its {len(table.columns)} columns, "
                f"so {option} cannot find '{wanted}'. Name them with "
                f"--columns {shlex.quote(Path(table.origin).name)}=a,b,..."
            )
        if fields := [name for column, name in names.items() if _is_within(column, spelling)]:
            return UserError(
                f"{option} {wanted} names no single column of {self.name}. "
                f"Choose from its fields: {some(fields, MOST_LISTED)}."
            )
        message = str(unknown("column", wanted, names.values(), f"{self.name} ({option})"))
        if len(names) > MOST_LISTED:
            message = message.partition(" Choose from:")[0] + " nrd inspect lists the columns."
        # The column may be in what could not be read.
        return UserError("\n".join([message, *(str(t.fault) for t in self.unreadable[:4])]))


def _how_to_choose(found: list[Column]) -> str:
    for names in ([c.full_name for c in found], [shlex.quote(c.heading) for c in found]):
        if len(set(names)) == len(found):
            return f"Write one of {some(names)}"
    if len({column.table for column in found}) > 1:
        return "If each file is a run, name the files instead of their folder"
    return "Rename them with --columns"


def _is_within(column: Column, spelling: str) -> bool:
    """Whether it is a field of the topic, file or struct of this name."""
    parents = (name.split(".")[:-1] for name in endings(column))
    return any(key(".".join(p[: n + 1])) == spelling for p in parents for n in range(len(p)))


def check_readable(column: Column, table: Table, option: str, text_too: bool = False) -> None:
    require(not column.fault, str(column.fault))
    require(column.filled, f"{table.origin}: '{column.name}' has no values. Check {option}.")
    if column.labels and not text_too:
        raise UserError(
            f"{table.origin}: '{column.name}' holds text such as {next(iter(column.labels))!r}. "
            f"{option} needs plain numbers{' or ISO dates' if option == '--time' else ''}."
        )


def read_log(
    path: Path,
    name: str,
    scratch: Path,
    options: ReadOptions,
    notes: Notes,
    choice: Choice | None = None,
) -> Log:
    """Unpack a file, a bag or a folder into tables under `scratch`. Messages call it `name`."""
    log = Log(name, [], Path(mkdtemp(dir=scratch)), choice or Choice())
    kept = replace(log.choice, needed=[*log.choice.needed, *options.time])
    is_folder = path.is_dir() and not is_bag(path)
    for file in _files_of_run(path, notes) if is_folder else [path]:
        origin = f"{name}/{file.name}" if is_folder else name
        blank = Table(origin, split_unit(file.stem)[0], log.scratch, kept.skip_early)
        try:
            log.tables += _read_file(file, blank, options, notes)
        except UserError as error:
            log.tables.append(blank)
            blank.fault = str(error)
    for table in list(log.tables):
        if table.fault:
            log.leave_out(table, table.fault, notes)
        elif not table.rows:
            log.tables.remove(table)
        else:
            join_split_times(table)
            sort_by_name(table, log.choice.joint_orders)
    faults = "\n".join(str(table.fault) for table in log.unreadable[:4])
    require(log.tables, faults or f"{name} holds no samples. Check the recording.")
    kept.apply(log.columns)
    return log


def _files_of_run(folder: Path, notes: Notes) -> list[Path]:
    files = log_files(folder)
    if not files:
        raise UserError(f"{folder} holds no log file. {_where_logs_are(folder)}")
    for other in sorted(set(folder.iterdir()) - set(files)):
        notes.add("Passed over what is no log file", other.name)
    return files


def _where_logs_are(folder: Path) -> str:
    for depth in range(1, DEEPEST_FOLDER + 1):
        for file in filter(is_log_file, folder.glob("*/" * depth + "*")):
            runs = shlex.quote(str(folder)) + "/*" * depth
            if is_bag(file.parent):
                return f"Name the bags below it: {runs}/"
            return f"Name the runs below it, as folders ({runs}/) or files ({runs}/*{file.suffix})."
    return GIVE_A_LOG


def _read_file(path: Path, blank: Table, options: ReadOptions, notes: Notes) -> list[Table]:
    if is_bag(path):
        require_extra("rosbags", f"The ROS bag {blank.origin}", "rosbags")
        from .bags import read_bag

        return read_bag(path, blank, options, notes)
    if has_suffix(path, (".ulg",)):
        require_extra("ulog", f"The ULog {blank.origin}", "pyulog")
        from .ulog import read_ulog

        return read_ulog(path, blank, notes)
    if has_suffix(path, (".npz",)):
        return read_npz(path, blank, notes)
    if has_suffix(path, (".mat",)):
        return read_matlab(path, blank, notes)
    if has_suffix(path, PARQUET):
        read_parquet(path, blank, notes)
    else:
        _read_text(path, blank, options, notes)
    return [blank]


def _read_text(path: Path, table: Table, options: ReadOptions, notes: Notes) -> None:
    with open_lines(path, table) as file:
        lines, ahead = tee(file)
        first = next(filter(str.strip, ahead), "")
        del ahead  # or it would keep every line in memory
        if is_json_lines(path, first):
            read_json_lines(lines, table, notes)
        else:
            read_delimited(lines, path, table, options, notes)
