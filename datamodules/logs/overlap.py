"""Refuses held-out data that is a copy of other data, whatever its name, clock or first row."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from ...core.errors import require
from .notes import Notes
from .roles import Roles
from .runs import Run
from .segments import Segment

WINDOW = 8
"""The samples in one fingerprint."""
MOST_SHARED = 0.25
MOST_PRINTS = 1_000_000


def check_overlap(segments: Sequence[Segment], roles: Roles, rate: float, notes: Notes) -> None:
    """Compare the logged samples of each split with those of the splits before it."""
    by_run: dict[Run, list[Segment]] = defaultdict(list)
    for segment in segments:
        by_run[segment.run].append(segment)
    # A print is kept or not by its own value, so that a copy keeps the same ones.
    thinning = 1 + sum(map(len, segments)) // MOST_PRINTS
    found: dict[str, dict[Run, np.ndarray]] = defaultdict(lambda: defaultdict(_no_prints))
    for run, parts in by_run.items():
        times, prints = _fingerprints(run, roles, thinning)
        for part in parts:
            first, stop = times.searchsorted(part.times(rate)[[0, -1]])
            found[part.split][run] = np.append(found[part.split][run], prints[first:stop])
    seen: list[tuple[str, Run, np.ndarray]] = []
    for split in ("train", "validation", "test"):
        known, counts = np.unique(
            np.concatenate([_no_prints(), *(prints for _, _, prints in seen)]), return_counts=True
        )
        for run, prints in found[split].items() if len(known) else []:
            places = known.searchsorted(prints).clip(max=len(known) - 1)
            repeats = counts[places][known[places] == prints]
            if len(repeats) > max(MOST_SHARED * len(prints), WINDOW):
                own, twin, _ = max(seen, key=lambda other: np.isin(other[2], prints).sum())
                twins = f"{run.name} ({split}) and {twin.name} ({own})"
                # A simulator without noise repeats a motion all through its logs. That is no copy.
                require(
                    np.median(repeats) > 2 or twin is run,
                    f"{twins} hold the same samples, so the error on held-out data would flatter "
                    "the model. Leave one of them out, or name other rows with LOG@START:STOP.",
                )
                notes.add("The held-out error flatters, since one motion repeats exactly", twins)
        seen += [(split, run, prints) for run, prints in found[split].items()]


def _no_prints() -> np.ndarray:
    return np.empty(0, np.uint64)


def _fingerprints(run: Run, roles: Roles, thinning: int) -> tuple[np.ndarray, np.ndarray]:
    """The time and a hash of each few samples in which the state moves."""
    names = roles.state + roles.action
    weights = np.random.default_rng(0).integers(2**63, size=len(names) + WINDOW, dtype=np.uint64)
    times = run.signal(run.source.channels[names[0]]).times
    rows, moves = np.zeros(len(times), np.uint64), np.zeros(len(times), bool)
    for name, weight in zip(names, weights, strict=False):
        signal = run.signal(run.source.channels[name])
        values = signal.values[signal.latest(times).clip(0)]
        rows += weight * (values.view(np.uint64) >> np.uint64(16))
        if name in roles.state:
            moves[1:] |= np.diff(values) != 0
    if moves.sum() < WINDOW:
        return times[:0], _no_prints()
    prints = np.convolve(rows[moves], weights[-WINDOW:], "valid")
    kept = (prints >> np.uint64(32)) % np.uint64(thinning) == 0
    return times[moves][WINDOW - 1 :][kept], prints[kept]
