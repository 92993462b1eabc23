"""Wires a run to the search for its abstraction."""

from dataclasses import fields

from ...core.runs import CONFIG
from ...models.dynamics import Dynamics
from ...models.search.run import search_abstractions
from ...models.search.space import AbstractSettings, required_states
from ...rl.task import build_task
from ..run import Run
from ..settings import DEFAULT
from ..stages.fit import fit_of


def abstract(run: Run) -> None:
    study, fit = run.study, fit_of(run)

    def build_tasks(model: Dynamics) -> None:
        for option in [DEFAULT, *study.tasks] if study.task.class_path else []:
            build_task(study.task_spec(option), model)

    settings = AbstractSettings(
        *(getattr(study.abstract, f.name) for f in fields(AbstractSettings))
    )
    required = required_states(fit, study.rollout, build_tasks)
    header = {"extends": f"../{CONFIG}", "study": f"{study.study}-suggested"}
    with run.working_on("abstractions"):
        search_abstractions(
            settings, fit, required, run.folder / "abstractions", run.workers, header
        )
