"""Draws replays."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from PIL import Image

from . import plots
from .reading import Trial

SPACING = 0.05  # m
SLIDES = 40


def positions(trial: Trial, episode: str) -> tuple[np.ndarray, np.ndarray]:
    """The robot's path and the target's, each (axes, rows) in m."""
    columns, names = trial.replay(episode), trial.scored["positions"]
    path, target = ([columns[k] for k in keys] for keys in (names, names.values()))
    return np.array(path, dtype=float), np.array(target, dtype=float)


def along_and_across(path: np.ndarray, target: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """How far a robot (2, rows) is ahead of its moving target, and left of the target's line, in m.

    Both are measured at the line's nearest point, so a robot that lags in a bend is not beside it.
    """
    robot, points = (x + 1j * y for x, y in (path, target))
    travelled = np.abs(np.diff(points, prepend=points[0])).cumsum()
    # Thinned, since a target that stands still has no direction.
    _, kept = np.unique(travelled // min(SPACING, travelled[-1] / 50), return_index=True)
    arc, line = travelled[kept], points[kept]
    heading, foot = np.unwrap(np.angle(np.gradient(line, arc))), travelled
    # Sliding from the target to the nearest point keeps to the right branch of a crossing.
    for _ in range(SLIDES):
        at = foot.clip(0, arc[-1])
        offset = (robot - np.interp(at, arc, line)) * np.exp(-1j * np.interp(at, arc, heading))
        foot = at + offset.real / 2
    return at + offset.real - travelled, offset.imag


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
    *sketches, wanted = (
        plots.numbers(sketch or []).reshape(-1, len(path)) + path[:, row]
        for sketch, row in zip([*sketched["sketches"], sketched["target"]], [*rows, 0], strict=True)
    )
    views = [[0, 1], [0, 2]][: len(path) - 1]
    figure, all_axes = plots.panels(len(views), 2)
    figure.set(size_inches=(5.5 * len(views), 4), dpi=80)
    moving = []
    for axes, view in zip(all_axes, views, strict=True):
        draw_target(axes, target[view])
        axes.plot(*wanted.T[view], color=plots.GREY, linewidth=2.5)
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
