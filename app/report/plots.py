"""What all pictures share."""

import io
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

STYLE: Any = {
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "grid.alpha": 0.25,
    "legend.frameon": False,
    "text.parse_math": False,  # channel names are users' text
    "axes.formatter.use_mathtext": False,
}
BLUE, ORANGE, GREY, RED = "#1f63b5", "#d9822b", "#8a8f98", "#c0392b"
GREEN, PURPLE = "#2e8b57", "#7d4fa8"
SERIES = (BLUE, ORANGE, GREEN, PURPLE, GREY, RED)


def colour(index: int) -> str:
    return SERIES[index % len(SERIES)]


def panels(count: int, columns: int, height: float = 2.9) -> tuple[Figure, list[Axes]]:
    columns = min(columns, count)
    rows = math.ceil(count / columns)
    figure = Figure(figsize=(10, height * rows), dpi=110, layout="constrained")
    return figure, [figure.add_subplot(rows, columns, index + 1) for index in range(count)]


def to_image(figure: Figure) -> Image.Image:
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    return Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")


def encode(frames: Sequence[Image.Image], frame_ms: int = 100) -> tuple[str, bytes]:
    """A PNG, or an animated GIF of several frames, with its media type."""
    content = io.BytesIO()
    if len(frames) == 1:
        frames[0].quantize(128, dither=Image.Dither.NONE).save(content, "png")
        return "image/png", content.getvalue()
    frames[0].save(
        content, "gif", save_all=True, append_images=frames[1:], duration=frame_ms, loop=0
    )
    return "image/gif", content.getvalue()


def numbers(values: Any) -> np.ndarray:
    return np.array(values, dtype=float)  # null becomes NaN, which is not drawn


def legend_above(figure: Figure, columns: int = 5) -> None:
    """One legend for all panels, with each label once."""
    found: dict[str, Any] = {}
    for axes in figure.axes:
        handles, labels = axes.get_legend_handles_labels()
        found |= dict(zip(labels, handles, strict=True))
    figure.legend([*found.values()], [*found], loc="outside upper center", ncols=columns)


def spans_decades(values: np.ndarray) -> bool:
    """Whether the finite values are positive, and far enough apart for a logarithmic axis."""
    values = values[np.isfinite(values)]
    return len(values) > 0 and 0 < 10 * values.min() < values.max()


def log_scale(axes: Axes, side: str = "y") -> None:
    axes.set(**{f"{side}scale": "log"})
    axis = getattr(axes, f"{side}axis")
    axis.set_major_formatter("{x:g}")
    axis.set_minor_formatter("")
    low, high = axis.get_view_interval()
    if high < 30 * low:
        axis.set_minor_formatter(lambda y, _: f"{y:g}" if f"{y:e}"[0] in "25" else "")


def plan_view(axes: Axes, title: str) -> None:
    axes.set(title=title, xlabel="x (m)", ylabel="y (m)")
    axes.set_aspect("equal", adjustable="datalim")
    axes.ticklabel_format(style="plain", useOffset=False)  # a map's coordinates, in full
    axes.locator_params(axis="x", nbins=4)
