"""`nrd reservoir`: makes every cell of a study, and reports on all that its folder holds."""

from itertools import product
from pathlib import Path

from ...core.console import notice
from ...core.errors import require
from ...core.files import Config
from ...core.graph import Graph
from ...core.machine import keep_freed_memory
from ...core.runs import command_for
from ...core.settings import parse_settings
from ...core.studies import RESERVOIR_DEFAULTS, escaped, nested, override, read_yaml
from ...core.tracking import Tracker
from ...core.trust import require_trust
from ...reservoir.series import usable_series
from ...reservoir.settings import TASKS, ReservoirStudy, label_of, spelled_out
from ..request import Resolved, StudyKind
from ..session import opened, save_settings

WRITTEN = ("cells", "designs")
VERBATIM = {"task": "task", "data": "data.folder", "data.columns": "data.columns"}
"""Options whose value is a name and no YAML, each with the setting that it gives."""


def _override(key: str, text: str) -> Config:
    if key in VERBATIM and not (key == "data.columns" and text.startswith("[")):
        return nested({VERBATIM[key]: escaped(text)})
    return override(key, text)


RESERVOIR = StudyKind(RESERVOIR_DEFAULTS, True, spelled_out, _override)


def run_reservoirs(request: Resolved) -> None:
    """Make each cell that is not current, and then the report."""
    study: ReservoirStudy = parse_settings(ReservoirStudy, request.config)
    _name_unread_settings(request.config)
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
    require_trust(request.config, request.source or request.folder)
    graph, tracker = (
        Graph(request.folder, request.source),
        Tracker(request.folder, study.wandb, request.config),
    )
    with opened(request, tracker, WRITTEN, for_reservoirs=True):
        save_settings(request)
        for number, cell in enumerate(cells, start=1):
            notice(f"Cell {number} of {len(cells)}: {cell.task} at size {cell.size}")
            results = declare(cell, study, tracker, tasks[cell.task])
            graph.check(results, "reservoir")
            graph.refresh(results)
            for result in results:
                graph.build(result)
        _report(graph, study, tracker)


def _name_unread_settings(config: Config) -> None:
    (other,) = {"tuning", "matching"} - {config["method"]}
    if config[other] != read_yaml(RESERVOIR_DEFAULTS)[other]:
        notice(f"The settings under `{other}` count only with --method={other}.")


def report_again(request: Resolved) -> None:
    """Write the report from the cells that the folder holds."""
    study = parse_settings(ReservoirStudy, request.config)
    tracker = Tracker(request.folder, study.wandb, request.config)
    with opened(request, tracker, WRITTEN, for_reservoirs=True):
        _report(Graph(request.folder, request.source), study, tracker)


def _report(graph: Graph, study: ReservoirStudy, tracker: Tracker) -> None:
    from .cells import finished_cells
    from .report import write_report

    cells, advice = finished_cells(graph, study, tracker), command_for("reservoir", graph.folder)
    require(cells, f"{graph.folder} has no finished cell. Go on with `{advice}`.")
    write_report(graph.folder, study.study, cells, tracker)
