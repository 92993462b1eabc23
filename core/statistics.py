"""Figures with their 95% intervals."""

import math
import warnings
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

RESAMPLES = 1000
FEWEST_EPISODES = 5
"""Fewer give no bootstrap interval and no comparison: even their range is too often too narrow."""
BOOTSTRAPPED: dict[str, Callable[..., Any]] = {
    "mean": np.mean,
    "median": np.median,
    "interquartile_mean": partial(stats.trim_mean, proportiontocut=0.25),
}


class Estimate(NamedTuple):
    """A figure, and its interval as [low, high]. Too few values give no interval."""

    value: Any
    ci95: Any = None


def estimate(
    kind: str | Callable[[np.ndarray], ArrayLike], values: ArrayLike, lowest: float = -math.inf
) -> Estimate:
    """A statistic of independent values (N,), with its 95% interval. Every call draws alike.

    Args:
        kind: `mean`, `median` or `interquartile_mean`, by the percentile bootstrap. `student`,
            the mean with Student's interval, for seeds and for paired differences. `count`, of
            true values, with Wilson's. `max`, which has none. Or a function to bootstrap, from a
            draw of the values (row numbers, say) to one figure or to K, with a `ci95` of (K, 2).
        lowest: What the figure cannot be below, such as 0 for an error.
    """
    values = np.asarray(values)
    if kind == "max":
        return Estimate(float(values.max()))
    if kind == "count":
        count = int(values.sum())
        shares = stats.binomtest(count, len(values)).proportion_ci(method="wilson")
        return Estimate(count, [len(values) * float(share) for share in shares])
    if kind == "student":
        mean = float(values.mean())
        if len(values) < 2 or not math.isfinite(mean):
            return Estimate(mean)
        ends = mean + stats.sem(values) * np.array(stats.t.interval(0.95, len(values) - 1))
        return Estimate(mean, ends.clip(min=lowest).tolist())

    statistic = BOOTSTRAPPED[kind] if isinstance(kind, str) else kind
    value = np.asarray(statistic(values)).tolist()
    if len(values) < FEWEST_EPISODES:
        return Estimate(value)
    # scipy's own ends are lost to a single diverged draw. Here such a draw counts as the largest.
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        drawn = stats.bootstrap(
            [values],
            statistic,
            n_resamples=RESAMPLES,
            vectorized=isinstance(kind, str),
            method="percentile",
            random_state=np.random.default_rng(0),
        ).bootstrap_distribution
    drawn = np.where(np.isnan(drawn), np.inf, drawn)
    return Estimate(value, np.quantile(drawn, [0.025, 0.975], axis=-1, method="nearest").T.tolist())


def summarise(
    statistics: Mapping[str, tuple[str, ArrayLike]],
) -> tuple[dict[str, Any], dict[str, list[float]]]:
    """From each name's kind and values, its figure; and the intervals of those that have one."""
    found = {
        name: estimate(kind, values)
        for name, (kind, values) in statistics.items()
        if np.size(values)
    }
    figures = {name: each.value for name, each in found.items()}
    return figures, {name: each.ci95 for name, each in found.items() if each.ci95}
