"""A robustness sweep: the score with one setting changed at a time."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ....core.statistics import Estimate, estimate
from .. import plots
from ..page import Picture, Section
from ..reading import DEFAULT, Results, Study, Trial, shared_scores
from ..verdict import misses

SETTINGS = {"noise_scale": "sensor noise (times the study's)", "command_delay": "command delay (s)"}


def section(run: Results) -> Section:
    result = Section("Robustness", [*pictures(run.study, {"": run.trials})])
    outcomes: dict[tuple[str, str], dict[float, str]] = defaultdict(dict)
    for trial in filter(is_swept_kind, run.trials):
        if trial.condition in run.study.swept:
            setting, value = run.study.swept[trial.condition]
            missed = misses(trial, run.mark(trial))
            outcomes[setting, trial.controller][value] = "fails" if missed else "passes"
    for (setting, controller), found in outcomes.items():
        told = ", ".join(f"{outcome} at {value:g}" for value, outcome in sorted(found.items()))
        result.remarks.append(f"With {setting} changed, {controller} {told}.")
    return result


def setting_label(name: str) -> str:
    return SETTINGS.get(name, name.replace("_", " "))


def is_swept_kind(trial: Trial) -> bool:
    """Whether it has the task, cases and plant that a sweep is drawn from."""
    return trial.simulated and (trial.task, trial.split, trial.paths) == (DEFAULT, "test", None)


def over_seeds(trials: Sequence[Trial], kind: str) -> Estimate:
    """The mean over training seeds of each one's `median` or `mean` score on shared episodes.

    Its interval is Student's over the seeds or, for one seed, a bootstrap over the episodes.
    """
    scores = shared_scores(trials)
    if len(scores) == 1:
        return estimate(kind, scores[0])
    lowest = 0 if scores.min() >= 0 else -np.inf
    return estimate("student", getattr(np, kind)(scores, axis=1), lowest)


def pictures(study: Study, variants: Mapping[str, Sequence[Trial]]) -> list[Picture]:
    """A line for each variant and controller, from the trials of all its seeds; or no picture."""
    lines: dict[str, dict[str, list[Trial]]] = defaultdict(lambda: defaultdict(list))
    for name, trials in variants.items():
        for trial in filter(is_swept_kind, trials):
            lines[f"{name} {trial.controller}".strip()][trial.condition].append(trial)
            score = trial.score
    lines = {label: found for label, found in lines.items() if found.keys() & study.swept.keys()}
    if not lines:
        return []
    figure, all_axes = plots.panels(len(study.robustness.over), 4, 3.0)
    base, plant = study.sweep_base, study.plant
    unchanged: dict[str, Any] = {
        "noise_scale": 1.0 if plant.noise_scale is None else plant.noise_scale
    }
    unchanged["command_delay"] = plant.command_delay
    unchanged |= study.scene_settings(base) | study.all_conditions[base]
    for axes, setting in zip(all_axes, study.robustness.over, strict=True):
        values = {name: value for name, (key, value) in study.swept.items() if key == setting}
        if isinstance(unchanged.get(setting), int | float):
            values[base] = unchanged[setting]
        for index, (label, found) in enumerate(lines.items()):
            points = sorted((values[name], *point(found[name])) for name in values if name in found)
            x, median, low, high, failures = np.reshape(points, (-1, 5)).T
            colour = plots.colour(index)
            axes.plot(x, median, color=colour, marker=".", label=label)
            axes.plot(x[failures > 0], median[failures > 0], "x", color=colour)
            axes.fill_between(x, low, high, color=colour, alpha=0.15, linewidth=0)
        if (mark := study.pass_score(base)) is not None:
            axes.axhline(mark, color=plots.RED, linewidth=0.8)
        axes.set_xlabel(setting_label(setting))
        if axes is not all_axes[0]:
            axes.sharey(all_axes[0])
    if not score.higher_is_better:
        plots.log_scale(all_axes[0])
    all_axes[0].set_ylabel(f"median {score.label}")
    plots.legend_above(figure)
    caption = (
        "The median score in the simulator, with one setting changed at a time. Bands hold 95% "
        "intervals, a cross marks failed episodes, and a red line is the pass mark."
    )
    return [Picture.of("robustness", caption, figure)]


def point(seeds: list[Trial]) -> tuple[float, ...]:
    median, ends = over_seeds(seeds, "median")
    return median, *(ends or [median, median]), sum(trial.unsuccessful for trial in seeds)
