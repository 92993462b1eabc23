"""What decides each result of a run. If any of it changes, the result is stale."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..core.classes import split_class_path
from ..core.code import files_of
from ..core.files import digest
from ..core.runs import UNKNOWN
from ..core.studies import Config, named_file
from .settings import DEFAULT

if TYPE_CHECKING:
    from .run import Run

FIT_SECTIONS = ("seed", "data", "model", "optimizer", "lr_scheduler")
ROUND_SETTINGS = ("episodes", "checks", "effort", "source")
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
        "rollout": {key: config["rollout"][key] for key in ("validation_rollouts", "monitor")}
        | {"horizons_s": max(config["rollout"]["horizons_s"])},
        "collect": digest([data(run), run.study.collect.episodes]),
        "dataset": _dataset(run),
    }


def evaluation(run: "Run") -> Config:
    rollout = _by_content({k: run.remembered["rollout"][k] for k in ("horizons_s", "rigid_body")})
    return {"model": _model_checksum(run), "dataset": _dataset(run), "rollout": rollout}


def uncertainty(run: "Run") -> Config:
    horizons = run.remembered["rollout"]["horizons_s"]
    return {"model": _model_checksum(run), "dataset": _dataset(run), "horizons_s": horizons}


def abstractions(run: "Run") -> Config:
    """Not the time, nor the seeds and windows to try: a search can grow."""
    settings = asdict(run.study.abstract)
    settings = {k: v for k, v in settings.items() if k not in ("minutes", "seeds", "windows")}
    needs = {"task": _task(run, DEFAULT, DEFAULT), "tolerances": list(run.study.rollout.tolerances)}
    return model(run) | needs | {"abstract": settings}


def policy(run: "Run") -> Config:
    return _selection(run) | _caution(run) | {"seed": run.study.seed, "ppo": asdict(run.study.ppo)}


def rounds(run: "Run") -> Config:
    """Not what ends them, nor the data and the model, which the best of them replaces."""
    settings = {key: getattr(run.study.refine, key) for key in ROUND_SETTINGS}
    return policy(run) | {"model": model(run) | {"dataset": None}, "refine": settings}


def classical(run: "Run") -> Config:
    settings = run.study.classical
    return _selection(run) | {"classical": asdict(settings) | _code(settings.class_path)}


def export(run: "Run") -> Config:
    policy = _checksum(run, "policy", "best.pt")
    return {"model": _model_checksum(run), "policy": policy}


def references(run: "Run", identity: Config) -> Config:
    manoeuvres = digest(asdict(run.study.collect.manoeuvres))
    condition = identity["condition"]
    return _recording(run, [condition, run.study.condition(condition).references or condition]) | {
        "identity": identity,
        "manoeuvres": manoeuvres,
    }


def transfer(run: "Run", identity: Config) -> Config:
    controller = {
        "ppo": _checksum(run, "policy", "best.pt"),
        "mppi": asdict(run.study.mppi) | _caution(run),
        "classical": _checksum(run, "classical", "gains.json"),
    }
    return references(run, identity) | {
        "model": _model_checksum(run),
        "task": _task(run, identity["task"], identity["condition"]),
        "controller": controller[identity["controller"]],
        "simulated": run.has_simulator,  # without one, the references come from the dataset
    }


def of(run: "Run", name: str, identity: Config) -> Config:
    """Only `references/*` and `transfer/*` have an identity."""
    kind, nested, _ = name.partition("/")
    if nested:
        return {"references": references, "transfer": transfer}[kind](run, identity)
    results = data, abstractions, model, evaluation, uncertainty, policy, classical, export, rounds
    return {function.__name__: function for function in results}[kind](run)


def _selection(run: "Run") -> Config:
    """Controllers are selected on the task and on each of its named options."""
    study, task = run.study, _task(run, DEFAULT, DEFAULT)
    under = {name: _task(run, DEFAULT, name) for name in study.collect.conditions}
    under = {name: spec for name, spec in under.items() if spec != task}
    return {"model": _model_checksum(run), "task": task, "tasks": study.tasks, "under": under}


def _caution(run: "Run") -> Config:
    settings = run.study.uncertainty
    return {"uncertainty": {"penalty": settings.penalty or None, "cut_off": settings.cut_off}}


def _task(run: "Run", option: str, condition: str) -> Config:
    spec = run.study.task_spec(option, condition)
    return spec | _code(spec["class_path"]) | {"init_args": _by_content(spec["init_args"])}


def _recording(run: "Run", conditions: list[str]) -> Config:
    settings = {name: _by_content(run.study.scene_settings(name)) for name in conditions}
    return {"rate": run.study.rate, "scene": _code(run.study.scene.class_path) | settings}


def _code(class_path: str | None) -> Config:
    """A user's own file counts by its content, wherever it lies."""
    if class_path is None or ".py:" not in class_path:
        return {"class_path": class_path}
    file, name = split_class_path(class_path)
    return {"class_path": name, "code": digest(file.read_bytes())}


def _by_content(value: Any, key: object = None) -> Any:
    """So do the files that settings name. One that a moved run left behind is unknown."""
    if isinstance(value, dict):
        return {key: _by_content(item, key) for key, item in value.items()}
    if isinstance(value, list):
        items = [_by_content(item, key) for item in value]
        return UNKNOWN if UNKNOWN in items else items
    file = named_file(key, value)
    if file is None or not file.is_absolute():
        return value
    if not file.is_file():
        return UNKNOWN
    files: list[Path] = files_of(file) if file.suffix.lower() == ".json" else [file]
    name = value.rpartition(":")[2] if key == "class_path" else ""
    return digest([name, *(digest(each.read_bytes()) for each in files)])


def _dataset(run: "Run") -> str:
    store = run.dataset()
    return store.fingerprint() if store else UNKNOWN


def _model_checksum(run: "Run") -> str | None:
    return _checksum(run, "model", "best.ckpt")


def _checksum(run: "Run", result: str, file: str) -> str | None:
    path = run.current[result] / file if run.is_complete(result) else None
    return digest(path.read_bytes()) if path and path.exists() else None
