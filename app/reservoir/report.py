"""Writes a reservoir study's `report.json`, `report.html` and design files."""

from importlib.metadata import version
from pathlib import Path

import matplotlib
import numpy as np

from ...core.console import duration
from ...core.files import plain
from ...core.machine import hardware
from ...core.runs import command_line
from ...core.tracking import Tracker
from ...reservoir import paper
from ...reservoir.design_file import DESIGNS, UNITS, write_designs
from ...reservoir.results import BASELINES, CellResults, Entry, ratios, summary
from ...reservoir.settings import VARIANTS
from ..report.page import Banner, Details, Link, Picture, Section, publish
from ..report.plots import STYLE
from ..report.text import Table, number
from . import pictures

SCORES = (
    "Accuracy in % for classification, NRMSE for forecasts: means over the starts, with 95% "
    "intervals from Student's t. Robots are simulated in closed loop, and only a linear readout is "
    "trained. A * marks a diverged start, which gets the trivial score."
)
MATCHING = (
    "The RMSE of y'' on test samples. Partial designs keep the nominal body. The additive floor is "
    "what the best sum of a feedback and a feedforward term would leave."
)
NEEDS = (
    "The worst over starts and segments on the last 32 series, as bending (rad) / axial / shear. "
    "The moduli must be known within the last column, or the motion changes by over 20%."
)


def write_report(run: Path, study: str, cells: list[CellResults], tracker: Tracker) -> None:
    write_designs(run, cells)
    figures = summary(cells)
    with matplotlib.rc_context(STYLE):
        sections = [scores(cells, figures), matching(cells), needs(cells), designs(cells)]
    notes = {each.cell.task: each.reference.get("notes", []) for each in cells}
    lines = [line for lines in notes.values() for line in lines]
    made = {"version": version("neural-reduced-dynamics"), "command": command_line()}
    made["hardware"] = hardware()
    seconds = {each.cell.name: each.seconds for each in cells}
    sections += [
        Section("Data", [*lines], {"notes": notes}),
        Section("Provenance", [made], {"study": study, "provenance": made | {"seconds": seconds}}),
    ]
    headline, *reasons = headlines(figures, cells[0].cell.evaluation.tolerance)
    publish(run / "report.html", f"nrd: {study}", sections, tracker, Banner(headline, reasons))
    print(f"Designs: {run / DESIGNS}")


def percent(share: float | None) -> str:
    return "undefined" if share is None or not np.isfinite(share) else f"{100 * share:.1f}%"


def headlines(figures: Entry, tolerance: float) -> list[str]:
    """A loss to a baseline comes first: keeping much of a useless reference is no success."""

    def beside_the_paper(key: str) -> str:
        published = f" (paper: {percent(figures['paper'][key])})" if "paper" in figures else ""
        return percent(figures[key]) + published

    over = f", as a mean of {figures['cells']} cells" if figures["cells"] > 1 else ""
    kept, largest = beside_the_paper("kept"), percent(figures["largest_change_on_halving"])
    return [
        *(
            f"On {name}, the designed robots do no better than the {baselines[0]} baseline."
            for name, baselines in figures["unbeaten"].items()
        ),
        f"The designed robots keep {kept} of the reference's performance{over}.",
        f"They lose to as-is robots by {percent(-figures['improvement'])}."
        if figures["improvement"] < 0
        else f"They improve on as-is robots by {beside_the_paper('improvement')}.",
        f"With the body left nominal, they keep {percent(figures['kept_by_partial'])}. Designing "
        f"it {'raises' if figures['rmse_cut'] < 0 else 'cuts'} the acceleration RMSE by "
        f"{percent(abs(figures['rmse_cut']))}, where the paper states a cut of "
        f"{percent(paper.RMSE_CUT)} over its tasks.",
        f"{figures['diverged']} of {figures['starts']} starts diverged.",
        f"The last halving of the step changed a score by at most {largest}, and "
        f"{figures['unconverged']} of them by more than the tolerance of {percent(tolerance)}.",
    ]


def scores(cells: list[CellResults], figures: Entry) -> Section:
    def text(entry: Entry | None, published: float | None) -> str:
        if entry is None:
            return ""
        reach = f" ± {entry['ci95'][1] - entry['mean']:.2g}" if "ci95" in entry else ""
        beside = f" ({number(published)})" if published else ""
        return number(entry["mean"]) + reach + "*" * entry["diverged"] + beside

    rows = []
    for each in cells:
        entries = {entry["variant"]: entry for entry in each.entries()}
        texts = [text(entries.get(v), each.published.get(v)) for v in (*BASELINES, *paper.VARIANTS)]
        kept = ratios(each.means, each.reference["metric"])["kept"]
        rows.append([each.cell.task, str(each.cell.size), *texts, percent(kept)])
    suffix = " (paper)" if any(each.published for each in cells) else ""
    table = Table(["task", "size", *BASELINES, *(v + suffix for v in paper.VARIANTS), "kept"], rows)
    caption = "Test scores. A dot is one start, and a cross is the paper's mean."
    return Section(
        "Scores",
        [SCORES, Picture.of("scores", caption, pictures.scores(cells)), table],
        {"summary": figures, "reservoir": [entry for each in cells for entry in each.entries()]},
        printed={"Scores": table},
        metrics={key: figures[key] for key in ("kept", "improvement", "rmse_cut")},
    )


def matching(cells: list[CellResults]) -> Section:
    rows = [
        [
            *(each.cell.task, str(each.cell.size), number(each.matching["floor"])),
            *(number(plain(each.matched("rmse", variant).mean())) for variant in VARIANTS[1:]),
            duration(each.seconds),
        ]
        for each in cells
    ]
    table = Table(["task", "size", "additive floor", *VARIANTS[1:], "time"], rows)
    return Section("Matching", [MATCHING, table], printed={"Matching": table})


def needs(cells: list[CellResults]) -> Section:
    parts, rows = ("peak_strain", "strain_swing", "peak_actuation"), []
    for each in cells:
        for variant, starts in each.starts.items():
            if needed := [start["needs"] for start in starts if not start["diverged"]]:
                worst = (np.max([[*need[part].values()] for need in needed], 0) for part in parts)
                texts = [" / ".join(f"{value:.2g}" for value in values) for values in worst]
                texts.append(f"{max(need['rms_power_w'] for need in needed):.2g}")
                texts.append(f"{100 * min(need['modulus_tolerance'] for need in needed):.2g}%")
                rows.append([each.cell.task, str(each.cell.size), variant, *texts])
    header = ["peak strain", "swing of strain", "peak actuation (N m / N / N)", "RMS power (W)"]
    table = Table(["task", "size", "variant", *header, "moduli within"], rows)
    return Section("What the robots need", [NEEDS, table])


def designs(cells: list[CellResults]) -> Section:
    caption = "The robots to scale, the fit of all starts, and the last series through the map."
    header = ["segment", *(f"{name.replace('_', ' ')} ({unit})" for name, unit in UNITS.items())]
    section = Section("Designs", ["For each cell, the full start that matches best on validation."])
    for each in cells:
        if start := each.chosen:
            rows = [
                [f"{robot}.{place}", *(number(segment[name]) for name in UNITS)]
                for robot, segments in enumerate(start["design"]["robots"], start=1)
                for place, segment in enumerate(segments, start=1)
            ]
            picture = Picture.of(each.cell.name, caption, pictures.design(each, start))
            link = Link(f"{DESIGNS}/{each.cell.name}.json")
            details = Details(each.title, [picture, Table(header, rows), link], each is cells[0])
            section.blocks.append(details)
    return section
