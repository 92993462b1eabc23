"""`nrd reservoir`: makes every cell of a study, and reports on all that its folder holds."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import product
from pathlib import Path

from ...core.console import notice
from ...core.errors import require
from ...core.graph import Graph
from ...core.machine import keep_freed_memory
from ...core.remembered import remember
from ...core.runs import command_for, hold
from ...core.settings import parse_settings
from ...core.tracking import Tracker
from ...reservoir.series import usable_series
from ...reservoir.settings import TASKS, ReservoirStudy, label_of
from ..folders import check_folder
from ..request import Resolved


def run_reservoirs(request: Resolved) -> None:
    """Make each cell that is not current, and then the report."""
    study: ReservoirStudy = parse_settings(ReservoirStudy, request.config)
    own = [name for name in study.task if name not in TASKS]
    series = {name: usable_series(Path(name), study.data) for name in own}

    # Only now, so that a mistake in the input is named without waiting for PyTorch.
    from ...models.devices import choose_device
    from ...reservoir.sources import checksum, load_task
    from .cells import declare

    keep_freed_memory()
    choose_device(study.device)
    tasks = {label_of(name): load_task(name, study.data, series) for name in study.task}
    checksums = {label: checksum(label, task) for label, task in tasks.items()}
    cells = [study.cell(label, n, checksums[label]) for label, n in product(tasks, study.size)]
    with _opened(request, study) as (graph, tracker):
        remember(request.folder, request.remembered, request.source)
        for number, cell in enumerate(cells, start=1):
            notice(f"Cell {number} of {len(cells)}: {cell.task} at size {cell.size}")
            results = declare(cell, study, tracker, tasks[cell.task])
            graph.check(results, "reservoir")
            graph.refresh(results)
            for result in results:
                graph.build(result)
        _report(graph, study, tracker)


def report_again(request: Resolved) -> None:
    """Write the report from the cells that the folder holds."""
    study = parse_settings(ReservoirStudy, request.config)
    with _opened(request, study) as (graph, tracker):
        _report(graph, study, tracker)


@contextmanager
def _opened(request: Resolved, study: ReservoirStudy) -> Iterator[tuple[Graph, Tracker]]:
    check_folder(request.folder, for_reservoirs=True)
    tracker, exit_code = Tracker(request.folder, study.wandb, request.config), 1
    with hold(request.folder):
        try:
            yield Graph(request.folder, request.source), tracker
            exit_code = 0
        finally:
            tracker.finish(exit_code)


def _report(graph: Graph, study: ReservoirStudy, tracker: Tracker) -> None:
    from .cells import finished_cells
    from .report import write_report

    cells, advice = finished_cells(graph, study, tracker), command_for("reservoir", graph.folder)
    require(cells, f"{graph.folder} has no finished cell. Go on with `{advice}`.")
    write_report(graph.folder, study.study, cells, tracker)
