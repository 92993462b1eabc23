"""Writes the model and the policy as ONNX files."""

from ...core.console import notice
from ...core.errors import require_extra
from ...core.files import write_bytes
from ...datamodules.store import units_of
from ...models.checkpoint import load_dynamics
from ...rl.export import ModelStep, PolicyStep, to_onnx
from ...rl.policy import load_policy
from ...rl.task import build_task
from ..run import Run


def export(run: Run) -> None:
    require_extra("onnx", "nrd export", "onnx", "onnxscript")
    run.need("model", "nrd fit")
    model, data = load_dynamics(run.folder), run.dataset()
    roles = model.abstraction
    metadata = {
        "study": run.study.study,
        "rate_hz": run.study.rate,
        "readings": roles.readings,
        "command": roles.action,
        "units": units_of(data, roles.channels),
        "origin": data.source.origin if data else {},
    }
    with run.working_on("export"):
        history = {"history": model.architecture.history}
        save(run, "model", to_onnx(ModelStep(model), metadata | history))
        if not run.is_complete("policy"):
            return notice("This run has no trained policy, so only its model is exported.")
        task = build_task(run.study.task_spec(), model)
        metadata |= {"task": task.name, "reference": task.targeted}
        save(run, "policy", to_onnx(PolicyStep(task, load_policy(run.folder).module), metadata))


def save(run: Run, name: str, content: bytes) -> None:
    write_bytes(file := run.folder / "export" / f"{name}.onnx", content)
    print(file)
