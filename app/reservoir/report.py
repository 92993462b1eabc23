"""Writes a reservoir study's `report.json`, `report.html` and design files."""

from importlib.metadata import version
from typing import Any

import matplotlib
import numpy as np

from ...core.console import duration
from ...core.files import plain, write_json, write_text
from ...core.machine import hardware
from ...core.runs import command_line
from ...core.tracking import Tracker
from ...reservoir.bodies import PARAMETERS
from ..report.plots import STYLE
from ..report.text import Table, format_table, number
from ..report.write import Picture, render_page
from . import paper, pictures
from .cell import VARIANTS, Cell
from .results import CellResults, Entry, ratios, summary

UNITS = dict(
    zip(PARAMETERS, ("m", "m", "kg/m^3", "Pa", "Pa", "N m^3 s", "N m s", "N m s"), strict=True)
)
USE = {
    "q": "Per robot and segment, from the base: curvature (1/m), axial strain, shear strain.",
    "actuation": "tau = feedback([q, q']) + feedforward(u), in N m^2, N m and N m per segment.",
    "mlp": "Each layer is x @ weight + bias, with tanh between layers.",
    "u": "Samples are sample_period s apart, and linear in between. The robots begin at q = rest.",
    "answer": "y = (q - rest) @ inverse(state_map), then y @ readout.weight + readout.bias.",
    "input_scaling": "If given, u is (sample - mean) / std, and the forecast is answer std + mean.",
}
SCORES_CAPTION = "Test scores. A dot is one start, and a cross is the paper's mean."
DESIGN_CAPTION = (
    "The robots to scale, the fit of all starts, and the last test series through the map."
)


def write_report(cells: list[Cell], tracker: Tracker) -> None:
    study, folder = cells[0].study, cells[0].run
    results = [CellResults.read(cell) for cell in cells]
    provenance = {
        "version": version("neural-reduced-dynamics"),
        "command": command_line(),
        "hardware": hardware(),
        "seconds": {each.cell.folder.name: each.seconds for each in results},
    }
    entries = [entry for each in results for entry in each.entries()]
    report = plain(
        {
            "study": study.study,
            "provenance": provenance,
            "summary": summary(results),
            "reservoir": entries,
        }
    )
    designs = {}
    with matplotlib.rc_context(STYLE):
        shown = [Picture.of("scores", "scores", SCORES_CAPTION, pictures.scores(results))]
        for each, start in ((each, each.chosen) for each in results):
            name = each.cell.folder.name
            if start is None:
                (folder / "designs" / f"{name}.json").unlink(missing_ok=True)
                continue
            write_json(
                folder / "designs" / f"{name}.json",
                start["design"] | {"needs": start["needs"], "units": UNITS, "use": USE},
            )
            shown.append(Picture.of(name, name, DESIGN_CAPTION, pictures.design(each, start)))
            designs[name] = {"title": each.title, "body": body_table(start["design"])}
    tables = {
        "Scores": score_table(results),
        "Matching": matching_table(results),
        "Needs": needs_table(results),
    }
    lines = headlines(report["summary"], study.evaluation.tolerance)
    content = {"headlines": lines, "tables": tables, "designs": designs, "provenance": provenance}
    write_json(folder / "report.json", report)
    write_text(
        folder / "report.html",
        render_page("reservoir.html", f"nrd: {study.study}", shown, **content),
    )
    keys = "task", "size", "variant", "metric", "mean", "diverged"
    rows: Any = [{key: entry[key] for key in keys} for entry in report["reservoir"]]
    metrics = {key: report["summary"][key] for key in ("kept", "improvement", "rmse_cut")}
    tracker.log_results(
        metrics, {"reservoir": rows}, {picture.key: picture.frames[0] for picture in shown}
    )
    print("\n" + "\n".join(lines))
    for heading in ("Scores", "Matching"):
        print(f"\n{heading}\n{format_table(*tables[heading])}")
    print(f"\nDesigns: {folder / 'designs'}\nReport: {folder / 'report.html'}")


def percent(share: float | None) -> str:
    return "undefined" if share is None or not np.isfinite(share) else f"{100 * share:.1f}%"


def headlines(figures: Entry, tolerance: float) -> list[str]:
    def beside_the_paper(key: str) -> str:
        published = f" (paper: {percent(figures['paper'][key])})" if "paper" in figures else ""
        return percent(figures[key]) + published

    over = f", as a mean of {figures['cells']} cells" * (figures["cells"] > 1)
    small_cut = (figures["rmse_cut"] or 0) < paper.RMSE_CUT / 2
    closed = " Map and controllers alone close most of that gap." * small_cut
    kept, largest = beside_the_paper("kept"), percent(figures["largest_change_on_halving"])
    return [
        f"The designed robots keep {kept} of the reference's performance{over}.",
        f"They improve on as-is robots by {beside_the_paper('improvement')}.",
        f"With the body left nominal, they keep {percent(figures['kept_by_partial'])}. Designing "
        f"it cuts the acceleration RMSE by {percent(figures['rmse_cut'])}, where the paper states "
        f"{percent(paper.RMSE_CUT)} over its tasks.{closed}",
        f"{figures['diverged']} of {figures['starts']} starts diverged.",
        f"The last halving of the step changed a score by at most {largest}, and "
        f"{figures['unconverged']} of them by more than the tolerance of {percent(tolerance)}.",
    ]


def score_table(results: list[CellResults]) -> Table:
    rows = []
    for each in results:
        entries, cells = {entry["variant"]: entry for entry in each.entries()}, []
        for variant in ("trivial", "input alone", *paper.VARIANTS):
            entry = entries.get(variant)
            cell = number(entry["mean"]) if entry else ""
            if entry and "ci95" in entry:
                cell += f" ± {entry['ci95'][1] - entry['mean']:.2g}"
            cell += "*" * entry["diverged"] if entry else ""
            cells.append(
                cell
                + (f" ({number(each.published[variant])})" if variant in each.published else "")
            )
        kept = ratios(each.means, each.reference["metric"])["kept"]
        rows.append([each.cell.label, str(each.cell.size), *cells, percent(kept)])
    named = [name + " (paper)" * any(each.published for each in results) for name in paper.VARIANTS]
    return Table(["task", "size", "trivial", "input alone", *named, "kept"], rows)


def matching_table(results: list[CellResults]) -> Table:
    rows = [
        [
            *(each.cell.label, str(each.cell.size), number(each.matching["floor"])),
            *(number(plain(each.matched("rmse", variant).mean())) for variant in VARIANTS[1:]),
            duration(each.seconds),
        ]
        for each in results
    ]
    return Table(["task", "size", "additive floor", *VARIANTS[1:], "time"], rows)


def needs_table(results: list[CellResults]) -> Table:
    parts, rows = ("peak_strain", "strain_swing", "peak_actuation"), []
    for each in results:
        for variant, starts in each.starts.items():
            if needs := [start["needs"] for start in starts if not start["diverged"]]:
                worst = (
                    np.max([list(need[part].values()) for need in needs], axis=0) for part in parts
                )
                cells = [" / ".join(f"{value:.2g}" for value in values) for values in worst]
                cells.append(f"{max(need['rms_power_w'] for need in needs):.2g}")
                cells.append(f"{100 * min(need['modulus_tolerance'] for need in needs):.2g}%")
                rows.append([each.cell.label, str(each.cell.size), variant, *cells])
    header = ["peak strain", "swing of strain", "peak actuation (N m / N / N)", "RMS power (W)"]
    return Table(["task", "size", "variant", *header, "moduli within"], rows)


def body_table(design: Entry) -> Table:
    rows = [
        [f"{robot}.{place}", *(number(segment[name]) for name in PARAMETERS)]
        for robot, segments in enumerate(design["robots"], start=1)
        for place, segment in enumerate(segments, start=1)
    ]
    return Table(
        ["segment", *(f"{name.replace('_', ' ')} ({unit})" for name, unit in UNITS.items())], rows
    )
