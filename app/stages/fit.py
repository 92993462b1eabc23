"""Wires a run to the fit of its model."""

import math
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path

from ...core.console import notice
from ...core.files import read_json
from ...core.runs import supersede
from ...datamodules.datamodule import DataSettings
from ...models.checkpoint import BEST_MODEL
from ...models.evaluation import save_predictions
from ...models.fit import Fit, FitSettings, read_matching, read_to_resume
from ...models.module import ModelSettings
from ..run import Run


def reason(run: Run) -> str | None:
    if run.is_complete("model"):
        return None
    return (
        "it was interrupted" if "model" in run.current else run.stale.get("model", "no model yet")
    )


def settings_of(run: Run) -> FitSettings:
    study = run.study
    return FitSettings(
        study.seed,
        study.abstraction,
        DataSettings(**asdict(study.data)),
        ModelSettings(**asdict(study.model)),
        study.trainer,
        study.optimizer,
        study.lr_scheduler,
        max(study.rollout.horizons_s),
        study.rollout.validation_rollouts,
        study.rollout.monitor,
    )


def fit_of(run: Run) -> Fit:
    study, settings = run.study, settings_of(run)
    if run.parent:
        effort, model = study.refine.effort, settings.model
        lengths = {key: study.trainer.get(key) or -1 for key in ("max_epochs", "max_steps")}
        trainer = study.trainer | {
            key: math.ceil(effort * n) for key, n in lengths.items() if n > 0
        }
        unroll_from = 1 if model.unroll_from == 1 else 0
        model = replace(model, learning_rate=effort * model.learning_rate, unroll_from=unroll_from)
        settings = replace(settings, trainer=trainer, model=model)
    start = run.parent and run.parent / BEST_MODEL
    return Fit(settings, run.need_dataset(), (), start, study.device, study.compile)


def fit(run: Run, start: dict[str, bytes] | None = None) -> None:
    """Go on from the last checkpoint, or from the files that `read_checkpoint` gave."""
    run.learning_dataset()
    folder = run.folder / "model"
    if start and folder.exists():
        notice(f"The earlier model is moved to {supersede(run.folder, folder)}")
    with run.working_on("model"):
        fit_of(run).run(folder, partial(run.tracker.log, "fit"), start or {})
    run.tracker.log_artifact("model", run.folder / BEST_MODEL)


def log_best_error(run: Run) -> None:
    """Log the metric for sweeps: the error of the kept checkpoint, not of the last epoch."""
    file = run.folder / "model" / "history.json"
    history = read_json(file)["history"] if file.exists() else []
    if errors := [row["rollout_error"] for row in history if row["rollout_error"] is not None]:
        run.tracker.log("validation", 0, {"best_rollout_error": min(errors)})


def try_out(run: Run) -> None:
    fit_of(run).try_out(run.folder, partial(run.tracker.log, "fit"))


def evaluate(run: Run, command: str, ckpt_path: Path | None) -> None:
    """Run `validate`, `test` or `predict`, on the best checkpoint unless another is named."""
    ckpt_path = ckpt_path or run.need("model", "nrd fit") / "best.ckpt"
    result = fit_of(run).score(command, ckpt_path, run.folder, partial(run.tracker.log, command))
    if command == "predict":
        folder = run.folder / "predictions"
        if folder.exists():
            supersede(run.folder, folder)
        save_predictions(result, run.study.abstraction.channels, run.need_dataset(), folder)
        notice(f"Open-loop rollouts of {len(result)} test episodes are in {folder}")


def read_checkpoint(run: Run, path: Path, to_resume: bool) -> dict[str, bytes]:
    if to_resume:
        return read_to_resume(path, settings_of(run), run.study.rate)
    read_matching(path, settings_of(run), run.study.rate)
    return {}


def EpochProgress(_, label, metric):
    from ...models import trainer

    return trainer.EpochProgress(label, metric)
