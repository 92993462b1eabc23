"""Writes `comparison.json` and `comparison.html`: the variants of a study side by side."""

from collections import defaultdict
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from ...core.files import plain, write_json, write_text
from ...core.runs import flatten
from ...core.statistics import interval, over_seeds, student_interval
from ..run import Run
from ..stages.transfer import planned_trials
from . import plots
from .results import Replays, read_replays, shared_scores, stored
from .robustness import ROBUSTNESS_CAPTION, robustness_figure
from .text import Table, format_table, number, with_interval
from .write import Picture, render_page

Entry = dict[str, Any]


def write_comparison(whole: Run, runs: dict[str, list[Run]]) -> None:
    study, folder = whole.study, whole.folder
    trials = {name: [own_replays(run) for run in seeds] for name, seeds in runs.items()}
    variants = {
        name: {
            "settings": flatten(study.compare.variants[name] or {}),
            "runs": [run.folder.relative_to(folder).as_posix() for run in seeds],
        }
        for name, seeds in runs.items()
    }
    figures = {"transfer": transfer_entries(trials), "rollout": rollout_entries(runs)}
    comparison = plain({"study": study.study, "variants": variants, **figures})
    with matplotlib.rc_context(plots.STYLE):
        caption = "Each variant with its 95% interval. Lower is better."
        figure = overview(comparison, set(study.swept))
        pictures = [Picture.of("comparison", "comparison", caption, figure)]
        if sweep := robustness_figure(study, trials):
            pictures.append(Picture.of("comparison", "robustness", ROBUSTNESS_CAPTION, sweep))
    tables = {"Closed loop": transfer_table(comparison), "Open loop": rollout_table(comparison)}
    tables = {title: table for title, table in tables.items() if table.rows}
    write_json(folder / "comparison.json", comparison)
    title = f"nrd: variants of {study.study}"
    page = render_page("comparison.html", title, pictures, comparison=comparison, tables=tables)
    write_text(folder / "comparison.html", page)
    rows: Any = {name: [flatten(entry) for entry in comparison[name]] for name in figures}
    whole.tracker.log_results({}, rows, {picture.key: picture.frames[0] for picture in pictures})
    for heading, table in tables.items():
        print(f"\n{heading}\n{format_table(*table)}")
    print(f"\nComparison: {folder / 'comparison.html'}")


def own_replays(run: Run) -> list[Replays]:
    """Not those of other controllers or conditions, which its folder may have taken from a peer."""
    planned = planned_trials(run)
    return [each for each in read_replays(run) if each.trial in planned]


def transfer_entries(variants: dict[str, list[list[Replays]]]) -> list[Entry]:
    """In the simulator, or else in the model. Each is set against the first on its cases."""
    groups: dict[Any, dict[tuple[str, str], list[Replays]]] = defaultdict(lambda: defaultdict(list))
    for name, runs in variants.items():
        for trials in runs:
            simulated = [each for each in trials if each.trial.plant == "simulator"]
            for each in simulated or trials:
                groups[each.cases, each.trial.plant][name, each.trial.controller].append(each)
    entries = []
    for group in groups.values():
        (first, baseline), *_ = group.items()
        for (name, controller), seeds in group.items():
            one, metrics, ci95 = seeds[0], {}, {}
            for kind in ("median", "mean"):
                metrics[kind], samples = over_seeds(shared_scores(seeds), kind)
                ci95[kind] = interval(samples)
            if seeds is not baseline and (both := shared_scores([*seeds, *baseline])).size:
                ours, theirs = (
                    over_seeds(both[: len(seeds)], "mean"),
                    over_seeds(both[len(seeds) :], "mean", 2),
                )
                metrics["difference"] = ours[0] - theirs[0]
                ci95["difference"] = interval(ours[1] - theirs[1])
            entries.append(
                {
                    **{"variant": name, "controller": controller, "cases": one.title},
                    **{"condition": one.trial.condition, "plant": one.trial.plant},
                    **{"seeds": len(seeds), "episodes": shared_scores(seeds).shape[1]},
                    "failures": sum(bool(r.failure) for each in seeds for r in each.replays),
                    "score": "{} ({})".format(*one.task.score),
                    "against": " ".join(first),
                    "metrics": metrics,
                    "mean_per_seed": shared_scores(seeds).mean(1),
                    "ci95": ci95,
                }
            )
    return entries


def rollout_entries(runs: dict[str, list[Run]]) -> list[Entry]:
    """The model's test error at the longest horizon: over distance, or else of each channel."""
    found: dict[tuple, list[tuple[float, list[float], int]]] = defaultdict(list)
    for name, variant in runs.items():
        for run in variant:
            rollout = stored(run, "evaluation", "rollout.json")["rollout"]
            for entry in {e["condition"]: e for e in rollout if e["predictor"] == "model"}.values():
                figures = {k: (entry[k], ci) for k, ci in entry["ci95"].items() if k != "rmse"} or {
                    f"rmse of {k}": (entry["rmse"][k], ci)
                    for k, ci in entry["ci95"]["rmse"].items()
                }
                for measure, figure in figures.items():
                    found[entry["condition"], measure, entry["horizon_s"], name].append(
                        (*figure, entry["episodes"])
                    )
    entries = []
    for (condition, measure, horizon_s, name), seeds in sorted(
        found.items(), key=lambda i: i[0][:2]
    ):
        values, ci95 = plots.numbers([value for value, *_ in seeds]), seeds[0][1]
        if len(values) > 1:
            ci95 = student_interval(values)
        labels = {"variant": name, "condition": condition, "measure": measure}
        labels["episodes"] = seeds[0][2]
        entries.append(
            labels
            | {"horizon_s": horizon_s, "seeds": len(values), "error": values.mean(), "ci95": ci95}
        )
    return entries


def transfer_table(comparison: Entry) -> Table:
    entries = comparison["transfer"]
    labels = "cases", "plant", "variant", "controller", "seeds", "episodes", "failures"
    rows = [
        [
            *(str(entry[key]) for key in labels),
            *(
                with_interval(entry["metrics"][key], entry["ci95"][key])
                if key in entry["ci95"]
                else ""
                for key in ("median", "mean", "difference")
            ),
            ", ".join(map(number, entry["mean_per_seed"])),
        ]
        for entry in entries
    ]
    score = entries[0]["score"] if entries else ""
    return Table(
        [*labels, f"median {score}", "mean", "mean less the first's", "mean of each seed"], rows
    )


def rollout_table(comparison: Entry) -> Table:
    rows = [
        [
            *(entry["condition"], entry["measure"].replace("_", " "), f"{entry['horizon_s']:g} s"),
            *(entry["variant"], str(entry["seeds"]), str(entry["episodes"])),
            with_interval(entry["error"], entry["ci95"], entry["measure"].startswith("error")),
        ]
        for entry in comparison["rollout"]
    ]
    return Table(
        ["condition", "measure", "horizon", "variant", "seeds", "episodes", "test error"], rows
    )


def overview(comparison: Entry, swept: set[str]) -> Figure:
    """One panel for each set of cases and each rollout measure, and one row for each variant."""
    groups: dict[tuple[str, str], list[tuple[str, float, list[float]]]] = defaultdict(list)
    for e in (e for e in comparison["transfer"] if e["condition"] not in swept):
        label = " ".join(dict.fromkeys([e["variant"], e["controller"]]))
        point = label, e["metrics"]["median"], e["ci95"]["median"]
        groups[f"{e['cases']}\nin the {e['plant']}", f"median {e['score']}"].append(point)
    for e in (e for e in comparison["rollout"] if not e["measure"].endswith("opening")):
        title = f"{e['horizon_s']:g} s rollouts on {e['condition']}"
        groups[title, e["measure"].replace("_", " ")].append((e["variant"], e["error"], e["ci95"]))
    height = 1.2 + 0.3 * max(map(len, groups.values()))
    figure, all_axes = plots.panels(len(groups), 3, height)
    for axes, ((title, measure), points) in zip(all_axes, groups.items(), strict=True):
        labels, values, ends = zip(*points, strict=True)
        rows = np.arange(len(points))
        axes.hlines(rows, *plots.numbers(ends).T, color=plots.BLUE)
        axes.plot(plots.numbers(values), rows, "o", color=plots.BLUE)
        axes.set(title=title, xlabel=measure, ylim=(len(rows) - 0.5, -0.5))
        axes.set_yticks(rows, labels)
        if 0 < 10 * plots.numbers(values).min() < plots.numbers(values).max():
            plots.log_scale(axes, "x")
        else:
            axes.set_xlim(0, None)
            axes.locator_params("x", nbins=4)
    return figure
