"""The stretches of a run in which every channel that has a role is known."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from .dropouts import Commands, find_dropouts
from .filters import Filter
from .notes import Notes
from .roles import Roles
from .runs import Run
from .signals import FEWEST_ROWS, SLACK, Signal
from .wraps import continuous


@dataclass(frozen=True)
class Segment:
    """Rows at the times `start + tick / rate`."""

    run: Run
    start: float
    ticks: range
    split: str

    def __len__(self) -> int:
        return len(self.ticks)

    def times(self, rate: float) -> np.ndarray:
        return self.start + np.arange(self.ticks.start, self.ticks.stop) / rate


@dataclass(frozen=True)
class Cutter:
    """Cuts runs into segments, which begin and end on samples of the first state."""

    roles: Roles
    rate: float
    filters: Sequence[Filter]
    max_gap: float | None
    lead_in: int
    """Rows to leave out at the start of each, where a mean would lack its samples."""
    notes: Notes

    def segments(self, run: Run) -> Iterator[Segment]:
        name, notes = run.source.log.name, self.notes
        lead = run.signal(run.source.channels[self.roles.state[0]])
        times, slack = lead.times, SLACK * min(lead.step, 1 / self.rate)
        notes.add("Sorted {} rows that were out of order", name, lead.late)
        notes.add("Dropped {} rows whose time the next row repeats", name, lead.repeated)

        usable, steps = self._usable(run, times, slack), np.diff(times)
        gaps, linked = steps > self._gap_limit(lead), usable[:-1] & usable[1:]
        notes.add("Cut at {} gaps (see --max-gap)", name, (gaps & linked).sum())
        linked &= ~gaps
        if linked.any():
            linked &= ~self._lost(run, times, linked)
        uneven = linked & (abs(steps - lead.step) > SLACK * lead.step)
        notes.add("Resampled across {} uneven steps", name, uneven.sum())
        edges = np.flatnonzero(np.diff(linked, prepend=False, append=False))
        for first, last in edges.reshape(-1, 2):
            ticks = range(self.lead_in, int((times[last] - times[first] + slack) * self.rate) + 1)
            if len(ticks) >= FEWEST_ROWS:
                yield Segment(run, float(times[first]), ticks, run.split)
            else:
                notes.add(f"Dropped {{}} stretches of under {FEWEST_ROWS} rows", name)

    def _gap_limit(self, signal: Signal) -> float:
        return self.max_gap or max(signal.longest_step, 1.5 / self.rate)

    def _usable(self, run: Run, times: np.ndarray, slack: float) -> np.ndarray:
        """Whether every channel is known at each time, and every filter holds."""
        log, notes = run.source.log, self.notes
        usable = np.ones(len(times), bool)
        for name in [*self.roles.measured, *self.roles.action]:
            column = run.source.channels[name]
            signal = run.signal(column)
            empty = len(run.rows[log.table_of(column)]) - len(signal) - signal.repeated
            notes.add(
                "Passed over {} cells that are empty, not finite or without a time", name, empty
            )
            known = _known(signal, times, self._gap_limit(signal), slack)
            if name in self.roles.action and len(signal):
                known |= self._held(run, name, signal, times + slack, ~known)
            notes.add(f"Dropped {{}} samples without '{name}'", log.name, (usable & ~known).sum())
            usable &= known
        for condition in self.filters:
            signal = run.signal(log.need(condition.column, "--keep", text_too=True), condition)
            kept = np.append(signal.values > 0, False)[signal.latest(times, slack)]  # for index -1
            failing = (usable & ~kept).sum()
            notes.add(f"Dropped {{}} samples that fail {condition}", log.name, failing)
            usable &= kept
        return usable

    def _held(
        self, run: Run, name: str, signal: Signal, times: np.ndarray, silent: np.ndarray
    ) -> np.ndarray:
        """Whether a command still stands at each of the times at which its topic is silent.

        One that is sent on change does. If a timer sent it, the robot's watchdog may have acted.
        """
        age = times - signal.times[signal.latest(times).clip(0)]
        repeats = np.mean(np.diff(signal.values, prepend=np.nan) == 0) > 0.1
        is_frequent = signal.step * self.rate < 5.5
        if name not in self.roles.accepted and signal.is_steady() and (repeats or is_frequent):
            return silent & (age >= 0) & (age < 1.5 * signal.step)
        long_held = (silent & (age > self._gap_limit(signal))).sum()
        self.notes.add(f"Held '{name}' through silences, over {{}} samples", run.name, long_held)
        return silent & (age >= 0)

    def _lost(self, run: Run, times: np.ndarray, linked: np.ndarray) -> np.ndarray:
        """Whether a sensor was lost within each step. Its other jumps are noted."""
        commands = Commands.of(continuous(run, name, self.roles) for name in self.roles.action)
        lost = np.zeros(len(linked), bool)
        for name in (name for name in self.roles.measured if name not in self.roles.accepted):
            found = find_dropouts(continuous(run, name, self.roles), commands)
            for before, after in found.spans:
                steps = slice(
                    max(times.searchsorted(before, "right") - 1, 0), times.searchsorted(after)
                )
                lost[steps] = True
                first, last = np.clip([before, after], times[0], times[-1]) - times[0]
                remark = f"Cut out where '{name}' is frozen or lost (--accept {name} keeps it)"
                place = f"{run.name} from {first:.2f} to {last:.2f} s"
                self.notes.add(remark, place, bool(linked[steps].any()))
            for moment in found.jumps[(times[0] < found.jumps) & (found.jumps <= times[-1])]:
                place = f"'{name}' in {run.name} at {moment - times[0]:.2f} s"
                is_used = bool(linked[times.searchsorted(moment) - 1])
                self.notes.add("Kept {} jumps far beyond a channel's usual step", place, is_used)
        return lost


def _known(signal: Signal, times: np.ndarray, gap_limit: float, slack: float) -> np.ndarray:
    """Whether each time is on a sample, or between two that are close enough."""
    if not len(signal):
        return np.zeros(len(times), bool)
    latest = signal.latest(times, slack)
    bridged = np.append(np.diff(signal.times) <= gap_limit, False)
    return (latest >= 0) & (bridged[latest] | (times - signal.times[latest] <= slack))
