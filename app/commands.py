"""The commands of a robot study. Each names the results that it builds, stage by stage."""

import sys
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from ..core.console import notice
from ..core.errors import check_known, require
from ..core.files import Config
from ..core.studies import escaped, to_yaml, unescaped
from ..core.trust import LIGHTNING_KEYS, require_trust
from ..datamodules.store import EpisodeStore
from ..models.fit import Fit, best_error, read_matching, read_to_resume
from ..rl.deploy.forms import check_forms
from ..rl.loading import holds_a_policy, task_options
from .checks import check_study
from .lightning import with_lightning_overrides
from .refine import refine, rounds_are_due, rounds_of
from .report.verdict import judge
from .request import EVALUATING, Resolved
from .results import model
from .run import Run
from .stages import announce, build, learners, readable, report_on, stages, whole_data, working
from .study import parse_study


def run_all(request: Resolved, takes_refined: bool = True) -> Run:
    """Build every stage, and report."""
    run = Run(request, takes_refined)
    if rounds_are_due(run):
        return refine(request)
    study, planned = run.study, stages(run)
    targets = [result for results in planned.values() for result in results]
    with working(run, "run", targets):
        if study.scene.class_path and not study.has_simulator:
            notice(
                "No simulator is at hand, so the controllers will be checked in the model alone."
            )
        elif run.graph.plan(targets):
            announce(study)
        for stage in planned:
            build(run, stage, stages(run)[stage])
        _log_best_error(run)
        report_on(run)
    return run


def print_plan(request: Resolved) -> None:
    """Say what `nrd run` would make, and why."""
    run = Run(request)
    planned = stages(run)
    if rounds_are_due(run):
        planned = {
            "refine": [replace(rounds_of(run), if_absent="the study goes by rounds")],
            **planned,
        }
    targets = [result for results in planned.values() for result in results]
    reasons = run.graph.plan(targets)
    run.graph.check(targets, "run")
    check_study(run, reasons, with_task=True, dry_run=True)
    for stage, results in planned.items():
        reason = next((reasons[result] for result in results if result in reasons), None)
        print(f"{stage:<13}{f'would run: {reason}' if reason else 'current'}")
    print(f"{'report':<13}would be written to {run.folder / 'report.html'}")


def print_config(request: Resolved, with_trainer_defaults: bool) -> None:
    """Print the resolved settings."""
    parse_study(request.config)
    require_trust({key: request.config[key] for key in LIGHTNING_KEYS}, request.folder)
    config = with_lightning_overrides(escaped(request.config), with_defaults=with_trainer_defaults)
    sys.stdout.write(to_yaml(unescaped(config)))


def collect(request: Resolved) -> None:
    """Record the dataset, or the rest of it."""
    run = Run(request)
    require(run.study.has_simulator, str(run.study.scene.why_unavailable()))
    run.require_recording()
    with working(run, "collect", [data := whole_data(run)]):
        build(run, "collect", [data])


def fit(request: Resolved, ckpt_path: str | None = None) -> None:
    """Fit the model, going on from `ckpt_path` if that is given."""
    run = Run(request)
    if request.config["trainer"].get("fast_dev_run"):
        with working(run, "fit", [run.model], [run.data]):
            return _fit_for_one_call(run).try_out(run.folder, partial(run.tracker.log, "fit"))
    result = run.model
    if ckpt_path:  # read now, since its folder may be about to move
        settings = model.parsed(result.settings)
        resume = read_to_resume(_checkpoint(run, ckpt_path), settings, run.study.rate)
        result = replace(result, make=model.model(run.study, {}, run.resources, resume).make)
    with working(run, "fit", [result], [run.data]):
        if ckpt_path and (run.folder / result.name).exists():
            run.graph.set_aside(result, "--ckpt_path")
        build(run, "fit", [result], "from the given checkpoint" if ckpt_path else None)
        _log_best_error(run)


def evaluate(command: str, request: Resolved, ckpt_path: str | None = None) -> None:
    """Run `validate`, `test` or `predict`, on the best checkpoint unless another is named."""
    run = Run(request)
    reads = [run.data, run.model]
    with working(run, command, [], reads):
        run.graph.require(reads[:1] if ckpt_path and command != "predict" else reads)
        checkpoint, fit = _checkpoint(run, ckpt_path or "best"), _fit_for_one_call(run)
        read_matching(checkpoint, fit.settings, run.study.rate)
        if command != "predict":
            fit.score(command, checkpoint, run.folder, partial(run.tracker.log, command))
            return
        result = model.predictions(run.model, run.data, fit, checkpoint)
        run.graph.check([result], command)
        if (run.folder / result.name).exists():
            run.graph.set_aside(result, "asked for again")
        build(run, command, [result], "as asked")


def train_policy(request: Resolved) -> None:
    """Train the listed learners, and the lead policy if nothing else would be trained."""
    run = Run(request)
    require(run.study.task.class_path, "This study has no task. Declare one.")
    targets = learners(run)
    if not any(spec.is_policy or spec.name in run.study.controllers for spec in run.study.listed):
        targets += [run.policy, *filter(None, [run.throughput])]
    with working(run, "train-policy", targets, [run.data, run.model]):
        build(run, "train-policy", targets)


def transfer(request: Resolved) -> None:
    """Replay the controllers, and report."""
    run = Run(request, own_replays=True)
    study, trials = run.study, run.planned_trials()
    require(trials, "This study has no task, or no such controller. Declare one.")
    require(study.has_simulator or not study.scene.class_path, str(study.scene.why_unavailable()))
    kept = [run.data, run.model, run.policy]
    run.graph.check(trials, "transfer", kept, " For other references, use --transfer.seed.")
    with working(run, "transfer", trials, kept):
        for result in trials:
            folder = run.graph.finished(result)
            held = len(EpisodeStore.open(folder).episodes) if folder else 0
            if held > result.extent["episodes"]:
                notice(f"{result.name} already holds {held} episodes, and all of them count.")
        build(run, "transfer", trials)
        report_on(run)


def abstract(request: Resolved) -> None:
    """Search for an abstraction, or go on with the search, and report."""
    run = Run(request)
    data = stages(run)["collect"]
    search = replace(run.abstractions, lacks=lambda _: "as asked")
    with working(run, "abstract", [*data, search]):
        build(run, "collect", data)
        build(run, "abstract", [search])
        report_on(run)


def report(request: Resolved) -> None:
    """Write the report again."""
    run = Run(request)
    with working(run, "report", [], [run.data, run.model, run.policy]):
        report_on(run)


def export(
    request: Resolved,
    controller: str | None = None,
    formats: str = "onnx",
    named_task: str | None = None,
) -> None:
    """Export the model, with the named policy or else the first listed one that is trained."""
    check_forms(forms := list(dict.fromkeys(name.strip() for name in formats.lower().split(","))))
    run, options = Run(request), task_options(request.config, named_task)
    check_known("trained controller", filter(None, [controller]), run.controllers, "--controller")
    with working(run, "export", [], [run.data, run.model, run.policy]):
        listed = [spec.name for spec in (*run.study.listed, run.study.lead_policy)]
        names = [controller] if controller else listed
        folders = {n: run.graph.finished(run.controllers[n]) for n in names if n in run.controllers}
        trained = [name for name, folder in folders.items() if folder and holds_a_policy(folder)]
        require(
            trained or not controller,
            f"{run.folder} has no trained policy named {controller}. Only those can be exported.",
        )
        controller = trained[0] if trained else None
        run.graph.require([run.model])
        require(
            controller or "c" not in forms,
            f"The format c holds a policy alone, and {run.folder} has none. Train one first.",
        )
        verdict = judge(readable(run), controller) if controller else None
        settings: Config = {"controller": controller, "verdict": verdict}
        result = run.export(settings | ({"options": options} if options else {}), forms)
        run.graph.check([result], "export")
        build(run, "export", [result], "as asked")


def _checkpoint(run: Run, name: str) -> Path:
    return run.folder / "model" / f"{name}.ckpt" if name in ("best", "last") else Path(name)


def _fit_for_one_call(run: Run) -> Fit:
    """With the overrides that the run does not remember."""
    study = parse_study(run.request.config)
    stores = [EpisodeStore.open(run.graph.build(result)) for result in run.all_data.values()]
    settings = model.fit_settings(study) | {"trainer": study.trainer}
    return replace(model.fit_of(settings, stores, run.resources), free_run=study.rollout.free_run)


def _log_best_error(run: Run) -> None:
    """Log the metric for sweeps: the error of the kept checkpoint, not of the last epoch."""
    if (error := best_error(run.folder / "model")) is not None:
        run.tracker.log("validation", 0, {"best_rollout_error": error})


COMMANDS: dict[str, Callable[..., object]] = {
    "run": run_all,
    "collect": collect,
    "fit": fit,
    **{command: partial(evaluate, command) for command in EVALUATING},
    "train-policy": train_policy,
    "transfer": transfer,
    "abstract": abstract,
    "refine": refine,
    "report": report,
    "export": export,
}
