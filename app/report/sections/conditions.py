"""Each episode's score against each setting that was drawn for it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from ....chrono_bridge import draws
from .. import plots
from ..page import Picture, Section
from ..reading import Results, Trial, by_cases
from .robustness import setting_label

BINS = 4


def section(run: Results) -> Section:
    result, entries = Section("Conditions"), []
    for trials in by_cases([trial for trial in run.unswept if trial.simulated]):
        settings = [drawn_for(run, trial) for trial in trials]
        if not settings[0]:
            continue
        figure, all_axes = plots.panels(len(settings[0]), 3, 2.6)
        for axes, name in zip(all_axes, settings[0], strict=True):
            groups = sorted({v for each in settings for v in each[name]})
            for index, (trial, drawn) in enumerate(zip(trials, settings, strict=True)):
                medians = plot(axes, trial, drawn[name], groups, plots.colour(index))
                labels = {"controller": trial.controller, "condition": trial.condition}
                entries += [labels | {"setting": name} | each for each in medians]
            axes.set_xlabel(setting_label(name))
            if axes is not all_axes[0]:
                axes.sharey(all_axes[0])
        if not trials[0].score.higher_is_better and min(t.scores.min() for t in trials) > 0:
            plots.log_scale(all_axes[0])
        for axes in all_axes[::3]:
            axes.set_ylabel(trials[0].score.label)
        plots.legend_above(figure)
        caption = (
            f"{trials[0].title}: each episode in the simulator against its drawn settings. A line "
            "joins the medians of groups of episodes, and a cross marks one that did not succeed."
        )
        key = f"conditions-{trials[0].task}-{trials[0].condition}"
        result.blocks.append(Picture.of(key, caption, figure))
    result.keys = {"conditions": entries} if entries else {}
    return result


def drawn_for(run: Results, trial: Trial) -> dict[str, list[Any]]:
    """Each setting's value in each episode, as a number or as text."""
    vary = run.study.varied(trial.condition)
    drawn = [draws.drawn(vary, trial.store.episodes[name].seed) for name in trial.episodes]
    return {
        name: [each[name] if draws.are_numbers(values) else named(each[name]) for each in drawn]
        for name, values in vary.items()
    } | trial.scored["drawn"]


def named(choice: Any) -> str:
    """A mapping, such as a class with its arguments, goes by its values."""
    return " ".join(map(named, choice.values())) if isinstance(choice, dict) else str(choice)


def plot(
    axes: Axes, trial: Trial, values: list[Any], groups: Sequence[Any], colour: str
) -> list[dict[str, Any]]:
    """Gives the median score at each of a few values, or in each quarter of many."""
    is_text = isinstance(groups[0], str)
    x = np.array([groups.index(value) for value in values] if is_text else values, float)
    if is_text:
        axes.set_xticks(range(len(groups)), groups, rotation=20 * (len(groups) > 2))
    if is_text or len(groups) <= 2 * BINS:
        parts = [np.flatnonzero(x == value) for value in np.unique(x)]
    else:
        parts = np.array_split(x.argsort(), min(BINS, len(x)))
    places, medians = ([np.median(each[rows]) for rows in parts] for each in (x, trial.scores))
    missed = ~np.array(trial.scored["successes"])
    axes.plot(x, trial.scores, ".", color=colour, alpha=0.35)
    axes.plot(x[missed], trial.scores[missed], "x", color=colour)
    axes.plot(places, medians, color=colour, marker="o", markersize=4, label=trial.controller)
    return [
        {"value": groups[int(at)] if is_text else at, "episodes": len(rows), "median": median}
        for at, rows, median in zip(places, parts, medians, strict=True)
    ]
