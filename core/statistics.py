"""Figures with their 95% intervals."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy.stats import t as student
from scipy.stats import trim_mean

RESAMPLES = 1000
Z_95 = 1.959964


def resamples(count: int) -> np.ndarray:
    """Bootstrap draws (RESAMPLES, count) of episodes, the same at every call."""
    return np.random.default_rng(0).integers(count, size=(RESAMPLES, count))


def interval(estimates: Any) -> list[float]:
    values = np.nan_to_num(np.asarray(estimates, dtype=float), nan=np.inf, posinf=np.inf)
    return np.quantile(values, [0.025, 0.975], method="nearest").tolist()


def wilson(successes: int, count: int) -> list[float]:
    """For a count out of `count`. The bootstrap would call 100 of 100 certain."""
    centre = successes + Z_95**2 / 2
    reach = Z_95 * math.sqrt(successes * (count - successes) / count + Z_95**2 / 4)
    return [max(0.0, (centre + sign * reach) * count / (count + Z_95**2)) for sign in (-1, 1)]


def summarise(statistics: Mapping[str, tuple[str, Sequence[float]]]) -> tuple[dict, dict]:
    """The metrics of `Task.statistics`, and an interval for each that has one."""
    metrics: dict[str, float] = {}
    ci95 = {}
    for name, (kind, per_episode) in statistics.items():
        values = np.asarray(per_episode, dtype=float)
        if not len(values):
            continue
        if kind == "count":
            metrics[name] = int(values.sum())
            ci95[name] = wilson(int(values.sum()), len(values))
        else:
            metrics[name] = float(getattr(np, kind)(values))
        if kind in ("median", "mean"):
            ci95[name] = interval(getattr(np, kind)(values[resamples(len(values))], axis=1))
    return metrics, ci95


def interquartile_mean(values: Sequence[float]) -> tuple[float, list[float]]:
    """The mean without the lowest and the highest quarter, and its interval."""
    drawn = np.asarray(values, dtype=float)[resamples(len(values))]
    return float(trim_mean(values, 0.25)), interval(trim_mean(drawn, 0.25, axis=1))


def over_seeds(scores: np.ndarray, kind: str, stream: int = 1) -> tuple[float, np.ndarray]:
    """The mean over seeds of each one's `median` or `mean` of scores (seeds, episodes).

    Also its bootstrap samples. Those of any two calls draw the same episodes, so they are paired.
    """
    statistic, seeds = getattr(np, kind), len(scores)
    per_seed = statistic(scores[:, resamples(scores.shape[1])], axis=-1).T
    drawn = np.random.default_rng(stream).integers(seeds, size=(RESAMPLES, seeds))
    return statistic(scores, axis=1).mean(), np.take_along_axis(per_seed, drawn, 1).mean(1)


def student_interval(values: np.ndarray) -> list[float]:
    """For the mean of two or more values that cannot be negative."""
    reach = student.ppf(0.975, len(values) - 1) * values.std(ddof=1) / len(values) ** 0.5
    return [max(0.0, values.mean() - reach), values.mean() + reach]
