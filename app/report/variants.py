"""Writes `comparison.html` and `comparison.json`: the variants of a study side by side."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from ...core.statistics import FEWEST_EPISODES, Estimate, estimate
from ...core.studies import flatten
from ...core.tracking import Tracker
from . import plots
from .names import PLANTS, spelled
from .page import Block, Details, Link, Picture, Section, publish
from .reading import Entry, Results, Study, Trial, shared_scores
from .sections import robustness
from .sections.rollout import measure_label, measures
from .text import Table, number, with_interval, with_unit

Variants = Mapping[str, Sequence[Results]]
NOTE = (
    "Figures are means over the training seeds. Brackets hold 95% intervals: Student's over the "
    "seeds or, with one seed, over the episodes. A difference is taken on shared episodes."
)


def write_comparison(folder: Path, study: Study, variants: Variants, tracker: Tracker) -> None:
    """Write the comparison in `folder`, from each variant's runs, in the order of their seeds."""
    transfer, rollout = list(transfer_entries(variants)), list(rollout_entries(variants))
    listed, facts = {}, {}
    for name, runs in variants.items():
        settings = flatten(study.compare.variants[name] or {})
        folders = [run.folder.relative_to(folder).as_posix() for run in runs]
        listed[name] = {"settings": settings, "runs": folders}
        told = "; ".join(f"{key}: {value}" for key, value in settings.items())
        facts[name] = [told or "the study as it is", *(Link(f"{f}/report.html") for f in folders)]

    keys = {"study": study.study, "variants": listed, "transfer": transfer, "rollout": rollout}
    trials = {name: [t for run in runs for t in run.trials] for name, runs in variants.items()}
    first = next(iter(variants.values()))[0]
    with matplotlib.rc_context(plots.STYLE):
        figure = overview(
            first, [e for e in transfer if e["condition"] not in study.swept], rollout
        )
        picture = Picture.of("comparison", "Each variant with its 95% interval.", figure)
        sections = [Section("", [NOTE, picture, *robustness.pictures(study, trials)], keys)]
    closed = transfer_tables(transfer)
    folded: list[Block] = [Details(title, [table], open=True) for title, table in closed.items()]
    sections.append(Section("Closed loop", folded, printed=closed))
    if (table := rollout_table(first, rollout)).rows:
        sections.append(Section("Open loop", [table], printed={"Open loop": table}))
    sections.append(Section("Variants", [facts]))
    publish(folder / "comparison.html", f"nrd: variants of {study.study}", sections, tracker)


def transfer_entries(variants: Variants) -> Iterator[Entry]:
    """In the simulator, or else in the model. Each is set against the first on its cases."""
    groups: dict[tuple, dict[tuple[str, str], list[Trial]]] = defaultdict(lambda: defaultdict(list))
    for name, runs in variants.items():
        for run in runs:
            for trial in [trial for trial in run.trials if trial.simulated] or run.trials:
                groups[trial.cases, trial.plant, trial.score][name, trial.controller].append(trial)
    for group in groups.values():
        first, baseline = next(iter(group.items()))
        for (name, controller), seeds in group.items():
            one, scores = seeds[0], shared_scores(seeds)
            figures = {kind: robustness.over_seeds(seeds, kind) for kind in ("median", "mean")}
            if seeds is not baseline and shared_scores([*seeds, *baseline]).size:
                figures["difference"] = difference(seeds, baseline)
            yield {
                "variant": name,
                "controller": controller,
                "cases": one.title,
                "condition": one.condition,
                "plant": one.plant,
                "seeds": len(seeds),
                "episodes": scores.shape[1],
                "failures": sum(trial.failures for trial in seeds),
                "score": with_unit(one.scored["score"]["name"], one.score.unit),
                "higher_is_better": one.score.higher_is_better,
                "against": " ".join(first),
                "metrics": {key: figure.value for key, figure in figures.items()},
                "activity": {
                    key.removeprefix("activity_"): np.mean(
                        [t.scored["metrics"][key] for t in seeds]
                    )
                    for key in one.scored["metrics"]
                    if key.startswith("activity_")
                },
                "mean_per_seed": scores.mean(1),
                "ci95": {key: figure.ci95 for key, figure in figures.items() if figure.ci95},
            }


def difference(seeds: list[Trial], baseline: list[Trial]) -> Estimate:
    """Of the mean scores on shared episodes: paired by seed or, with one seed, by episode."""
    ours, theirs = np.split(shared_scores([*seeds, *baseline]), [len(seeds)])
    if len(ours) == len(theirs) > 1:
        return estimate("student", (ours - theirs).mean(1))
    if len(ours) == len(theirs) and ours.size >= FEWEST_EPISODES:
        return estimate("student", ours[0] - theirs[0])
    return Estimate(ours.mean() - theirs.mean())


def rollout_entries(variants: Variants) -> Iterator[Entry]:
    """The model's test error at the longest horizon: over distance, or else of each channel."""
    found = defaultdict(list)
    for name, runs in variants.items():
        for run in runs:
            rollout = run.read("evaluation", "rollout.json").get("rollout", [])
            longest = {
                entry["condition"]: entry for entry in rollout if entry["predictor"] == "model"
            }
            for condition, entry in longest.items():
                figures = measures(entry, per_channel="error_over_distance" not in entry)
                for measure, (error, ci95) in figures.items():
                    key = condition, measure, entry["horizon_s"], name
                    found[key].append((error, ci95, entry["episodes"]))
    for key in sorted(found, key=lambda key: key[:2]):
        errors, intervals, episodes = zip(*found[key], strict=True)
        error, ci95 = estimate("student", plots.numbers(errors), lowest=0)
        yield dict(zip(("condition", "measure", "horizon_s", "variant"), key, strict=True)) | {
            "episodes": episodes[0],
            "seeds": len(errors),
            "error": error,
            "ci95": ci95 if len(errors) > 1 else intervals[0],
        }


def transfer_tables(entries: list[Entry]) -> dict[str, Table]:
    """One for each set of cases, by its title."""
    labels = ["variant", "controller", "seeds", "episodes", "failures"]
    header = [*labels, "median", "mean", "mean less the first's", "mean of each seed"]
    tables: dict[str, Table] = {}
    for entry in entries:
        cells = {k: with_interval(v, entry["ci95"].get(k)) for k, v in entry["metrics"].items()}
        figures = cells["median"], cells["mean"], cells.get("difference", "")
        each_seed = ", ".join(map(number, entry["mean_per_seed"]))
        moved = ", ".join(map(number, entry["activity"].values()))
        title = f"{entry['cases']}, in {PLANTS[entry['plant']]}: {spelled(entry['score'])}"
        activity = f"activity of {', '.join(entry['activity'])} (ranges/s)"
        table = tables.setdefault(title, Table([*header, activity], []))
        table.rows.append([*(str(entry[key]) for key in labels), *figures, each_seed, moved])
    return tables


def rollout_table(run: Results, entries: list[Entry]) -> Table:
    rows = []
    for e in entries:
        error = with_interval(e["error"], e["ci95"], e["measure"].startswith("error"))
        what = e["condition"], measure_label(run, e["measure"]), f"{e['horizon_s']:g} s"
        rows.append([*what, e["variant"], str(e["seeds"]), str(e["episodes"]), error])
    return Table(
        ["condition", "measure", "horizon", "variant", "seeds", "episodes", "test error"], rows
    )


def overview(run: Results, transfer: list[Entry], rollout: list[Entry]) -> Figure:
    """One panel for each set of cases and each rollout measure, and one row for each variant."""
    groups = defaultdict(list)
    for e in transfer:
        label = " ".join(dict.fromkeys([e["variant"], e["controller"]]))
        better = "higher" if e["higher_is_better"] else "lower"
        measure = f"median {spelled(e['score'])}; {better} is better"
        point = label, e["metrics"]["median"], e["ci95"].get("median")
        groups[f"{e['cases']}\nin {PLANTS[e['plant']]}", measure].append(point)
    for e in rollout:
        if e["measure"] != "error_over_distance_from_opening":
            title = f"{e['horizon_s']:g} s rollouts on {e['condition']}"
            groups[title, measure_label(run, e["measure"])].append(
                (e["variant"], e["error"], e["ci95"])
            )
    figure, all_axes = plots.panels(len(groups), 3, 1.2 + 0.3 * max(map(len, groups.values())))
    for axes, ((title, measure), points) in zip(all_axes, groups.items(), strict=True):
        labels, figures, intervals = zip(*points, strict=True)
        rows, values = np.arange(len(points)), plots.numbers(figures)
        ends = plots.numbers([interval or [None, None] for interval in intervals])
        axes.hlines(rows, *ends.T, color=plots.BLUE)
        axes.plot(values, rows, "o", color=plots.BLUE)
        axes.set(title=title, xlabel=measure, ylim=(len(rows) - 0.5, -0.5))
        axes.set_yticks(rows, labels)
        axes.locator_params("x", nbins=4)
        if plots.spans_decades(values):
            plots.log_scale(axes, "x")
        elif (values >= 0).all():
            axes.set_xlim(left=0)
    return figure
