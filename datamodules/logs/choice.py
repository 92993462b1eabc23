"""Which columns a name means, and which columns of a log are wanted."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cached_property

from .joints import named_lists
from .names import INSTANCE_WORDS, SECONDS, TIME_WORDS, key, split_unit, standard_unit, words
from .table import Column, Table

STRUCTURE_WORDS = {"t", "ts", "clock", "episode", "run", "trial", "trajectory", "split", "family"}
PART = re.compile(r"_?(e?\d+|[xyzw])$")
"""What the name of a list's item or of a quaternion's part adds."""


def endings(column: Column) -> list[str]:
    """Its dotted names with the file or topic, and each shorter end of them."""
    names = (f"{column.group}.{name}".split(".") for name in [column.name, *column.aliases])
    return [".".join(parts[start:]) for parts in names for start in range(len(parts))]


def matches(columns: Sequence[Column], wanted: str) -> list[Column]:
    """The columns that a name means. A whole name wins over an end, and then the exact spelling."""
    name = split_unit(wanted)[0]
    spelling = key(name)
    tests: list[Callable[[Column], bool]] = [
        lambda column: column.name == name,
        lambda column: column.full_name == name,
        lambda column: key(column.name) == spelling,
        lambda column: key(column.full_name) == spelling,
        lambda column: name in endings(column),
        lambda column: spelling in map(key, endings(column)),
    ]
    found = next(filter(None, (list(filter(test, columns)) for test in tests)), [])
    if wanted != name:  # `v (m/s)` beside `v (km/h)`
        return [column for column in found if column.heading == wanted] or found
    return found


@dataclass(frozen=True)
class Choice:
    """What one import wants of its logs. Use the same object for all of them."""

    needed: Sequence[str] = ()
    """The columns that options name, as typed. If there are none, any column may be needed."""
    drop: Sequence[str] = ()
    """Names, or patterns with `*`, of the columns to leave out unless they have a role."""
    joint_orders: dict[str, list[str]] = field(default_factory=dict)
    """Filled while reading, so that `position0` is the same joint in every log."""

    @cached_property
    def _keys(self) -> set[str]:
        names = (name for text in self.needed for name in re.split(r"[,=:]", text))
        return {key(split_unit(name)[0]) for name in names}

    def may_need(self, column: Column) -> bool:
        keys = list(map(key, endings(column)))
        return not self.needed or bool(self._keys & {*keys, *(PART.sub("", k) for k in keys)})

    @staticmethod
    def matches_drop(text: str, columns: Sequence[Column]) -> list[Column]:
        """The columns that one `--drop` names."""
        if "*" not in text:
            return matches(columns, text)
        pattern = text.replace("/", ".").lstrip(".").casefold()
        return [c for c in columns if any(fnmatchcase(e.casefold(), pattern) for e in endings(c))]

    def skip_early(self, table: Table) -> None:
        """Stop unpacking the columns that are surely dropped, after a table's first rows."""
        if named_lists(table):  # its columns do not have their final names yet
            return
        for text in self.drop:
            found = self.matches_drop(text, table.columns)
            # The end of a name may give way to a whole name in another table.
            self._skip(c for c in found if "*" in text or key(text) == key(c.name))

    def apply(self, columns: Sequence[Column]) -> None:
        """Mark the dropped columns of a whole log, and delete the values that nothing needs."""
        for text in self.drop:
            found = self.matches_drop(text, columns)
            for column in found:
                column.dropped = True
            self._skip(found)

    def _skip(self, columns: Iterable[Column]) -> None:
        for column in columns:
            if not (self.needed and self.may_need(column)) and not _gives_structure(column):
                column.skip()


def _gives_structure(column: Column) -> bool:
    """Whether it may hold the time, or tell runs or sensors apart."""
    *first, last = words(column.name) or [""]
    return bool(
        column.is_date
        or {*first, last} & (TIME_WORDS | STRUCTURE_WORDS)
        or last in INSTANCE_WORDS | {"received"}
        or standard_unit(last) in SECONDS
    )
