"""What decides each result of a run. If any of it changes, the result is stale."""

from dataclasses import asdict
from typing import TYPE_CHECKING

from ..core.classes import split_class_path
from ..core.files import digest
from ..core.runs import UNKNOWN
from ..core.studies import Config

if TYPE_CHECKING:
    from .run import Run

FIT_SECTIONS = ("seed", "data", "model", "optimizer", "lr_scheduler")
NOT_AFFECTING_THE_FIT = ("enable_progress_bar", "enable_model_summary", "default_root_dir")


def data(run: "Run") -> Config:
    """Not the number of episodes: a dataset can grow."""
    collect = {key: value for key, value in asdict(run.study.collect).items() if key != "episodes"}
    return _recording(run, run.study.collect.conditions) | {"collect": collect}


def model(run: "Run") -> Config:
    config, abstraction = run.remembered, asdict(run.study.abstraction)
    if recovered := abstraction["recovered"]:
        recovered |= _code(recovered["class_path"])
    return {key: config[key] for key in FIT_SECTIONS} | {
        "abstraction": abstraction,
        "trainer": {k: v for k, v in config["trainer"].items() if k not in NOT_AFFECTING_THE_FIT},
        "rollout": config["rollout"] | {"horizons_s": max(config["rollout"]["horizons_s"])},
        "collect": digest([data(run), run.study.collect.episodes]),
        "dataset": _dataset(run),
    }


def evaluation(run: "Run") -> Config:
    horizons = {"horizons_s": run.remembered["rollout"]["horizons_s"]}
    return {"model": _model_checksum(run), "dataset": _dataset(run), "rollout": horizons}


def policy(run: "Run") -> Config:
    return _selection(run) | {"seed": run.study.seed, "ppo": asdict(run.study.ppo)}


def classical(run: "Run") -> Config:
    settings = run.study.classical
    return _selection(run) | {"classical": asdict(settings) | _code(settings.class_path)}


def references(run: "Run", identity: Config) -> Config:
    manoeuvres = digest(asdict(run.study.collect.manoeuvres))
    return _recording(run, [identity["condition"]]) | {
        "identity": identity,
        "manoeuvres": manoeuvres,
    }


def transfer(run: "Run", identity: Config) -> Config:
    file = ("policy", "best.pt") if identity["controller"] == "ppo" else ("classical", "gains.json")
    return references(run, identity) | {
        "model": _model_checksum(run),
        "task": run.study.task_spec(identity["task"]) | _code(run.study.task.class_path),
        "controller": _checksum(run, *file),
        "simulated": run.has_simulator,  # without one, the references come from the dataset
    }


def of(run: "Run", name: str, identity: Config) -> Config:
    """Only `references/*` and `transfer/*` have an identity."""
    kind, nested, _ = name.partition("/")
    if nested:
        return {"references": references, "transfer": transfer}[kind](run, identity)
    return {f.__name__: f for f in (data, model, evaluation, policy, classical)}[kind](run)


def _selection(run: "Run") -> Config:
    """Controllers are selected on the task and on each of its named options."""
    task = run.study.task_spec() | _code(run.study.task.class_path)
    return {"model": _model_checksum(run), "task": task, "tasks": run.study.tasks}


def _recording(run: "Run", conditions: list[str]) -> Config:
    settings = {name: run.study.scene_settings(name) for name in conditions}
    return {"rate": run.study.rate, "scene": _code(run.study.scene.class_path) | settings}


def _code(class_path: str | None) -> Config:
    """A user's own file counts by its content, wherever it lies."""
    if class_path is None or ".py:" not in class_path:
        return {"class_path": class_path}
    file, name = split_class_path(class_path)
    return {"class_path": name, "code": digest(file.read_bytes())}


def _dataset(run: "Run") -> str:
    store = run.dataset()
    return store.fingerprint() if store else UNKNOWN


def _model_checksum(run: "Run") -> str | None:
    return _checksum(run, "model", "best.ckpt")


def _checksum(run: "Run", result: str, file: str) -> str | None:
    path = run.current[result] / file if run.is_complete(result) else None
    return digest(path.read_bytes()) if path and path.exists() else None
