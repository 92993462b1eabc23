"""The settings of a reservoir study. `configs/parts/reservoir.yaml` explains each."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, ConfigDict, Field, with_config

from ..core.errors import require, unknown
from ..core.seeds import derive_seed
from ..core.settings import Count, Positive, Seed, Share
from ..core.studies import escaped
from ..core.tracking import WandbSettings

GENERATED = ("mackey-glass", "lorenz96")
TASKS = ("smnist", "adiac", *GENERATED)
SIZES = (6, 9, 12, 15)
VARIANTS = ("as-is", "partial", "full")
LARGEST_SIZE = {"tuning": 96, "matching": 48}  # the latter's 64 feedback units need one for each
MOST_SUBSTEPS = 10_000
SERIES_KEYS = ("columns", "lag", "washout")
DATA_KEYS: dict[str, tuple[str, ...]] = {
    "smnist": ("training_images", "test_images"),
    "adiac": (),
    "mackey-glass": (),
    "lorenz96": ("trajectories",),
}
"""The settings under `data` that each task depends on."""


def _ordered(limits: tuple[float, float]) -> tuple[float, float]:
    if limits[0] > limits[1]:
        raise ValueError("give the lowest value first")
    return limits


Range = Annotated[tuple[float, float], AfterValidator(_ordered)]
PositiveRange = Annotated[tuple[Positive, Positive], AfterValidator(_ordered)]
Steps = Annotated[int, Field(gt=0, le=100_000_000)]


@dataclass(frozen=True)
class DataSettings:
    folder: str | None
    mirror: str | None
    training_images: Annotated[int, Field(ge=100)]
    test_images: Count
    trajectories: Annotated[int, Field(gt=0, le=2048)]
    columns: list[str]
    lag: Count
    washout: Annotated[int, Field(ge=0)]


@dataclass(frozen=True)
class OscillatorSettings:
    dt: Positive
    spectral_radius: float
    input_scale: float
    stiffness: Range
    damping: PositiveRange


@dataclass(frozen=True)
class BodySettings:
    segments: Count | None
    amplitude: Positive
    rest_strain: Share
    bounds: dict[str, PositiveRange]

    @property
    def castable_bounds(self) -> dict[str, tuple[float, float]]:
        """A real material's Young's modulus is two to three times its shear modulus."""
        young, shear = self.bounds["young_modulus"], self.bounds["shear_modulus"]
        return self.bounds | {
            "young_modulus": (max(young[0], 2 * shear[0]), min(young[1], 3 * shear[1]))
        }


@dataclass(frozen=True)
class BuildSettings:
    tolerances: dict[str, Annotated[float, Field(ge=0, le=0.25)]]
    sensor_noise: Annotated[float, Field(ge=0, le=1)]
    control_rate: Annotated[float, Field(gt=0, le=100_000)]


@dataclass(frozen=True)
class TuningSettings:
    feedback_bound: Annotated[float, Field(ge=0)]
    strain: Annotated[float, Field(gt=0, le=0.5)]
    margin: Annotated[float, Field(ge=0, le=3)]
    steps: Steps
    learning_rate: Positive
    series: Annotated[int, Field(ge=16, le=16_384)]
    windows: Annotated[int, Field(gt=0, le=16_384)]


@dataclass(frozen=True)
class MatchingSettings:
    samples: Annotated[int, Field(ge=1000, le=5_000_000)]
    batch_size: Annotated[int, Field(gt=0, le=16_384)]
    shaping_steps: Steps
    steps: Steps
    shaping_rate: Positive
    learning_rate: Positive
    body_rate: Positive


@dataclass(frozen=True)
class EvaluationSettings:
    longest_step: Positive
    halvings: Annotated[int, Field(gt=0, le=12)]
    tolerance: Positive
    bodies: Annotated[int, Field(gt=0, le=10_000)] | None = None


@dataclass(frozen=True)
class Cell:
    """One task at one size, with all that decides its reference."""

    task: str
    """Its label."""
    size: int
    checksum: str
    """Of the task's data."""
    data: dict[str, Any]
    reference: OscillatorSettings
    draws: int
    seed: int

    @property
    def name(self) -> str:
        return f"{self.task}-{self.size}"

    def seed_for(self, *purpose: str | int) -> int:
        return derive_seed(self.seed, self.task, self.size, *purpose) % 2**32


@dataclass(frozen=True)
class MatchedCell(Cell):
    """With all that decides its designs. What its method does not read is None."""

    starts: int
    body: BodySettings
    build: BuildSettings | None
    tuning: TuningSettings | None
    matching: MatchingSettings | None
    trainer: dict[str, Any]


@dataclass(frozen=True)
class ScoredCell(MatchedCell):
    """With all that decides their scores."""

    evaluation: EvaluationSettings
    as_built: BuildSettings | None


@with_config(ConfigDict(extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True))
@dataclass(frozen=True)
class ReservoirStudy:
    study: str
    task: Annotated[list[str], Field(min_length=1)]
    size: Annotated[list[int], Field(min_length=1)]
    method: Literal["tuning", "matching"]
    starts: Annotated[int, Field(gt=0, le=256)]
    seed: Seed
    device: str
    compile: bool
    data: DataSettings
    draws: Annotated[int, Field(gt=0, le=10_000)]
    reference: dict[str, OscillatorSettings]
    body: BodySettings
    build: BuildSettings
    tuning: TuningSettings
    matching: MatchingSettings
    trainer: dict[str, Any]
    evaluation: EvaluationSettings
    wandb: WandbSettings

    def __post_init__(self) -> None:
        for name in self.task:
            if name not in TASKS and not (Path(name).suffix or Path(name).is_absolute()):
                raise unknown("task", name, TASKS)
        require(
            len({label_of(name) for name in self.task}) == len(self.task),
            "Two of the series have the same file name. Rename one.",
        )
        multiple, largest = 3 * (self.body.segments or 1), LARGEST_SIZE[self.method]
        for size in self.size:
            require(
                0 < size <= largest and size % multiple == 0,
                f"The size is {size}. Make it a multiple of {multiple}, up to {largest}.",
            )
        lowest, highest = self.body.castable_bounds["young_modulus"]
        require(
            lowest <= highest or self.method == "matching",
            "No material has moduli within body.bounds. Let shear_modulus reach from a third to "
            "half of young_modulus.",
        )
        periods = [self.reference.get(name, self.reference["series"]).dt for name in self.task]
        require(
            min(periods) * self.build.control_rate >= 1
            or self.method == "tuning"
            or not self.evaluation.bodies,
            f"Matched controllers must act once in the reference's dt, {min(periods):g} s. "
            "Raise build.control_rate.",
        )
        for name, reference in self.reference.items():
            require(
                reference.dt <= MOST_SUBSTEPS * self.evaluation.longest_step,
                f"reference.{name}.dt is over {MOST_SUBSTEPS:,} times evaluation.longest_step. "
                "Lower the first, or raise the second.",
            )

    def cell(self, label: str, size: int, checksum: str) -> ScoredCell:
        """The settings of one task at one size."""
        data = {key: getattr(self.data, key) for key in DATA_KEYS.get(label, SERIES_KEYS)}
        reference = self.reference.get(label, self.reference["series"])
        is_tuned = self.method == "tuning"
        return ScoredCell(
            label,
            size,
            checksum,
            data,
            reference,
            self.draws,
            self.seed,
            starts=self.starts,
            body=self.body,
            build=self.build if is_tuned else None,
            tuning=self.tuning if is_tuned else None,
            matching=None if is_tuned else self.matching,
            trainer=self.trainer,
            evaluation=self.evaluation,
            as_built=self.build if self.evaluation.bodies else None,
        )


def label_of(task: str) -> str:
    """A task's name in folders and in the report."""
    return task if task in TASKS else "series-" + re.sub(r"[^\w-]+", "_", Path(task).stem)[:60]


def spelled_out(layer: dict[str, Any], beside: Path) -> dict[str, Any]:
    """A file's or an override's settings with lists in full, and with absolute paths.

    `task`, `size` and `data.columns` may be written as `a,b`, and the first two as `all`.
    """

    def absolute(name: object) -> Path:
        return (escaped(str(beside.resolve())) / Path(str(name)).expanduser()).resolve()

    layer = dict(layer)
    if isinstance(data := layer.get("data"), dict):
        layer["data"] = data = dict(data)
        if data.get("folder"):
            data["folder"] = str(absolute(data["folder"]))
        if isinstance(data.get("columns"), str):
            data["columns"] = _listed(data["columns"])
    if "size" in layer:
        sizes = _listed(layer["size"])
        layer["size"] = list(SIZES) if sizes == ["all"] else sizes
    if "task" in layer:
        is_one_file = isinstance(layer["task"], str) and absolute(layer["task"]).is_file()
        tasks: list[str] = []
        for name in [layer["task"]] if is_one_file else _listed(layer["task"]):
            is_file = name not in TASKS and (absolute(name).is_file() or Path(str(name)).suffix)
            tasks += TASKS if name == "all" else [str(absolute(name) if is_file else name)]
        layer["task"] = list(dict.fromkeys(tasks))
    return layer


def _listed(value: object) -> list:
    return value if isinstance(value, list) else str(value).strip("[]").split(",")
