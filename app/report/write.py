"""Writes `report.json` and `report.html`, and sends the same figures to the terminal and W&B."""

import base64
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
import matplotlib
import numpy as np
from matplotlib.figure import Figure
from PIL import Image

from ...core.console import duration
from ...core.files import plain, write_json, write_text
from ...core.runs import flatten
from ...datamodules.store import units_of
from ..run import Run
from . import abstractions, plots, text
from .results import Replays, gather, pose_floor, read_replays, stored
from .robustness import ROBUSTNESS_CAPTION, robustness_figure
from .uncertainty import bands_figure, gather_uncertainty
from .verdict import judge

MOST_CHANNELS = 12


class Picture(NamedTuple):
    section: str
    key: str
    caption: str
    frames: list[Image.Image]
    frame_ms: int = 0

    @classmethod
    def of(cls, section: str, key: str, caption: str, figure: Figure) -> "Picture":
        return cls(section, key, caption, [plots.to_image(figure)])

    @property
    def url(self) -> str:
        media_type, content = plots.encode(self.frames, self.frame_ms)
        return f"data:{media_type};base64,{base64.b64encode(content).decode()}"


def write_report(run: Run) -> None:
    if not run.is_complete("abstractions"):
        run.need("model", "nrd fit")
    replays = read_replays(run)
    uncertainty = gather_uncertainty(run, replays)  # first, since its time is part of the rest
    report = gather(run, replays) | uncertainty
    report = plain(report | {"verdict": judge(report, replays, run.study.transfer.pass_score)})
    with matplotlib.rc_context(plots.STYLE):
        shown = [each for each in replays if not each.swept]
        pictures = [*transfer_pictures(shown), *model_pictures(run, replays)]
        if figure := robustness_figure(run.study, {"": [replays]}):
            pictures.append(Picture.of("robustness", "robustness", ROBUSTNESS_CAPTION, figure))
        if search := report.get("abstraction_search"):
            figure = abstractions.search_figure(search)
            pictures.append(Picture.of("search", "search", abstractions.CAPTION, figure))
        if refinement := report.get("refinement"):
            caption = "The interquartile mean of each round on the same checks, with 95% intervals."
            figure = plots.rounds(refinement, replays[0].task.score if replays else ("score", ""))
            pictures.append(Picture.of("rounds", "rounds", caption, figure))
    write_json(run.folder / "report.json", report)
    write_text(run.folder / "report.html", render(report, pictures))
    send_to_wandb(run, report, pictures)
    print(f"\n{text.terminal_summary(report)}\n\nReport: {run.folder / 'report.html'}")


def transfer_pictures(replays: list[Replays]) -> Iterator[Picture]:
    for _, trials in groupby(replays, key=lambda each: each.cases):
        group = list(trials)
        first, key = group[0], Path(group[0].trial.name).name
        caption = f"{first.title}."
        if first.trial.plant == "simulator":
            caption += " Points above the diagonal went worse than the model promised."
        yield Picture.of("transfer", key, caption, plots.transfer_overview(group))
        caption = (
            f"{first.title}: the worst of {first.trial.controller} in the {first.trial.plant}."
        )
        if len(first.task.position_names) < 2:
            if figure := plots.worst_channels(group):
                yield Picture.of("worst", f"{key}-worst", caption, figure)
            continue
        yield Picture.of("worst", f"{key}-worst", caption, plots.worst_episodes(group))
        if first is replays[0] and first.trial.plant == "simulator":
            median = np.argsort(first.scores)[len(first.replays) // 2]
            caption = (
                f"The median episode, {first.episodes[median].id}, from the simulator's poses."
            )
            frames = plots.animation(first.task, first.replays[median])
            yield Picture("transfer", f"{key}-animation", caption, *frames)


def model_pictures(run: Run, replays: list[Replays]) -> Iterator[Picture]:
    abstraction, data = run.study.abstraction, run.dataset()
    if evaluation := stored(run, "evaluation", "rollout.json"):
        few = abstraction.recovered and len(abstraction.state) > MOST_CHANNELS
        names = abstraction.recovered.inputs if abstraction.recovered and few else abstraction.state
        units = units_of(data, names[:MOST_CHANNELS])
        limits = dict(run.study.rollout.tolerances)
        floor = pose_floor(run)
        has_position = "error_over_distance" in evaluation["rollout"][0]
        figure = plots.error_against_horizon(
            evaluation["curves"], units, has_position, evaluation["rollout"], limits, floor
        )
        caption = "Open-loop error on the test episodes, given only the recorded commands. Bars "
        caption += "hold 95% intervals." + " A red line is a tolerance." * bool(limits)
        caption += " The triangle is the error of the logged velocities, integrated." * bool(floor)
        yield Picture.of("model", "error-against-horizon", caption, figure)
        if evaluation["examples"]:
            caption = "The openings of the first test episodes. A dot marks each path's end."
            figure = plots.predicted_paths(evaluation["examples"])
            yield Picture.of("model", "predicted-paths", caption, figure)
    if run.study.uncertainty.enabled and (bands := stored(run, "uncertainty", "bands.json")):
        figure = bands_figure(bands["examples"], units_of(data, bands["examples"][0]["true"]))
        caption = "The openings of the first test episodes, with the model's bands."
        yield Picture.of("uncertainty", "bands", caption, figure)
    if (fit := stored(run, "model", "history.json")).get("history"):
        score = "{} ({})".format(*replays[0].task.score) if replays else "score"
        figure = plots.learning_curves(fit, stored(run, "policy", "history.json"), score)
        caption = "The lowest validation points select the model and the policy."
        yield Picture.of("learning", "learning-curves", caption, figure)


def render(report: dict[str, Any], pictures: list[Picture]) -> str:
    return render_page("report.html", f"nrd: {report['study']}", pictures, report=report)


def render_page(template: str, title: str, pictures: list[Picture], **content: Any) -> str:
    loader = jinja2.FileSystemLoader(Path(__file__).parent)
    environment = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True)
    return environment.get_template(template).render(
        title=title, pictures=pictures, text=text, duration=duration, **content
    )


def send_to_wandb(run: Run, report: dict[str, Any], pictures: list[Picture]) -> None:
    tables: dict[str, Any] = {
        name: [
            flatten({key: v for key, v in entry.items() if key not in ("ci95", "per_episode")})
            for entry in report[name]
        ]
        for name in ("rollout", "transfer", "throughput")
        if name in report
    }
    metrics = {
        f"{Path(entry['path']).name}/{name}": value
        for entry in report.get("transfer", [])
        for name, value in entry["metrics"].items()
    }
    for entry in report.get("rollout", []):
        name = f"{entry['predictor']}-{entry['condition']}-{entry['horizon_s']:g}s"
        if "error_over_distance" in entry:
            metrics[f"{name}/error_over_distance"] = entry["error_over_distance"]
    images = {picture.key: picture.frames[-1] for picture in pictures}
    run.tracker.log_results(metrics, tables, images)
