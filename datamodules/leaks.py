"""Finds logged channels that give away the future, as a shifted or a centred average does."""

from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.optimize import nnls

from .store import EpisodeStore

REACH = 25  # rows, each way
MOST_ROWS = 4000
LIKENESS = 0.9
FORESIGHT = 4.0
ROUNDING = 1e-9


def find_leaks(
    store: EpisodeStore, candidates: Sequence[str], state: Sequence[str], action: Sequence[str]
) -> dict[str, str]:
    """Each candidate that is made of a state channel's later rows, with that channel.

    A true cause also foretells its effect, but is no average of it. So a leak must be fitted far
    better by such an average, later rows included, than by any linear rule on all earlier rows.
    """
    known, entries = [*state, *action], store.select("train")
    reach = min(REACH, max(entry.rows for entry in entries) // 8)
    entries = [entry for entry in entries if entry.rows > 2 * reach]
    stride, parts = 1 + sum(entry.rows for entry in entries) // MOST_ROWS, []
    for entry in entries:
        table = store.read_array(entry, [*known, *candidates])
        parts.append(sliding_window_view(table, 2 * reach + 1, axis=0)[::stride].astype(float))
    windows = np.concatenate(parts)  # (rows, channels, 2 reach + 1)
    windows = (windows - windows.mean(0)) / (windows.std(0) + ROUNDING)
    now = windows[:, len(known) :, reach]
    earlier = windows[:, : len(known), : reach + 1].reshape(len(windows), -1)
    if len(earlier) < 2 * earlier.shape[1]:  # too few rows to tell
        return {}
    unexplained = (now - earlier @ np.linalg.lstsq(earlier, now)[0]).var(0)
    leaks = {}
    for name, values, left in zip(candidates, now.T, unexplained, strict=True):
        for source, rows in zip(state, windows.swapaxes(0, 1), strict=False):
            likeness = max(values @ rows / len(rows), key=abs)
            if abs(likeness) > LIKENESS:
                miss = nnls(rows * np.sign(likeness), values, maxiter=10_000)[1] ** 2 / len(rows)
                if FORESIGHT * (miss + ROUNDING) < left:
                    leaks[name] = source
    return leaks
