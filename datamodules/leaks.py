"""Finds logged channels that give away the future, as a shifted or a centred average does."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.optimize import nnls

from .store import EpisodeStore

REACH = 25  # rows, each way
MOST_ROWS = 4000
MOST_CELLS = 4_000_000
MOST_SOURCES = 100
LIKENESS = 0.9
FORESIGHT = 4.0
CERTAIN_FORESIGHT = 50.0
EXACT = 1e-6
ROUNDING = 1e-9


def find_leaks(
    store: EpisodeStore, candidates: Sequence[str], state: Sequence[str], action: Sequence[str]
) -> dict[str, str]:
    """Each candidate that is made of a state channel's later rows, with that channel.

    A true cause also foretells its effect, but is no average of it. So a leak must be fitted far
    better by such an average, later rows included, than by any linear rule on all earlier rows.
    """
    found = _averages(store, candidates, state, [*state, *action], 1.0, FORESIGHT)
    return {name: source for name, source, _ in found}


def find_computed(
    store: EpisodeStore, candidates: Sequence[str], state: Sequence[str], action: Sequence[str]
) -> dict[str, str]:
    """Like `find_leaks`, for channels that have a role: only what is beyond doubt.

    A state may also be the centred average of a channel that has none.
    """
    known = [*state, *action]
    spare = [name for name in store.channels if name not in known][:MOST_SOURCES]
    found = _averages(store, candidates, [*state, *spare], known, EXACT, CERTAIN_FORESIGHT)
    return {
        name: source
        for name, source, is_copy in found
        # A spare channel may well be a late copy of a state, or the echo of an action.
        if source in state or (name in state and not is_copy)
    }


def _averages(
    store: EpisodeStore,
    candidates: Sequence[str],
    sources: Sequence[str],
    known: Sequence[str],
    most_miss: float,
    foresight: float,
) -> Iterator[tuple[str, str, bool]]:
    """Each candidate that is an average of a source's rows, and whether one row makes it.

    The average may miss a share `most_miss` of its variance, and must fit `foresight` times better
    than the earlier rows of the source and the `known` channels.
    """
    reach = min(REACH, max((entry.rows for entry in store.select("train")), default=0) // 8)
    names = list(dict.fromkeys([*known, *sources, *candidates]))
    windows = training_windows(store, names, reach, reach)
    if not len(windows):
        return
    windows = (windows - windows.mean(0)) / (windows.std(0) + ROUNDING)
    rows = dict(zip(names, windows.swapaxes(0, 1).copy(), strict=True))
    for name in candidates:
        values = rows[name][:, reach].copy()
        for source in (source for source in sources if source != name):
            likeness = max(values @ rows[source] / len(values), key=abs)
            if abs(likeness) < LIKENESS:
                continue
            weights, residual = nnls(rows[source] * np.sign(likeness), values, maxiter=10_000)
            miss = residual**2 / len(values) + ROUNDING
            if miss < most_miss:
                others = [other for other in dict.fromkeys([*known, source]) if other != name]
                earlier = np.hstack([rows[other][:, : reach + 1] for other in others])
                if foresight * miss < unexplained(values, earlier, too_few=0.0):
                    yield name, source, weights.max() > 0.9 * weights.sum()


def training_windows(
    store: EpisodeStore, names: Sequence[str], before: int, after: int
) -> np.ndarray:
    """An even sample of training rows, each channel standardised: (windows, channels, rows)."""
    length = before + 1 + after
    entries = [entry for entry in store.select("train") if entry.rows >= length]
    if not entries:
        return np.empty((0, len(names), length))
    most = min(MOST_ROWS, MOST_CELLS // (len(names) * length))
    entries = entries[:: 1 + len(entries) // most]
    share = most / sum(entry.rows - length + 1 for entry in entries)
    rng, parts = np.random.default_rng(0), []  # a stride could fall in with a command's beat
    for entry in entries:
        windows = sliding_window_view(store.read_array(entry, names), length, axis=0)
        parts.append(windows[rng.random(len(windows)) < share])
    sample = np.concatenate(parts, dtype=float)
    spread = sample.std((0, 2), keepdims=True)
    return (sample - sample.mean((0, 2), keepdims=True)) / np.where(spread > 0, spread, 1)


def unexplained(values: np.ndarray, inputs: np.ndarray, too_few: float = 1.0) -> float:
    """The share of the variance of `values` that the best linear rule on `inputs` leaves.

    It is `too_few` if the rows are too few to tell.
    """
    inputs = inputs.reshape(len(values), -1)
    if len(values) < 2 * inputs.shape[1] + REACH or values.var() < ROUNDING**2:
        return too_few
    inputs, values = inputs - inputs.mean(0), values - values.mean()
    return float((values - inputs @ np.linalg.lstsq(inputs, values)[0]).var() / values.var())
