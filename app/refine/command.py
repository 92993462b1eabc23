"""The rounds. Each is a run folder whose model and policy go on from those of the one before."""

from dataclasses import replace
from itertools import count
from operator import itemgetter
from typing import Any

import numpy as np

from ...core.console import notice
from ...core.files import plain, write_json
from ...core.runs import Stamp, copy_result, supersede
from ...core.seeds import derive_seed
from ...core.statistics import interquartile_mean
from ...core.studies import merge, save_config
from ..request import Resolved
from ..run import Run
from ..stages import collect, fit, policy
from .data import grow_dataset, record_manoeuvres, replay_stores, simulated_seconds
from .imagination import practice
from .replays import replay

RESULT = "rounds"
ADOPTED = ("data", "model", "policy")
LEAST_GAIN = 0.05

Entry = dict[str, Any]


def refine(run: Run) -> None:
    """Leaves the best round's data, model and policy in the run's own folder."""
    settings = run.study.refine
    rounds: list[Run] = []
    entries: list[Entry] = []
    with run.working_on(RESULT):
        for number in count():
            notice(f"\nRound {number}")
            rounds.append(current := trained_round(run, rounds))
            scores = replay(current, rounds[0], "validation", settings.checks, run.study.seed)
            entries.append(entry := described(rounds, scores))
            notice(
                f"Round {number}: {entry['simulator']:.3g} in the simulator and "
                f"{entry['surrogate']:.3g} in the model; {entry['simulator_s']:.0f} s simulated."
            )
            if reason := why_stop(run, rounds, entries):
                break
            seed = derive_seed(run.study.seed, current.need_dataset().fingerprint())
            if settings.source == "policy":
                replay(current, current, "train", settings.episodes, seed)
            else:
                record_manoeuvres(current, settings.episodes, seed)
        best = min(entries, key=itemgetter("failures", "simulator"))["round"]
        refinement: Entry = {
            "rounds": entries,
            "best": best,
            "stopped": reason,
            "source": settings.source,
        }
        refinement["dataset"] = rounds[best].need_dataset().fingerprint()
        write_json(run.folder / RESULT / "rounds.json", plain(refinement))
    for entry in entries:  # only now, since a round's own W&B run would end this one
        run.tracker.log("refine", entry["round"], {k: v for k, v in entry.items() if k != "ci95"})
    notice(f"\nStopped, since {reason}. Round {best} is the best.")
    adopt(run, rounds[best])


def trained_round(whole: Run, earlier: list[Run]) -> Run:
    """The first takes what is current from the whole run, and makes the rest as `nrd run` would."""
    folder = whole.folder / RESULT / str(len(earlier))
    config = merge(whole.config, {"wandb": {"group": whole.tracker.group}})
    request = Resolved(folder, None, config, config, cluster=whole.cluster)
    if earlier:
        run = Run(replace(request, parent=earlier[-1].folder))
    else:
        run = Run(replace(request, peers=tuple(whole.places()), takes_refined=False))
    save_config(folder, config)
    try:
        run.refresh(only=ADOPTED)
        if earlier and not run.is_complete("data"):
            grow_dataset(run, earlier[-1])
        elif not earlier and collect.missing_episodes(run):
            collect.collect(run)
        run.refresh(only=ADOPTED)
        if fit.reason(run):
            fit.fit(run)
        run.refresh(only=ADOPTED)
        if policy.reason(run):
            policy.train_policy(run, practice(run) if earlier else None)
    finally:
        run.tracker.finish(0)
    return run


def described(rounds: list[Run], scores: dict[str, list[float]]) -> Entry:
    """`simulator_s` is all that was simulated up to here, this round's own check included."""
    run, data = rounds[-1], rounds[-1].need_dataset()
    checks = replay_stores(run, "validation")
    entry: Entry = {
        "round": len(rounds) - 1,
        "episodes": len(data.episodes),
        "simulator_s": simulated_seconds(run, [data, *checks]),
        "failures": sum(bool(e.failure) for store in checks for e in store.select()),
        "ci95": {},
    }
    gaps = np.abs(np.subtract(scores["simulator"], scores["surrogate"])).tolist()
    # Not the mean: one imagined reference that no vehicle can follow would decide it.
    for name, values in (scores | {"gap": gaps}).items():
        entry[name], entry["ci95"][name] = interquartile_mean(values)
    return entry


def why_stop(run: Run, rounds: list[Run], entries: list[Entry]) -> str | None:
    settings, gaps = run.study.refine, [entry["gap"] for entry in entries]
    recent, earlier = gaps[-settings.patience :], gaps[: -settings.patience]
    if earlier and min(recent) > (1 - LEAST_GAIN) * min(earlier):
        return "the gap between the model and the simulator has stopped shrinking"
    if len(entries) > settings.rounds:
        return f"refine.rounds is {settings.rounds}"
    checked = simulated_seconds(run, replay_stores(rounds[-1], "validation"))
    following = entries[-1]["simulator_s"] + checked * (1 + settings.episodes / settings.checks)
    if (budget := settings.simulator_seconds) and following > budget:
        return f"another round would simulate more than {budget:g} s in all"
    return None


def adopt(run: Run, best: Run) -> None:
    for name in ADOPTED:
        ours, theirs = run.folder / name, best.folder / name
        if Stamp.read(ours) != Stamp.read(theirs):
            if ours.exists():
                notice(f"The earlier {name} is moved to {supersede(run.folder, ours)}")
            copy_result(theirs, ours)
    run.refresh()
