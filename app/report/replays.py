"""Draws replays."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from PIL import Image

from . import plots
from .reading import Trial


def positions(trial: Trial, episode: str) -> tuple[np.ndarray, np.ndarray]:
    """The robot's path and the target's, each (axes, rows) in m."""
    columns, names = trial.replay(episode), trial.scored["positions"]
    return np.stack([columns[k] for k in names]), np.stack([columns[k] for k in names.values()])


def styles(group: list[Trial]) -> dict[Trial, dict[str, Any]]:
    """A colour for each controller. Beside the simulator, the model's lines are dotted."""
    controllers = list(dict.fromkeys(trial.controller for trial in group))
    return {
        trial: {
            "color": plots.colour(controllers.index(trial.controller)),
            "linestyle": "-" if trial.plant == group[0].plant else ":",
            "linewidth": 1.3,
            "label": trial.label,
        }
        for trial in group
    }


def draw_target(axes: Axes, target: Any) -> None:
    style: Any = {"color": plots.GREY, "linewidth": 4, "alpha": 0.6, "markevery": [-1]}
    axes.plot(*target, label="target", marker="o", **style)


def animation(trial: Trial) -> tuple[list[Image.Image], int]:
    """Frames of the sketched episode from above and, in space, from the side; and ms per frame."""
    sketched, dt = trial.scored["animation"], 1 / trial.store.rate
    path, target = positions(trial, sketched["episode"])
    rows = sketched["rows"]
    sketches = [np.reshape(sketch or [], (-1, len(path))) for sketch in sketched["sketches"]]
    views = [[0, 1], [0, 2]][: len(path) - 1]
    figure, all_axes = plots.panels(len(views), 2)
    figure.set(size_inches=(5.5 * len(views), 4), dpi=80)
    moving = []
    for axes, view in zip(all_axes, views, strict=True):
        draw_target(axes, target[view])
        axes.update_datalim(np.concatenate([path.T, *sketches])[:, view])
        plots.plan_view(axes, " ")
        axes.set_ylabel(f"{'xyz'[view[1]]} (m)")
        trail, body = (axes.plot([], [], color=plots.BLUE, linewidth=w)[0] for w in (0.8, 2.5))
        moving.append((view, trail, body, axes.plot([], [], "o", color=plots.ORANGE)[0]))
        axes.autoscale_view()
    plots.to_image(figure)  # lays it out, once for all frames
    figure.set_layout_engine("none")
    frames = []
    for row, sketch in zip(rows, sketches, strict=True):
        all_axes[0].set_title(f"t = {row * dt:.2f} s")
        for view, trail, body, marker in moving:
            trail.set_data(*path[view, : row + 1])
            body.set_data(*sketch.T[view])
            marker.set_data(*target[view, row : row + 1])
        frames.append(plots.to_image(figure))
    return frames, max(80, round(500 * rows[-1] * dt / len(rows)))
