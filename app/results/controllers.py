"""A learner's folder (`policy/`, `classical/`, `controllers/NAME/`), and `throughput/`."""

import math
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path

from ...chrono_bridge.collect import Recorder
from ...chrono_bridge.throughput import throughput as measure
from ...core.classes import instantiate, load_class
from ...core.files import Config, digest, plain, write_json
from ...core.graph import Job, Result
from ...core.stamps import Stamp
from ...core.studies import merge
from ...datamodules.datamodule import ENOUGH_ROWS, load_joined
from ...models.checkpoint import BEST, load_checkpoint, read_model
from ...models.loading import open_uncertainty
from ...rl.controllers.specs import Spec
from ...rl.learners.base import Learner, Training
from ...rl.learners.training import HISTORY, read_weights, train, weights_checksum, weights_in
from ...rl.loading import setup_of
from ...rl.migrations import misses_the_context
from ..study import DEFAULT, Study
from .data import stores_of
from .model import start_from
from .resources import Resources

THROUGHPUT = "throughput.json"
TIMED_CONDITIONS = 3

Amend = Callable[[Job, Training], Training]


def learning_settings(study: Study, spec: Spec) -> Config:
    """All of a study that decides what a learner makes, beside the model.

    It is chosen on the task and each of its named options, under each recorded condition.
    """
    task = study.task_spec()
    under = {name: study.task_spec(condition=name) for name in study.collect.conditions}
    return spec.settings | {
        "task": task,
        "tasks": study.tasks,
        "under": {name: other for name, other in under.items() if other != task},
        "uncertainty": novelty_settings(study),
        "seed": study.seed,
    }


def novelty_settings(study: Study) -> Config:
    return {"penalty": study.uncertainty.penalty or None, "cut_off": study.uncertainty.cut_off}


def controller(
    study: Study,
    spec: Spec,
    model: Result,
    uses: Mapping[str, Result],
    resources: Resources,
    amend: Amend | None = None,
) -> Result:
    """What a learner has made. A user's controller that learns nothing leaves only its stamp.

    Args:
        uses: The data and, under a novelty penalty, the uncertainty.
        amend: Changes what it learns from, as by further episodes to practise.
    """

    def make(job: Job) -> None:
        name, method = _method(job.settings)
        if not issubclass(load_class(method["class_path"]), Learner):
            return
        training = training_of(job.settings, job, resources)
        training = amend(job, training) if amend else training
        log, start = partial(resources.tracker.log, name), job.inputs.get("init_from")
        train(name, method, training, job.folder, job.settings["seed"], log, start)
        resources.tracker.log_artifact(job.folder.name, weights_in(job.folder)[0])

    def outdated(folder: Path) -> str | None:
        stamp, weights = Stamp.read(folder), weights_in(folder)
        has_learned = (folder / HISTORY).exists() or spec.name not in study.controllers
        if stamp and stamp.complete and has_learned and not weights:
            return "its weights are missing"
        if spec.is_policy and weights and study.abstraction.context:
            fitted = folder.parent / "model" / BEST
            if fitted.exists() and misses_the_context(
                load_checkpoint(weights[0]), folder, read_model(fitted)
            ):
                return "it was trained without seeing the context"
        return None

    def identify(folder: Path) -> list[str]:
        stamp = Stamp.read(folder)
        return [
            weights_checksum(folder) or digest(stamp and [stamp.settings[k] for k in spec.settings])
        ]

    assert spec.folder is not None
    start = start_from(f"{spec.name}.init_from", spec.init_from, spec.folder, Learner.file)
    return Result(
        spec.folder,
        make,
        learning_settings(study, spec),
        {"model": model, **start},
        uses,
        command="train-policy" if spec.is_policy else None,
        outdated=outdated,
        identify=identify,
    )


def training_of(settings: Config, job: Job, resources: Resources) -> Training:
    """What `learning_settings` describe, in the job's model and with its data."""
    model, stores = resources.model(job.inputs["model"]), stores_of(job)
    estimate = job.inputs.get("uncertainty")
    uncertainty = open_uncertainty(estimate, model) if estimate else None
    train_split, validation = (
        load_joined(stores, model.abstraction, split, ENOUGH_ROWS)
        for split in ("train", "validation")
    )
    variants = [
        (merge(settings["under"].get(condition, settings["task"]), {"init_args": option}), episodes)
        for option in ({DEFAULT: {}} | settings["tasks"]).values()
        for condition, episodes in validation.with_mirror_images().by_condition().items()
    ]
    return Training(
        setup_of(settings, model, uncertainty, resources.compiled), train_split, variants
    )


def throughput(study: Study, policy: Result, resources: Resources) -> Result:
    """The speed of a policy's training and of its environment, beside the simulator's."""
    collect = study.collect
    conditions = [*study.transfer.conditions[:TIMED_CONDITIONS], *collect.conditions]
    # A budget of steps has none to spare for timing.
    can_simulate = study.has_simulator and collect.manoeuvres.families and not study.refine.steps

    def make(job: Job) -> None:
        name, method = _method(policy.settings)
        training = training_of(policy.settings, job, resources)
        learner = instantiate(method, name, training, kind=Learner)
        weights = read_weights(job.inputs["controller"] / learner.file, training.setup.model)
        learner.start_from(weights, {})
        timed = job.settings | job.extent
        scenes = {
            c: resources.scene(timed, c) if can_simulate else None for c in timed["conditions"]
        }
        record = Recorder(collect.manoeuvres, collect.seconds, job.settings["rate"])
        entries = measure(learner, learner.env, scenes, record)
        write_json(job.folder / THROUGHPUT, plain({"throughput": entries}))

    settings = study.recording(conditions)
    return Result(
        "throughput",
        make,
        {key: settings[key] for key in ("rate", "scene")},
        {"controller": policy},
        {
            "model": policy.needs["model"],
            **{k: v for k, v in policy.uses.items() if k != "init_from"},
        },
        files=[THROUGHPUT],
        extent={"conditions": settings["conditions"]},
        disposable=True,
    )


def _method(settings: Config) -> tuple[str, Config]:
    """A learner's name and spec. An `effort` shortens it and lowers its learning rate."""
    ((name, arguments),) = settings["controllers"].items()
    if effort := settings.get("effort"):
        iterations, rate = math.ceil(effort * arguments["iterations"]), arguments["learning_rate"]
        arguments = arguments | {"iterations": iterations, "learning_rate": effort * rate}
    return name, settings["method"] | {"init_args": arguments}
