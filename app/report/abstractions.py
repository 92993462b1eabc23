"""The picture of a search for an abstraction."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from . import plots

CAPTION = (
    "Left: every abstraction that was tried; the shaded ones are within noise of the best. "
    "Right: what each group does to the error, so a longer bar to the left is worth more."
)
MARKS = {
    "suggested": ("*", plots.BLUE),
    "best": ("^", plots.GREEN),
    "study": ("s", plots.ORANGE),
    "needed only": ("D", plots.PURPLE),
}
MOST_GROUPS = 30


def search_figure(search: dict[str, Any]) -> Figure:
    groups = sorted(search["groups"], key=lambda group: group["change_alone"] or 0)[:MOST_GROUPS]
    figure, (tried, *worth) = plots.panels(1 + bool(groups), 2, max(3.6, 1 + 0.22 * len(groups)))
    candidates = [each for each in search["candidates"] if each["error"] is not None]
    cost, error = (plots.numbers([each[k] for each in candidates]) for k in ("step_us", "error"))
    tried.axhspan(error.min(), error.min() * (1 + search["noise"]), color=plots.BLUE, alpha=0.12)
    tried.plot(cost, error, ".", color=plots.GREY)
    for index, each in enumerate(candidates):
        for mark in each["marks"]:
            marker, colour = MARKS[mark]
            label = f"{mark}: state of {len(each['state'])}, window {each['window']}"
            style: Any = {"color": colour, "markersize": 10, "fillstyle": "none", "label": label}
            tried.plot(cost[index], error[index], marker, **style)
    tried.set(xlabel="a step of one copy, on one core (µs)", ylabel="validation error")
    plots.log_scale(tried)
    for axes in worth:
        rows = np.arange(len(groups))
        for key, label, shift, colour in (
            ("change_alone", "beside the needed channels", -0.2, plots.GREY),
            ("change_in_suggested", "beside the suggested ones", 0.2, plots.BLUE),
        ):
            changes = 100 * plots.numbers([group[key] for group in groups])
            axes.barh(rows + shift, changes.clip(max=100), 0.4, color=colour, label=label)
        axes.set_yticks(rows, [group["group"][:24] for group in groups])
        axes.set(xlabel="change of the error (%)", ylim=(len(rows) - 0.5, -0.5))
    figure.legend(loc="outside upper center", ncols=3)
    return figure
