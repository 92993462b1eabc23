"""The steps that commands share: opening a run, building a stage of it, and reporting."""

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from ..core.console import duration, notice
from ..core.graph import Result
from ..core.machine import usable_cores
from ..datamodules.store import EpisodeStore
from .checks import check_study
from .report.build import write_report
from .report.reading import Results
from .report.verdict import LEVELS, judge
from .request import EVALUATING
from .run import Run
from .session import opened, save_settings
from .study import Study

WITHOUT_THE_TASK = ("collect", "fit", "export", *EVALUATING)
Stages = Mapping[str, Sequence[Result]]


@contextmanager
def working(
    run: Run, command: str, targets: Sequence[Result], kept: Sequence[Result] = ()
) -> Iterator[None]:
    """Hold a run's folder, once the command has proved sound and the folder is up to date.

    Args:
        targets: What the command may make, beside the results that any command may.
        kept: What it reads but cannot make again, and so must not set aside.
    """
    with opened(run.request, run.tracker, [result.name for result in run.results()]):
        run.graph.forget()
        run.graph.check(targets, command, kept)
        if command != "report":  # which runs none of a run's code if it can help it
            check_study(run, run.graph.plan(targets), command not in WITHOUT_THE_TASK)
        save_settings(run.request)
        run.refresh()
        yield


def announce(study: Study) -> None:
    """Say how long a whole run takes, if the study knows."""
    if study.expected_minutes:
        notice(
            f"From nothing and as shipped, this study takes about "
            f"{duration(60 * study.expected_minutes)} on two cores (this machine has "
            f"{usable_cores()}). Stop it at any time; the same command goes on."
        )


def build(run: Run, stage: str, results: Sequence[Result], why: str | None = None) -> None:
    """Make those of the results that are not current or, given a reason `why`, all of them."""
    reason = why or next(filter(None, map(run.graph.reason, results)), None)
    notice(f"{stage}: starting ({reason})" if reason else f"{stage}: nothing to do")
    started = time.monotonic()
    for result in results:
        run.graph.build(result, force=bool(why))
    if reason:
        notice(f"{stage}: done in {duration(time.monotonic() - started)}")
        run.refresh()


def stages(run: Run) -> Stages:
    """All that `nrd run` builds, in order."""
    # A shipped model stays current beside an excerpt of its data, but a new fit deserves all.
    data = whole_data(run) if run.graph.reason(run.model) else run.data
    return {
        "collect": [data] if data.make else [],
        "fit": [run.model],
        "evaluate": [run.evaluation],
        "train-policy": learners(run),
        "transfer": run.planned_trials(with_data=True),
    }


def whole_data(run: Run) -> Result:
    """The run's data, for which a shipped excerpt will not do if there is a simulator."""

    def lacks(folder: Path) -> str | None:
        is_excerpt = EpisodeStore.open(folder).source.excerpt_of and run.study.has_simulator
        return "only the shipped episodes are here" if is_excerpt else run.data.lacks(folder)

    return replace(run.data, lacks=lacks)


def learners(run: Run) -> list[Result]:
    """The result of each listed controller that has one, with the speed of a policy's training."""
    listed = [run.controllers[spec.name] for spec in run.study.listed if spec.folder]
    return [*listed, run.throughput] if run.policy in listed and run.throughput else listed


def readable(run: Run) -> Results:
    """The run as the report sees it, once its model has been tested and its replays scored."""
    scores = {}
    if run.graph.finished(run.model):
        if run.graph.finished(run.data) and run.graph.reason(run.evaluation):
            build(run, "evaluate", [run.evaluation])
        result = run.scores()
        run.graph.check([result], "report")
        scores[result.name] = run.graph.build(result)
    return Results(run.folder, run.study, run.folders() | scores, run.trained.lead_policy)


def report_on(run: Run) -> None:
    """Write the report. An export that promises more than it now says is set aside."""
    if not run.graph.finished(run.abstractions):
        run.graph.require([run.model])
    results, exported = readable(run), run.held_export()
    if (promised := exported.settings["verdict"]) and run.graph.locate(exported):
        level = judge(results, exported.settings["controller"])["level"]
        if LEVELS.index(level) < LEVELS.index(promised["level"]):
            run.graph.set_aside(
                exported, f"it says {promised['level']}, and the verdict is {level}"
            )
    write_report(results, run.tracker)
