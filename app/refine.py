"""`nrd refine`. Each round is a run whose model and policy go on from those of the one before."""

from dataclasses import replace
from functools import partial
from itertools import count
from pathlib import Path

from ..chrono_bridge.dataset import describe
from ..chrono_bridge.imagination import Imagination
from ..chrono_bridge.rounds import Entry, Round, Site
from ..core.console import notice
from ..core.errors import require
from ..core.files import plain, read_json, write_json
from ..core.graph import Job, copy_result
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
from .request import Resolved
from .results import rounds
from .run import Parent, Run
from .stages import build, learners, report_on, whole_data, working


def refine(request: Resolved) -> None:
    """Leave the best round's data, model and policy in the run, and replay that policy."""
    run = Run(request)
    study = run.study
    require(study.task.class_path, "This study has no policy to refine. Declare a task.")
    require(study.has_simulator, f"`nrd refine` needs a simulator. {study.scene.why_unavailable()}")
    require(run.plain_data.make, "collect.manoeuvres.families is empty. Declare one.")
    result = rounds.rounds(study, run.plain_data, partial(_make_rounds, run))
    result = replace(result, lacks=lambda _: "as asked")
    with working(run, "refine", [result, run.data, run.model, run.policy]):
        notice(f"The rounds refine the model and the policy {study.lead_policy.name}.")
        build(run, "refine", [result])
        found = read_json(run.folder / result.name / rounds.FILE)
        for entry in found["rounds"]:  # only now, since a round's own W&B run would end this one
            figures = {key: value for key, value in entry.items() if key != "ci95"}
            run.tracker.log("refine", entry["round"], figures)
        notice(f"\nStopped, since {found['stopped']}. Round {found['best']} is the best.")
        for name in run.data.name, run.model.name, run.policy.name:
            _adopt(run.folder, run.folder / result.name / str(found["best"]), name)
        refined = Run(request, tracker=run.tracker)
        refined.refresh()
        build(refined, "train-policy", learners(refined))
        build(refined, "transfer", refined.planned_trials())
        report_on(refined)


def _make_rounds(whole: Run, job: Job) -> None:
    settings, seed = whole.study.refine, whole.study.seed
    done: list[Round] = []
    entries: list[Entry] = []
    for number in count():
        notice(f"\nRound {number}")
        run = _trained(whole, job.folder / str(number), done[-1] if done else None)
        done.append(current := _round_of(run))
        data, folder = EpisodeStore.open(run.folder / "data"), run.folder / run.policy.name
        sites = current.sites.items()
        policies = {c: build_controller(run.policy.settings, s.setup, folder) for c, s in sites}
        checked = current.replay(policies, done[0], "validation", settings.checks, seed)
        entries.append(entry := {"round": number} | current.described(data, checked))
        notice(
            f"Round {number}: {entry['simulator']:.3g} in the simulator and "
            f"{entry['surrogate']:.3g} in the model; {entry['simulator_s']:.0f} s simulated."
        )
        if reason := current.why_stop(entries, settings):
            break
        fresh = derive_seed(seed, data.fingerprint())
        if settings.source == "policy":
            current.replay(policies, current, "train", settings.episodes, fresh)
        else:
            current.record_manoeuvres(data, settings.episodes, fresh)
    best = current.best(entries)
    dataset = EpisodeStore.open(done[best].folder / "data").fingerprint()
    found = {"rounds": entries, "best": best, "stopped": reason, "source": settings.source}
    write_json(job.folder / rounds.FILE, plain(found | {"dataset": dataset}))


def _trained(whole: Run, folder: Path, before: Round | None) -> Run:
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
            grow=lambda job: before.grow(data, job.folder),
            practice=lambda: _round_of(run).practice(whole.study.seed),
        )
        run = Run(request, parent=parent)
    remember(folder, remembered, whole.folder)
    try:
        for result in whole_data(run), run.model, run.policy:
            run.graph.build(result)
    finally:
        run.tracker.finish(0)
    return run


def _round_of(run: Run) -> Round:
    study, sites = run.study, {}
    model = run.resources.model(run.folder / "model", "cpu")
    store = EpisodeStore.open(run.folder / "data")
    recorded = load_split(store, model.abstraction, "train", ENOUGH_ROWS)
    for condition in study.collect.conditions:
        scene = run.resources.scene(run.plain_data.settings, condition)
        episodes = recorded.by_condition().get(condition, recorded)
        imagination = Imagination(
            model, episodes, study.collect.manoeuvres, describe(scene).actions
        )
        setup = Setup(model, build_task(study.task_spec(condition=condition), model))
        sites[condition] = Site(setup, scene, imagination)
    return Round(run.folder, sites, run.resources.pool)


def _adopt(run: Path, best: Path, name: str) -> None:
    ours, theirs = run / name, best / name
    if Stamp.read(ours) != Stamp.read(theirs):
        if ours.exists():
            notice(f"The earlier {ours.name} is moved to {supersede(run, ours)}")
        copy_result(theirs, ours)
