"""The pictures of a reservoir study."""

import numpy as np
import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ...reservoir.bodies import Layout, nominal_body
from ...reservoir.loop import ClosedLoop
from ...reservoir.results import CellResults, Entry
from ..report.plots import BLUE, GREEN, GREY, ORANGE, RED, legend_above, log_scale, numbers, panels
from .robots import draw, outlines, same_scale

COLOURS = {"as-is": GREY, "partial": ORANGE, "full": BLUE, "as-built": GREEN}
METRICS = {"accuracy": "accuracy (%), higher is better", "nrmse": "NRMSE, lower is better"}
SHOWN_COORDINATES = 3


def scores(cells: list[CellResults]) -> Figure:
    labels = list(dict.fromkeys(each.cell.task for each in cells))
    figure, all_axes = panels(len(labels), 2)
    for axes, label in zip(all_axes, labels, strict=True):
        group = [each for each in cells if each.cell.task == label]
        places = np.arange(len(group))
        for name, colour in ("reference", "black"), ("trivial", RED):
            levels = [each.means[name] for each in group]
            axes.hlines(levels, places - 0.4, places + 0.4, colour, label=name, linewidth=1)
        for shift, (variant, colour) in zip((-0.3, -0.1, 0.1, 0.3), COLOURS.items(), strict=True):
            for place, each in enumerate(group):
                values = [run["score"] for run in each.runs.get(variant, [])]
                axes.plot(
                    [place + shift] * len(values),
                    values,
                    "o",
                    color=colour,
                    alpha=0.55,
                    markersize=4,
                    label=variant if values else None,
                )
            published = numbers([each.published.get(variant) for each in group])
            axes.plot(places + shift + 0.07, published, "x", color=colour, markersize=5)
        axes.set(title=label, xlabel="size", ylabel=METRICS[group[0].reference["metric"]])
        axes.set_xticks(places, [str(each.cell.size) for each in group])
        axes.set_xlim(-0.6, len(group) - 0.4)
    legend_above(figure, columns=6)
    return figure


def design(results: CellResults, start: Entry) -> Figure:
    figure, (before, after, learning, *traces) = panels(3 + SHOWN_COORDINATES, 3, 2.6)
    loop = ClosedLoop.from_dict(start["design"])
    nominal = nominal_body(Layout(*loop.body.shape[:2]))
    draw(before, outlines(nominal, torch.zeros_like(loop.rest)[None]), ORANGE, "Nominal, unloaded")
    draw(after, outlines(loop.body, loop.rest[None]), BLUE, "Designed, at rest")
    same_scale(before, after)
    draw_learning(learning, results)

    wanted, followed = numbers(results.wanted_trajectory), numbers(start["trajectory"])
    time = np.arange(len(wanted)) * start["design"]["sample_period"]
    liveliest = np.sort(wanted[len(wanted) // 2 :].std(0).argsort()[-SHOWN_COORDINATES:])
    for index, axes in zip(liveliest, traces, strict=True):
        axes.plot(time, wanted[:, index], color="black", linewidth=1, label="reference")
        axes.plot(time, followed[:, index], color=BLUE, linewidth=1, linestyle="--", label="robots")
        axes.set(xlabel="time (s)", ylabel=f"y{index + 1}")
    traces[0].legend()
    return figure


def draw_learning(axes: Axes, results: CellResults) -> None:
    history, key = results.matching["history"], "loss" if results.cell.tuning else "rmse"
    curves = numbers([row[key] for row in history]).reshape(len(history), 2, -1)
    for variant, curve in zip(("partial", "full"), curves.swapaxes(0, 1), strict=True):
        steps = [row["step"] for row in history]
        axes.plot(steps, curve, color=COLOURS[variant], linewidth=1)[0].set_label(variant)
    if results.cell.tuning:
        axes.set(title="Tuning", xlabel="step", ylabel="training loss")
    else:
        floor = results.matching["floor"]
        axes.axhline(floor, color="black", linestyle=":", label="additive floor")
        axes.set(title="Matching", xlabel="step", ylabel="validation RMSE of y''")
        log_scale(axes)
    axes.legend()
