"""Draws a design's robots to scale, at rest and in motion."""

import numpy as np
import torch
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.collections import PolyCollection
from PIL import Image
from torch import Tensor

from ...reservoir.bodies import coordinates_per_strain, robots_of
from ...reservoir.loop import ClosedLoop
from ..report.plots import BLUE, panels

GAP = 0.04  # m, between drawn robots
FRAMES, STRIDE, FRAME_MS = 40, 2, 100
VISIBLE_STRAIN = 0.25


def outlines(body: Tensor, q: Tensor) -> np.ndarray:
    """(frames, R S, points, 2): each segment's edge for q (frames, n), the robots side by side."""
    poses = robots_of(body).backbone(q.view(len(q), len(body), -1)).numpy()
    angle, x, y = np.moveaxis(poses, -1, 0)
    across = 1j * np.exp(1j * angle) * body[..., 1:2].numpy()
    edges = np.concatenate([x + 1j * y + across, (x + 1j * y - across)[..., ::-1]], axis=-1)
    left, right = edges.real.min((0, 2, 3)), edges.real.max((0, 2, 3))
    edges += (np.cumsum(right - left + GAP) - GAP - right)[:, None, None]
    return np.stack([edges.real, edges.imag], axis=-1).reshape(len(q), -1, edges.shape[-1], 2)


def draw(axes: Axes, edges: np.ndarray, colour: str, title: str) -> PolyCollection:
    """The first frame of `outlines`, on axes that hold them all."""
    drawn = PolyCollection(edges[0], facecolor=colour, edgecolor="black", alpha=0.7, linewidth=0.5)
    axes.add_collection(drawn)
    width, depth = edges.max((0, 1, 2)) + GAP
    axes.set(title=title, xlabel="m", ylabel="m below the base", aspect="equal")
    axes.set(xlim=(-GAP, max(width, depth)), ylim=(depth, -GAP))
    return drawn


def same_scale(*all_axes: Axes) -> None:
    width, depth = np.max([(axes.get_xlim()[1], axes.get_ylim()[0]) for axes in all_axes], 0)
    for axes in all_axes:
        axes.set(xlim=(-GAP, width), ylim=(depth, -GAP))


def animation(loop: ClosedLoop, y: np.ndarray, dt: float) -> tuple[list[Image.Image], int]:
    """The end of the motion y (T, n) as it is, and magnified. With the ms that a frame lasts."""
    moved = torch.from_numpy(y[-FRAMES * STRIDE :: STRIDE]) @ loop.state_map
    strain = float((moved / coordinates_per_strain(loop.body)).abs().max())
    factor = max(round(VISIBLE_STRAIN / max(strain, 1e-6)), 1)
    both = [outlines(loop.body, loop.rest + times * moved) for times in (1, factor)]
    titles = "To scale", f"The motion magnified {factor} times"
    figure, all_axes = panels(2, 2, 3.0)
    drawn = [draw(all_axes[k], both[k], BLUE, titles[k]) for k in range(2)]
    same_scale(*all_axes)
    clock, canvas, frames = figure.suptitle(" "), FigureCanvasAgg(figure), []
    for collection in drawn:
        collection.set_animated(True)  # which leaves it out of the background
    canvas.draw()
    background = canvas.copy_from_bbox(figure.bbox)
    for index in range(len(moved)):
        canvas.restore_region(background)
        for collection, edges in zip(drawn, both, strict=True):
            collection.set_verts(edges[index])
        clock.set_text(f"{1000 * dt * STRIDE * index:.0f} ms")
        for artist in *drawn, clock:
            figure.draw_artist(artist)
        frames.append(Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB"))
    return frames, FRAME_MS
