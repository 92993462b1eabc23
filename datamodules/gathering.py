"""Joins episode stores and logs into the small dataset that a model is adapted to."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from ..core.errors import UserError, check_known, require
from .abstraction import Abstraction
from .datamodule import check_joins
from .logs.choice import Choice
from .logs.importer import Importer
from .logs.log import read_log
from .logs.notes import Notes
from .logs.options import EpisodeOptions, ReadOptions, RoleOptions
from .logs.selection import select
from .logs.signals import FEWEST_ROWS
from .logs.splits import SHARE
from .store import SPLITS, Episode, EpisodeStore


def store_named(name: str) -> EpisodeStore | None:
    """That in a folder or in a run. Anything else is taken for a log."""
    folders = Path(name).expanduser(), Path(name).expanduser() / "data"
    return next((EpisodeStore.open(f) for f in folders if EpisodeStore.exists(f)), None)


def imported(
    logs: Sequence[str], roles: Abstraction, rate: float, feedthrough: bool, scratch: Path
) -> EpisodeStore:
    """Logs as a store at that rate, with those of the abstraction's channels that they have."""
    reading, first = ReadOptions(rate=rate), select({"train": logs})[0]
    (aside := scratch / "first").mkdir()
    log = read_log(first.path, first.name, aside, reading, Notes(), Choice(roles.recorded, []))
    pose = roles.recovered_channels
    pose = pose if len(pose) == 3 and pose[2] in roles.angles else []
    needed = [*roles.recovered.needs, *roles.recovered.channels] if roles.recovered else []
    for name in (name for name in needed if not log.find(name, "adapt")):
        raise UserError(
            f"{first.name} has no '{name}'. Name its column so or, if `nrd import` added that "
            "channel, import this log the same way and adapt to that run."
        )
    state = [n for n in roles.readings if n not in pose and (n in needed or log.find(n, "adapt"))]
    require(state, f"{first.name} has none of {', '.join(roles.state)}. Name its columns so.")
    angles = [name for name in roles.angles if name in state]
    asked, notes = RoleOptions(state, roles.action, pose, angles), Notes()
    store, _ = Importer(
        asked, reading, EpisodeOptions(feedthrough=feedthrough), scratch, notes
    ).write(logs, scratch / "logs")
    store.source.notes = notes.lines()
    return store


def within(roles: Abstraction, store: EpisodeStore) -> Abstraction:
    """The abstraction without the state and the context that the store cannot give."""
    maps = store.read_maps(store.select()[0])
    looked_up = {name: rule for name, rule in roles.looked_up.items() if rule.map in maps}
    needed = roles.recovered.needs if roles.recovered else []
    known = {*store.channels, *looked_up, *needed}
    require(known & set(roles.state), f"{store.folder} has none of {', '.join(roles.state)}.")
    lists = {
        role: [name for name in getattr(roles, role) if name in known]
        for role in ("state", "context", "angles", "outputs")
    }
    kept = replace(roles, **lists, looked_up=looked_up)  # type: ignore[arg-type]
    if mirror := roles.mirror:  # a name with no * must be recorded
        negate = [name for name in mirror.negate if "*" in name or name in known]
        swap = [pair for pair in mirror.swap if "*" in pair[0] or known.issuperset(pair)]
        kept = replace(kept, mirror=replace(mirror, negate=negate, swap=swap))
    return kept


def gather(stores: Sequence[EpisodeStore], roles: Abstraction, folder: Path) -> EpisodeStore:
    """One store of all their episodes, with the channels that they share.

    The episodes keep their splits if there are all three. Otherwise the end is held out.
    """
    first = stores[0]
    check_known("channel", roles.recorded, first.channels, str(first.folder))
    roles.check(first.channels)
    for other in stores[1:]:
        check_joins(other, first, roles, str(other.folder))
    channels = {n: u for n, u in first.channels.items() if all(n in s.channels for s in stores)}
    source = first.source.model_copy(update={"excerpt_of": None, "doubles": []})
    gathered = EpisodeStore(folder, first.rate, channels, source)
    for number, (store, entry, rows) in enumerate(_pieces(stores, roles)):
        columns = {name: values[rows] for name, values in store.read(entry, [*channels]).items()}
        gathered.add(replace(entry, id=f"{number:05d}"), columns, False, store.read_maps(entry))
    gathered.save_index()
    return gathered


def _pieces(
    stores: Sequence[EpisodeStore], roles: Abstraction
) -> Iterator[tuple[EpisodeStore, Episode, slice]]:
    distinct: dict[bytes, tuple[EpisodeStore, Episode]] = {}  # a copy could land in another split
    for store, entry in ((s, entry) for s in stores for entry in s.select() if entry.rows > 1):
        distinct.setdefault(store.read_array(entry, roles.recorded).tobytes(), (store, entry))
    found = list(distinct.values())
    if {entry.split for _, entry in found} >= set(SPLITS):
        yield from ((store, entry, slice(None)) for store, entry in found)
        return
    total, start = sum(entry.rows for _, entry in found), 0
    require(
        SHARE * total >= 2 * FEWEST_ROWS,
        f"{stores[0].folder} has {total} rows, too few to hold some out. Record more.",
    )
    cuts = [0, round((1 - 2 * SHARE) * total), round((1 - SHARE) * total), total]
    for store, entry in found:
        for split, first, stop in zip(SPLITS, cuts, cuts[1:], strict=False):
            rows = range(entry.rows)[max(first - start, 0) : max(stop - start, 0)]
            if len(rows) > 1:
                yield store, replace(entry, split=split), slice(rows.start, rows.stop)
        start += entry.rows
