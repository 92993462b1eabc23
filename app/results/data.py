"""`data/`: the episodes that the model learns from."""

from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path

from ...chrono_bridge import dataset
from ...chrono_bridge.collect import CollectSettings
from ...core.code import frozen
from ...core.console import notice
from ...core.errors import require
from ...core.files import Config, as_config
from ...core.graph import Job, Result
from ...core.runs import ASSETS, locate_run
from ...core.settings import parse_settings
from ...core.stamps import Stamp, differences
from ...datamodules.store import INDEX, EpisodeStore
from ..study import Study
from .resources import Resources


def recorded(study: Study, resources: Resources) -> Result:
    """The dataset of the study's scene. It can grow, so its episode count is an extent."""
    collect = study.collect

    def lacks(folder: Path) -> str | None:
        store = EpisodeStore.open(folder)
        if not study.has_simulator or _stands_for_the_whole(store, collect.episodes):
            return None
        missing = dataset.missing_episodes(store, collect, study.scene.timeout_s)
        return f"{missing} episodes are missing" if missing else None

    def outdated(folder: Path) -> str | None:
        held = EpisodeStore.open(folder).episodes if EpisodeStore.exists(folder) else {}
        surplus = held.keys() - {episode.id for episode in collect.planned()}
        return "collect.episodes changed" if surplus else None

    recipe = {key: value for key, value in study.config["collect"].items() if key != "episodes"}
    return Result(
        "data",
        partial(_record, resources, study.scene.why_unavailable(), study.abstraction.recorded),
        study.recording(collect.conditions) | {"collect": recipe},
        files=[INDEX],
        command="collect",
        if_absent="nothing is recorded",
        extent={"episodes": collect.episodes},
        lacks=lacks,
        outdated=outdated,
        identify=partial(fingerprints, episodes=collect.episodes),
    )


def imported() -> Result:
    """A dataset that the study did not record, so that no setting can outdate it."""
    return Result("data", None, files=[INDEX], command="import", identify=fingerprints)


def extra(names: list[str]) -> dict[str, Result]:
    """The stores of `data.extra`, each named by its own folder or by its run."""
    found = {}
    for index, name in enumerate(names):
        folder = Path(name) if EpisodeStore.exists(Path(name)) else locate_run(name) / "data"
        role = f"data.extra[{index}]"
        found[role] = Result(role, None, files=[INDEX], identify=fingerprints, source=folder)
    return found


def stores_of(job: Job) -> list[EpisodeStore]:
    """A job's dataset, then those of `data.extra`."""
    return [EpisodeStore.open(f) for role, f in job.inputs.items() if role.startswith("data")]


def fingerprints(folder: Path, episodes: int = 0) -> list[str]:
    """That of a dataset and, if it is a shipped excerpt, that of the whole."""
    if not EpisodeStore.exists(folder):
        return []
    store = EpisodeStore.open(folder)
    whole = store.source.excerpt_of if _stands_for_the_whole(store, episodes) else None
    return [store.fingerprint(), *filter(None, [whole])]


def _stands_for_the_whole(store: EpisodeStore, episodes: int) -> bool:
    asked = store.source.asked_for
    return bool(store.source.excerpt_of) and (not asked or not episodes or asked == episodes)


def _record(resources: Resources, no_simulator: str | None, channels: list[str], job: Job) -> None:
    collect = parse_settings(CollectSettings, job.settings["collect"] | job.extent)
    if no_simulator:
        shipped = _donors(job.settings, channels, ASSETS.glob("*"))
        whole = [donor for donor in shipped if donor.conditions == set(collect.conditions)]
        require(whole, f"{no_simulator} No shipped data fits this study either.")
        store = dataset.copy_dataset(job.folder, collect, whole)
        return notice(f"{no_simulator}\nGoing on with {len(store.episodes)} shipped episodes.")
    scenes = {name: resources.scene(job.settings, name) for name in collect.conditions}
    donors = _donors(job.settings, channels, job.graph.places())
    rate, pool = job.settings["rate"], resources.pool
    store = dataset.record_dataset(job.folder, collect, rate, scenes, pool, donors)
    failures = sum(episode.failure is not None for episode in store.select())
    resources.tracker.log("collect", 0, {"episodes": len(store.episodes), "failures": failures})
    resources.tracker.log_artifact("dataset", job.folder)


def _donors(settings: Config, channels: list[str], runs: Iterable[Path]) -> Iterator[dataset.Donor]:
    """Other datasets, each with the conditions that it recorded as these settings would."""

    def under(recipe: Config, condition: str) -> Config:
        own = {"conditions": recipe["conditions"][condition]}
        return recipe | own | {"collect": recipe["collect"] | {"conditions": None}}

    ours = frozen(as_config(settings))
    for folder in (run / "data" for run in sorted(runs)):
        if EpisodeStore.exists(folder) and (stamp := Stamp.read(folder)):
            store, theirs = EpisodeStore.open(folder), stamp.settings
            shared = ours["conditions"].keys() & theirs["conditions"].keys()
            same = {c for c in shared if not differences(under(theirs, c), under(ours, c))}
            if same and set(channels) <= store.channels.keys():
                yield dataset.Donor(store, same)
