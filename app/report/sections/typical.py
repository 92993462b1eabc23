"""A typical episode of each set of cases: each controller's commands, speed and signed errors."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from textwrap import fill
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

from ....datamodules.abstraction import Abstraction
from .. import plots, replays
from ..names import PLANTS
from ..page import Picture, Section
from ..reading import Results, Trial, by_cases, shared_rows
from ..text import with_unit

MOST_ACTIONS, MOST_CHANNELS = 6, 4
ROW_HEIGHT, MARGIN = 1.1, 0.45  # inches


class Signal(NamedTuple):
    name: str
    unit: str
    values: np.ndarray
    target: np.ndarray | None = None


def section(run: Results) -> Section:
    result = Section("A typical episode")
    for group in by_cases(run.unswept):
        first = group[0]
        trials = [trial for trial in group if trial.plant == first.plant]
        for kind, (episode, why) in chosen(trials).items():
            caption = (
                f"{first.title}, in {PLANTS[first.plant]}: {first.episode_title(episode)}, {why}. "
                "Grey is the target. An error is the robot's value less the target's."
            )
            figure = side_by_side(trials, episode, run.study.abstraction)
            result.blocks.append(Picture.of(f"{Path(first.name).name}-{kind}", caption, figure))
    return result


def chosen(trials: Sequence[Trial]) -> dict[str, tuple[str, str]]:
    """The first trial's median episode among those that all ran, and any chatter that it hides."""
    first = trials[0]
    rows = shared_rows(trials)[0] or range(len(first.episodes))
    median = sorted(rows, key=lambda row: first.scores[row])[len(rows) // 2]
    found = {"typical": (first.episodes[median], f"the median one of {first.controller}")}
    rates = [max(controls.values(), default=0) for controls in first.scored["chatter"]]
    if any(rates) and not rates[median]:
        worst = first.episodes[int(np.argmax(rates))]
        found["chatter"] = worst, f"in which {first.controller} chatters most"
    return found


def side_by_side(trials: Sequence[Trial], episode: str, roles: Abstraction) -> Figure:
    """A column for each controller. A row has one scale."""
    metrics = trials[0].scored["metrics"]
    busiest = sorted(roles.action, key=lambda name: -metrics[f"activity_{name}"])[:MOST_ACTIONS]
    actions = [name for name in roles.action if name in busiest]
    columns = {
        t: list(signals(t, episode, actions, roles.angles)) for t in trials if episode in t.episodes
    }
    count = len(columns[trials[0]])
    height = ROW_HEIGHT * count + 2 * MARGIN
    # Fixed margins, since laying out so many panels would take longer than drawing them.
    figure = Figure(figsize=(10, height), dpi=110)
    figure.subplots_adjust(0.12, MARGIN / height, 0.99, 1 - MARGIN / height, 0.05, 0.18)
    grid = figure.subplots(count, len(columns), sharex=True, sharey="row", squeeze=False)
    for index, (trial, column) in enumerate(columns.items()):
        for axes, signal in zip(grid[:, index], column, strict=False):
            time = np.arange(len(signal.values)) / trial.store.rate
            if signal.target is not None:
                axes.plot(time, signal.target, color=plots.GREY, linewidth=3, alpha=0.5)
            axes.plot(time, signal.values, color=plots.colour(index), linewidth=1)
            if index == 0:
                label = fill(with_unit(signal.name, signal.unit), 12, max_lines=3)
                axes.set_ylabel(label)
                axes.yaxis.set_label_coords(-0.06 * len(columns), 0.5)
        grid[0, index].set_title(trial.controller)
        grid[-1, index].set_xlabel("time (s)")
    return figure


def signals(trial: Trial, episode: str, actions: list[str], angles: list[str]) -> Iterator[Signal]:
    """The commands. Then the speed and the errors of a position, or else the task's channels."""
    columns, units = trial.replay(episode), trial.store.channels
    yield from (Signal(name, units[name], columns[name]) for name in actions)
    if len(trial.scored["positions"]):
        yield from motion(trial, episode)
        return
    targets = {k: v for k, v in trial.scored["targets"].items() if k not in actions}
    for name, target in list(targets.items())[:MOST_CHANNELS]:
        yield Signal(name, units[name], columns[name], columns.get(target))
        if target:
            error = columns[name] - columns[target]
            error = np.angle(np.exp(1j * error)) if name in angles else error
            yield Signal(f"error in {name}", units[name], error, 0 * error)


def motion(trial: Trial, episode: str) -> Iterator[Signal]:
    path, target = replays.positions(trial, episode)
    speed, asked = (
        np.linalg.norm(np.diff(each), axis=0) * trial.store.rate for each in (path, target)
    )
    yield Signal("speed", "m/s", speed, asked if asked.any() else None)
    errors = {
        f"error in {k}": e for k, e in zip(trial.scored["positions"], path - target, strict=True)
    }
    if len(path) == 2 and asked.any():
        names = "ahead along the path", "left across the path"
        errors = dict(zip(names, replays.along_and_across(path, target), strict=True))
    yield from (Signal(name, "m", error, 0 * error) for name, error in errors.items())
