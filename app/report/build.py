"""Writes `report.html` and `report.json`."""

import matplotlib

from ...core.tracking import Tracker
from . import plots
from .page import Banner, Section, publish
from .reading import Results
from .sections import (
    adaptation,
    conditions,
    data,
    free_run,
    learning,
    provenance,
    refinement,
    robustness,
    rollout,
    search,
    speed,
    transfer,
    typical,
    uncertainty,
    untested,
    worst,
)
from .verdict import judge

SECTIONS = (
    *(untested, transfer, typical, conditions, robustness, worst),
    *(adaptation, rollout, free_run, uncertainty, refinement, search),
    *(learning, speed, data, provenance),
)
"""In the page's order. Each module's `section(run)` gives a `Section`, or none."""


def write_report(run: Results, tracker: Tracker) -> None:
    """Write the report into the run's folder."""
    with matplotlib.rc_context(plots.STYLE):
        sections = [section for module in SECTIONS if (section := module.section(run))]
    verdict = judge(run)
    verdict["reasons"] += [remark for section in sections for remark in section.remarks]
    question = f"Can I trust this {'controller' if run.trials else 'model'}?"
    banner = Banner(verdict["headline"], verdict["reasons"], question, verdict["level"])
    head = Section(keys={"study": run.study.study, "verdict": verdict})
    publish(
        run.folder / "report.html", f"nrd: {run.study.study}", [head, *sections], tracker, banner
    )
