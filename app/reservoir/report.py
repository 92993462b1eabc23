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
from ...reservoir.design_file import DESIGNS, UNITS, write_designs
from ...reservoir.loop import ClosedLoop
from ...reservoir.results import BASELINES, CellResults, Entry, ratios, summary
from ...reservoir.settings import VARIANTS, ScoredCell
from ..report.page import Banner, Block, Details, Link, Picture, Section, publish
from ..report.plots import STYLE, numbers
from ..report.text import Table, number
from . import pictures, robots

METRICS = ("kept_as_built", "kept", "improvement", "feedback_share", "rmse_cut")
SCORES = (
    "Accuracy in % for classification, NRMSE for forecasts: means over the starts, with 95% "
    "intervals from Student's t. Robots are simulated in closed loop, and only a linear readout is "
    "trained. As built, they are full designs on bodies that are off within their tolerances, "
    "with noisy sensors and sampled controllers that take no time to compute. A * marks a "
    "diverged run, which gets the trivial score."
)
CONTRIBUTION = (
    "Full designs beside what does without some of their parts. no-body: the readout sees the "
    "feedforward's output. filter-bank: as many linear filters, tuned alike. drawn: the best "
    "random oscillator network. feedback-off: the same robots and feedforward, with the readout "
    "fitted again, and then as it was. The feedback's share is its RMS force over the body's "
    "elastic and damping forces, about rest, in the coordinate where that is largest."
)
MATCHING = (
    "The RMSE between the robots' y'' and their reference's. Partial designs keep the nominal "
    "body. The additive floor is what the best sum of a feedback and a feedforward would leave."
)
NEEDS = (
    "The worst over starts and segments on the last 32 series, as bending (rad) / axial / shear. "
    "With moduli off by more than the last column, the motion changes by over 20%."
)


def write_report(run: Path, study: str, cells: list[CellResults], tracker: Tracker) -> None:
    write_designs(run, cells)
    figures = summary(cells)
    with matplotlib.rc_context(STYLE):
        sections = [scores(cells, figures), contribution(cells), designs(cells)]
        sections += [needs(cells), matching(cells)]
    notes = {each.cell.task: each.reference.get("notes", []) for each in cells}
    lines = [line for lines in notes.values() for line in lines]
    made = {"version": version("neural-reduced-dynamics"), "command": command_line()}
    made["hardware"] = hardware()
    seconds = {each.cell.name: each.seconds for each in cells}
    sections += [
        Section("Data", [*lines], {"notes": notes}),
        Section("Provenance", [made], {"study": study, "provenance": made | {"seconds": seconds}}),
    ]
    headline, *reasons = headlines(figures, cells[0].cell)
    publish(run / "report.html", f"nrd: {study}", sections, tracker, Banner(headline, reasons))
    print(f"Designs: {run / DESIGNS}")


def percent(share: float | None) -> str:
    return "undefined" if share is None or not np.isfinite(share) else f"{100 * share:.1f}%"


def headlines(figures: Entry, cell: ScoredCell) -> list[str]:
    """A loss to a baseline comes first: keeping much of a useless reference is no success."""

    def paper(key: str) -> str:
        return f" (paper: {percent(figures['paper'][key])})" if "paper" in figures else ""

    over = f", as a mean of {figures['cells']} cells" if figures["cells"] > 1 else ""
    lines = [
        f"On {name}, the designed robots do no better than the {baselines[0]} baseline."
        for name, baselines in figures["unbeaten"].items()
    ]
    if "bodies" in figures:
        lines.append(
            f"As built, the robots keep {percent(figures['kept_as_built'])} of the reference's "
            f"performance{over}. {figures['bodies_diverged']} of {figures['bodies']} bodies "
            "diverged."
        )
    kept = f"With exact bodies, the robots keep {percent(figures['kept'])} of the reference's score"
    if cell.tuning:
        lines += [
            f"{kept}. It is a digital network that was tuned with their bodies in mind.",
            f"They have {percent(figures['kept_of_drawn'])} of the performance of the best random "
            f"network{paper('kept')}.",
        ]
    else:
        lines.append(f"{kept}. It is the best random network{paper('kept')}.")
    lines += [
        f"They lose to as-is robots by {percent(-figures['improvement'])}."
        if figures["improvement"] < 0
        else f"They improve on as-is robots by {percent(figures['improvement'])}"
        f"{paper('improvement')}.",
        f"They beat designs with the nominal body in {figures['full_beats_partial']} of "
        f"{figures['cells']} cells.",
    ]
    if "feedback_share" in figures:
        lines.append(
            f"Their feedback's force is {figures['feedback_share']:.2f} of the body's own, and "
            f"{figures['largest_feedback_share']:.2f} in the worst start."
            + (f" The bound is {cell.tuning.feedback_bound:g}." if cell.tuning else "")
        )
    return [
        *lines,
        f"{figures['diverged']} of {figures['starts']} starts diverged.",
        "The last halving of the step changed a score by at most "
        f"{percent(figures['largest_change_on_halving'])}, and {figures['unconverged']} of them by "
        f"more than the tolerance of {percent(cell.evaluation.tolerance)}.",
    ]


def score_table(cells: list[CellResults], variants: list[str], in_full: bool) -> Table:
    """Those that any cell has. `in_full` adds intervals, and the paper's scores."""

    def text(entry: Entry | None, published: float | None) -> str:
        if entry is None:
            return ""
        reach = f" ± {entry['ci95'][1] - entry['mean']:.2g}" if "ci95" in entry and in_full else ""
        lost = "*" * min(entry["diverged"], 1)
        beside = f" ({number(published)})" if published and in_full else ""
        return number(entry["mean"]) + reach + lost + beside

    variants, rows = [name for name in variants if any(name in c.runs for c in cells)], []
    for each in cells:
        entries = {entry["variant"]: entry for entry in each.entries()}
        texts = [text(entries.get(name), each.published.get(name)) for name in variants]
        rows.append([each.cell.task, str(each.cell.size), *texts])
    header = [
        f"{name} (paper)" if in_full and any(name in each.published for each in cells) else name
        for name in variants
    ]
    return Table(["task", "size", *header], rows)


def with_column(table: Table, title: str, texts: list[str]) -> Table:
    rows = [[*row, text] for row, text in zip(table.rows, texts, strict=True)]
    return Table([*table.header, title], rows) if any(texts) else table


def scores(cells: list[CellResults], figures: Entry) -> Section:
    table = score_table(cells, ["reference", *VARIANTS, "as-built"], in_full=True)
    for variant, title in ("full", "kept"), ("as-built", "kept as built"):
        if variant in cells[0].runs:
            kept = (ratios(each.means, each.reference["metric"], variant)["kept"] for each in cells)
            table = with_column(table, title, list(map(percent, kept)))
    caption = "Test scores. A dot is one start or one built body, and a cross is the paper's mean."
    return Section(
        "Scores",
        [SCORES, Picture.of("scores", caption, pictures.scores(cells)), table],
        {"summary": figures, "reservoir": [entry for each in cells for entry in each.entries()]},
        printed={"Scores": table},
        metrics={key: figures[key] for key in METRICS if key in figures},
    )


def contribution(cells: list[CellResults]) -> Section:
    def mean(values: list[float]) -> str:
        return number(float(np.mean(values))) if values else ""

    table = score_table(cells, [*BASELINES, "full", "feedback-off"], in_full=False)
    unfitted = [
        [run["same_readout"] for run in each.runs.get("feedback-off", []) if not run["diverged"]]
        for each in cells
    ]
    table = with_column(table, "same readout", list(map(mean, unfitted)))
    table = with_column(table, "feedback's share", [mean(each.feedback_shares) for each in cells])
    title = "What the body contributes"
    return Section(title, [CONTRIBUTION, table], printed={title: table})


def matching(cells: list[CellResults]) -> Section:
    rows = [
        [
            *(each.cell.task, str(each.cell.size), number(each.matching.get("floor", 0.0))),
            *(number(plain(each.matched("rmse", variant).mean())) for variant in VARIANTS[1:]),
            duration(each.seconds),
        ]
        for each in cells
    ]
    table = Table(["task", "size", "additive floor", *VARIANTS[1:], "time"], rows)
    return Section("Matching", [MATCHING, table])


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
    section = Section("Designs", ["For each cell, the best full start, chosen without test data."])
    for each in cells:
        if start := each.chosen:
            rows = [
                [f"{robot}.{place}", *(number(segment[name]) for name in UNITS)]
                for robot, segments in enumerate(start["design"]["robots"], start=1)
                for place, segment in enumerate(segments, start=1)
            ]
            picture = Picture.of(each.cell.name, caption, pictures.design(each, start))
            link = Link(f"{DESIGNS}/{each.cell.name}.json")
            loop, dt = ClosedLoop.from_dict(start["design"]), start["design"]["sample_period"]
            frames = robots.animation(loop, numbers(start["trajectory"]), dt)
            moving = Picture(f"{each.cell.name}-animation", "The robots in motion.", *frames)
            blocks: list[Block] = [picture, moving, timing(start), Table(header, rows), link]
            details = Details(each.title, blocks, each is cells[0])
            section.blocks.append(details)
    return section


def timing(start: Entry) -> str:
    text = f"An input sample lasts {number(1000 * start['design']['sample_period'])} ms."
    if "as-built" in start:
        text += f" The controllers run at {start['as-built']['control_rate']:.0f} Hz."
    return text
