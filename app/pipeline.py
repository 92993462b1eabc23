"""The commands that work on a run folder."""

import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from ..core.console import duration, notice
from ..core.errors import require
from ..core.machine import keep_freed_memory, usable_cores
from ..core.runs import hold
from ..core.studies import save_config, to_yaml
from .abstract.command import abstract
from .checks import check_needs, check_settings
from .folders import check_folder
from .lightning import with_lightning_overrides
from .refine.command import refine
from .report.write import write_report
from .request import EVALUATING, Resolved
from .run import Run
from .stages import collect, evaluate, export, fit, policy, transfer


@dataclass(frozen=True)
class Stage:
    reason: Callable[[Run], str | None]
    """Why it has work to do; none if it is current."""
    work: Callable[[Run], None]


STAGES = {
    "collect": Stage(collect.reason, collect.collect_or_borrow),
    "fit": Stage(fit.reason, fit.fit),
    "evaluate": Stage(evaluate.reason, evaluate.evaluate),
    "train-policy": Stage(policy.reason, policy.train_policy),
    "transfer": Stage(transfer.reason, transfer.transfer),
}
RECORDING = ("run", "collect", "abstract", "refine")
NEEDS = {
    "fit": ["data"],
    **{command: ["data", "model"] for command in ("train-policy", *EVALUATING)},
    **{command: ["data", "model", "policy"] for command in ("transfer", "report", "export")},
}
"""The results that a command builds on and cannot make itself."""


def execute(command: str, request: Resolved, ckpt_path: Path | None, dry_run: bool) -> None:
    keep_freed_memory()
    # Whoever asks for a transfer wants replays, not a copy of the source's.
    run = Run(request, reuse_replays=command != "transfer")
    if dry_run:
        run.survey()
        check_settings(run, will_record=False)
        return print_plan(run)
    check_folder(run.folder)
    with hold(run.folder):
        run.survey()
        needs = NEEDS.get(command, [])
        check_needs(run, command, needs if command == "fit" or not ckpt_path else [])
        check_settings(run, will_record=command in RECORDING and bool(collect.reason(run)))
        # Read now: the checkpoint's folder may be about to move.
        start = fit.read_checkpoint(run, ckpt_path, command == "fit") if ckpt_path else None
        save_config(run.folder, request.remembered)
        exit_code = 1
        try:
            run.refresh()
            if command in EVALUATING:
                fit.evaluate(run, command, ckpt_path)
            else:
                run_command(run, command, start)
            exit_code = 0
        finally:
            run.tracker.finish(exit_code)


def run_command(run: Run, command: str, start: dict[str, bytes] | None) -> None:
    if command == "run":
        announce(run)
        for name in STAGES:
            run_stage(run, name)
    elif command == "collect":
        timed(run, command, "as asked", collect.collect)
    elif command == "fit" and run.study.trainer.get("fast_dev_run"):
        timed(run, command, "a trial that is not kept", fit.try_out)
    elif command == "fit" and start:
        timed(run, command, "from the given checkpoint", lambda run: fit.fit(run, start))
    elif command == "transfer":
        if run.study.scene.class_path:
            run.scene(run.study.transfer.conditions[0])  # says why, if it cannot be had
        timed(run, command, "as asked", transfer.transfer)
    elif command == "abstract":
        run_stage(run, "collect")
        timed(run, command, "as asked", abstract)
    elif command == "refine":
        timed(run, command, "as asked", refine)
        run_stage(run, "transfer")
    elif command == "export":
        timed(run, command, "as asked", export.export)
    elif command != "report":
        require(
            command == "fit" or run.study.task.class_path, "This study has no task. Declare one."
        )
        run_stage(run, command)
    if command in ("run", "fit") and run.is_complete("model"):
        fit.log_best_error(run)
    if command in ("run", "transfer", "report", "abstract", "refine"):
        if run.is_complete("model") and run.dataset() and evaluate.reason(run):
            run_stage(run, "evaluate")
        write_report(run)


def run_stage(run: Run, name: str) -> None:
    stage = STAGES[name]
    if reason := stage.reason(run):
        timed(run, name, reason, stage.work)
    else:
        notice(f"{name}: nothing to do")


def timed(run: Run, name: str, reason: str, work: Callable[[Run], None]) -> None:
    notice(f"{name}: starting ({reason})")
    started = time.monotonic()
    work(run)
    notice(f"{name}: done in {duration(time.monotonic() - started)}")
    run.refresh()


def announce(run: Run) -> None:
    if not run.has_simulator and run.study.scene.class_path:
        notice("No simulator is at hand, so the controllers will be checked in the model alone.")
    elif run.study.expected_minutes and any(stage.reason(run) for stage in STAGES.values()):
        expected = duration(60 * run.study.expected_minutes)
        notice(
            f"From nothing and as shipped, this study takes about {expected} on two cores "
            f"(this machine has {usable_cores()}). Stop it at any time; the same command goes on."
        )


def print_plan(run: Run) -> None:
    changing = None
    for name, stage in STAGES.items():
        reason = stage.reason(run)
        has_work = name in ("fit", "evaluate") or run.study.task.class_path
        if not reason and changing and has_work:
            reason = f"if {changing} changes its input"
        if reason and name != "evaluate":
            changing = name
        print(f"{name:<13}{f'would run: {reason}' if reason else 'current'}")
    print(f"{'report':<13}would be written to {run.folder / 'report.html'}")


def print_config(request: Resolved, with_trainer_defaults: bool) -> None:
    config = with_lightning_overrides(Run(request).config, with_defaults=with_trainer_defaults)
    sys.stdout.write(to_yaml(config))
