"""The report's pictures."""

import io
import math
from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

from ...models.uncertainty import POSITION
from ...rl.task import Replay, Task
from .results import Replays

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
COLOURS = {"model": BLUE, "linear": ORANGE, "hold": GREY, "ppo": BLUE, "classical": ORANGE}
COLOURS |= {"mppi": GREEN, "rigid body": GREEN}
PREDICTORS = {"linear": "linear (ARX)", "hold": "hold last value"}
FRAMES = 40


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


def log_scale(axes: Axes, side: str = "y") -> None:
    axes.set(**{f"{side}scale": "log"})
    axis = getattr(axes, f"{side}axis")
    axis.set_major_formatter("{x:g}")
    axis.set_minor_formatter("")
    low, high = axis.get_view_interval()
    if high < 30 * low:
        axis.set_minor_formatter(lambda y, _: f"{y:g}" if f"{y:e}"[0] in "25" else "")


def error_against_horizon(
    curves: list[dict],
    channels: dict[str, str],
    position: bool,
    entries: Sequence[dict] = (),
    limits: dict[str, float] | None = None,
    floor: dict[str, float] | None = None,
) -> Figure:
    """`entries` of the rollout table add their intervals, `limits` a line to a channel, and the
    import's pose check a `floor`."""
    units, limits = {POSITION: "m"} | channels if position else channels, limits or {}
    figure, all_axes = panels(len(units), 4, 2.6)
    conditions = list(dict.fromkeys(curve["condition"] for curve in curves))
    for axes, (name, unit) in zip(all_axes, units.items(), strict=True):
        for curve in curves:
            values = numbers(curve["position"] if name == POSITION else curve["rmse"][name])
            label = PREDICTORS.get(curve["predictor"], curve["predictor"])
            axes.plot(
                curve["dt"] * np.arange(1, len(values) + 1),
                np.where(values < 1e9, values.clip(min=1e-9), np.nan),
                color=COLOURS[curve["predictor"]],
                linestyle=["-", "--", ":"][conditions.index(curve["condition"]) % 3],
                label=f"{label}, {curve['condition']}" if len(conditions) > 1 else label,
            )
        for entry in entries if name != POSITION else []:
            ends = numbers(entry["ci95"]["rmse"][name]).clip(1e-9, 1e9)
            colour = COLOURS[entry["predictor"]]
            axes.plot([entry["horizon_s"]] * 2, ends, color=colour, linewidth=4, alpha=0.4)
        if name == POSITION and floor:
            axes.plot(floor["horizon_s"], floor["position_rmse_m"], "^", color=RED)
        if name in limits:
            axes.axhline(limits[name], color=RED, linewidth=0.8)
        axes.set(title=name.removeprefix("the ") + f" ({unit})" * bool(unit), xlabel="horizon (s)")
        log_scale(axes)
    all_axes[0].set_ylabel("RMSE")
    figure.legend(*all_axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=6)
    return figure


def predicted_paths(examples: list[dict]) -> Figure:
    figure, all_axes = panels(len(examples), 3, 2.6)
    for axes, example in zip(all_axes, examples, strict=True):
        for key, colour, width in (("true", GREY, 3.5), ("predicted", BLUE, 1.5)):
            path = numbers(example[key]).T
            axes.plot(*path, color=colour, linewidth=width, label=key, marker="o", markevery=[-1])
        plan_view(axes, f"{example['episode']} {example['family']}")
    all_axes[0].legend()
    return figure


def plan_view(axes: Axes, title: str) -> None:
    axes.set(title=title, xlabel="x (m)", ylabel="y (m)")
    axes.set_aspect("equal", adjustable="datalim")


def learning_curves(fit: dict[str, Any], ppo: dict[str, Any], score: str) -> Figure:
    figure, all_axes = panels(3 if ppo else 1, 3)
    steps, errors = numbers([[row["step"], row["rollout_error"]] for row in fit["history"]]).T
    all_axes[0].plot(steps, errors, color=BLUE, marker=".")
    all_axes[0].set(title="Model: validation rollout error", xlabel="training step")
    log_scale(all_axes[0])
    if ppo:
        millions = np.arange(1, len(ppo["history"]) + 1) * ppo["frames"] / 1e6
        for axes, key, title in (
            (all_axes[1], "reward", "Policy: mean reward per step"),
            (all_axes[2], "validation", f"Policy: validation {score}"),
        ):
            values = numbers([row.get(key) for row in ppo["history"]])
            known = np.isfinite(values)
            axes.plot(millions[known], values[known], color=BLUE, marker="." * (key != "reward"))
            axes.set(title=title, xlabel="environment steps (millions)")
        log_scale(all_axes[2])
    return figure


def rounds(refinement: dict[str, Any], score: tuple[str, str]) -> Figure:
    figure, (axes,) = panels(1, 1, 3.2)
    entries = refinement["rounds"]
    seconds = [entry["simulator_s"] for entry in entries]
    for plant, colour in ("simulator", BLUE), ("surrogate", GREY):
        means, ends = (
            numbers([e[plant] for e in entries]),
            numbers([e["ci95"][plant] for e in entries]),
        )
        axes.plot(seconds, means, color=colour, marker="o", label=f"in the {plant}")
        axes.vlines(seconds, *ends.T, color=colour, linewidth=4, alpha=0.3)
    best = entries[refinement["best"]]
    style: Any = {"color": GREEN, "markersize": 14, "fillstyle": "none", "label": "kept"}
    axes.plot(best["simulator_s"], best["simulator"], "o", **style)
    # One bad check can stretch an interval so far that the curves would lie flat.
    top = 2 * max(entry[plant] or 0 for entry in entries for plant in ("simulator", "surrogate"))
    axes.set(xlabel="simulated in all (s)", ylabel="{} ({})".format(*score), ylim=(0, top or None))
    axes.legend()
    return figure


def draw_target(axes: Axes, target: np.ndarray) -> None:
    axes.plot(
        *target, color=GREY, linewidth=4, alpha=0.6, label="target", marker="o", markevery=[-1]
    )


def transfer_overview(group: list[Replays]) -> Figure:
    """For trials on the same cases: where the first went, and each one's scores."""
    first, (name, unit) = group[0], group[0].task.score
    dimensions = len(first.task.position_names)
    count, twinned = max(dimensions - 1, 0), len({each.trial.plant for each in group}) > 1
    figure, all_axes = panels(count + 1 + twinned, 4 if dimensions < 3 else 2, 3.4)
    views, spread, gap = all_axes[:count], all_axes[count], all_axes[-1]
    for replay in first.replays if views else []:
        path, target = first.task.positions(replay)
        if dimensions == 2:
            views[0].plot(*path, color=RED if replay.failure else BLUE, linewidth=0.7)
        style: Any = (
            {"color": RED, "marker": "x"} if replay.failure else {"color": GREY, "marker": "."}
        )
        views[0].plot(*target[:2, -1], **style)
        if dimensions == 3:
            views[1].plot(np.hypot(*target[:2, -1]), target[2, -1], **style)
    if views:
        plan_view(views[0], f"{first.trial.controller} in {first.trial.plant}; failures in red")
    if dimensions == 3:
        plan_view(views[1], "The same targets from the side")
        views[1].set(xlabel="distance from the base (m)", ylabel="z (m)")

    for each in group:
        colour, simulated = COLOURS[each.trial.controller], each.trial.plant == "simulator"
        label = f"{each.trial.controller} in {each.trial.plant}"
        spread.ecdf(each.scores, color=colour, linestyle="-" if simulated else ":", label=label)
        for twin in group if simulated else []:
            if twin.trial.controller == each.trial.controller and twin is not each:
                x = [twin.by_id.get(episode.id, np.nan) for episode in each.episodes]
                gap.scatter(
                    x, each.scores, s=12, color=colour, alpha=0.7, label=each.trial.controller
                )
    spread.set(title="Share of episodes at or below", xlabel=f"{name} ({unit})")
    spread.legend(loc="lower right")
    scores = np.concatenate([each.scores for each in group])
    wide = 0 < 10 * scores.min() < scores.max()
    if wide:
        log_scale(spread, "x")
    if twinned:
        gap.set(title=f"{name} of each episode ({unit})")
        gap.set(xlabel="in the model", ylabel="in the simulator")
        limits = scores.min(), scores.max()
        gap.plot(limits, limits, color=GREY, linewidth=0.8)
        gap.legend(loc="lower right")
        for side in "xy" if wide else "":
            log_scale(gap, side)
    return figure


def replays_of(group: list[Replays], id: str) -> Iterator[tuple[Replay, Any]]:
    """Each trial's replay of an episode, with the style of its line."""
    for each in group:
        style = {
            "color": COLOURS[each.trial.controller],
            "linestyle": "-" if each.trial.plant == group[0].trial.plant else ":",
            "linewidth": 1.2,
            "label": f"{each.trial.controller} in {each.trial.plant}",
        }
        yield from (
            (r, style) for e, r in zip(each.episodes, each.replays, strict=True) if e.id == id
        )


def worst_channels(group: list[Replays], count: int = 3) -> Figure | None:
    """For a task without a position: the first few controlled channels against their targets."""
    first, worst = group[0], np.argsort(-group[0].scores)[:count]
    targets = dict(zip(first.task.targeted, first.task.target_names, strict=True))
    names = [name for name in targets if name in first.replays[0].columns][:4]
    if not names:
        return None
    figure, all_axes = panels(len(names) * len(worst), len(worst), 2.2)
    for axes, (name, index) in zip(all_axes, product(names, worst), strict=True):
        episode, target = first.episodes[index], first.replays[index].columns[targets[name]]
        draw_target(axes, np.stack([np.arange(len(target)) * first.task.dt, target]))
        for replay, style in replays_of(group, episode.id):
            values = replay.columns[name]
            axes.plot(np.arange(len(values)) * first.task.dt, values, **style)
        axes.set(title=f"{episode.id} {episode.failure or ''}"[:48], xlabel="time (s)", ylabel=name)
    figure.legend(*all_axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=5)
    return figure


def worst_episodes(group: list[Replays], count: int = 3) -> Figure:
    """The first trial's worst episodes, with the other trials on the same cases."""
    first = group[0]
    worst = np.argsort(-first.scores)[:count]
    figure, all_axes = panels(2 * len(worst), len(worst), 2.6)
    for index, above, below in zip(worst, all_axes, all_axes[len(worst) :], strict=False):
        episode = first.episodes[index]
        draw_target(above, first.task.positions(first.replays[index])[1][:2])
        for replay, style in replays_of(group, episode.id):
            path, target = first.task.positions(replay)
            above.plot(*path[:2], **style)
            time = np.arange(path.shape[1]) * first.task.dt
            below.plot(time, np.linalg.norm(path - target, axis=0), **style)
        plan_view(above, f"{episode.id} {episode.family} {episode.failure or ''}"[:48])
        below.set(xlabel="time (s)", ylabel="distance to target (m)", ylim=(0, None))
    figure.legend(*all_axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=5)
    return figure


def animation(task: Task, replay: Replay) -> tuple[list[Image.Image], int]:
    """Frames of a replay from above and, in space, from the side; and each frame's time in ms."""
    path, target = task.positions(replay)
    rows = np.linspace(0, path.shape[1] - 1, min(FRAMES, path.shape[1])).round().astype(int)
    sketches = [task.sketch(replay.columns, row) for row in rows]
    views = [[0, 1], [0, 2]][: len(path) - 1]
    figure, all_axes = panels(len(views), 2, 3.6)
    figure.set_size_inches(5.5 * len(views), 4)
    figure.set_dpi(80)
    moving: list[Any] = []
    for axes, view in zip(all_axes, views, strict=True):
        draw_target(axes, target[view])
        axes.update_datalim(
            np.concatenate([path.T, *(s for s in sketches if s is not None)])[:, view]
        )
        plan_view(axes, " ")
        axes.set_ylabel(f"{'xyz'[view[1]]} (m)")
        lines = [axes.plot([], [], color=BLUE, linewidth=width)[0] for width in (0.8, 2.5)]
        moving.append((view, *lines, axes.plot([], [], "o", color=ORANGE)[0]))
        axes.autoscale_view()
    to_image(figure)
    figure.set_layout_engine("none")
    frames = []
    for row, sketch in zip(rows, sketches, strict=True):
        all_axes[0].set_title(f"t = {row * task.dt:.2f} s")
        for view, trail, body, marker in moving:
            trail.set_data(*path[view, : row + 1])
            marker.set_data(*target[view, row : row + 1])
            if sketch is not None:
                body.set_data(*sketch.T[view])
        frames.append(to_image(figure))
    return frames, max(80, round(500 * rows[-1] * task.dt / len(rows)))
