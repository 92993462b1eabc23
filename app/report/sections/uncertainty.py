"""The model's error bands, and the controllers' time outside the data."""

from collections.abc import Sequence
from itertools import product

import numpy as np
from matplotlib.figure import Figure

from ....core.statistics import summarise
from ....datamodules.store import units_of
from ....models.uncertainty import LEVEL, POSITION
from ....rl.scores import outside_warning
from .. import plots
from ..names import PLANTS
from ..page import Picture, Section
from ..reading import Entry, Results
from ..text import Table, number, quantity, with_interval, with_unit

EXAMPLES = 4


def section(run: Results) -> Section | None:
    bands = run.read("uncertainty", "bands.json")
    if not (bands and run.study.uncertainty.enabled):
        return None
    outside = [
        time_outside(trial.controller, trial.title, trial.plant, trial.scored["outside"])
        for trial in run.unswept
    ]
    for name, shares in run.read("scores", "scores.json").get("validation_outside", {}).items():
        outside.append(time_outside(name, "validation cases", "surrogate", shares))
    outside = [entry for entry in outside if "share" in entry]

    result = Section("Uncertainty: where the model can be believed")
    content = {"level": LEVEL, "coverage": bands["coverage"], "outside_data": outside}
    result.keys["uncertainty"] = content
    caption = "The openings of the first test episodes, with the model's bands."
    result.blocks += [
        f"Bands are calibrated to hold {LEVEL:.0%} of the validation rollouts. The table checks "
        "them on the test episodes, over all channels.",
        coverage_table(run, bands["coverage"]),
        Picture.of("bands", caption, bands_figure(run, bands["examples"][:EXAMPLES])),
    ]
    labels, rows = ["cases", "controller", "plant"], []
    for entry in outside:
        cases, controller, plant = (entry[key] for key in labels)
        share = with_interval(entry["share"], entry["ci95"].get("share"), percent=True)
        rows.append([cases, controller, PLANTS[plant], share])
        if plant == "surrogate" and (line := outside_warning(controller, cases, entry["share"])):
            result.remarks.append(line)
    if rows:
        result.blocks += [
            "A step is outside the data if it is further from every training state and command "
            "than nearly all validation steps are.",
            Table(["cases", "controller", "in", "time outside the data"], rows),
        ]
    return result


def time_outside(controller: str, cases: str, plant: str, shares: Sequence[float]) -> Entry:
    figures, ci95 = summarise({"share": ("mean", shares)})
    return {"controller": controller, "cases": cases, "plant": plant, **figures, "ci95": ci95}


def coverage_table(run: Results, coverage: list[Entry]) -> Table:
    rows = []
    for entry in coverage:
        of, last = entry["coverage_of"], list(entry["coverage_of"])[-1]
        worst = min(of, key=of.get)
        inside = with_interval(entry["coverage"], entry["ci95"].get("coverage"), percent=True)
        least = f"{worst}: {number(of[worst], percent=True)}"
        unit = "m" if last == POSITION else run.unit(last)
        band = f"{last}: ±{quantity(entry['half_width'][last], unit)}"
        rows.append([entry["condition"], f"{entry['horizon_s']:g} s", inside, least, band])
    return Table(["condition", "horizon", "inside the bands", "least often", "median band"], rows)


def bands_figure(run: Results, examples: list[Entry]) -> Figure:
    units = units_of(run.data, examples[0]["true"])
    figure, all_axes = plots.panels(len(examples) * len(units), len(units), 1.9)
    for axes, (example, name) in zip(all_axes, product(examples, units), strict=True):
        true, predicted, half = (
            plots.numbers(example[key][name]) for key in ("true", "predicted", "half_width")
        )
        time, band = example["dt"] * np.arange(1, len(true) + 1), f"{LEVEL:.0%} band"
        low, high = predicted - half, predicted + half
        axes.fill_between(time, low, high, color=plots.BLUE, alpha=0.2, linewidth=0, label=band)
        axes.plot(time, predicted, color=plots.BLUE, linewidth=1, label="predicted")
        axes.plot(time, true, "--", color="black", linewidth=1, label="true")
        axes.set(title=example["episode"][:32], ylabel=with_unit(name, units[name]))
    for axes in all_axes[-len(units) :]:
        axes.set_xlabel("horizon (s)")
    plots.legend_above(figure)
    return figure
