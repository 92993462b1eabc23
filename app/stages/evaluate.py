"""Wires a run to the measurement of its model's test error."""

from ...models import evaluation
from ...models.checkpoint import load_dynamics
from ..run import Run


def reason(run: Run) -> str | None:
    return None if run.is_complete("evaluation") else "the model has not been tested"


def evaluate(run: Run) -> None:
    run.need("model", "nrd fit")
    study, folder = run.study, run.folder / "evaluation"
    model, store = load_dynamics(run.folder, study.compile), run.need_dataset()
    with run.working_on("evaluation"):
        rollout = study.rollout
        evaluation.evaluate(
            model, store, rollout.horizons_s, rollout.rigid_body, folder, study.device
        )
