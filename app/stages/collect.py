"""Records the dataset."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from ...chrono_bridge.collect import record_missing
from ...chrono_bridge.simulator import HUNG, Simulator
from ...core.console import notice
from ...core.errors import require
from ...core.files import write_bytes
from ...core.runs import ASSETS, Stamp
from ...datamodules.store import Episode, EpisodeStore
from .. import inputs
from ..run import Run


def reason(run: Run) -> str | None:
    if not run.study.scene.class_path or run.is_refined:
        return None
    store = run.dataset()
    if store is None:
        return run.stale.get("data", "nothing is recorded")
    missing = missing_episodes(run) + len(worth_retrying(run, store))
    shipped_model_serves = run.is_from_whole_dataset(
        Stamp.read(run.current.get("model", run.folder))
    )
    if not missing or shipped_model_serves or not run.has_simulator:
        return None
    return f"{missing} episodes are missing"


def missing_episodes(run: Run) -> int:
    recorded = store.episodes if (store := run.dataset()) else {}
    return sum(episode.id not in recorded for episode in run.planned())


def collect(run: Run) -> None:
    if run.is_refined:
        return notice("The refined dataset holds every planned episode.")
    study, planned = run.study, run.planned()
    with Simulator(run.scene(study.collect.conditions[0])) as simulator:
        scene = simulator.describe()
    with run.working_on("data"):
        source = {"simulator": scene.simulator, "actions": list(scene.actions)}
        store = run.dataset() or EpisodeStore(run.folder / "data", study.rate, scene.units, source)
        borrow(run, store, run.places())
        for episode in worth_retrying(run, store):
            del store.episodes[episode.id]
        for condition in study.collect.conditions:
            episodes = [episode for episode in planned if episode.condition == condition]
            label = f"Recording {condition}"
            record_missing(store, run.scene(condition), episodes, run.recorder(), run.pool, label)
        store.source.pop("excerpt_of", None)
        store.save_index()
    failures = [episode.failure for episode in store.select() if episode.failure]
    require(
        any(episode.rows > 1 for episode in store.select()),
        f"Every episode failed at once: {failures and failures[0]}. Check the scene.",
    )
    run.tracker.log("collect", 0, {"episodes": len(store.episodes), "failures": len(failures)})
    run.tracker.log_artifact("dataset", store.folder)


def worth_retrying(run: Run, store: EpisodeStore) -> list[Episode]:
    """A failure stands, unless nothing at all was recorded or the time limit has changed."""
    if all(episode.rows < 2 for episode in store.select()):
        return store.select()
    hung = [episode for episode in store.select() if (episode.failure or "").startswith(HUNG)]
    return [e for e in hung if e.failure != f"{HUNG} {run.study.scene.timeout_s:g} s"]


def collect_or_borrow(run: Run) -> None:
    """Without a simulator, take what the shipped studies recorded by the same recipe."""
    if run.has_simulator:
        return collect(run)
    shipped = same_recipe(run, ASSETS.glob("*"))
    require(shipped, f"{run.why_no_simulator()} No shipped data fits this study either.")
    with run.working_on("data"):
        source = {key: value for key, value in shipped[0].source.items() if key != "excerpt_of"}
        store = EpisodeStore(run.folder / "data", shipped[0].rate, shipped[0].channels, source)
        borrow(run, store, ASSETS.glob("*"))
    notice(f"{run.why_no_simulator()}\nGoing on with {len(store.episodes)} shipped episodes.")


def alike(
    run: Run, runs: Iterable[Path], channels: Iterable[str]
) -> Iterator[tuple[EpisodeStore, set[str]]]:
    """Datasets with these channels, each with the conditions that it recorded as this run would."""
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
        if same and not changes and set(channels) <= store.channels.keys():
            yield store, same


def same_recipe(run: Run, runs: Iterable[Path]) -> list[EpisodeStore]:
    """Datasets that recorded all of this run's conditions as it would."""
    found = alike(run, runs, run.study.abstraction.channels)
    return [store for store, same in found if same == set(run.study.collect.conditions)]


def borrow(run: Run, store: EpisodeStore, runs: Iterable[Path]) -> None:
    """Copy the planned episodes that other runs have already recorded."""
    for other, conditions in alike(run, runs, store.channels):
        for id in {e.id for e in run.planned() if e.condition in conditions}:
            if id in other.episodes and id not in store.episodes:
                episode = store.episodes[id] = other.episodes[id]
                write_bytes(store.path(episode), other.path(episode).read_bytes())
        store.save_index()
