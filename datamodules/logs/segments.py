"""The stretches of a run in which every channel that has a role is known."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ...core.errors import require
from .filters import Filter
from .notes import Notes
from .roles import Roles
from .runs import Run
from .signals import SLACK, Signal, round_rate

FEWEST_ROWS = 10
"""The linear path's history, and something to predict."""
MOST_UPSAMPLING = 20


@dataclass(frozen=True)
class Segment:
    """Rows at the times `start + tick / rate`."""

    run: Run
    start: float
    ticks: range
    split: str

    def __len__(self) -> int:
        return len(self.ticks)


def choose_rate(runs: Sequence[Run], roles: Roles, asked: float | None, notes: Notes) -> float:
    """Unless another is asked for, that of the slowest state, so that no sample is made up."""
    logged = {}
    for run in runs:
        signals = (_checked_signal(run, name) for name in roles.state)
        if rates := [signal.rate() for signal in signals if len(signal) >= FEWEST_ROWS]:
            logged[run] = round_rate(min(rates))
    require(logged, f"No run has {FEWEST_ROWS} samples of its state. Check --time and --run.")
    rate = asked or min(logged.values())
    for run, own in logged.items():
        require(
            rate <= MOST_UPSAMPLING * own,
            f"{run.name} is logged at {own:g} Hz, far below --rate {rate:g}. "
            "Check --rate and --time-unit.",
        )
        if abs(own / rate - 1) > 0.05:
            how = "down, without a filter," if own > rate else "up"
            notes.add(f"Resampled {how} from {own:g} Hz", run.source.log.name)
    return rate


def _checked_signal(run: Run, name: str) -> Signal:
    signal = run.signal(run.source.channels[name])
    require(
        signal.repeated <= max(len(signal) / 2, 2),
        f"{run.name}: {signal.repeated} samples of '{name}' repeat a time. If the clock is too "
        "coarse, give --time none and --rate; if runs are mixed, put each run's rows together.",
    )
    return signal


def find_segments(
    run: Run,
    roles: Roles,
    rate: float,
    filters: Sequence[Filter],
    max_gap: float | None,
    notes: Notes,
) -> Iterator[Segment]:
    """Segments begin and end on samples of the first state."""
    log, channels = run.source.log, run.source.channels
    lead = run.signal(channels[roles.state[0]])
    times, slack = lead.times, SLACK * min(lead.step, 1 / rate)
    notes.add("Sorted {} rows that were out of order", log.name, lead.late)
    notes.add("Dropped {} rows whose time the next row repeats", log.name, lead.repeated)

    def gap_limit(signal: Signal) -> float:
        return max_gap or max(signal.longest_step, 1.5 / rate)

    usable = np.ones(len(times), bool)
    for name in [*roles.measured, *roles.action]:
        signal = run.signal(channels[name])
        _note_empty_cells(run, name, signal, notes)
        known = _known(signal, times, gap_limit(signal), slack)
        if name in roles.action and len(signal):  # a command stands until the next
            begun = times >= signal.times[0] - slack
            held = begun & ~known & (times - signal.times[signal.latest(times)] > gap_limit(signal))
            notes.add(f"Held '{name}' through silences, over {{}} samples", log.name, held.sum())
            known = begun
        notes.add(f"Dropped {{}} samples without '{name}'", log.name, (usable & ~known).sum())
        usable &= known
    for condition in filters:
        column = log.need(condition.column, "--keep", text_too=True)
        signal = run.signal(column)
        passes = np.append(condition.holds(column, signal.values), False)  # for index -1
        kept = passes[signal.latest(times, slack)]
        notes.add(f"Dropped {{}} samples that fail {condition}", log.name, (usable & ~kept).sum())
        usable &= kept

    steps = np.diff(times)
    gaps, linked = steps > gap_limit(lead), usable[:-1] & usable[1:]
    notes.add("Cut at {} gaps (see --max-gap)", log.name, (gaps & linked).sum())
    linked &= ~gaps
    uneven = linked & (abs(steps - lead.step) > SLACK * lead.step)
    notes.add("Resampled across {} uneven steps", log.name, uneven.sum())
    edges = np.flatnonzero(np.diff(linked, prepend=False, append=False))
    for first, last in edges.reshape(-1, 2):
        rows = int((times[last] - times[first] + slack) * rate) + 1
        if rows >= FEWEST_ROWS:
            yield Segment(run, float(times[first]), range(rows), run.split)
        else:
            notes.add(f"Dropped {{}} stretches of under {FEWEST_ROWS} rows", log.name)


def _known(signal: Signal, times: np.ndarray, gap_limit: float, slack: float) -> np.ndarray:
    """Whether each time is on a sample, or between two that are close enough."""
    if not len(signal):
        return np.zeros(len(times), bool)
    latest = signal.latest(times, slack)
    bridged = np.append(np.diff(signal.times) <= gap_limit, False)
    return (latest >= 0) & (bridged[latest] | (times - signal.times[latest] <= slack))


def _note_empty_cells(run: Run, name: str, signal: Signal, notes: Notes) -> None:
    rows = run.rows[run.source.log.table_of(run.source.channels[name])]
    empty = len(rows) - len(signal) - signal.repeated
    notes.add("Passed over {} cells that are empty, not finite or without a time", name, empty)
