"""The graph of results. Order, staleness, reuse and "run that first" all follow from it."""

import shutil
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, field
from pathlib import Path

from .code import CODE, Bundle, frozen, named_files
from .console import notice
from .errors import UserError, require
from .files import PARTIAL_SUFFIX, UNKNOWN, Config, as_config, digest
from .runs import STAMP, SUPERSEDED, command_for, command_line, supersede
from .stamps import Stamp, differences
from .trust import require_trust

REPORTS = ("report.json", "report.html")
NAMED_CHANGES = 3


def nothing(folder: Path) -> str | None:
    return None


@dataclass(frozen=True, eq=False)
class Result:
    """The declaration of one folder of a run."""

    name: str
    """Its path in the run."""
    make: Callable[["Job"], None] | None
    """Fills the folder, going on from what is there. None for an input, which has no stamp."""
    settings: Config = field(default_factory=dict)
    """Plain values or dataclasses. With `needs`, they are all that decides the result."""
    needs: Mapping[str, "Result"] = field(default_factory=dict)
    """The results that it builds on, each under the name that `make` knows it by."""
    uses: Mapping[str, "Result"] = field(default_factory=dict)
    """Further results that it reads. They are not stamped, since they follow from `needs`."""
    files: Sequence[str] = ()
    """What a finished folder must hold."""
    command: str | None = None
    """The command that makes it. If there is none, any command does when it needs it."""
    extent: Config = field(default_factory=dict)
    """How much to make. It is not stamped, so a result can grow."""
    lacks: Callable[[Path], str | None] = nothing
    """What a finished folder lacks of the `extent`."""
    outdated: Callable[[Path], str | None] = nothing
    """What has changed for a folder whose stamp still matches."""
    identify: Callable[[Path], list[str]] | None = None
    """A folder's checksum, then any others that it may stand for. By default, of `files[0]`."""
    source: Path | None = None
    """The folder of an input that lies outside the run."""
    if_absent: str = "there is none yet"
    is_reported: bool = True
    disposable: bool = False
    """Whether it is quickly made again, so that a stale one is not worth keeping."""


@dataclass(frozen=True)
class Job:
    """What `make` is given."""

    folder: Path
    settings: Config
    extent: Config
    inputs: dict[str, Path]
    """The folder of each of the `needs` and `uses`."""
    graph: "Graph"
    """For a need that only the work itself reveals."""


class Graph:
    """The results in one run folder.

    Args:
        folder: The run.
        source: The run that it started from. What is current there is copied.
        peers: Gives further runs to copy from, given the places that are known.
    """

    def __init__(
        self,
        folder: Path,
        source: Path | None = None,
        peers: Callable[[list[Path]], Iterable[Path]] = lambda _: (),
    ) -> None:
        self.folder, self.source, self.peers = folder, source, peers
        self._located: dict[Result, Path | None] = {}
        self._checksums: dict[Result, list[str]] = {}

    def own_places(self) -> list[Path]:
        """The run, its source, and what it has set aside."""
        aside = sorted((self.folder / SUPERSEDED).glob("*"), reverse=True)
        return [self.folder, *filter(None, [self.source]), *aside]

    def places(self) -> list[Path]:
        """The folders that may hold a result, in the order in which they are searched."""
        return [*(places := self.own_places()), *self.peers(places)]

    def locate(self, result: Result) -> Path | None:
        """The folder, finished or not, that was made from the result's settings and needs."""
        if result not in self._located:
            self._located[result] = next(self._matching(result), None)
        return self._located[result]

    def finished(self, result: Result) -> Path | None:
        """Like `locate`, but only once the result has been made to its end."""
        folder = self.locate(result)
        stamp = Stamp.read(folder) if folder and result.make else None
        return None if stamp and not stamp.complete else folder

    def staleness(self, result: Result) -> str | None:
        """Why the run's own folder of that name is not current, if there is one."""
        folder = self.folder / result.name
        return self._why_stale(result, folder) if result.make and Stamp.read(folder) else None

    def reason(self, result: Result) -> str | None:
        """Why the result has to be made; none if it is current."""
        if folder := self.finished(result):
            return result.lacks(folder)
        if self.locate(result):
            return "it was interrupted"
        return self.staleness(result) or result.if_absent

    def plan(self, targets: Iterable[Result]) -> dict[Result, str]:
        """What building the targets may have to make, in order, each with its reason."""
        planned: dict[Result, str] = {}

        def visit(result: Result) -> None:
            if result in planned:
                return
            if reason := self.reason(result):
                for need in [*result.needs.values(), *result.uses.values()]:
                    visit(need)
                planned[result] = reason
            elif changing := [
                n.name for n in result.needs.values() if n.name in {r.name for r in planned}
            ]:
                planned[result] = f"if {changing[0]} changes"

        for target in targets:
            visit(target)
        return planned

    def check(
        self, targets: Sequence[Result], command: str, kept: Iterable[Result] = (), hint: str = ""
    ) -> None:
        """Refuse a command that needs, or would outdate, a result that it cannot make.

        `kept` are further results that it reads, if they are there.
        """
        planned, names = self.plan(targets), {target.name for target in targets}
        for result in [*planned, *kept]:
            if result.name in names or (result.make and not result.command):
                continue
            if (changes := self.staleness(result)) and not self.locate(result):
                raise UserError(
                    f"`nrd {command}` needs the {result.name} of {self.folder}, which these "
                    f"settings would outdate ({changes}). Use `nrd run` to make it again.{hint}"
                )
            if result in planned:
                raise self._absent(result, planned[result])
        for result in planned:
            folder = self.folder / result.name
            require(
                not result.make or Stamp.read(folder) or _is_free(folder),
                f"{folder} is in the way, and nrd did not make it from this study. "
                "Move it, or choose another --out.",
            )

    def require(self, results: Iterable[Result]) -> None:
        """Refuse, with the command that makes it, any of the results that is not current."""
        for result in results:
            if not self.finished(result):
                raise self._absent(result, str(self.reason(result)))

    def refresh(self, results: Sequence[Result]) -> None:
        """Set the stale ones aside, and copy in the current ones that lie elsewhere."""
        stale = {result: reason for result in results if (reason := self.staleness(result))}
        # Last first, so that no kill leaves a result here whose stale need has gone.
        for result in reversed(stale):
            self.set_aside(result, stale[result])
        for result, folder in [(result, self.locate(result)) for result in results]:
            self._bring(result, folder)

    def set_aside(self, result: Result, reason: str) -> None:
        """Move the result to `superseded/`, with the report that shows it."""
        folder = self.folder / result.name
        if result.disposable:
            shutil.rmtree(folder / CODE, ignore_errors=True)
            for name in (*result.files, STAMP):
                (folder / name).unlink(missing_ok=True)
        else:
            notice(f"{result.name} is stale ({reason}): moved to {supersede(self.folder, folder)}")
            for report in (self.folder / name for name in REPORTS if result.is_reported):
                if report.exists():
                    supersede(self.folder, report)
        self.forget()

    def build(self, result: Result, force: bool = False) -> Path:
        """The result's folder, made first if it is not current, after all that it needs."""
        if force or self.reason(result):
            if result.make is None:
                raise self._absent(result, "there is none")
            needs = {**result.needs, **result.uses}
            inputs = {role: self.build(need) for role, need in needs.items()}
            self.refresh([result])
            if force or self.reason(result):  # with its needs made, an earlier one may do
                self._make(result, inputs)
        self.refresh([result])
        return self.locate(result) or self.folder / result.name

    def forget(self) -> None:
        """Look at the folders anew, since some have changed."""
        self._located, self._checksums = {}, {}

    def _make(self, result: Result, inputs: dict[str, Path]) -> None:
        assert result.make is not None
        folder, settings = self.folder / result.name, as_config(result.settings)
        require_trust(settings, self.folder)
        earlier = Stamp.read(folder)
        stamp = Stamp(
            frozen(settings),
            {role: self._checksums_of(need)[0] for role, need in result.needs.items()},
            seconds=earlier.seconds if earlier else 0.0,
            command=command_line(),
            bundles=[Bundle.of(file) for file in named_files(settings) if file.is_file()],
        )
        started = time.monotonic()
        stamp.write(folder)
        self.forget()
        try:
            result.make(Job(folder, deepcopy(result.settings), result.extent, inputs, self))
            stamp.complete = True
        finally:
            stamp.seconds += time.monotonic() - started
            stamp.write(folder)
            self.forget()

    def _matching(self, result: Result) -> Iterator[Path]:
        if result.make is None:
            places = [place for place in self.places() if SUPERSEDED not in place.parts[-2:]]
            folders = [result.source] if result.source else [p / result.name for p in places]
            yield from (f for f in folders if not _missing_files(result, f) and f.is_dir())
            return
        for folder in (place / result.name for place in self.places()):
            holds_this_run = folder.resolve() in self.folder.resolve().parents
            if not holds_this_run and Stamp.read(folder) and not self._why_stale(result, folder):
                yield folder

    def _why_stale(self, result: Result, folder: Path) -> str | None:
        stamp = Stamp.read(folder)
        assert stamp is not None
        if stamp.complete and (missing := _missing_files(result, folder)):
            return f"{missing[0]} is missing"
        changes = differences(stamp.settings, frozen(as_config(result.settings)))
        for role in sorted(stamp.needs.keys() | result.needs.keys()):
            if not self._builds_on(result, folder, role, stamp.needs.get(role)):
                changes.append(role)
        if changes:
            return f"{', '.join(changes[:NAMED_CHANGES])} changed"
        return result.outdated(folder)

    def _builds_on(self, result: Result, folder: Path, role: str, checksum: str | None) -> bool:
        """Whether the need that a stamp has under `role` is the one that is declared now."""
        need = result.needs.get(role)
        if need is None or checksum in (None, UNKNOWN):
            return checksum == UNKNOWN
        if self.locate(need):
            return checksum in self._checksums_of(need)
        # A run may be passed on without its data. Its other results then stay as they are.
        runs = filter(None, [self.folder, self.source])
        return any(
            folder == run / result.name and not (need.source or run / need.name).exists()
            for run in runs
        )

    def _checksums_of(self, result: Result) -> list[str]:
        if result not in self._checksums:
            folder, checksums = self.locate(result), []
            with suppress(FileNotFoundError):  # it has only just begun
                if folder and result.identify:
                    checksums = result.identify(folder)
                elif folder:
                    checksums = [digest((folder / result.files[0]).read_bytes())]
            self._checksums[result] = checksums
        return self._checksums[result]

    def _bring(self, result: Result, found: Path | None) -> None:
        folder = self.folder / result.name
        if found and not result.source and _is_free(folder):
            notice(f"{result.name} is reused from {found}")
            copy_result(found, folder)
            self.forget()

    def _absent(self, result: Result, reason: str) -> UserError:
        if result.source:
            return UserError(f"{result.source} does not exist. Check {result.name}.")
        return UserError(
            f"{self.folder} has no current {result.name}: {reason}. "
            f"Run `{command_for(result.command or 'run', self.folder)}` first."
        )


def stamped(runs: Iterable[Path], pattern: str) -> Iterator[tuple[Path, Stamp]]:
    """Each result that matches `pattern` in any of the runs, whether current or not."""
    for run in runs:
        for folder in sorted(run.glob(pattern)):
            if stamp := Stamp.read(folder):
                yield folder, stamp


def _is_free(folder: Path) -> bool:
    return not folder.is_file() and not any(folder.glob("[!.]*"))


def _missing_files(result: Result, folder: Path) -> list[str]:
    return [name for name in result.files if not (folder / name).exists()]


def copy_result(source: Path, target: Path) -> None:
    """Copy a folder so that it appears whole, and writable even if the source is not."""
    aside = target.with_name(f".{target.name}{PARTIAL_SUFFIX}")
    shutil.rmtree(aside, ignore_errors=True)
    aside.mkdir(parents=True)
    for path in sorted(source.rglob("*")):
        copy = aside / path.relative_to(source)
        if path.is_dir():
            copy.mkdir()
        elif path.suffix != PARTIAL_SUFFIX:
            shutil.copyfile(path, copy)
    if stamp := Stamp.read(source):  # an old one can only be read in its own run
        stamp.write(aside)
    aside.replace(target)
