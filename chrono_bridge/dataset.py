"""Records a study's dataset, or goes on with one."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from ..core.errors import UserError, check_known
from ..core.files import write_bytes
from ..datamodules.abstraction import Abstraction
from ..datamodules.store import Episode, EpisodeStore
from .collect import CollectSettings, Recorder, record_missing
from .pool import Pool
from .process import HUNG
from .scene import Description, Scene
from .simulator import describe


class Donor(NamedTuple):
    """Another dataset, and the conditions that it recorded by the same recipe."""

    store: EpisodeStore
    conditions: Collection[str]


def check_scenes(
    scenes: Mapping[str, Scene], settings: CollectSettings, abstraction: Abstraction
) -> dict[str, Description]:
    """Build each condition's scene, and refuse any that does not fit the study."""
    described: dict[str, Description] = {}
    built: dict[str, Description] = {}  # conditions may differ in what only nrd reads
    for condition, scene in scenes.items():
        if repr(scene) not in built:
            built[repr(scene)] = describe(scene)
        described[condition] = description = built[repr(scene)]
        settings.manoeuvres.check(description.actions)
        training = settings.training_manoeuvres
        training.check_families(description.actions, "collect.training_families")
        abstraction.check(description.units)
        check_known("action", abstraction.action, description.actions, "abstraction.action")
    return described


def record_dataset(
    folder: Path,
    settings: CollectSettings,
    rate: float,
    scenes: Mapping[str, Scene],
    pool: Pool,
    donors: Iterable[Donor] = (),
) -> EpisodeStore:
    """Complete the dataset in `folder`. `scenes` has one for each of `settings.conditions`.

    Episodes that a donor has from this version of the simulator are copied, not recorded.
    """
    planned = settings.planned()
    recorder = Recorder(settings.all_manoeuvres, settings.seconds, rate)
    first = describe(scenes[settings.conditions[0]])
    for condition in settings.conditions[1:]:
        for name in sorted(first.units.keys() - describe(scenes[condition]).units.keys()):
            raise UserError(
                f"The scene has '{name}' under {settings.conditions[0]}, but not under "
                f"{condition}. Put {condition} first in collect.conditions."
            )
    if EpisodeStore.exists(folder):
        store = EpisodeStore.open(folder)
    else:
        store = EpisodeStore(folder, rate, first.units, first.source())
    if change := first.other_version(store.source):
        raise UserError(
            f"{folder} holds episodes of another version of the simulator: {change}. "
            "Use that version, or another --out."
        )
    _copy(store, planned, [each for each in donors if not first.other_version(each.store.source)])
    for condition in settings.conditions:
        scene = scenes[condition]
        for episode in worth_retrying(store, condition, scene.timeout_s):
            del store.episodes[episode.id]
        episodes = [episode for episode in planned if episode.condition == condition]
        record_missing(store, scene, episodes, recorder, pool, f"Recording {condition}")
        if _are_useless(recorded := store.select(condition=condition)):
            raise UserError(
                f"{scene} failed in every episode of the condition {condition}: "
                f"{recorded[0].failure or 'it ended at once'}. Mend it, and run the same command."
            )
    store.source.excerpt_of = None
    store.save_index()
    return store


def copy_dataset(folder: Path, settings: CollectSettings, donors: Sequence[Donor]) -> EpisodeStore:
    """Without a simulator: a dataset of those planned episodes that the donors have."""
    first = donors[0].store
    source = first.source.model_copy(update={"excerpt_of": None})
    store = EpisodeStore(folder, first.rate, first.channels, source)
    _copy(store, settings.planned(), donors)
    return store


def missing_episodes(store: EpisodeStore, settings: CollectSettings, timeout_s: float) -> int:
    """How many episodes `record_dataset` would add to the store, or try again."""
    retried = sum(len(worth_retrying(store, name, timeout_s)) for name in settings.conditions)
    return retried + sum(episode.id not in store.episodes for episode in settings.planned())


def worth_retrying(store: EpisodeStore, condition: str, timeout_s: float) -> list[Episode]:
    """A failure stands, unless all of the condition is useless or the time limit has changed."""
    episodes = store.select(condition=condition)
    if _are_useless(episodes):
        return episodes
    hung = [episode for episode in episodes if (episode.failure or "").startswith(HUNG)]
    return [episode for episode in hung if episode.failure != f"{HUNG} {timeout_s:g} s"]


def _are_useless(episodes: Sequence[Episode]) -> bool:
    return all(episode.crashed or episode.rows < 2 for episode in episodes)


def _copy(store: EpisodeStore, planned: Sequence[Episode], donors: Iterable[Donor]) -> None:
    for other, conditions in donors:
        if not store.channels.keys() <= other.channels.keys():
            continue
        wanted = {episode.id for episode in planned if episode.condition in conditions}
        for id in (wanted & other.episodes.keys()) - store.episodes.keys():
            store.source.versions = other.source.versions | store.source.versions
            episode = store.episodes[id] = other.episodes[id]
            write_bytes(store.path(episode), other.path(episode).read_bytes())
        if store.episodes:
            store.save_index()
