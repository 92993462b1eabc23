"""The pictures of a reservoir study."""

import numpy as np
import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ...reservoir.bodies import Layout, nominal_body, robots_of
from ...reservoir.loop import ClosedLoop
from ...reservoir.results import CellResults, Entry
from ..report.plots import BLUE, GREY, ORANGE, RED, log_scale, numbers, panels

COLOURS = {"as-is": GREY, "partial": ORANGE, "full": BLUE}
METRICS = {"accuracy": "accuracy (%), higher is better", "nrmse": "NRMSE, lower is better"}
SHOWN_COORDINATES = 3
GAP = 0.04  # m, between drawn robots


def scores(cells: list[CellResults]) -> Figure:
    labels = list(dict.fromkeys(each.cell.task for each in cells))
    figure, all_axes = panels(len(labels), 2)
    for axes, label in zip(all_axes, labels, strict=True):
        group = [each for each in cells if each.cell.task == label]
        places = np.arange(len(group))
        for name, colour in ("reference", "black"), ("trivial", RED):
            levels = [each.means[name] for each in group]
            axes.hlines(levels, places - 0.4, places + 0.4, colour, label=name, linewidth=1)
        for shift, (variant, colour) in zip((-0.25, 0, 0.25), COLOURS.items(), strict=True):
            values = np.array(
                [[start["score"] for start in each.starts[variant]] for each in group]
            )
            dots = axes.plot(places + shift, values, "o", color=colour, alpha=0.55, markersize=4)
            dots[0].set_label(variant)
            published = numbers([each.published.get(variant) for each in group])
            axes.plot(places + shift + 0.08, published, "x", color=colour, markersize=5)
        axes.set(title=label, xlabel="size", ylabel=METRICS[group[0].reference["metric"]])
        axes.set_xticks(places, [str(each.cell.size) for each in group])
        axes.set_xlim(-0.6, len(group) - 0.4)
    figure.legend(*all_axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=5)
    return figure


def design(results: CellResults, start: Entry) -> Figure:
    figure, (before, after, learning, *traces) = panels(3 + SHOWN_COORDINATES, 3, 2.6)
    loop = ClosedLoop.from_dict(start["design"])
    nominal = nominal_body(Layout(*loop.body.shape[:2]))
    draw_robots(before, nominal, torch.zeros_like(loop.rest), ORANGE, "Before")
    draw_robots(after, loop.body, loop.rest, BLUE, "After, at rest")
    width, depth = np.maximum(before.dataLim.max, after.dataLim.max) + GAP
    for axes in before, after:
        axes.set(xlim=(-GAP, max(width, depth)), ylim=(depth, -GAP))

    history = results.matching["history"]
    curves = numbers([row["rmse"] for row in history]).reshape(len(history), 2, -1)
    for variant, curve in zip(("partial", "full"), curves.swapaxes(0, 1), strict=True):
        lines = learning.plot(
            [row["step"] for row in history], curve, color=COLOURS[variant], linewidth=1
        )
        lines[0].set_label(variant)
    learning.axhline(
        results.matching["floor"], color="black", linestyle=":", label="additive floor"
    )
    learning.set(title="Matching", xlabel="step", ylabel="validation RMSE of y''")
    log_scale(learning)
    learning.legend()

    wanted, followed = numbers(results.reference["trajectory"]), numbers(start["trajectory"])
    time = np.arange(len(wanted)) * start["design"]["sample_period"]
    liveliest = np.sort(wanted[len(wanted) // 2 :].std(0).argsort()[-SHOWN_COORDINATES:])
    for index, axes in zip(liveliest, traces, strict=True):
        axes.plot(time, wanted[:, index], color="black", linewidth=1, label="reference")
        axes.plot(time, followed[:, index], color=BLUE, linewidth=1, linestyle="--", label="robots")
        axes.set(xlabel="time (s)", ylabel=f"y{index + 1}")
    traces[0].legend()
    return figure


def draw_robots(axes: Axes, body: torch.Tensor, q: torch.Tensor, colour: str, title: str) -> None:
    """Side by side and to scale."""
    poses, left = robots_of(body).backbone(q.view(len(body), -1)).numpy(), 0.0
    for robot, radii in zip(poses, body[..., 1].numpy(), strict=True):
        angle, x, y = np.moveaxis(robot, -1, 0)
        across = 1j * np.exp(1j * angle) * radii[:, None]
        outlines = np.concatenate([x + 1j * y + across, (x + 1j * y - across)[:, ::-1]], axis=1)
        outlines += left - outlines.real.min()
        for outline in outlines:
            axes.fill(
                outline.real,
                outline.imag,
                facecolor=colour,
                edgecolor="black",
                alpha=0.7,
                linewidth=0.5,
            )
        left = outlines.real.max() + GAP
    axes.set(title=title, xlabel="m", ylabel="m below the base", aspect="equal")
