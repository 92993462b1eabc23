"""Reads what earlier releases stored.

Format 1 of a stamp has one mapping, `inputs`, in place of `settings` and `needs`. It holds a user's
file as a bare checksum, whose copy lies in the run's `code/`, and some settings only as checksums.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, reduce
from pathlib import Path
from typing import Any

from .code import CODE, Bundle, map_files, named_files, named_in_json, version_of
from .files import UNKNOWN, Config, digest, read_json
from .runs import CONFIG, STAMP
from .studies import layers_of, merge

UNSTAMPED = ("predictions",)
OUTDATED = {"format": 1}
"""Marks a result that a fault has made wrong. No declaration has this setting."""
METHODS = {
    "ppo": "nrd.rl.learners.ppo.PPO",
    "classical": "nrd.rl.learners.cem.CEM",
    "mppi": "nrd.rl.controllers.mppi.MPPI",
}
OLD_ARGUMENTS: dict[str, Config] = {
    "nrd.rl.tasks.tracking.PathTracking": {"calmness": 0.0, "leash": None},
    "nrd.rl.tasks.channels.ChannelTracking": {"calmness": 0.0},
    "nrd.rl.tasks.channels.SetPoint": {"calmness": 0.0},
}

Parts = tuple[Config, Config]
"""A stamp's settings and needs."""


def migrated_stamp(folder: Path, stored: Config | None) -> Config | None:
    """The fields of today's stamp, given the content of the folder's `stage.json`, if any."""
    if stored is None:
        is_result = folder.name in UNSTAMPED and (folder / "dataset.json").is_file()
        return {"settings": {}, "needs": {}, "complete": True} if is_result else None
    if "inputs" not in stored:
        return stored
    old = OldRun(run_of(folder), folder)
    inputs = old.with_references(stored.pop("inputs"))
    kind = folder.parent.name if folder.parent.name in ("references", "transfer") else folder.name
    settings, needs = CONVERSIONS[kind](old, inputs) if kind in CONVERSIONS else (inputs, {})
    bundles = [bundle for bundle in old.bundles if bundle.reference in str(settings)]
    return stored | {"settings": settings, "needs": needs, "bundles": bundles}


def run_of(folder: Path) -> Path:
    """The run that holds a result, also one that was set aside."""
    return next((run for run in folder.parents if (run / CONFIG).is_file()), folder.parent)


def copies(run: Path) -> dict[str, str]:
    """The place in a run of format 1 of each file that it has copied, by name."""
    return {file.name: f"{CODE}/{file.name}" for file in run.glob(f"{CODE}/*") if file.is_file()}


def migrated_study(layer: Config) -> Config:
    """The settings of a study file, in which `abstract.mirror` may stand for all channels."""
    is_old, layer = layer.get("format") == 1, {k: v for k, v in layer.items() if k != "format"}
    if is_old and "task" in layer:
        layer["task"] = _task(layer["task"])
    if is_old and "matching" in layer:  # a reservoir study, of the one method that there was
        evaluation = {"bodies": None} | layer.get("evaluation", {})
        layer = {"method": "matching"} | layer | {"evaluation": evaluation}
    search, roles = layer.get("abstract"), layer.get("abstraction", {})
    if not (isinstance(search, dict) and "mirror" in search and isinstance(roles, dict)):
        return layer
    layer = layer | {"abstract": {key: value for key, value in search.items() if key != "mirror"}}
    if search["mirror"] and roles.get("mirror", True):
        layer["abstraction"] = roles | {"mirror": search["mirror"]}
    return layer


def _task(spec: Any) -> Any:
    """A task of format 1, with the arguments that keep it as it was."""
    old = isinstance(spec, dict) and OLD_ARGUMENTS.get(spec.get("class_path") or "")
    return spec | {"init_args": old | (spec.get("init_args") or {})} if old else spec


@dataclass
class OldRun:
    """What a run's other files tell about its stamps."""

    folder: Path
    result: Path
    """The folder whose stamp is being read."""

    @cached_property
    def config(self) -> Config:
        layers = layers_of(self.folder / CONFIG) if (self.folder / CONFIG).is_file() else []
        return reduce(merge, (layer for _, layer in layers), {})

    @cached_property
    def bundles(self) -> list[Bundle]:
        """The originals come first, since a copy lacks the modules that it imports."""
        kept = [self.folder.resolve() / copy for copy in copies(self.folder).values()]
        return [Bundle.of(file) for file in [*named_files(self.config), *kept] if file.is_file()]

    def data_settings(self, folder: Path) -> Config | None:
        """Those of the dataset in `folder`, if it has a stamp."""
        stored = read_json(folder / STAMP, newest=2) if (folder / STAMP).is_file() else None
        return (migrated_stamp(folder, stored) or {}).get("settings")

    @property
    def effort(self) -> Config:
        """That of a model or a policy that went on from an earlier round's."""
        refined = (self.data_settings(self.result.parent / "data") or {}).get("refined")
        return {"effort": refined["refine"]["effort"]} if refined else {}

    def found_by_position(self, name: str) -> bool:
        """Whether a controller took the wrong channels, since they were in an unusual order."""
        roles = self.config.get("abstraction", {})
        actions, joints = (
            roles.get("action", []),
            [f"{q}{i}" for q in ("q", "qd") for i in range(4)],
        )
        if str(self.config.get("task", {}).get("class_path")).endswith(".ArmReaching"):
            return roles["state"][:8] != joints or actions != sorted(actions)
        return name == "classical" and any("steer" in action for action in actions[1:])

    @cached_property
    def references(self) -> dict[str, str]:
        """The reference for each checksum that a stamp may hold."""
        found: dict[str, str] = {}
        for bundle in reversed(self.bundles):
            checksums = [digest(file.read_bytes()) for file in _with_repeats(bundle.file)]
            found[checksums[0]] = found[digest(["", *checksums])] = bundle.reference
            for name in _class_names(self.config):
                found[digest([name, *checksums])] = f"{bundle.reference}:{name}"
        return found

    def with_references(self, value: Any) -> Any:
        if isinstance(value, list):
            return list(map(self.with_references, value))
        if value == "unknown":
            return UNKNOWN
        if isinstance(value, str):
            by_name = {str(bundle.file): bundle.reference for bundle in self.bundles}
            return self.references.get(value) or map_files(value, lambda f: by_name.get(str(f), f))
        if not isinstance(value, dict):
            return value
        value = {key: self.with_references(item) for key, item in value.items()}
        path = value.get("class_path")
        if path and "code" in value:
            value["class_path"] = f"{value.pop('code')}:{path}"
        elif path and ".py:" not in path and not path.startswith("nrd."):
            value["code_version"] = version_of(path)
        return value

    def manoeuvres(self, checksum: str) -> Any:
        """Those with this checksum. Without a dataset to look them up in, they are unknown."""
        known = []
        for pattern in ("data", "superseded/*/data"):
            for file in self.folder.glob(f"{pattern}/{STAMP}"):
                stamp = read_json(file, newest=2)
                known.append((stamp.get("inputs") or stamp["settings"])["collect"]["manoeuvres"])
        matching = (each for each in known if digest(each) == checksum)
        return next(matching, checksum if known else UNKNOWN)


def _with_repeats(file: Path, seen: tuple[Path, ...] = ()) -> list[Path]:
    named = [path for path in named_in_json(file) if path not in seen]
    return [file, *(each for path in named for each in _with_repeats(path, (*seen, file)))]


def _class_names(config: Any) -> set[str]:
    if isinstance(config, dict | list):
        items = config.values() if isinstance(config, dict) else config
        return {name for item in items for name in _class_names(item)}
    return {config.rpartition(":")[2]} if ".py:" in str(config) else set()


def _recording(old: OldRun, inputs: Config) -> Config:
    conditions = dict(inputs["scene"])
    scene = {key: conditions.pop(key, None) for key in ("class_path", "code_version")}
    scene["python"] = old.config.get("scene", {}).get("python")
    return {"rate": inputs["rate"], "scene": scene, "conditions": conditions}


def _data(old: OldRun, inputs: Config) -> Parts:
    settings = _recording(old, inputs) | {"collect": inputs["collect"]}
    if "refined" in inputs:
        settings["refined"] = _refinement(old, inputs["refined"])
    return settings, {}


def _fit(inputs: Config) -> Config:
    """With only that part of the mirror which acts on the model's channels."""
    settings = {key: value for key, value in inputs.items() if key not in ("collect", "dataset")}
    roles = settings["abstraction"]
    if mirror := roles.get("mirror"):
        recovered = (roles.get("recovered") or {}).get("channels", [])
        used = {*roles["state"], *roles["action"], *roles["context"], *recovered}
        swap = sorted(sorted(pair) for pair in mirror["swap"] if used & set(pair))
        mirror = {"negate": sorted(used & set(mirror["negate"])), "swap": swap}
    return settings | {"abstraction": roles | {"mirror": mirror}}


def _model(old: OldRun, inputs: Config) -> Parts:
    return _fit(inputs) | old.effort, {"data": inputs["dataset"]}


def _tested(old: OldRun, inputs: Config) -> Parts:
    rollout = inputs.get("rollout") or {"horizons_s": inputs["horizons_s"]}
    wrong = OUTDATED if rollout.get("rigid_body") else {}  # its joints were matched by position
    return {"rollout": rollout} | wrong, {"model": inputs["model"], "data": inputs["dataset"]}


def _abstractions(old: OldRun, inputs: Config) -> Parts:
    settings = {key: value for key, value in inputs.items() if key not in ("collect", "dataset")}
    return migrated_study(settings | {"format": 1}), {"data": inputs["dataset"]}


def _controller(old: OldRun, name: str, arguments: Any) -> Config:
    wrong = OUTDATED if old.found_by_position(name) else {}
    return {"method": {"class_path": METHODS[name]}, "controllers": {name: arguments}} | wrong


def _learning(old: OldRun, inputs: Config, name: str) -> Config:
    kept = {key: inputs.get(key) for key in ("task", "tasks", "under", "uncertainty", "seed")}
    under = {condition: _task(spec) for condition, spec in (kept["under"] or {}).items()}
    tasks = {"task": _task(kept["task"]), "under": under}
    return kept | tasks | _controller(old, name, inputs[name])


def _policy(old: OldRun, inputs: Config) -> Parts:
    return _learning(old, inputs, "ppo") | old.effort, {"model": inputs["model"]}


def _classical(old: OldRun, inputs: Config) -> Parts:
    unused = {"seed": UNKNOWN, "uncertainty": UNKNOWN}
    return _learning(old, inputs, "classical") | unused, {"model": inputs["model"]}


def _refinement(old: OldRun, inputs: Config) -> Config:
    return {
        "model": _fit(inputs["model"]),
        "policy": _learning(old, inputs, "ppo"),
        "refine": inputs["refine"],
        "episodes": old.config.get("collect", {}).get("episodes", UNKNOWN),
    }


def _rounds(old: OldRun, inputs: Config) -> Parts:
    return _refinement(old, inputs) | {
        "data": old.data_settings(old.result / "0/data") or UNKNOWN
    }, {}


def _references(old: OldRun, inputs: Config) -> Parts:
    settings = _recording(old, inputs) | {"manoeuvres": old.manoeuvres(inputs["manoeuvres"])}
    return settings | {"identity": inputs["identity"]}, {}


def _transfer(old: OldRun, inputs: Config) -> Parts:
    settings, needs = _references(old, inputs)[0], {"model": inputs["model"]}
    settings |= {"task": _task(inputs["task"]), "simulated": inputs["simulated"]}
    if isinstance(planner := inputs["controller"], dict):
        settings["uncertainty"] = planner.pop("uncertainty", None)
        return settings | _controller(old, "mppi", planner), needs
    return settings, needs | {"controller": inputs["controller"]}


def _export(old: OldRun, inputs: Config) -> Parts:
    return dict(OUTDATED), {}  # its files lack the guards of today's


CONVERSIONS: dict[str, Callable[[OldRun, Config], Parts]] = {
    "data": _data,
    "model": _model,
    "evaluation": lambda old, inputs: _tested(old, inputs) if "model" in inputs else (inputs, {}),
    "uncertainty": _tested,
    "abstractions": _abstractions,
    "policy": _policy,
    "classical": _classical,
    "rounds": _rounds,
    "references": _references,
    "transfer": _transfer,
    "export": _export,
}
"""A reservoir study's stamps, its own `evaluation` among them, hold settings alone."""
