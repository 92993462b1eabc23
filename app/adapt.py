"""`nrd adapt`. It makes an ordinary run, whose data is the new robot's and whose `adapt.base` is
the run that its model and policy go on from."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from tempfile import TemporaryDirectory

from ..core.console import notice
from ..core.errors import require
from ..core.files import PARTIAL_SUFFIX, Config, digest
from ..core.remembered import stored_study, with_copies
from ..core.runs import ASSETS, CONFIG, command_for, find_run, hold, supersede
from ..core.stamps import Stamp, Stored
from ..core.studies import defaults, escaped, merge, resolve
from ..core.trust import require_trust
from ..datamodules import gathering
from ..datamodules.abstraction import Abstraction
from ..datamodules.store import EpisodeStore
from ..models.checkpoint import BEST, read_model
from ..models.dynamics import Dynamics
from ..models.loading import checksum_of
from ..rl.learners.base import Learner
from ..rl.learners.training import read_weights, weights_checksum
from ..rl.loading import holds_a_policy
from ..rl.task.task import build_task
from .checks import check_study
from .folders import check_folder
from .request import Request, Resolved, resolve_request, with_overrides
from .results.adapted import check_base
from .run import Run
from .session import save_settings
from .stages import build, report_on, working
from .study import Study, parse_study

KEPT = ("task", "pass_score")  # of a condition that the source has too


def adapt(request: Request, data: Sequence[str]) -> None:
    """Adapt the model and the lead policy of `request.source`, and report."""
    assert request.out is not None and request.source is not None
    folder, source = request.out.expanduser(), find_run(request.source)
    Stored.open(source / "model", "fit")
    check_folder(folder, ["data"])
    is_adapted = (folder / CONFIG).exists() and stored_study(folder)["adapt"]["base"]
    require(
        is_adapted or not any((folder / name).exists() for name in (CONFIG, "data")),
        f"{folder} holds another run. Choose another --out.",
    )
    inherited = replace(resolve_request(replace(request, out=None, overrides=[])), folder=folder)
    study = parse_study(inherited.config)
    if study.adapt.base:
        notice(
            f"{source} is adapted itself, so only its own little data is rehearsed. To keep all "
            f"that {study.adapt.base} knew, adapt that one, and name {source} among the data."
        )
    with hold(folder), TemporaryDirectory(PARTIAL_SUFFIX, ".", folder) as scratch:
        stores, roles = _stores(data, source, study, Path(scratch)), study.abstraction
        for store in stores:
            roles = gathering.within(roles, store)
        new = gathering.gather(stores, roles, Path(scratch, "data"))
        if dropped := [name for name in study.abstraction.channels if name not in roles.channels]:
            notice(f"The new data lacks {', '.join(dropped)}, so the model does without.")
        config = _without(_going_on_from(source, inherited.remembered, study), dropped, roles)
        config = _on_the_new_robot(config, stores, request.trust)
        resolved = _with(inherited, with_overrides(config, request.overrides, [source]))
        check_study(run := Run(resolved), [], with_task=True, dry_run=True)
        check_base(run.study, new)
        if (
            run.study.task.class_path
            and (lead := run.study.lead_policy).init_from
            and not _fits(source, run.study)
        ):
            notice(f"{lead.name} no longer sees what it did, so it is trained from nothing.")
            resolved = _with(resolved, merge(resolved.remembered, {lead.name: {"init_from": None}}))
        save_settings(resolved)
        _install(new, folder / "data")

    run = Run(resolved)
    policies = [run.policy] if run.study.task.class_path else []
    with working(run, "adapt", [run.model, *policies]):
        build(run, "fit", [run.model])
        build(run, "train-policy", policies)
        report_on(run)
    if policies and run.study.scene.class_path:
        notice(f"Prove it in the simulator: {command_for('transfer', folder)}")


def _stores(data: Sequence[str], source: Path, study: Study, scratch: Path) -> list[EpisodeStore]:
    own = gathering.store_named(str(source))
    feedthrough = bool(own and own.source.feedthrough)
    named = {name: gathering.store_named(name) for name in data}
    stores = [store for store in named.values() if store]
    for store in stores:
        require(store.episodes, f"{store.folder} has no episode. Record some.")
        require(
            store.rate == study.rate,
            f"{store.folder} has a rate of {store.rate:g} Hz. Record or import it at "
            f"{study.rate:g} Hz, as the source's.",
        )
        require(
            store.source.feedthrough == feedthrough or not (own and own.logged and store.logged),
            f"{store.folder} and the source's data differ in --feedthrough. Import it likewise.",
        )
    if logs := [name for name, store in named.items() if not store]:
        stores.insert(
            0, gathering.imported(logs, study.abstraction, study.rate, feedthrough, scratch)
        )
    return stores


def _going_on_from(source: Path, config: Config, study: Study) -> Config:
    """The source's settings, less all that concerns its own data and its other policies."""
    base = escaped(source.name if source.parent == ASSETS else str(source.resolve()))
    lead, plain = study.lead_policy, defaults()
    policy = source / str(lead.folder)
    others = [spec.name for spec in study.listed if not spec.is_policy]
    caps = {name: n for name, n in study.transfer.at_most.items() if name in study.specs}
    config = config | {key: plain[key] for key in ("compare", "robustness", "expected_minutes")}
    config["transfer"] = config["transfer"] | {"controllers": [lead.name, *others], "at_most": caps}
    checksum = digest([checksum_of(source / "model" / BEST), weights_checksum(policy)])
    changes = {
        "study": escaped(f"{study.study}-adapted"),
        "adapt": {"base": base, "checksum": checksum},
        "data": {"extra": []},
        "model": {"init_from": None},
        "refine": {"always": False},
        lead.name: {
            "init_from": base if study.task.class_path and holds_a_policy(policy) else None
        },
    }
    return merge(config, changes)


def _without(config: Config, dropped: list[str], roles: Abstraction) -> Config:
    """With no `dropped` channel among the settings that list channels or give each a number."""

    def cleared(section: Config) -> Config:
        kept = dict(section)
        for key, value in section.items():
            if isinstance(value, list):
                kept[key] = [item for item in value if item not in dropped]
            elif isinstance(value, dict):
                kept[key] = {name: item for name, item in value.items() if name not in dropped}
        return kept

    task = cleared(config["task"]["init_args"])
    if task.get("heights") not in (None, *roles.layers):
        task["heights"] = None
    sections = {key: cleared(config[key]) for key in ("plant", "rollout")}
    sections["task"] = config["task"] | {"init_args": task}
    return config | sections | {"abstraction": escaped(asdict(roles))}


def _on_the_new_robot(config: Config, stores: Sequence[EpisodeStore], trust: bool) -> Config:
    """With the scene that recorded the new data, or with none: the source's is another robot."""
    robots = [robot for store in stores if (robot := _robot_of(store, trust))]
    scene, recorded = escaped([*robots, [{}, {"default": {}}]][0])
    if any(robot != robots[0] for robot in robots):
        notice("The data comes from several scenes or settings. Replays will use the first.")
    first, *others = recorded.values()
    shared = {k: v for k, v in first.items() if all(each.get(k) == v for each in others)}
    shared.pop("vary", None)
    conditions = {
        name: {k: v for k, v in config["conditions"].get(name, {}).items() if k in KEPT}
        | {k: v for k, v in settings.items() if k not in shared}
        for name, settings in recorded.items()
    }
    scene = defaults()["scene"] | scene | {"init_args": shared}
    config = config | {"scene": scene, "conditions": conditions}
    return merge(config, {key: {"conditions": [*conditions]} for key in ("collect", "transfer")})


def _robot_of(store: EpisodeStore, trust: bool) -> list[Config] | None:
    """The `scene` and the `conditions` of a store that was recorded, or that was adapted to."""
    if (stamp := Stamp.read(store.folder)) and "scene" in stamp.settings:
        return [Stored(store.folder, stamp).settings(k, trust) for k in ("scene", "conditions")]
    if not (store.folder.parent / CONFIG).exists():
        return None
    study = parse_study(stored_study(store.folder.parent))
    if not (study.adapt.base and study.scene.class_path):
        return None
    recording = study.recording(study.collect.conditions)
    require_trust(recording, store.folder.parent, trust)
    return [recording["scene"], recording["conditions"]]


def _fits(source: Path, study: Study) -> bool:
    """Whether the source's policy takes the observation of the study's task."""
    model = Dynamics(study.abstraction, study.rate, study.model.architecture)
    interface = build_task(study.task_spec(), model).interface
    readings, reference = interface.example(1)
    case = interface.reference.cases(reference, readings, interface.controls.low[None])
    weights = read_weights(
        source / str(study.lead_policy.folder) / Learner.file, read_model(source / "model" / BEST)
    )
    return interface.observe(interface.begin(case, readings)).shape[1] == weights["sizes"][0]


def _install(new: EpisodeStore, folder: Path) -> None:
    if EpisodeStore.exists(folder):
        if EpisodeStore.open(folder).fingerprint() == new.fingerprint():
            return
        notice(f"The earlier data is moved to {supersede(folder.parent, folder)}")
    new.folder.rename(folder)


def _with(request: Resolved, remembered: Config) -> Resolved:
    config = with_copies(resolve(remembered), [*filter(None, [request.source])])
    return replace(request, config=config, lasting=config, remembered=remembered)
