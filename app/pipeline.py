"""The commands that work on a run folder."""

import os
import sys
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path

from ..chrono_bridge.simulator import Simulator
from ..core.classes import load_class
from ..core.console import duration, notice
from ..core.errors import check_known, require
from ..core.files import FORMAT, write_text
from ..core.machine import keep_freed_memory, usable_cores
from ..core.runs import ASSETS, CONFIG, hold
from ..core.studies import to_yaml
from ..models.module import DynamicsModule
from ..rl.classical import Classical
from ..rl.surrogate import choose_device
from ..rl.task import build_task
from .lightning import with_lightning_overrides
from .report.write import write_report
from .request import EVALUATING, Resolved
from .run import Run
from .settings import DEFAULT
from .stages import collect, evaluate, fit, policy, transfer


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


def execute(command: str, request: Resolved, ckpt_path: Path | None, dry_run: bool) -> None:
    keep_freed_memory()
    # Whoever asks for a transfer wants replays, not a copy of the source's.
    run = Run(request, reuse_replays=command != "transfer")
    if int(os.environ.get("LOCAL_RANK", 0)) > 0:  # started again by Lightning, for DDP
        run.survey()
        return fit.evaluate(run, command, ckpt_path) if command in EVALUATING else fit.train(run)
    if dry_run:
        run.survey()
        check(run, start_scene=False)
        return print_plan(run)
    check_folder(run.folder)
    with hold(run.folder):
        run.survey()
        check(run, start_scene=command in ("run", "collect") and bool(collect.reason(run)))
        start = ckpt_path and fit.read_checkpoint(run, ckpt_path)  # its folder may be about to move
        write_text(run.folder / CONFIG, to_yaml({"format": FORMAT, **request.remembered}))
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


def run_command(run: Run, command: str, start: bytes | None) -> None:
    if command == "run":
        announce(run)
        for name in STAGES:
            run_stage(run, name)
    elif command == "collect":
        run.scene(run.study.collect.conditions[0])
        timed(run, command, "as asked", collect.collect)
    elif command == "fit" and start is not None:
        timed(run, command, "from the given checkpoint", lambda run: fit.fit(run, start))
    elif command == "transfer":
        run.scene(run.study.transfer.conditions[0])
        timed(run, command, "as asked", transfer.transfer)
    elif command != "report":
        require(
            command == "fit" or run.study.task.class_path, "This study has no task. Declare one."
        )
        run_stage(run, command)
    if command in ("run", "transfer", "report"):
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


def check_folder(folder: Path) -> None:
    """Never move a user's own `data/` or `model/` aside, nor write to the shipped assets."""
    require(not folder.is_file(), f"{folder} is a file. Give --out a folder.")
    require(
        ASSETS.resolve() not in folder.resolve().parents,
        f"{folder} holds shipped assets. Use --from {folder.name} with another --out.",
    )
    taken = [name for name in ("model", "policy", "transfer") if (folder / name).exists()]
    if (folder / "data").exists() and not (folder / "data" / "dataset.json").exists():
        taken.append("data")
    require(
        (folder / CONFIG).exists() or not taken,
        f"{folder} is not a run folder, yet has '{taken and taken[0]}'. Choose another --out.",
    )


def check(run: Run, start_scene: bool) -> None:
    """Find every mistake in the settings now, before anything is saved, moved or computed."""
    study = run.study
    with_lightning_overrides(run.config)
    choose_device(study.device)
    if start_scene and run.has_simulator:
        for condition in study.collect.conditions:
            with Simulator(run.scene(condition)) as simulator:
                scene = simulator.describe()
            study.collect.manoeuvres.check(scene.actions)
            study.abstraction.check(scene.units)
            check_known("action", study.abstraction.action, scene.actions, "abstraction.action")
    elif store := run.dataset():
        study.abstraction.check(store.channels)
        actions = store.source.get("actions", store.channels)
        check_known("action", study.abstraction.action, actions, "abstraction.action")
        require(store.rate == study.rate, f"The data's rate is {store.rate} Hz. Set `rate` to it.")
    model = DynamicsModule(asdict(study.abstraction), study.rate, **asdict(study.model)).dynamics
    for option in [DEFAULT, *study.tasks] if study.task.class_path else []:
        build_task(study.task_spec(option), model)
    if law := study.classical.class_path:
        require(issubclass(load_class(law), Classical), f"{law} must derive from nrd.rl.Classical.")


def print_config(request: Resolved, with_trainer_defaults: bool) -> None:
    config = with_lightning_overrides(Run(request).config, with_defaults=with_trainer_defaults)
    sys.stdout.write(to_yaml(config))
