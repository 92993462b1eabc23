"""Records the dataset."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from ...chrono_bridge import dataset
from ...core.console import notice
from ...core.errors import require
from ...core.runs import ASSETS, Stamp
from ...datamodules.store import EpisodeStore
from .. import inputs
from ..run import Run


def reason(run: Run) -> str | None:
    if not run.study.scene.class_path or run.is_refined:
        return None
    store = run.dataset()
    if store is None:
        return run.stale.get("data", "nothing is recorded")
    missing = missing_episodes(run)
    shipped_model_serves = run.is_from_whole_dataset(
        Stamp.read(run.current.get("model", run.folder))
    )
    if not missing or shipped_model_serves or not run.has_simulator:
        return None
    return f"{missing} episodes are missing"


def missing_episodes(run: Run) -> int:
    study, store = run.study, run.dataset()
    if store is None:
        return len(study.collect.planned())
    return dataset.missing_episodes(store, study.collect, study.scene.timeout_s)


def collect(run: Run) -> None:
    if run.is_refined:
        return notice("The refined dataset holds every planned episode.")
    settings = run.study.collect
    scenes = {condition: run.scene(condition) for condition in settings.conditions}
    with run.working_on("data"):
        store = dataset.record_dataset(
            run.folder / "data",
            settings,
            run.study.rate,
            scenes,
            run.pool,
            alike(run, run.places()),
        )
    failures = sum(episode.failure is not None for episode in store.select())
    run.tracker.log("collect", 0, {"episodes": len(store.episodes), "failures": failures})
    run.tracker.log_artifact("dataset", store.folder)


def collect_or_borrow(run: Run) -> None:
    """Without a simulator, take what the shipped studies recorded by the same recipe."""
    if run.has_simulator:
        return collect(run)
    settings = run.study.collect
    shipped = [d for d in alike(run, ASSETS.glob("*")) if d.conditions == set(settings.conditions)]
    require(shipped, f"{run.why_no_simulator()} No shipped data fits this study either.")
    with run.working_on("data"):
        store = dataset.copy_dataset(run.folder / "data", settings, shipped)
    notice(f"{run.why_no_simulator()}\nGoing on with {len(store.episodes)} shipped episodes.")


def alike(run: Run, runs: Iterable[Path]) -> Iterator[dataset.Donor]:
    """Other datasets, each with the conditions that it recorded as this run would."""
    ours, recipe = set(run.study.collect.conditions), inputs.data(run)
    for folder in (folder / "data" for folder in sorted(runs)):
        if not (EpisodeStore.exists(folder) and (stamp := Stamp.read(folder))):
            continue
        theirs = set(stamp.inputs["collect"]["conditions"])
        changes, same = set(stamp.changes(recipe)) - {"collect.conditions"}, ours & theirs
        for condition in ours | theirs:
            if own := {key for key in changes if key.startswith(f"scene.{condition}.")}:
                changes, same = changes - own, same - {condition}
        store = EpisodeStore.open(folder)
        if same and not changes and set(run.study.abstraction.channels) <= store.channels.keys():
            yield dataset.Donor(store, same)
