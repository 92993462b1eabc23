"""`export/`: the model and a policy as ONNX files."""

from collections.abc import Mapping

from ...core.console import notice
from ...core.errors import require
from ...core.files import Config, write_bytes
from ...core.graph import Job, Result
from ...models.loading import Channels, open_model
from ...rl.controllers.base import Setup
from ...rl.controllers.policy import Policy
from ...rl.deploy.onnx import model_onnx, policy_onnx
from ...rl.loading import build_controller, stored_recipe
from ...rl.task.task import build_task


def export(needs: Mapping[str, Result], controller: str | None, about: Config) -> Result:
    """Of the model in `needs` and, if it has one, of its `controller`.

    Args:
        about: Further metadata: the study's name, and what the report says of the controller.
    """
    settings = {"controller": controller}
    files = ["model.onnx", "policy.onnx"] if controller else ["model.onnx"]
    return Result("export", _write, settings, needs, files=files, command="export", extent=about)


def _write(job: Job) -> None:
    model, name = open_model(job.inputs["model"]), job.settings["controller"]
    roles, channels = model.abstraction, Channels.of(job.inputs["model"], model.abstraction)
    metadata = {
        "study": job.extent["study"],
        "rate_hz": round(1 / model.dt, 9),
        "readings": roles.readings,
        "command": roles.action,
        "units": channels.units,
        "origin": channels.origin,
    }
    files = {"model": model_onnx(model, metadata)}
    if name:
        recipe = stored_recipe(job.inputs["controller"])
        task = build_task(recipe["task"], model)
        policy = build_controller(recipe, Setup(model, task), job.inputs["controller"])
        require(isinstance(policy, Policy), f"{name} is not a trained policy. Name another.")
        assert isinstance(policy, Policy)
        metadata |= {"task": task.name, "controller": name, "verdict": job.extent["verdict"]}
        files["policy"] = policy_onnx(task.interface, policy.network, metadata)
        notice(job.extent["verdict"]["headline"])
    else:
        notice("This run has no trained policy, so only its model is exported.")
    for stem, content in files.items():
        write_bytes(file := job.folder / f"{stem}.onnx", content)
        print(file)
