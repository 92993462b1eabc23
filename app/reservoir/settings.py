"""The settings of `nrd reservoir`. Their defaults are in `configs/parts/reservoir.yaml`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from pydantic import ConfigDict, Field, with_config

from ...core.errors import require, require_positive, unknown
from ...core.runs import CONFIG, find_run
from ...core.studies import (
    RESERVOIR_DEFAULTS,
    Config,
    check_keys,
    find_study,
    merge,
    override,
    read_study,
    read_yaml,
    resolve,
)
from ...core.tracking import WandbSettings
from ...reservoir.evaluation import EvaluationSettings
from ...reservoir.matching import MatchingSettings
from ...reservoir.oscillators import OscillatorSettings
from ..folders import holds_reservoirs
from ..lightning import with_lightning_overrides
from ..request import Request, Resolved
from ..settings import Count, Positive, Seed, Share, parse_settings

GENERATED = ("mackey-glass", "lorenz96")
TASKS = ("smnist", "adiac", *GENERATED)
SIZES = (6, 9, 12, 15)
LARGEST_SIZE = 48  # the feedback has 64 units, and needs a linear one for each coordinate
FEWEST_SAMPLES = 1000


@dataclass(frozen=True)
class DataSettings:
    folder: str | None
    mirror: str | None
    training_images: Annotated[int, Field(ge=100)]
    test_images: Count
    trajectories: Count
    columns: list[str]
    lag: Count
    washout: Annotated[int, Field(ge=0)]


@dataclass(frozen=True)
class BodySettings:
    segments: Count | None
    amplitude: Positive
    rest_strain: Share
    bounds: dict[str, tuple[Positive, Positive]]


@with_config(ConfigDict(extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True))
@dataclass(frozen=True)
class ReservoirStudy:
    study: str
    task: Annotated[list[str], Field(min_length=1)]
    size: Annotated[list[int], Field(min_length=1)]
    starts: Count
    seed: Seed
    device: str
    compile: bool
    data: DataSettings
    draws: Count
    reference: dict[str, OscillatorSettings]
    body: BodySettings
    matching: MatchingSettings
    trainer: Config
    evaluation: EvaluationSettings
    wandb: WandbSettings

    def __post_init__(self) -> None:
        multiple = 3 * (self.body.segments or 1)
        for size in self.size:
            require(
                0 < size <= LARGEST_SIZE and size % multiple == 0,
                f"The size is {size}. Make it a multiple of {multiple}, up to {LARGEST_SIZE}.",
            )
        ranges = {f"body.bounds.{name}": limits for name, limits in self.body.bounds.items()}
        for name, settings in self.reference.items():
            require_positive(f"reference.{name}", dt=settings.dt, damping=settings.damping[0])
            ranges |= {f"reference.{name}.{k}": vars(settings)[k] for k in ("stiffness", "damping")}
        for key, (low, high) in ranges.items():
            require(low <= high, f"{key} is [{low:g}, {high:g}]. Give the lowest value first.")
        require_positive("matching", **vars(self.matching))
        require_positive("evaluation", **vars(self.evaluation))
        require(
            self.matching.samples >= FEWEST_SAMPLES,
            f"matching.samples is {self.matching.samples}. Set it to {FEWEST_SAMPLES} or more.",
        )


def parse_reservoir_study(config: Config) -> ReservoirStudy:
    return parse_settings(ReservoirStudy, config)


def resolve_reservoir(request: Request) -> Resolved:
    """Files and overrides amend what `--out`, or else `--from`, holds."""
    defaults, source = read_yaml(RESERVOIR_DEFAULTS), request.source and find_run(request.source)
    runs = [run.expanduser() for run in (request.out, source) if run]
    held = [run / CONFIG for run in runs if holds_reservoirs(run)]
    config = defaults
    for file in [*held[:1], *map(find_study, request.configs)]:
        layer = _with_paths(read_study(file), file.parent)
        check_keys(layer, str(file), defaults)
        config = merge(config, layer) | {"study": layer.get("study") or file.stem}
    lightning = [pair for pair in request.overrides if pair[0].startswith("trainer.")]
    for key, value in (pair for pair in request.overrides if pair not in lightning):
        verbatim: Config = {"task": {"task": value}, "data": {"data": {"folder": value}}}
        if not value.startswith("["):
            verbatim["data.columns"] = {"data": {"columns": _listed(value)}}
        layer = verbatim.get(key) or override(key, value)
        check_keys(layer, "the command line", defaults)
        config = merge(config, _with_paths(layer, Path()))
    unused = {"optimizer": None, "lr_scheduler": None}
    config["trainer"] = with_lightning_overrides(config | unused, lightning)["trainer"]
    sizes = _listed(config["size"])
    config = resolve(config | {"size": list(SIZES) if sizes == ["all"] else sizes})
    folder = request.out or Path("runs") / Path(str(config["study"])).name
    return Resolved(folder.expanduser(), source or None, config, config)


def _listed(value: object) -> list:
    return value if isinstance(value, list) else str(value).strip("[]").split(",")


def _with_paths(layer: Config, beside: Path) -> Config:
    """Absolute ones, so that the run goes on from any directory."""

    def absolute(name: object) -> Path:
        return (beside / Path(str(name)).expanduser()).resolve()

    if isinstance(layer.get("data"), dict) and layer["data"].get("folder"):
        layer = merge(layer, {"data": {"folder": str(absolute(layer["data"]["folder"]))}})
    if "task" not in layer:
        return layer
    tasks: list[str] = []
    for name in [layer["task"]] if absolute(layer["task"]).is_file() else _listed(layer["task"]):
        if name in ("all", *TASKS):
            tasks += TASKS if name == "all" else [name]
        elif absolute(name).is_file() or Path(str(name)).suffix:
            tasks.append(str(absolute(name)))
        else:
            raise unknown("task", name, TASKS)
    return layer | {"task": list(dict.fromkeys(tasks))}
