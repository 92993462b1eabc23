"""The channels that all logs share, and their units."""

from collections.abc import Sequence

from ...core.errors import require, unknown
from ..store import RESERVED
from .choice import matches
from .names import key
from .notes import Notes
from .roles import Roles
from .runs import Run, Source
from .table import LARGEST_VALUE, Column


def share_channels(
    runs: Sequence[Run], roles: Roles, drop: Sequence[str], notes: Notes
) -> dict[str, str]:
    """Add the columns without a role to each source, and give the unit of each common channel."""
    sources = list({id(run.source): run.source for run in runs}.values())
    for wanted in drop:
        if "*" not in wanted and not any(matches(s.log.columns, wanted) for s in sources):
            raise unknown("column", wanted, sources[0].log.names().values(), "--drop")
    spellings: dict[str, str] = {}
    for source in sources:
        for name, column in _spare_columns(source, notes).items():
            spelled = spellings.setdefault(key(name), name)  # as the first log has it
            name = name if spelled in source.channels else spelled
            while name in source.channels or name in RESERVED:
                name += "_logged"
            source.channels[name] = column
    units = {}
    for name in dict.fromkeys(name for source in sources for name in source.channels):
        logged = {s.channels[name].unit: s.log.name for s in sources if name in s.channels}
        stated = [f"{unit} in {log}" for unit, log in logged.items() if unit]
        if name in roles.angles:
            units[name] = "rad"
        elif len({unit.casefold() for unit in logged if unit}) > 1:
            require(
                name not in roles.sources,
                f"'{name}' is in {' and in '.join(stated)}. Convert the logs to one unit.",
            )
            notes.add("Dropped columns whose unit differs between logs", name)
        elif name in roles.sources or all(_has_values(run, name) for run in runs):
            units[name] = next(filter(None, logged), "")
        else:
            notes.add("Dropped columns that some runs lack", name)
    return units


def _spare_columns(source: Source, notes: Notes) -> dict[str, Column]:
    log = source.log
    spare: dict[str, Column] = {}
    used = {*source.channels.values(), *(clock.column for clock in source.clocks.values())}
    for column, name in log.names().items():
        if column in used or column.dropped:
            continue
        if column.labels is not None or column.is_date:
            notes.add("Dropped columns of text or dates", name)
        elif not column.filled:
            notes.add("Dropped empty columns", name)
        elif column.largest > LARGEST_VALUE:
            notes.add("Dropped columns with values that are no measurement", name)
        else:
            notes.add("Took bad cells as empty. The first", str(column.fault), bool(column.fault))
            spare[name if name not in spare else f"{name}_{len(spare)}"] = column
    return spare


def _has_values(run: Run, name: str) -> bool:
    column = run.source.channels.get(name)
    return column is not None and (column.filled == column.rows or len(run.signal(column)) > 0)
