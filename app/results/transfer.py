"""`transfer/*`: each trial's replays. `references/*`: the manoeuvres that they follow."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import fmean

from ...chrono_bridge import trials
from ...chrono_bridge.collect import Recorder
from ...chrono_bridge.manoeuvres import Manoeuvres
from ...chrono_bridge.replay import replay_in_simulator
from ...chrono_bridge.trials import Assignment, Trial, why_paths_changed
from ...core.console import notice
from ...core.errors import require
from ...core.files import Config
from ...core.graph import Job, Result
from ...core.runs import command_for
from ...core.settings import parse_settings
from ...datamodules.datamodule import ENOUGH_ROWS, load_split
from ...datamodules.episodes import Episodes
from ...datamodules.paths.route import READING
from ...datamodules.store import INDEX, Episode, EpisodeStore
from ...models.loading import Channels, open_uncertainty
from ...rl.loading import build_controller, controller_class, setup_of, stored_recipe
from ...rl.novelty import share_outside
from ...rl.scores import outside_warning
from ...rl.task.protocol import Protocol
from ...rl.task.task import build_task
from ..study import Study
from .controllers import novelty_settings
from .resources import Resources


def replays(
    study: Study,
    trial: Trial,
    count: int,
    needs: Mapping[str, Result],
    uses: Mapping[str, Result],
    resources: Resources,
    simulated: bool,
) -> Result:
    """The first `count` episodes of a trial, or as many as it holds if that is more.

    Args:
        needs: The model, and the controller's own result if it has one.
        uses: The data and the uncertainty, where they are at hand.
        simulated: Whether timed references are recorded, and not taken from the dataset.
    """

    def lacks(folder: Path) -> str | None:
        store = EpisodeStore.open(folder)
        held = max(len(store.episodes), store.source.asked_for)  # the test data may have no more
        return f"{count - held} replays are missing" if held < count else None

    def outdated(folder: Path) -> str | None:
        if not (trial.paths and EpisodeStore.exists(folder)):
            return None
        return why_paths_changed(EpisodeStore.open(folder), trial.paths)

    settings = _recording(study, [trial.condition, study.followed(trial.condition)]) | {
        "identity": trial.identity,
        "task": study.task_spec(trial.task, trial.condition),
        "simulated": simulated,
    }
    if "controller" not in needs and trial.controller in study.specs:
        settings |= study.specs[trial.controller].settings | {
            "uncertainty": novelty_settings(study)
        }
    return Result(
        trial.name,
        partial(_replay, resources),
        settings,
        needs,
        uses,
        files=[INDEX],
        command="transfer",
        extent={"episodes": count, "paths": study.path_files if trial.paths and count else []},
        lacks=lacks,
        outdated=outdated,
    )


def references(study: Study, name: str, identity: Config) -> Result:
    """Those that a run already holds under `name`, for the graph to check."""
    settings = _recording(study, [identity["condition"]]) | {"identity": identity}
    return Result(name, _never_asked_for, settings)


def _never_asked_for(job: Job) -> None:
    raise AssertionError("Only a trial asks for references, and says how many.")


def _recording(study: Study, conditions: list[str]) -> Config:
    return study.recording(conditions) | {"manoeuvres": study.config["collect"]["manoeuvres"]}


def _replay(resources: Resources, job: Job) -> None:
    trial, folder = Trial(**job.settings["identity"]), job.inputs.get("controller")
    recipe = (stored_recipe(folder) if folder else job.settings) | {"task": job.settings["task"]}
    # A policy's one row at a time is quicker on the CPU, beside its simulator.
    is_batched = not trial.is_simulated or getattr(controller_class(recipe), "is_timed", False)
    model = resources.model(job.inputs["model"], None if is_batched else "cpu")
    estimate = job.inputs.get("uncertainty")
    uncertainty = open_uncertainty(estimate, model) if estimate else None
    setup = setup_of(recipe, model, uncertainty, resources.compiled)
    controller = build_controller(recipe, setup, folder)
    protocol = build_task(recipe["task"], model).cpu().protocol
    assigned = _assignment(resources, job, trial, protocol)
    episodes, routes, warnings = assigned.episodes, assigned.routes, assigned.warnings
    cases = assigned.cases.to(model.device)

    if trial.is_simulated:
        scene = resources.scene(job.settings, trial.condition)
        pool, task = resources.pool, setup.task
        store = replay_in_simulator(
            job.folder, scene, pool, task, controller, episodes, cases, routes
        )
    else:
        units = Channels.of(job.inputs["model"], model.abstraction).units
        store = trials.replay_in_model(
            job.folder, setup, controller, episodes, cases, units, routes
        )
        shares = [share_outside(uncertainty, r) for r in trials.replays_in(store) if uncertainty]
        outside = outside_warning(trial.controller, trial.condition, fmean(shares or [0.0]))
        for line in filter(None, [*warnings, outside]):  # now, since the simulator may take long
            notice(line)
    store.source.asked_for, store.source.warnings = job.extent["episodes"], warnings
    store.source.paths = list(map(str, job.extent["paths"]))
    store.source.reading = READING if routes else 0
    store.save_index()


def _assignment(resources: Resources, job: Job, trial: Trial, protocol: Protocol) -> Assignment:
    followed, count = list(job.settings["conditions"])[-1], job.extent["episodes"]
    episodes = trial.episodes(followed, count)

    def recorded(split: str) -> Episodes:
        """Those under the followed condition or, if it was never recorded, all of them."""
        advice = command_for("collect", job.graph.folder)
        require("data" in job.inputs, f"These replays need the run's data. Run `{advice}` first.")
        store = EpisodeStore.open(job.inputs["data"])
        found = load_split(store, protocol.abstraction, split, ENOUGH_ROWS)
        return found.by_condition().get(followed, found)

    if trial.paths:
        assigned = trials.on_own_paths(job.extent["paths"], episodes, protocol, recorded("train"))
        if not (layers := protocol.abstraction.layers):
            return assigned
        maps = trials.maps_of(resources.scene(job.settings, trial.condition), episodes, layers)
        return replace(assigned, cases=protocol.reference.on_maps(assigned.cases, maps))
    if protocol.reference_seconds is None or not job.settings["simulated"]:
        cases = protocol.evaluation_cases(recorded(trial.split), count, trial.cases_seed)
        return Assignment(episodes[: len(cases)], cases)
    wanted = [replace(episode, condition=followed) for episode in episodes]
    store = EpisodeStore.open(job.graph.build(_references(resources, job, trial, protocol, wanted)))
    loaded = Episodes.load(store, protocol.abstraction, [store.episodes[e.id] for e in episodes])
    # A replay takes its reference's seed, and so meets the same scene.
    episodes = [replace(entry, condition=trial.condition) for entry in loaded.entries]
    return Assignment(episodes, protocol.evaluation_cases(loaded, count, trial.cases_seed))


def _references(
    resources: Resources, asking: Job, trial: Trial, protocol: Protocol, episodes: list[Episode]
) -> Result:
    """Those that a trial follows. Only its task can say how long and how far they must go."""
    condition, position = episodes[0].condition, list(protocol.reference.targets.values())
    seconds, distance = protocol.reference_seconds or 0.0, protocol.reference_distance

    def make(job: Job) -> None:
        manoeuvres = parse_settings(Manoeuvres, job.settings["manoeuvres"])
        record = Recorder(manoeuvres, seconds, job.settings["rate"])
        scene, recorder = (
            resources.scene(job.settings, condition),
            trials.ReferenceRecorder(record, position, distance),
        )
        trials.record_references(job.folder, scene, resources.pool, recorder, episodes)

    def lacks(folder: Path) -> str | None:
        missing = {episode.id for episode in episodes} - EpisodeStore.open(folder).episodes.keys()
        return f"{len(missing)} references are missing" if missing else None

    settings = {key: asking.settings[key] for key in ("rate", "scene", "manoeuvres")} | {
        "conditions": {condition: asking.settings["conditions"][condition]},
        "identity": {"condition": condition, "seconds": seconds, "distance": distance},
    }
    name = f"references/{condition}-{seconds:g}s-{distance:g}m-{trial.split}-{trial.seed}"
    return Result(name, make, settings, files=[INDEX], lacks=lacks)
