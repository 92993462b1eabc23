"""`export/`: the model and a policy, in the forms that other tools take."""

from collections.abc import Mapping, Sequence

from ...core.console import notice
from ...core.files import Config, write_bytes
from ...core.graph import Job, Result
from ...models.loading import Channels, open_model
from ...rl.controllers.base import Setup
from ...rl.deploy.forms import exported
from ...rl.deploy.live import LiveController
from ...rl.deploy.subject import Subject
from ...rl.loading import build_controller, run_uncertainty, stored_recipe, with_options
from ...rl.task.task import build_task


def export(
    needs: Mapping[str, Result], settings: Config, study: str, forms: Sequence[str]
) -> Result:
    """Of the model in `needs` and, if it has one, of its `controller`.

    Args:
        settings: That controller's name, the report's `verdict` on it, and its task's `options`.
        forms: Those to add to the ones that it has.
    """
    extent = {"study": study, "forms": forms}
    return Result(
        "export", _write, settings, needs, command="export", extent=extent, is_reported=False
    )


def _write(job: Job) -> None:
    folder, live = job.inputs["model"], None
    model = open_model(folder)
    channels = Channels.of(folder, model.abstraction)
    if job.settings["controller"]:
        recipe = with_options(
            stored_recipe(job.inputs["controller"]), job.settings.get("options", {})
        )
        setup = Setup(model, build_task(recipe["task"], model))
        policy = build_controller(recipe, setup, job.inputs["controller"])
        live = LiveController(setup, policy, channels, run_uncertainty(folder.parent, model))
        notice(job.settings["verdict"]["headline"])
    else:
        notice("This run has no trained policy, so only its model is exported.")
    subject = Subject(model, channels, live, {"study": job.extent["study"], **job.settings})
    for name, content in exported(subject, job.extent["forms"]).items():
        write_bytes(file := job.folder / name, content)
        print(file)
