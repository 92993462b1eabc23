"""The model and the policies of a run that is adapted from another, its `base`."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from ...chrono_bridge.imagination import redriven
from ...core.console import notice
from ...core.errors import check_known, require
from ...core.files import Config, plain, write_json
from ...core.graph import Job, Result
from ...core.runs import locate_run
from ...core.studies import merge
from ...datamodules.abstraction import Abstraction
from ...datamodules.datamodule import ENOUGH_ROWS, load_joined, load_split
from ...datamodules.episodes import Episodes
from ...datamodules.store import SPLITS, EpisodeStore
from ...models.adaptation import adapted, compared, narrowed, unpredictable
from ...models.checkpoint import BEST, load_model_checkpoint, read_model, save_checkpoint
from ...models.fit import check_meanings
from ...models.loading import Channels
from ...rl.controllers.specs import Spec
from ...rl.learners.base import Training
from ...rl.task.task import build_task
from ..study import Study
from .controllers import controller
from .data import stores_of
from .model import checksums, fit_settings
from .resources import Resources
from .rounds import fine_tuned

FILE = "adaptation.json"
PRACTISED = {"train": 256, "validation": 48}


def model(study: Study, data: Mapping[str, Result], resources: Resources) -> Result:
    """The base's model, adapted to the run's data unless that makes it worse."""
    roles, folder = study.abstraction.trimmed(), locate_run(str(study.adapt.base)) / "model"

    def make(job: Job) -> None:
        stores, base = stores_of(job), resources.model(folder, "cpu")
        check_base(study, stores[0])
        train, validation, test = (load_joined(stores, roles, split) for split in SPLITS)
        models = {"before": narrowed(base, roles)}
        fitting = study.model, study.adapt.steps, study.seed
        models["after"] = adapted(models["before"], train, _old(study, roles, "train"), *fitting)
        found = compared(models, validation, test, study.rollout.horizons_s)
        if found["kept"] == "before":
            notice("The model was better on the new data before it was adapted, so it is kept.")
        described = load_model_checkpoint(folder / BEST)["hyper_parameters"]
        weights = models[found["kept"]].state_dict(prefix="dynamics.")
        described["abstraction"] = roles.portable()
        save_checkpoint(job.folder / BEST, {"hyper_parameters": described, "state_dict": weights})
        Channels.in_store(stores[0], roles).write(job.folder)
        dropped = [name for name in base.abstraction.channels if name not in roles.channels]
        write_json(job.folder / FILE, plain(found | {"dropped": dropped}))
        resources.tracker.log_artifact("model", job.folder / BEST)

    # The base is used, and not needed: what was adapted stays current when that run goes on.
    return Result(
        "model",
        make,
        fit_settings(study) | {"adapt": {"steps": study.adapt.steps, "base": study.adapt.checksum}},
        data,
        {"base": Result("adapt.base", None, files=[BEST], source=folder)},
        files=[BEST],
        command="fit",
        identify=partial(checksums, BEST),
    )


def check_base(study: Study, store: EpisodeStore) -> None:
    """Refuse a study, or data, that its base's model cannot be adapted to."""
    file, roles = locate_run(str(study.adapt.base)) / "model" / BEST, study.abstraction
    base = read_model(file)
    for role in ("state", "action", "context"):
        known = getattr(base.abstraction, role)
        check_known(
            f"{role} channel", getattr(roles, role), known, f"the model of {study.adapt.base}"
        )
    require(
        base.architecture == study.model.architecture,
        f"An adapted model keeps the sizes of {file}. Leave those under `model` as they are.",
    )
    check_meanings(file, store, roles)


def policy(
    study: Study, spec: Spec, fitted: Result, uses: Mapping[str, Result], resources: Resources
) -> Result:
    """It also practises what the base's data holds, as the changed robot would do it.

    A minute leaves much that the model cannot predict, and a policy that never met it would answer
    it with chatter. So in training, its readings have that much noise.
    """

    def amend(job: Job, training: Training) -> Training:
        frozen = resources.model(job.inputs["model"], "cpu")
        roles, seconds = frozen.abstraction, training.setup.task.protocol.seconds
        errors = study.adapt.noise * unpredictable(frozen, training.episodes)

        def noisier(task: Mapping[str, Any]) -> Config:
            own = task["plant"]["sensor_noise"]
            pairs = zip(roles.state, errors.tolist(), strict=False)
            noise = {name: max(error, own.get(name, 0.0)) for name, error in pairs}
            return merge(dict(task), {"plant": {"sensor_noise": noise}})

        def practice(new: Episodes, split: str) -> Episodes:
            old = _old(study, roles, split)
            more = [redriven(frozen, new, old, seconds, PRACTISED[split])] if old else []
            return Episodes.join([new, *more])

        model = training.setup.model
        task = build_task(noisier(job.settings["task"]), model).to(model.device)
        return Training(
            replace(training.setup, task=task),
            practice(training.episodes, "train"),
            [(noisier(each), practice(own, "validation")) for each, own in training.validation],
        )

    result = controller(study, spec, fitted, uses, resources, amend)
    result = replace(result, settings=result.settings | {"adapt": {"noise": study.adapt.noise}})
    if start := result.needs.get("init_from"):
        return fine_tuned(result, study.adapt.effort, {"init_from": start})
    return result


def _old(study: Study, roles: Abstraction, split: str) -> Episodes | None:
    folder = locate_run(str(study.adapt.base)) / "data"
    if not EpisodeStore.exists(folder):
        notice(f"{folder} is gone, so nothing is rehearsed beyond the new data.")
        return None
    return load_split(EpisodeStore.open(folder), roles, split, ENOUGH_ROWS)
