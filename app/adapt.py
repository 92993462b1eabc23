"""`nrd adapt`. It makes an ordinary run, whose data is the new robot's and whose `adapt.base` is
the run that its model and policy go on from."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from tempfile import TemporaryDirectory

from ..core.console import notice
from ..core.errors import require
from ..core.files import PARTIAL_SUFFIX, Config
from ..core.remembered import stored_study, with_copies
from ..core.runs import ASSETS, CONFIG, command_for, find_run, hold, supersede
from ..core.stamps import Stamp, Stored
from ..core.studies import defaults, escaped, merge, resolve
from ..datamodules import gathering
from ..datamodules.abstraction import Abstraction
from ..datamodules.store import EpisodeStore
from ..rl.loading import holds_a_policy
from .checks import check_study
from .folders import check_folder
from .request import Request, Resolved, resolve_request, with_overrides
from .run import Run
from .session import save_settings
from .stages import build, report_on, working
from .study import Study, parse_study

KEPT = ("task", "pass_score")  # of a condition that the source has too


def adapt(request: Request, data: Sequence[str]) -> None:
    """Adapt the model and the lead policy of `request.source`, and report."""
    assert request.out is not None and request.source is not None
    folder, source = request.out.expanduser(), find_run(request.source)
    base = source.name if source.parent == ASSETS else str(source.resolve())
    Stored.open(source / "model", "fit")
    check_folder(folder, ["data"])
    is_adapted = (folder / CONFIG).exists() and stored_study(folder)["adapt"]["base"] == base
    require(
        is_adapted or not any((folder / name).exists() for name in (CONFIG, "data")),
        f"{folder} holds another run. Choose another --out.",
    )
    inherited = replace(resolve_request(replace(request, out=None, overrides=[])), folder=folder)
    with hold(folder), TemporaryDirectory(PARTIAL_SUFFIX, ".", folder) as scratch:
        study = parse_study(inherited.config)
        stores = _stores(data, study, Path(scratch))
        roles = study.abstraction
        for store in stores:
            roles = gathering.within(roles, store)
        new = gathering.gather(stores, roles, Path(scratch, "data"))
        held = EpisodeStore.open(folder / "data") if EpisodeStore.exists(folder / "data") else None
        if held and held.fingerprint() == new.fingerprint():
            resolved = resolve_request(request)
        else:
            config = _adapted_study(inherited.remembered, study, roles, base, source)
            config = _on_the_new_robot(config, stores, request.trust)
            resolved = _with(inherited, with_overrides(config, request.overrides, [source]))
            check_study(Run(resolved), [], with_task=True, dry_run=True)
            save_settings(resolved)
            if held:
                notice(f"The earlier data is moved to {supersede(folder, held.folder)}")
            new.folder.rename(folder / "data")
    if dropped := [name for name in study.abstraction.channels if name not in roles.channels]:
        notice(f"The new data lacks {', '.join(dropped)}, so the model does without.")

    run = Run(resolved)
    policies = [run.policy] if run.study.task.class_path else []
    with working(run, "adapt", [run.model, *policies]):
        build(run, "fit", [run.model])
        build(run, "train-policy", policies)
        report_on(run)
    if policies and run.study.scene.class_path:
        notice(f"Prove it in the simulator: {command_for('transfer', folder)}")


def _stores(data: Sequence[str], study: Study, scratch: Path) -> list[EpisodeStore]:
    named = {name: gathering.store_named(name) for name in data}
    stores = [store for store in named.values() if store]
    for store in stores:
        require(store.episodes, f"{store.folder} has no episode. Record some.")
        require(
            store.rate == study.rate,
            f"{store.folder} has a rate of {store.rate:g} Hz. Record or import it at "
            f"{study.rate:g} Hz, as the source's.",
        )
    if logs := [name for name, store in named.items() if not store]:
        stores.insert(0, gathering.imported(logs, study.abstraction, study.rate, scratch))
    return stores


def _adapted_study(
    config: Config, study: Study, roles: Abstraction, base: str, source: Path
) -> Config:
    """The source's settings, less all that concerns its own data and its other policies."""
    lead, plain = study.lead_policy, defaults()
    is_trained = holds_a_policy(source / str(lead.folder))
    others = [spec.name for spec in study.listed if not spec.is_policy]
    noise = {k: std for k, std in study.plant.sensor_noise.items() if k in roles.readings}
    tolerances = {k: each for k, each in study.rollout.tolerances.items() if k in roles.readings}
    config = config | {key: plain[key] for key in ("compare", "robustness", "expected_minutes")}
    config["abstraction"] = escaped(asdict(roles))
    config["rollout"] = config["rollout"] | {"tolerances": tolerances}
    hidden = [name for name in study.plant.hidden if name in roles.context]
    config["plant"] = config["plant"] | {"sensor_noise": noise, "hidden": hidden}
    caps = {name: n for name, n in study.transfer.at_most.items() if name in study.specs}
    config["transfer"] = config["transfer"] | {"controllers": [lead.name, *others], "at_most": caps}
    changes = {
        "study": escaped(f"{study.study}-adapted"),
        "adapt": {"base": escaped(base)},
        "data": {"extra": []},
        "model": {"init_from": None},
        "refine": {"always": False},
        lead.name: {"init_from": escaped(base) if is_trained else None},
    }
    return merge(config, changes)


def _on_the_new_robot(config: Config, stores: Sequence[EpisodeStore], trust: bool) -> Config:
    """With the scene that recorded the new data, or with none: the source's is another robot."""
    scene, conditions = defaults()["scene"], {"default": {}}
    if (stamp := Stamp.read(stores[0].folder)) and "scene" in stamp.settings:
        stored = Stored(stores[0].folder, stamp)
        recorded = escaped(stored.settings("conditions", trust))
        first, *others = recorded.values()
        shared = {k: v for k, v in first.items() if all(each.get(k) == v for each in others)}
        shared.pop("vary", None)
        scene |= escaped(stored.settings("scene", trust)) | {"init_args": shared}
        conditions = {
            name: {k: v for k, v in config["conditions"].get(name, {}).items() if k in KEPT}
            | {k: v for k, v in settings.items() if k not in shared}
            for name, settings in recorded.items()
        }
    config = config | {"scene": scene, "conditions": conditions}
    return merge(config, {key: {"conditions": [*conditions]} for key in ("collect", "transfer")})


def _with(request: Resolved, remembered: Config) -> Resolved:
    config = with_copies(resolve(remembered), [*filter(None, [request.source])])
    return replace(request, config=config, lasting=config, remembered=remembered)
