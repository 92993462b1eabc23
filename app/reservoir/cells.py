"""The graph of a reservoir study: three results for each task and size."""

from dataclasses import fields
from functools import partial
from pathlib import Path

from ...core.errors import require
from ...core.graph import Graph, Job, Result
from ...core.runs import STAMP
from ...core.stamps import Stamp
from ...core.tracking import Tracker
from ...models.callbacks import LastCheckpoint
from ...models.checkpoint import load_checkpoint
from ...models.devices import choose_device
from ...models.trainer import EpochProgress, make_trainer, user_errors
from ...reservoir.fitting import Fit
from ...reservoir.methods import Weights, match, tune
from ...reservoir.reference import choose_reference
from ...reservoir.results import MATCHING, REFERENCE, CellResults, start_file
from ...reservoir.scoring import score
from ...reservoir.settings import TASKS, VARIANTS, Cell, MatchedCell, ReservoirStudy, ScoredCell
from ...reservoir.tasks import Task

CHECKPOINT = "last.ckpt"


def declare(
    cell: ScoredCell, study: ReservoirStudy, tracker: Tracker, task: Task | None = None
) -> list[Result]:
    """A cell's reference, matching and evaluation. They can be made only if `task` is given."""

    def fit(job: Job, module: Fit) -> Weights:
        last, log = job.folder / CHECKPOINT, partial(tracker.log, cell.name)
        callbacks = [LastCheckpoint(last), EpochProgress(module.title, module.shown_metric)]
        given = {"max_epochs": module.epochs} | job.settings["trainer"]
        with user_errors():
            trainer = make_trainer(given, choose_device(study.device), job.folder, callbacks, log)
            trainer.fit(module, ckpt_path=last if last.exists() else None)
        require(last.exists(), f"The {study.method} took no step. Check `trainer`.")
        return _weights(job.folder)

    def make_reference(job: Job) -> None:
        assert task is not None
        choose_reference(Cell(**job.settings), task, job.folder)

    def make_matching(job: Job) -> None:
        assert task is not None
        if (matched := MatchedCell(**job.settings)).tuning:
            tune(matched, task, job.folder, partial(fit, job), study.compile)
        else:
            match(matched, job.inputs["reference"], job.folder, partial(fit, job))

    def make_evaluation(job: Job) -> None:
        assert task is not None
        reference, weights = job.inputs["reference"], _weights(job.inputs["matching"])
        score(ScoredCell(**job.settings), task, reference, weights, job.folder, study.compile)

    def settings(kind: type) -> dict:
        return {field.name: getattr(cell, field.name) for field in fields(kind)}

    # Each step's settings include those of the earlier ones, so it only `uses` them.
    folder = f"cells/{cell.name}"
    reference = Result(f"{folder}/reference", make_reference, settings(Cell), files=[REFERENCE])
    matching = Result(
        f"{folder}/matching",
        make_matching,
        settings(MatchedCell),
        uses={"reference": reference},
        files=[MATCHING, CHECKPOINT],
    )
    evaluation = Result(
        f"{folder}/evaluation",
        make_evaluation,
        settings(ScoredCell),
        uses={"reference": reference, "matching": matching},
        files=[start_file(variant, start) for variant in VARIANTS for start in range(cell.starts)],
    )
    return [reference, matching, evaluation]


def _weights(matching: Path) -> Weights:
    return load_checkpoint(matching / CHECKPOINT)["state_dict"]


def finished_cells(graph: Graph, study: ReservoirStudy, tracker: Tracker) -> list[CellResults]:
    """The run's current cells, those of earlier commands too, in the paper's order."""
    files = sorted(graph.folder.glob(f"cells/*/reference/{STAMP}"), key=lambda f: f.stat().st_mtime)
    held = [stamp.settings for file in files if (stamp := Stamp.read(file.parent))]
    # A task's data is that of the sizes asked for, or else that of its latest cell.
    held.sort(key=lambda settings: settings["size"] in study.size)
    checksums = {settings["task"]: settings["checksum"] for settings in held}
    order = {label: place for place, label in enumerate(TASKS)}
    cells = []
    for _, task, size in sorted(
        {(order.get(s["task"], len(order)), s["task"], s["size"]) for s in held}
    ):
        cell = study.cell(task, size, checksums[task])
        results = declare(cell, study, tracker)
        folders = [graph.folder / result.name for result in results]
        if [graph.finished(result) for result in results] == folders:
            seconds = sum(stamp.seconds for stamp in filter(None, map(Stamp.read, folders)))
            cells.append(CellResults.read(cell, folders, seconds))
    return cells
