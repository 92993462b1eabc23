"""`nrd refine`. Each round is a run whose model and policy go on from those of the one before."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

from ..chrono_bridge.budget import Entry
from ..chrono_bridge.imagination import Imagination
from ..chrono_bridge.rounds import Round, Site, steps_of
from ..chrono_bridge.scene import Scene
from ..chrono_bridge.simulator import describe
from ..core.console import notice
from ..core.errors import require
from ..core.files import plain, read_json, write_json
from ..core.graph import Job, Result, copy_result
from ..core.remembered import remember
from ..core.runs import supersede
from ..core.seeds import derive_seed
from ..core.stamps import Stamp
from ..core.studies import merge
from ..datamodules.datamodule import ENOUGH_ROWS, load_split
from ..datamodules.store import EpisodeStore
from ..rl.controllers.base import Setup
from ..rl.loading import build_controller
from ..rl.task.task import build_task
from .checks import budget_of
from .report.text import number as figure
from .request import Resolved
from .results import rounds
from .run import Parent, Run
from .stages import announce, build, learners, report_on, whole_data, working


def rounds_of(run: Run) -> Result:
    """The rounds of a run, which can be made."""
    return rounds.rounds(run.study, run.plain_data, partial(_make_rounds, run))


def rounds_are_due(run: Run) -> bool:
    """Whether the study always goes by rounds, and the run does not hold what they give."""
    if not (run.study.refine.always and run.study.has_simulator):
        return False
    if run.graph.locate(result := rounds_of(run)) and run.graph.reason(result):
        return True
    return not (run.is_refined and run.graph.finished(run.model) and run.graph.finished(run.policy))


def refine(request: Resolved) -> Run:
    """Leave the best round's data, model and policy in the run, and replay that policy."""
    run = Run(request)
    study = run.study
    require(study.task.class_path, "This study has no policy to refine. Declare a task.")
    require(study.has_simulator, f"`nrd refine` needs a simulator. {study.scene.why_unavailable()}")
    run.require_recording()
    result = replace(rounds_of(run), lacks=lambda _: "as asked")
    with working(run, "refine", [result, run.data, run.model, run.policy]):
        if study.refine.always and not run.graph.finished(result):
            announce(study)
        notice(f"The rounds refine the model and the policy {study.lead_policy.name}.")
        run.graph.build(result)
        found = read_json(run.folder / result.name / rounds.FILE)
        for entry in found["rounds"]:  # only now, since a round's own W&B run would end this one
            figures = {k: value for k, value in entry.items() if isinstance(value, int | float)}
            run.tracker.log("refine", entry["round"], figures)
        notice(f"\nStopped, since {found['stopped']}. Round {found['best']} is the best.")
        for name in run.data.name, run.model.name, run.policy.name:
            _adopt(run.folder, run.folder / result.name / str(found["best"]), name)
        refined = Run(request, tracker=run.tracker)
        refined.refresh()
        build(refined, "train-policy", learners(refined))
        build(refined, "transfer", refined.planned_trials())
        report_on(refined)
    return refined


def _make_rounds(whole: Run, job: Job) -> None:
    study, settings, budget = whole.study, whole.study.refine, budget_of(whole.study)
    scenes = {
        c: whole.resources.scene(whole.plain_data.settings, c) for c in study.collect.conditions
    }
    actions = {condition: describe(scene).actions for condition, scene in scenes.items()}
    round_of = partial(_round_of, scenes, actions)
    first = current = None
    entries: list[Entry] = []
    reason: str | None
    for number in count():
        notice(f"\nRound {number}")
        run = _trained(whole, job.folder / str(number), current, round_of)
        current = round_of(run)
        first, data = first or current, EpisodeStore.open(run.folder / "data")
        folder, sites = run.folder / run.policy.name, current.sites.items()
        policies = {c: build_controller(run.policy.settings, s.setup, folder) for c, s in sites}
        # What an earlier command spent stays as it is, whatever the limits have become.
        is_past = EpisodeStore.exists(job.folder / str(number + 1) / "data")
        is_due = not is_past and budget.allows_checks(entries, steps_of(data))
        checks = checked = None
        if is_due or current.stores("validation"):
            episodes, steps = checks = current.checks(budget.checks_after(entries))
            checked = current.replay(
                policies, first, "validation", episodes, study.seed, None, steps
            )
        entry: Entry = {"round": number, "checks": checks} | current.described(data, checked)
        if budget.is_exceeded(entry):
            reason = "the later rounds lie beyond its limits"
            break
        entries.append(entry)
        notice(_summary(entry))
        if reason := budget.why_stop(entries):
            break
        fresh = derive_seed(study.seed, data.fingerprint())
        if settings.growth:
            if not is_past:
                current.explore(policies, budget.allowance(entry["steps"]), fresh, settings.noise)
            entry["explored"] = current.explored()
        elif settings.source == "policy":
            current.replay(policies, current, "train", settings.episodes, fresh, settings.noise)
        else:
            current.record_manoeuvres(data, settings.episodes, fresh)
    while entries and not entries[-1]["checks"]:
        entries.pop()
    require(
        entries, "No round within these limits was checked. Raise them, or choose another --out."
    )
    assert current is not None
    best = current.best(entries)
    dataset = EpisodeStore.open(job.folder / str(best) / "data").fingerprint()
    found = {"rounds": entries, "best": best, "stopped": reason, "source": settings.source}
    write_json(job.folder / rounds.FILE, plain(found | {"dataset": dataset, "limits": job.extent}))


def _summary(entry: Entry) -> str:
    spent = f"{entry['steps']:,} steps ({entry['simulator_s']:.0f} s) simulated."
    if entry["simulator"] is None:
        return f"Round {entry['round']}: {spent}"
    scores = f"{figure(entry['simulator'])} in the simulator and {figure(entry['surrogate'])}"
    return f"Round {entry['round']}: {scores} in the model; {spent}"


def _trained(
    whole: Run, folder: Path, before: Round | None, round_of: Callable[[Run], Round]
) -> Run:
    """A round's run. The first takes what is current from the whole run."""
    group = {"wandb": {"group": whole.tracker.group}}
    config, remembered = merge(whole.request.lasting, group), merge(whole.request.remembered, group)
    request = Resolved(folder, None, config, config, remembered, cluster=whole.request.cluster)
    if before is None:
        run = Run(replace(request, peers=tuple(whole.graph.places())), takes_refined=False)
    else:
        data = EpisodeStore.open(before.folder / "data")
        parent = Parent(
            before.folder,
            grow=lambda job: before.grow(data, job.folder, bool(whole.study.refine.growth)),
            practice=lambda _, training: training.practising(
                round_of(run).practice(whole.study.seed)
            ),
        )
        run = Run(request, parent=parent)
    remember(folder, remembered, whole.folder)
    try:
        for result in whole_data(run), run.model, run.policy:
            run.graph.build(result)
    finally:
        run.tracker.finish(0)
    return run


def _round_of(scenes: Mapping[str, Scene], actions: Mapping[str, Any], run: Run) -> Round:
    study, sites = run.study, {}
    model = run.resources.model(run.folder / "model", "cpu")
    store = EpisodeStore.open(run.folder / "data")
    recorded = load_split(store, model.abstraction, "train", ENOUGH_ROWS)
    for condition, scene in scenes.items():
        episodes = recorded.by_condition().get(condition, recorded)
        imagination = Imagination(model, episodes, study.collect.manoeuvres, actions[condition])
        setup = Setup(model, build_task(study.task_spec(condition=condition), model))
        sites[condition] = Site(setup, scene, imagination)
    return Round(run.folder, sites, run.resources.pool)


def _adopt(run: Path, best: Path, name: str) -> None:
    ours, theirs = run / name, best / name
    if Stamp.read(ours) != Stamp.read(theirs):
        if ours.exists():
            notice(f"The earlier {ours.name} is moved to {supersede(run, ours)}")
        copy_result(theirs, ours)
