"""`abstractions/`: the search for the smallest abstraction that predicts well."""

from collections.abc import Mapping

from ...core.graph import Job, Result
from ...core.runs import CONFIG
from ...models.dynamics import Dynamics
from ...models.search.run import search_abstractions
from ...models.search.space import AbstractSettings, required_states
from ...rl.task.task import build_task
from ..study import DEFAULT, Study
from .data import stores_of
from .model import fit_of, fit_settings
from .resources import Resources

GROWING = ("minutes", "seeds", "windows")


def abstractions(study: Study, data: Mapping[str, Result], resources: Resources) -> Result:
    """A search can go on, so its time and the seeds and windows to try are its extent."""

    def build_tasks(model: Dynamics) -> None:
        for option in [DEFAULT, *study.tasks] if study.task.class_path else []:
            build_task(study.task_spec(option), model)

    def make(job: Job) -> None:
        fit = fit_of(job.settings, stores_of(job), resources)
        search = AbstractSettings(**job.settings["abstract"], **job.extent)
        required = required_states(fit, study.rollout, build_tasks)
        header = {"extends": f"../{CONFIG}", "study": f"{study.study}-suggested"}
        search_abstractions(search, fit, required, job.folder, resources.workers, header)

    search = study.config["abstract"]
    settings = fit_settings(study) | {
        "abstraction": study.config["abstraction"],  # with the mirror of every candidate
        "task": study.task_spec(),
        "tolerances": list(study.rollout.tolerances),
        "abstract": {key: value for key, value in search.items() if key not in GROWING},
    }
    extent = {key: search[key] for key in GROWING}
    return Result(
        "abstractions",
        make,
        settings,
        data,
        files=["search.json"],
        command="abstract",
        extent=extent,
    )
