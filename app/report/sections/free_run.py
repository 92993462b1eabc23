"""Free runs: whole test episodes, predicted from their first rows."""

from collections import defaultdict

from matplotlib.figure import Figure

from .. import plots
from ..page import Picture, Section
from ..reading import Entry, Results
from ..text import Table, with_interval, with_unit
from .rollout import PREDICTORS

POSE = {
    "position_error_m": "mean position error (m)",
    "attitude_error_deg": "mean attitude error (°)",
}


def section(run: Results) -> Section | None:
    evaluation = run.read("evaluation", "rollout.json") or {}
    if not (entries := evaluation.get("free_run")):
        return None
    example, rows = evaluation["free_run_example"], defaultdict(list)
    tested = [entry for entry in entries if entry["split"] == "test"]
    for entry in tested:
        ci95, where = entry["ci95"], (entry["condition"], str(entry["episodes"]))
        for key in (key for key in POSE if key in entry):
            rows[*where, POSE[key]].append(with_interval(entry[key], ci95[key]))
        for name in example["true"]:
            figure = with_interval(entry["rmse"][name], ci95.get("rmse", {}).get(name))
            rows[*where, with_unit(f"RMSE of {name}", run.unit(name))].append(figure)
    header = ["condition", "episodes", "measure", *dict.fromkeys(e["predictor"] for e in tested)]
    table = Table(header, [[*key, *cells] for key, cells in rows.items()])
    result = Section("Free run: whole episodes", keys={"free_run": entries})
    result.printed["Free run on test episodes"] = table
    if short := sum(entry["too_short"] for entry in tested if entry["predictor"] == "model"):
        result.remarks.append(f"The free runs leave out {short} test episodes that are too short.")
    result.blocks += [
        f"A predictor gets each test episode up to its row {entries[0]['known_rows']}, and then "
        "its commands alone. The errors are those of all later rows.",
        table,
        Picture.of(
            "free-run", f"The first test episode, {example['episode']}.", drawn(run, example)
        ),
    ]
    return result


def drawn(run: Results, example: Entry) -> Figure:
    figure, all_axes = plots.panels(len(example["true"]), 4, 2.6)
    for axes, (name, true) in zip(all_axes, example["true"].items(), strict=True):
        axes.plot(example["time"], true, color=plots.GREY, linewidth=3.5, label="true")
        low, high = axes.get_ylim()
        for predictor in "linear", "model":
            label, colour = PREDICTORS[predictor]
            values = plots.numbers(example[predictor][name])
            axes.plot(example["time"], values, color=colour, linewidth=1.2, label=label)
        margin = (high - low) / 4  # a baseline that diverges must not flatten the others
        axes.set(title=with_unit(name, run.unit(name)), xlabel="time (s)")
        axes.set_ylim(low - margin, high + margin)
    plots.legend_above(figure)
    return figure
