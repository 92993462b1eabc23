"""`model/`, and what is measured on it: `evaluation/`, `uncertainty/` and `predictions/`."""

import math
from collections.abc import Mapping
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path

from ...core.console import notice
from ...core.files import Config
from ...core.graph import Job, Result
from ...core.runs import locate_run
from ...core.settings import parse_settings
from ...core.stamps import Stored
from ...datamodules.store import INDEX, EpisodeStore
from ...models.bands import estimate_bands
from ...models.checkpoint import BEST
from ...models.evaluation import evaluate, save_predictions
from ...models.fit import Fit, FitSettings
from ...models.loading import checksum_of
from ...models.rigid_body import RigidBodySettings
from ...models.uncertainty import ESTIMATE
from ..study import Study
from .data import stores_of
from .resources import Resources

NOT_AFFECTING_THE_FIT = ("enable_progress_bar", "enable_model_summary", "default_root_dir")


def fit_settings(study: Study) -> Config:
    """All of a study that decides its fit, beside the data and the weights to start from."""
    config, rollout = study.config, study.rollout
    return {key: config[key] for key in ("seed", "optimizer", "lr_scheduler")} | {
        "data": {key: value for key, value in config["data"].items() if key != "extra"},
        "model": {key: value for key, value in config["model"].items() if key != "init_from"},
        "abstraction": asdict(study.abstraction.trimmed()),
        "trainer": {k: v for k, v in study.trainer.items() if k not in NOT_AFFECTING_THE_FIT},
        "rollout": {
            "horizons_s": max(rollout.horizons_s),
            "validation_rollouts": rollout.validation_rollouts,
            "monitor": rollout.monitor,
        },
    }


def parsed(settings: Config) -> FitSettings:
    """What `fit_settings` gave. An `effort` among them shortens the fit and lowers its rate."""
    rollout = dict(settings["rollout"])
    sections = {key: value for key, value in settings.items() if key in FitSettings.__annotations__}
    fit = parse_settings(FitSettings, sections | {"horizon_s": rollout.pop("horizons_s")} | rollout)
    if effort := settings.get("effort"):
        lengths = {key: fit.trainer.get(key) or 0 for key in ("max_epochs", "max_steps")}
        trainer = fit.trainer | {key: math.ceil(effort * n) for key, n in lengths.items() if n > 0}
        rate, unroll_from = effort * fit.model.learning_rate, float(fit.model.unroll_from == 1)
        model = replace(fit.model, learning_rate=rate, unroll_from=unroll_from)
        fit = replace(fit, trainer=trainer, model=model)
    return fit


def fit_of(settings: Config, stores: list[EpisodeStore], resources: Resources) -> Fit:
    """The fit that `fit_settings` describe, on a dataset and any further stores."""
    return Fit(parsed(settings), stores[0], stores[1:], None, resources.device, resources.compiled)


def start_from(key: str, source: str | Path | None, folder: str, file: str) -> dict[str, Result]:
    """The need `init_from`, if the setting `key` names a run to start from."""
    if not source:
        return {}
    identify = partial(checksums, file)
    place = locate_run(source) / folder
    return {"init_from": Result(key, None, files=[file], identify=identify, source=place)}


def checksums(file: str, folder: Path) -> list[str]:
    """That of a folder's checkpoint, once it has one."""
    return [checksum_of(folder / file)] if (folder / file).exists() else []


def model(
    study: Study,
    data: Mapping[str, Result],
    resources: Resources,
    resume: Mapping[str, bytes] | None = None,
) -> Result:
    """The fitted model. `resume` is what `read_to_resume` gave, if it is to go on from that."""
    quiet = {key: value for key, value in study.trainer.items() if key in NOT_AFFECTING_THE_FIT}

    def make(job: Job) -> None:
        stores = stores_of(job)
        if stores[0].source.excerpt_of:
            notice(f"Using {len(stores[0].episodes)} shipped episodes. `nrd collect` records all.")
        fit = fit_of(job.settings | {"trainer": job.settings["trainer"] | quiet}, stores, resources)
        if start := job.inputs.get("init_from"):
            fit = replace(fit, init_from=Stored.open(start, "fit").folder / BEST)
        fit.run(job.folder, partial(resources.tracker.log, "fit"), resume or {})
        resources.tracker.log_artifact("model", job.folder / BEST)

    return Result(
        "model",
        make,
        fit_settings(study),
        {**data, **start_from("model.init_from", study.model.init_from, "model", BEST)},
        files=[BEST],
        command="fit",
        identify=partial(checksums, BEST),
    )


def evaluation(study: Study, fitted: Result, data: Result, resources: Resources) -> Result:
    """The model's open-loop error on the test episodes."""

    def make(job: Job) -> None:
        rollout, (store,) = job.settings["rollout"], stores_of(job)
        body = rollout["rigid_body"] and parse_settings(RigidBodySettings, rollout["rigid_body"])
        frozen = resources.model(job.inputs["model"], "cpu")
        horizons, known = rollout["horizons_s"], rollout["free_run"]
        evaluate(frozen, store, horizons, body, job.folder, resources.device, known)

    rollout = {
        key: study.config["rollout"][key] for key in ("horizons_s", "rigid_body", "free_run")
    }
    needs = {"model": fitted, "data": data}
    return Result("evaluation", make, {"rollout": rollout}, needs, files=["rollout.json"])


def uncertainty(
    study: Study, fitted: Result, data: Mapping[str, Result], resources: Resources
) -> Result:
    """Where the model's data ends, and its error bands."""

    def make(job: Job) -> None:
        frozen = resources.model(job.inputs["model"], "cpu")
        estimate_bands(frozen, stores_of(job), job.settings["rollout"]["horizons_s"], job.folder)

    settings = {"rollout": {"horizons_s": study.rollout.horizons_s}}
    return Result(
        "uncertainty",
        make,
        settings,
        {"model": fitted, **data},
        files=[ESTIMATE, "bands.json"],
        identify=partial(checksums, ESTIMATE),
    )


def predictions(
    fitted: Result, data: Result, fit: Fit | None = None, checkpoint: Path | None = None
) -> Result:
    """Open-loop rollouts of the test episodes, by `fit`'s model from `checkpoint` or the best."""

    def make(job: Job) -> None:
        assert fit is not None
        tables = fit.score("predict", checkpoint or job.inputs["model"] / BEST, job.folder)
        channels = fit.settings.abstraction.channels
        save_predictions(tables, channels, fit.store, job.folder, fit.free_run or 0)
        notice(f"Open-loop rollouts of the test episodes are in {job.folder}")

    needs = {"model": fitted, "data": data}
    return Result(
        "predictions", make, needs=needs, files=[INDEX], command="predict", is_reported=False
    )
