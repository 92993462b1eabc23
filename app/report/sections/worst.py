"""The worst episodes of each set of cases, with the other controllers on the same ones."""

from itertools import product
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from .. import plots, replays
from ..page import Picture, Section
from ..reading import Results, Trial, by_cases
from ..text import with_unit

EPISODES = 3
CHANNELS = 5


def section(run: Results) -> Section:
    result = Section("The worst episodes")
    for group in by_cases(run.unswept):
        first = group[0]
        # Failures first, and then by score.
        rows = np.lexsort([-first.score.sign * first.scores, first.scored["successes"]])
        worst = [first.episodes[row] for row in rows[:EPISODES]]
        draw = paths if len(first.scored["positions"]) >= 2 else channels
        if figure := draw(group, worst):
            plots.legend_above(figure)
            caption = f"{first.title}: the worst of {first.label}."
            result.blocks.append(Picture.of(f"{Path(first.name).name}-worst", caption, figure))
    return result


def paths(group: list[Trial], worst: list[str]) -> Figure | None:
    """From above, and the distance to the target."""
    figure, all_axes = plots.panels(2 * len(worst), len(worst), 2.6)
    for episode, above, below in zip(worst, all_axes, all_axes[len(worst) :], strict=False):
        replays.draw_target(above, replays.positions(group[0], episode)[1][:2])
        for trial, style in replays.styles(group).items():
            if episode in trial.episodes:
                path, target = replays.positions(trial, episode)
                distance = np.linalg.norm(path - target, axis=0)
                above.plot(*path[:2], **style)
                below.plot(np.arange(len(distance)) / trial.store.rate, distance, **style)
        plots.plan_view(above, group[0].episode_title(episode))
        below.set(xlabel="time (s)", ylabel="distance to target (m)", ylim=(0, None))
    return figure


def channels(group: list[Trial], worst: list[str]) -> Figure | None:
    """For a task without a position: its first few channels, against their targets."""
    first, targets = group[0], group[0].scored["targets"]
    names = [name for name in targets if name in first.store.channels][:CHANNELS]
    if not names:
        return None
    figure, all_axes = plots.panels(len(names) * len(worst), len(worst), 2.2)
    for axes, (name, episode) in zip(all_axes, product(names, worst), strict=True):
        if targets[name]:
            target = first.replay(episode)[targets[name]]
            replays.draw_target(axes, [np.arange(len(target)) / first.store.rate, target])
        for trial, style in replays.styles(group).items():
            if episode in trial.episodes:
                values = trial.replay(episode)[name]
                axes.plot(np.arange(len(values)) / trial.store.rate, values, **style)
        label = with_unit(name, first.store.channels[name])
        axes.set(title=first.episode_title(episode), xlabel="time (s)", ylabel=label)
    return figure
