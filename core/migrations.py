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
from .files import UNKNOWN, Config, digest, read_json, write_bytes, write_json
from .runs import CONFIG, STAMP
from .studies import layers_of, merge

UNSTAMPED = ("predictions",)
LEARNERS = {
    "ppo": "nrd.rl.learners.ppo.PPO",
    "classical": "nrd.rl.learners.cem.CEM",
    "mppi": "nrd.rl.controllers.mppi.MPPI",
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
    old = OldRun(run_of(folder))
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


def split_off_throughput(run: Path) -> None:
    """Format 1 has the speeds in the policy's folder."""
    policy, folder = run / "policy", run / "throughput"
    if (policy / "throughput.json").exists() and not folder.exists():
        needs = {"controller": digest((policy / "best.pt").read_bytes())}
        stamp = {"format": 2, "settings": UNKNOWN, "needs": needs, "complete": True}
        write_bytes(folder / "throughput.json", (policy / "throughput.json").read_bytes())
        write_json(folder / STAMP, stamp)


@dataclass
class OldRun:
    """What a run's other files tell about its stamps."""

    folder: Path

    @cached_property
    def config(self) -> Config:
        layers = layers_of(self.folder / CONFIG) if (self.folder / CONFIG).is_file() else []
        return reduce(merge, (layer for _, layer in layers), {})

    @cached_property
    def bundles(self) -> list[Bundle]:
        """The originals come first, since a copy lacks the modules that it imports."""
        kept = [self.folder.resolve() / copy for copy in copies(self.folder).values()]
        return [Bundle.of(file) for file in [*named_files(self.config), *kept] if file.is_file()]

    @cached_property
    def refined(self) -> bool:
        """Whether its model and policy went on from those of an earlier round."""
        stamp = self.folder / "data" / STAMP
        return stamp.is_file() and '"refined"' in stamp.read_text("utf-8")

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
        return settings | {"refined": True}, {"rounds": UNKNOWN}
    return settings, {}


def _model(old: OldRun, inputs: Config) -> Parts:
    settings = {key: value for key, value in inputs.items() if key not in ("collect", "dataset")}
    needs = {"data": inputs["dataset"]}
    if old.refined:  # it was fitted with less effort than its stamp says
        settings |= {"model": UNKNOWN, "trainer": UNKNOWN}
        needs["init_from"] = UNKNOWN
    return settings, needs


def _tested(old: OldRun, inputs: Config) -> Parts:
    rollout = inputs.get("rollout") or {"horizons_s": inputs["horizons_s"]}
    return {"rollout": rollout}, {"model": inputs["model"], "data": inputs["dataset"]}


def _abstractions(old: OldRun, inputs: Config) -> Parts:
    settings = {key: value for key, value in inputs.items() if key not in ("collect", "dataset")}
    return settings, {"data": inputs["dataset"]}


def _controller(name: str, arguments: Any) -> Config:
    return {"learner": {"class_path": LEARNERS[name]}, "controllers": {name: arguments}}


def _learning(inputs: Config, name: str) -> Config:
    kept = {key: inputs.get(key) for key in ("task", "tasks", "under", "uncertainty", "seed")}
    return kept | _controller(name, inputs[name])


def _policy(old: OldRun, inputs: Config) -> Parts:
    settings, needs = _learning(inputs, "ppo"), {"model": inputs["model"]}
    if old.refined:
        effort = {"iterations": UNKNOWN, "learning_rate": UNKNOWN}
        settings |= _controller("ppo", inputs["ppo"] | effort) | {"practice": UNKNOWN}
        needs["init_from"] = UNKNOWN
    return settings, needs


def _classical(old: OldRun, inputs: Config) -> Parts:
    unused = {"seed": UNKNOWN, "uncertainty": UNKNOWN}
    return _learning(inputs, "classical") | unused, {"model": inputs["model"]}


def _rounds(old: OldRun, inputs: Config) -> Parts:
    model = {k: v for k, v in inputs["model"].items() if k not in ("collect", "dataset")}
    first = read_json(old.folder / "data" / STAMP, 2) if (old.folder / "data").exists() else {}
    recording = _data(old, old.with_references(first["inputs"]))[0] if "inputs" in first else None
    episodes = old.config.get("collect", {}).get("episodes")
    settings = {"model": model, "policy": _learning(inputs, "ppo"), "refine": inputs["refine"]}
    data = recording | {"refined": None, "episodes": episodes} if recording else UNKNOWN
    return settings | {"data": data}, {}


def _references(old: OldRun, inputs: Config) -> Parts:
    settings = _recording(old, inputs) | {"manoeuvres": old.manoeuvres(inputs["manoeuvres"])}
    return settings | {"identity": inputs["identity"]}, {}


def _transfer(old: OldRun, inputs: Config) -> Parts:
    settings, needs = _references(old, inputs)[0], {"model": inputs["model"]}
    settings |= {"task": inputs["task"], "simulated": inputs["simulated"]}
    if isinstance(planner := inputs["controller"], dict):
        settings["uncertainty"] = planner.pop("uncertainty", None)
        return settings | _controller("mppi", planner), needs
    return settings, needs | {"controller": inputs["controller"]}


def _export(old: OldRun, inputs: Config) -> Parts:
    return {"format": 1}, {}  # its files lack the guards of today's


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
