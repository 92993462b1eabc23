"""The picture of a robustness sweep."""

from collections import defaultdict

import numpy as np
from matplotlib.figure import Figure

from ...core.statistics import interval, over_seeds
from ..settings import DEFAULT, Study
from .plots import RED, SERIES, log_scale, panels
from .results import Replays, shared_scores

ROBUSTNESS_CAPTION = (
    "The median score in the simulator, with one setting changed at a time. Bands hold 95% "
    "intervals, a cross marks failed episodes, and a red line is the pass mark."
)


def robustness_figure(study: Study, variants: dict[str, list[list[Replays]]]) -> Figure | None:
    """One line per variant and controller, from the trials of each of its seeds."""
    base = study.sweep_base
    lines: dict[str, dict[str, list[Replays]]] = defaultdict(lambda: defaultdict(list))
    for name, seeds in variants.items():
        for each in (each for trials in seeds for each in trials):
            t = each.trial
            if (t.plant, t.task, t.split, t.paths) == ("simulator", DEFAULT, "test", None):
                lines[f"{name} {t.controller}".strip()][t.condition].append(each)
    lines = {label: found for label, found in lines.items() if found.keys() & study.swept.keys()}
    if not lines:
        return None
    figure, all_axes = panels(len(study.robustness.over), 4, 3.0)
    unchanged = {"noise_scale": 1.0, "command_delay": study.plant.command_delay}
    unchanged |= study.scene_settings(base) | study.all_conditions[base]
    for axes, setting in zip(all_axes, study.robustness.over, strict=True):
        values = {name: value for name, (key, value) in study.swept.items() if key == setting}
        values |= {base: unchanged[setting]} if setting in unchanged else {}
        for index, (label, found) in enumerate(lines.items()):
            points = [(values[c], *_point(found[c])) for c in values if c in found]
            x, median, low, high, failed = np.array(sorted(points)).reshape(-1, 5).T
            colour = SERIES[index % len(SERIES)]
            axes.plot(x, median, color=colour, marker=".", label=label)
            axes.plot(x[failed > 0], median[failed > 0], "x", color=colour)
            axes.fill_between(x, low, high, color=colour, alpha=0.15, linewidth=0)
        if mark := study.pass_score(base):
            axes.axhline(mark, color=RED, linewidth=0.8)
        axes.set_xlabel(setting)
        if axes is not all_axes[0]:
            axes.sharey(all_axes[0])
    log_scale(all_axes[0])
    example = next(iter(next(iter(lines.values())).values()))[0]
    all_axes[0].set_ylabel("median {} ({})".format(*example.task.score))
    figure.legend(*all_axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=5)
    return figure


def _point(trials: list[Replays]) -> tuple[float, ...]:
    median, samples = over_seeds(shared_scores(trials), "median")
    return median, *interval(samples), any(r.failure for each in trials for r in each.replays)
