"""`scores/`: what the replays are worth, so that the report needs no task and no model."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from ...chrono_bridge.trials import Trial
from ...core.errors import UserError
from ...core.files import Config, digest
from ...core.graph import Job, Result
from ...datamodules.store import INDEX
from ...models.loading import open_uncertainty
from ...rl.evaluation import run_in_model
from ...rl.loading import build_controller, holds_a_policy
from ...rl.scores import FILE, VERSION, Replayed, write_scores
from ...rl.task.state import Replay
from ...rl.task.task import build_task
from ..study import Study
from .controllers import training_of
from .resources import Resources


def scores(
    study: Study,
    trials: Mapping[Trial, Path],
    needs: Mapping[str, Result],
    uses: Mapping[str, Result],
    resources: Resources,
) -> Result:
    """Of the trials as they now stand in their folders, finished or not.

    Args:
        needs: The model, its uncertainty if there is one, and as `controller` a policy that has
            no trial yet. Its validation cases then show whether it leaves the data.
    """

    def make(job: Job) -> None:
        model, estimate = resources.model(job.inputs["model"], "cpu"), job.inputs.get("uncertainty")
        run, replayed = job.graph.folder, {}
        for name, trial in job.settings["trials"].items():
            has_learned = bool(trial["folder"]) and holds_a_policy(run / trial["folder"])
            task = build_task(trial["task"], model)
            replayed[name] = Replayed(trial["identity"], run / name, task, has_learned)
        validation = (
            _validation(needs["controller"], job, resources) if "controller" in needs else {}
        )
        uncertainty = open_uncertainty(estimate, model) if estimate else None
        write_scores(job.folder, replayed, uncertainty, validation)

    described = {
        trial.name: {
            "identity": trial.identity,
            "task": study.task_spec(trial.task, trial.condition),
            "folder": study.specs[trial.controller].folder,
            "checksum": digest((folder / INDEX).read_bytes()),
        }
        for trial, folder in trials.items()
    }
    settings: Config = {
        "trials": described,
        "task": study.task_spec() if "controller" in needs else None,
    }
    settings["version"] = VERSION
    return Result("scores", make, settings, needs, uses, files=[FILE], disposable=True)


def _validation(policy: Result, job: Job, resources: Resources) -> dict[str, list[Replay]]:
    ((name, arguments),) = policy.settings["controllers"].items()
    training, replays = training_of(policy.settings, job, resources), []
    with suppress(UserError):  # a report can do without cases that cannot be had
        for setup, cases in training.validation_cases(arguments["validation_cases"]):
            controller = build_controller(policy.settings, setup, job.inputs["controller"])
            replays += run_in_model(setup.model, setup.task, cases, controller)
    return {name: replays}
