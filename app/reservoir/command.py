"""Runs every cell of a reservoir study, and reports on all that its folder holds."""

import time
from itertools import product
from pathlib import Path

from ...core.console import duration, notice
from ...core.errors import require
from ...core.machine import keep_freed_memory
from ...core.runs import STAMP, Stamp, hold
from ...core.studies import save_config
from ...core.tracking import Tracker
from ...models.devices import choose_device
from ..folders import check_folder
from ..request import Resolved
from .cell import Cell
from .inputs import label_of, load_task
from .report import write_report
from .settings import TASKS, ReservoirStudy, parse_reservoir_study


def run_reservoirs(request: Resolved) -> None:
    keep_freed_memory()
    study, folder = parse_reservoir_study(request.config), request.folder
    choose_device(study.device)
    check_folder(folder, for_reservoirs=True)
    tasks = {label_of(name): load_task(name, study.data) for name in study.task}
    require(len(tasks) == len(study.task), "Two of the series have the same file name. Rename one.")
    cells = [Cell(folder, study, name, n, tasks[name]) for name, n in product(tasks, study.size)]
    tracker, exit_code = Tracker(folder, study.wandb, request.config), 1
    with hold(folder):
        save_config(folder, request.remembered)
        try:
            for number, cell in enumerate(cells, start=1):
                notice(f"Cell {number} of {len(cells)}: {cell.label} at size {cell.size}")
                started = time.monotonic()
                cell.complete(tracker, request.source)
                notice(f"{cell.folder.name}: done in {duration(time.monotonic() - started)}")
            write_report(current_cells(folder, study), tracker)
            exit_code = 0
        finally:
            tracker.finish(exit_code)


def report_again(request: Resolved) -> None:
    study, folder = parse_reservoir_study(request.config), request.folder
    with hold(folder):
        cells = current_cells(folder, study)
        require(cells, f"{folder} has no finished cell. Go on with `nrd reservoir --out {folder}`.")
        write_report(cells, tracker := Tracker(folder, study.wandb, request.config))
        tracker.finish(0)


def current_cells(run: Path, study: ReservoirStudy) -> list[Cell]:
    """Those of earlier calls too, in the paper's order."""
    stamps = (Stamp.read(file.parent) for file in run.glob(f"cells/*/evaluation/{STAMP}"))
    cells = [Cell(run, study, s.inputs["task"], s.inputs["size"]) for s in stamps if s]
    order = {label: place for place, label in enumerate(TASKS)}
    cells.sort(key=lambda cell: (order.get(cell.label, len(order)), cell.label, cell.size))
    return [cell for cell in cells if cell.is_complete("evaluation")]
