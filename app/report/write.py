"""From a `Run` to the report, until the graph makes `scores` and calls `build.write_report`."""

from pathlib import Path
from typing import Any, NamedTuple

import jinja2
from matplotlib.figure import Figure

from ...core.console import duration
from ...core.runs import working_on
from ...models.checkpoint import load_dynamics
from ...rl.evaluation import run_in_model
from ...rl.policy import load_policy, policy_controller
from ...rl.scores import Replayed, write_scores
from ...rl.task import build_task
from ..run import Run
from ..stages.selection import validation_cases
from ..stages.uncertainty import estimated
from . import build, page, plots, text


def write_report(run: Run) -> None:
    if not run.is_complete("abstractions"):
        run.need("model", "nrd fit")
    if run.is_complete("model"):
        score(run)
    build.write_report(run.folder, run.study, folders(run), run.tracker)


def folders(run: Run) -> dict[str, Path]:
    found = run.current | {"scores": run.folder / "scores"}
    return found | ({"throughput": found["policy"]} if "policy" in found else {})


def score(run: Run) -> None:
    model, study = load_dynamics(run.folder), run.study
    uncertainty, trials, validation = estimated(run, model), {}, {}
    for trial, store in run.trials():
        task = build_task(study.task_spec(trial.task, trial.condition), model)
        trained_in = build_task(study.task_spec(), model) if trial.controller == "ppo" else None
        trials[trial.name] = Replayed(trial.identity, store.folder, task, trained_in)
    if uncertainty and run.is_complete("policy") and run.dataset() and not trials:
        policy = policy_controller(load_policy(run.folder))
        cases = validation_cases(run, model, study.ppo.validation_cases)
        validation["ppo"] = [r for pair in cases for r in run_in_model(model, *pair, policy)]
    with working_on(run.folder / "scores", {}):
        write_scores(run.folder / "scores", trials, uncertainty, validation)


# For app/reservoir/report.py, until it uses `page`:


class Picture(NamedTuple):
    section: str
    key: str
    caption: str
    frames: list

    @classmethod
    def of(cls, section: str, key: str, caption: str, figure: Figure) -> "Picture":
        return cls(section, key, caption, [plots.to_image(figure)])

    @property
    def url(self) -> str:
        return page.Picture(self.key, self.caption, self.frames).url


def render_page(template: str, title: str, pictures: list[Picture], **content: Any) -> str:
    loader = jinja2.FileSystemLoader(Path(__file__).parent)
    environment = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True)
    return environment.get_template(template).render(
        title=title, pictures=pictures, text=text, duration=duration, **content
    )
