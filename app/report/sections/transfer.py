"""Closed loop: each controller in the simulator and in the model."""

from itertools import groupby
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from .. import plots, replays
from ..names import PLANTS
from ..page import Details, Picture, Section
from ..reading import Entry, Results, Trial, by_cases, shared_scores
from ..text import Table, number
from ..verdict import too_slow

OPEN_TABLES = 4
MOST_COLUMNS = 4
FAR_APART = 10  # times a path's own size


def section(run: Results) -> Section | None:
    if not run.trials:
        return None
    simulated = any(trial.simulated for trial in run.trials)
    title = "the simulator against the model" if simulated else "in the model alone"
    result = Section(f"Closed loop: {title}", keys={"transfer": list(map(entry, run.trials))})
    result.blocks.append(
        "Every episode that was started counts. Brackets hold 95% intervals over episodes. An "
        "activity of 1 moves a command by its whole range each second, in the median episode."
    )
    for index, group in enumerate(by_cases(run.trials)):
        first, content = group[0], tables(group)
        cases = f"your paths {first.paths}" if first.paths else f"{first.split} seed {first.seed}"
        heading = f"{first.task_name} on {first.condition}, {cases}"
        result.blocks.append(Details(heading, [*content.values()], index < OPEN_TABLES))
        result.printed |= {f"Closed loop: {heading}{k}": each for k, each in content.items()}

    for index, group in enumerate(by_cases(run.unswept)):
        first, key = group[0], Path(group[0].name).name
        caption = f"{first.title}."
        if first.simulated and not group[-1].simulated:
            side = "below" if first.score.higher_is_better else "above"
            caption += f" Points {side} the diagonal went worse than the model promised."
        result.blocks.append(Picture.of(key, caption, overview(group)))
        if index == 0 and first.simulated and (sketched := first.scored["animation"]):
            caption = f"The median episode, {sketched['episode']}, from the simulator's poses."
            result.blocks.append(Picture(f"{key}-animation", caption, *replays.animation(first)))

    warnings = [line for trial in run.trials for line in trial.scored["warnings"]]
    result.remarks = [*dict.fromkeys(warnings), *map(slowness, filter(too_slow, run.trials))]
    result.metrics = {
        f"{Path(trial.name).name}/{name}": value
        for trial in run.trials
        for name, value in trial.scored["metrics"].items()
    }
    return result


def entry(trial: Trial) -> Entry:
    found = trial.scored["labels"] | {
        "task": trial.task_name,
        "path": trial.name,
        "command": trial.stamp.command,
        "complete": trial.stamp.complete,
        "episodes": len(trial.episodes),
        "failures": trial.failures,
        "metrics": trial.scored["metrics"],
        "ci95": trial.scored["ci95"],
    }
    if trial.paths:
        found["per_episode"] = per_episode(trial)
    return found


def per_episode(trial: Trial) -> dict[str, Entry]:
    """Each episode's own figures. A user's paths are few and unlike, so a median says little."""
    medians = {k.replace("_median", ""): v["values"] for k, v in trial.scored["medians"].items()}
    return {
        episode: {name: values[row] for name, values in medians.items()}
        for row, episode in enumerate(trial.episodes)
    }


def tables(group: list[Trial]) -> dict[str, Table]:
    """For trials on the same cases, by what each adds to their heading. Many go plant by plant."""
    found = {"": table(group)}
    if len(group) > MOST_COLUMNS:
        plants = groupby(group, key=lambda trial: PLANTS[trial.plant])
        found = {f", in {plant}": table(list(trials)) for plant, trials in plants}
    return found | ({", path by path": paths_table(group)} if group[0].paths else {})


def table(group: list[Trial]) -> Table:
    """One column for each controller and plant."""
    columns = []
    for trial in group:
        cells = {"episodes": str(len(trial.episodes)), "failures (episodes)": str(trial.failures)}
        if not trial.stamp.complete:
            cells["episodes"] += " (unfinished)"
        for key, value in trial.scored["metrics"].items():
            metric = trial.metric(key)
            cells[metric.label] = metric.cell(value, trial.scored["ci95"].get(key))
        columns.append(cells)
    names = dict.fromkeys(name for cells in columns for name in cells)
    rows = [[name, *(cells.get(name, "") for cells in columns)] for name in names]
    return Table(["", *(trial.label for trial in group)], rows)


def paths_table(group: list[Trial]) -> Table:
    """One row for each of a user's paths, controller and plant."""
    metrics = {key: group[0].metric(key) for key in group[0].scored["medians"]}
    rows = []
    for trial in group:
        medians = trial.scored["medians"]
        for row, episode in enumerate(trial.episodes):
            cells = [
                m.cell(medians[k]["values"][row]) if k in medians else ""
                for k, m in metrics.items()
            ]
            chatter = ", ".join(trial.scored["chatter"][row]) or "none"
            rows.append([episode, trial.label, *cells, chatter])
    labels = [metric.label.removeprefix("median ") for metric in metrics.values()]
    return Table(["path", "controller", *labels, "chatter"], sorted(rows, key=lambda row: row[0]))


def slowness(trial: Trial) -> str:
    metrics = trial.scored["metrics"]
    return (
        f"Warning: on {trial.condition}, {trial.label} is too slow for "
        f"real time: {number(metrics['step_p99_ms'])} ms (99th percentile) in a period of "
        f"{metrics['control_period_ms']:g} ms. Give it less to compute at each step."
    )


def overview(group: list[Trial]) -> Figure:
    """For trials on the same cases: where the first went, and each one's scores."""
    score, views = group[0].score, max(len(group[0].scored["positions"]) - 1, 0)
    twins = [
        (real, twin)
        for real in group
        for twin in group
        if real.controller == twin.controller and real.simulated and not twin.simulated
    ]
    figure, all_axes = plots.panels(views + 1 + bool(twins), 4 if views < 2 else 2, 3.4)
    if views:
        draw_all_episodes(group[0], all_axes[:views])
    scores = np.concatenate([trial.scores for trial in group])
    styles, wide = replays.styles(group), plots.spans_decades(scores)

    spread = all_axes[views]
    for trial in group:
        spread.ecdf(trial.scores, **styles[trial])
    spread.set(title="Share of episodes at or below", xlabel=score.label)
    figure.legend(*spread.get_legend_handles_labels(), loc="outside upper center", ncols=3)
    if wide:
        plots.log_scale(spread, "x")

    if twins:
        gap, limits = all_axes[-1], (scores.min(), scores.max())
        for real, twin in twins:
            promised, seen = shared_scores([twin, real])
            gap.scatter(promised, seen, s=12, alpha=0.7, color=styles[real]["color"])
        gap.plot(limits, limits, color=plots.GREY, linewidth=0.8)
        gap.set(title=f"{score.label} of each episode")
        gap.set(xlabel="in the model", ylabel="in the simulator")
        if wide:
            plots.log_scale(gap, "x")
            plots.log_scale(gap, "y")
    return figure


def draw_all_episodes(trial: Trial, views: list[Axes]) -> None:
    """The paths and their ends, in space also from the side. Of goals in space, only the places."""
    in_space = len(views) > 1
    drawn = [np.array(replays.positions(trial, episode)) for episode in trial.episodes]
    spread = np.ptp([path[:, 0] for path, _ in drawn], axis=0).max()
    # A user's files may each have a frame of their own, in which the others would be dots.
    far_apart = trial.paths and spread > FAR_APART * max(np.ptp(d, axis=2).max() for d in drawn)
    are_goals = in_space and not any(np.ptp(target, axis=1).any() for _, target in drawn)
    for both, succeeded in zip(drawn, trial.scored["successes"], strict=True):
        path, target = both - both[1, :, :1] if far_apart else both
        marker, colour = (".", plots.GREY) if succeeded else ("x", plots.RED)
        if are_goals:
            views[1].plot(np.hypot(*target[:2, -1]), target[2, -1], marker, color=colour)
        else:
            for axes, up in zip(views, path[1:], strict=True):
                axes.plot(path[0], up, color=plots.BLUE if succeeded else plots.RED, linewidth=0.7)
        views[0].plot(*target[:2, -1], marker, color=colour)
    plots.plan_view(views[0], f"{trial.label}; failures in red")
    if far_apart:
        views[0].set(xlabel="x from each start (m)", ylabel="y from each start (m)")
    if in_space:
        plots.plan_view(views[1], "The same from the side")
        views[1].set(xlabel="distance from the base (m)" if are_goals else "x (m)", ylabel="z (m)")
