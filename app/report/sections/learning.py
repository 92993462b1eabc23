"""The learning curves of the model and of every trained learner."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .. import plots
from ..page import Picture, Section
from ..reading import Results


class Curve(NamedTuple):
    title: str
    xlabel: str
    ylabel: str
    points: np.ndarray  # (N, 2)
    is_validation: bool = True


def section(run: Results) -> Section | None:
    if not (curves := [*of_the_model(run), *of_the_learners(run)]):
        return None
    figure, all_axes = plots.panels(len(curves), 3, 2.6)
    for axes, curve in zip(all_axes, curves, strict=True):
        x, y = curve.points[np.isfinite(curve.points).all(1)].T
        axes.plot(x, y, color=plots.BLUE, marker="." if curve.is_validation else "")
        axes.set(title=curve.title, xlabel=curve.xlabel, ylabel=curve.ylabel)
        axes.locator_params(axis="x", nbins=5)
        if curve.is_validation and plots.spans_decades(y):
            plots.log_scale(axes)
    caption = "Where a curve has several validation points, the best one is what is kept."
    return Section("Learning", [Picture.of("learning-curves", caption, figure)])


def of_the_model(run: Results) -> Iterator[Curve]:
    if (fit := run.read("model", "history.json")) and len(fit["history"]) > 1:
        points = plots.numbers([[row["step"], row["rollout_error"]] for row in fit["history"]])
        label = "RMSE (in each channel's usual steps)"
        entries = run.read("evaluation", "rollout.json").get("rollout", [{}])
        if "error_over_distance" in entries[0] and not (run.data and run.data.logged):
            label, points = "error over distance (%)", points * [1, 100]
        yield Curve("model: validation", "training step", label, points)


def of_the_learners(run: Results) -> Iterator[Curve]:
    score = f"mean {run.score.label}" if run.score else "mean score"
    kinds = ("reward", "training", "mean reward per step"), ("validation", "validation", score)
    for name in dict.fromkeys([*(s.name for s in run.study.listed), *run.study.specs]):
        if not (stored := run.read(str(run.study.specs[name].folder), "history.json")):
            continue
        history, frames = stored["history"], stored["frames"]
        xlabel, step = (
            ("environment steps (millions)", frames / 1e6) if frames else ("iteration", 1)
        )
        for key, stage, ylabel in kinds:
            points = [[step * n, row[key]] for n, row in enumerate(history, 1) if key in row]
            if points:
                yield Curve(
                    f"{name}: {stage}", xlabel, ylabel, plots.numbers(points), key == "validation"
                )
