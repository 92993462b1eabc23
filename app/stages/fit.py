"""Fits, validates and tests the dynamics model, and predicts with it, through LightningCLI."""

import math
import re
from contextlib import ExitStack
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from pytorch_lightning import Callback, Trainer
from pytorch_lightning.callbacks import LambdaCallback

from ...core.console import notice, progress
from ...core.errors import require
from ...core.files import read_json, write_bytes, write_json
from ...core.runs import Stamp, supersede
from ...core.studies import Config, merge
from ...datamodules.store import EpisodeStore
from ...models.callbacks import MONITOR, RidgeStart, RolloutCallback, WarmStart, checkpoints
from ...models.checkpoint import BEST_MODEL, load_checkpoint
from ...models.devices import choose_device
from ...models.dynamics import Architecture
from .. import inputs
from ..lightning import StudyCLI, TrackerLogger, trainer_settings
from ..run import Run

ROLES = ("state", "action", "context", "angles")


class EpochProgress(Callback):
    """The same bar as the other stages have."""

    def __init__(self, exits: ExitStack, label: str = "Fitting", metric: str = MONITOR) -> None:
        self.exits, self.label, self.metric = exits, label, metric

    def on_train_start(self, trainer: Trainer, _: Any) -> None:
        bar = progress(self.label, max(trainer.max_epochs or 0, 1), trainer.current_epoch)
        self.advance = self.exits.enter_context(bar) if trainer.is_global_zero else len

    def on_train_epoch_end(self, trainer: Trainer, _: Any) -> None:
        value, name = trainer.callback_metrics.get(self.metric), re.sub("[/_]", " ", self.metric)
        self.advance("" if value is None else f"{name} {value:.4f}")


def reason(run: Run) -> str | None:
    if run.is_complete("model"):
        return None
    return (
        "it was interrupted" if "model" in run.current else run.stale.get("model", "no model yet")
    )


def fit(run: Run, start: dict[str, bytes] | None = None) -> None:
    """Go on from the last checkpoint, or from the files that `read_checkpoint` gave."""
    run.learning_dataset()
    folder = run.folder / "model"
    if start and folder.exists():
        notice(f"The earlier model is moved to {supersede(run.folder, folder)}")
    with run.working_on("model"):
        for name, content in (start or {}).items():
            write_bytes(folder / name, content)
        train(run)
        require((run.folder / BEST_MODEL).exists(), "The fit took no step. Check `trainer`.")
    run.tracker.log_artifact("model", run.folder / BEST_MODEL)


def log_best_error(run: Run) -> None:
    """The metric for sweeps. Unlike the last epoch's error, it is that of the kept checkpoint."""
    file = run.folder / "model" / "history.json"
    history = read_json(file)["history"] if file.exists() else []
    if errors := [row["rollout_error"] for row in history if row["rollout_error"] is not None]:
        run.tracker.log("validation", 0, {"best_rollout_error": min(errors)})


def try_out(run: Run) -> None:
    """`--trainer.fast_dev_run`, which leaves the run's model alone."""
    _call(run, "fit", None, [RidgeStart(max(run.study.rollout.horizons_s)), _rollout_callback(run)])


def train(run: Run) -> None:
    """The part of a fit that every rank of a distributed one runs."""
    folder, horizon_s = run.folder / "model", max(run.study.rollout.horizons_s)
    rollout, last = _rollout_callback(run), folder / "last.ckpt"
    with ExitStack() as exits:
        start = WarmStart(run.parent / BEST_MODEL) if run.parent else RidgeStart(horizon_s)
        callbacks: list[Callback] = [start, rollout, EpochProgress(exits)]
        callbacks += checkpoints(folder, run.study.rollout.monitor)
        cli = _call(run, "fit", last if last.exists() else None, callbacks)
    if cli.trainer.is_global_zero and last.exists():
        history = load_checkpoint(last)["callbacks"][rollout.state_key]
        write_json(folder / "history.json", history)
        if not (folder / "best.ckpt").exists():  # nothing was validated, or no epoch was left
            notice("No validation ran in this fit, so its last checkpoint is its best.")
            write_bytes(folder / "best.ckpt", last.read_bytes())


def evaluate(run: Run, subcommand: str, ckpt_path: Path | None) -> None:
    """`validate`, `test` or `predict`, on the best checkpoint unless another is named."""
    ckpt_path = ckpt_path or run.need("model", "nrd fit") / "best.ckpt"
    cli = _call(run, subcommand, ckpt_path, [_rollout_callback(run)])
    if subcommand == "predict":
        _save_predictions(run, cli.result)


def read_checkpoint(run: Run, path: Path, to_resume: bool) -> dict[str, bytes]:
    """The files of a model folder that goes on from `path`, if it fits the study."""
    require(path.is_file(), f"The checkpoint {path} does not exist. Check --ckpt_path.")
    stored, wanted = load_checkpoint(path).get("hyper_parameters", {}), _model_settings(run)
    differences = [key for key in Architecture.__annotations__ if stored.get(key) != wanted[key]]
    differences = [f"model.{key}" for key in differences]
    roles = stored.get("abstraction", {})
    differences += [f"abstraction.{r}" for r in ROLES if roles.get(r) != wanted["abstraction"][r]]
    differences += ["rate"] * (stored.get("rate") != wanted["rate"])
    stamp = Stamp.read(path.parent)
    changes = stamp.changes(inputs.model(run)) if stamp else []
    if to_resume:  # the checkpoint holds these two's state, which would overwrite typed values
        differences += [key for key in changes if key.startswith(("optimizer", "lr_scheduler"))]
    require(
        not differences,
        f"{path} was fitted with another {', '.join(differences)}. Keep that, or fit afresh.",
    )
    files, best = {"last.ckpt": path.read_bytes()}, path.with_name("best.ckpt")
    if (
        stamp
        and best.exists()
        and not any(key.startswith(("dataset", "rollout")) for key in changes)
    ):
        files["best.ckpt"] = best.read_bytes()  # its score is still the one to beat
    return files


def _rollout_callback(run: Run) -> RolloutCallback:
    return RolloutCallback(max(run.study.rollout.horizons_s), run.study.rollout.validation_rollouts)


def _model_settings(run: Run) -> Config:
    study = run.study
    return asdict(study.model) | {"abstraction": asdict(study.abstraction), "rate": study.rate}


def _fine_tuning(run: Run) -> Config:
    """A shorter and gentler fit, on rollouts from its start."""
    study, effort = run.study, run.study.refine.effort
    lengths = {key: study.trainer.get(key) or -1 for key in ("max_epochs", "max_steps")}
    model = {"learning_rate": effort * study.model.learning_rate}
    return {
        "trainer": {key: math.ceil(effort * n) for key, n in lengths.items() if n > 0},
        "model": model | {"unroll_from": 1 if study.model.unroll_from == 1 else 0},
    }


def _call(run: Run, subcommand: str, ckpt_path: Path | None, callbacks: list[Callback]) -> StudyCLI:
    study, device = run.study, choose_device(run.study.device)
    data = {"folder": str(run.need_dataset().folder), "abstraction": asdict(study.abstraction)}
    config: Config = {
        "seed_everything": study.seed,
        "ckpt_path": ckpt_path and str(ckpt_path),
        "model": _model_settings(run),
        "data": asdict(study.data) | data | {"seed": study.seed},
        "trainer": trainer_settings(study.trainer, device, run.folder),
    } | {key: run.config[key] for key in ("optimizer", "lr_scheduler") if run.config[key]}
    if run.parent:
        config = merge(config, _fine_tuning(run))
    fuse = LambdaCallback(setup=lambda _, module, stage: module.dynamics.fuse(study.compile))
    return StudyCLI(subcommand, config, [*callbacks, fuse], TrackerLogger(run.tracker, subcommand))


def _save_predictions(run: Run, tables: list[Any]) -> None:
    data, channels = run.need_dataset(), run.study.abstraction.channels
    folder = run.folder / "predictions"
    if folder.exists():
        supersede(run.folder, folder)
    units = {name: data.channels[name] for name in channels}
    store = EpisodeStore(folder, data.rate, units, {"predicted_from": "data"})
    for episode, table in zip([e for e in data.select("test") if e.rows > 1], tables, strict=False):
        rows = table[table.isfinite().all(1).cumprod(0).bool()].cpu().numpy()
        failure = "the rollout diverged" if len(rows) < len(table) else None
        store.add(replace(episode, failure=failure), dict(zip(channels, rows.T, strict=True)))
    notice(f"Open-loop rollouts of {len(store.episodes)} test episodes are in {folder}")
