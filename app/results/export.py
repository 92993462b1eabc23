"""`export/`: the model and a policy as ONNX files."""

from collections.abc import Mapping

from ...core.console import notice
from ...core.files import Config, write_bytes
from ...core.graph import Job, Result
from ...models.loading import Channels, open_model
from ...rl.controllers.base import Setup
from ...rl.controllers.policy import Policy
from ...rl.deploy.onnx import model_onnx, policy_onnx
from ...rl.loading import build_controller, stored_recipe
from ...rl.task.task import build_task


def export(needs: Mapping[str, Result], settings: Config, study: str) -> Result:
    """Of the model in `needs` and, if it has one, of its `controller`.

    Args:
        settings: That controller's name, and the report's `verdict` on it.
    """
    files = ["model.onnx", "policy.onnx"] if "controller" in needs else ["model.onnx"]
    extent = {"study": study}
    return Result(
        "export",
        _write,
        settings,
        needs,
        files=files,
        command="export",
        extent=extent,
        is_reported=False,
    )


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
        assert isinstance(policy, Policy)
        metadata |= {"task": task.name, "controller": name, "verdict": job.settings["verdict"]}
        files["policy"] = policy_onnx(task.interface, policy.network, metadata)
        notice(job.settings["verdict"]["headline"])
    else:
        notice("This run has no trained policy, so only its model is exported.")
    for stem, content in files.items():
        write_bytes(file := job.folder / f"{stem}.onnx", content)
        print(file)
