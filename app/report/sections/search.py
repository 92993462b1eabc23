"""The search for an abstraction, by `nrd abstract`."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from .. import plots
from ..page import Details, Picture, Section
from ..reading import Entry, Results
from ..text import Table, number, with_interval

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


def section(run: Results) -> Section | None:
    if not (found := run.read("abstractions", "search.json")):
        return None
    search, suggested = found["abstraction_search"], found["suggested_abstraction"]
    groups = sorted(search["groups"], key=lambda group: group["change_alone"] or 0)
    marked = candidates_table([entry for entry in search["candidates"] if entry["marks"]])
    lines, worth = [*search["warnings"], suggestion(search, suggested)], worth_table(groups)
    return Section(
        "The search for an abstraction",
        [
            *lines,
            Picture.of("search", CAPTION, search_figure(search, groups[:MOST_GROUPS])),
            "Errors are those of short fits. Brackets hold 95% intervals over their seeds.",
            marked,
            Details("What each group does to the error", [worth]),
            Details("Every abstraction that was tried", [candidates_table(search["candidates"])]),
        ],
        keys={"suggested_abstraction": suggested, "abstraction_search": search},
        printed={"What each group does to the error": worth, "\n".join(lines): marked},
    )


def suggestion(search: Entry, found: Entry) -> str:
    context = f", with the context {', '.join(found['context'])}" if found["context"] else ""
    why = f"the smallest abstraction within noise ({search['noise']:.0%}) of the best"
    if search.get("screened"):
        why = "what helps a regression on rows that it has not seen"
    line = (
        f"To predict {', '.join(search['need'])}, {why} is {', '.join(found['state'])}{context}, "
        f"and a window of {found['window']}. Its study file is {found['study_file']}."
    )
    return f"{line} The search ran out of time." if search["cut_short"] else line


def candidates_table(candidates: list[Entry]) -> Table:
    rows = []
    for entry in candidates:
        error = with_interval(entry["error"], entry["ci95"])
        size = str(len(entry["state"])), str(entry["window"]), number(entry["step_us"])
        rows.append([", ".join(entry["marks"]), error, *size, ", ".join(entry["groups"])])
    return Table(
        ["", "relative validation error", "states", "window (steps)", "step (µs)", "groups added"],
        rows,
    )


def worth_table(groups: list[Entry]) -> Table:
    rows = []
    for entry in groups:
        changes = entry["change_alone"], entry["change_in_suggested"]
        cells = ["" if change is None else f"{change:+.0%}" for change in changes]
        suggested = "yes" if entry["suggested"] else ""
        rows.append([entry["group"], str(len(entry["channels"])), suggested, *cells])
    header = ["group", "channels", "suggested", "error beside the needed", "beside the suggested"]
    return Table(header, rows)


def search_figure(search: Entry, groups: list[Entry]) -> Figure:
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
    tried.set(xlabel="a step of one copy, on one core (µs)", ylabel="relative validation error")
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
