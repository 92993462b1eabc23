"""A study's settings, typed and checked. Their defaults are in `configs/parts/defaults.yaml`."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field, fields
from functools import cache
from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field, TypeAdapter, ValidationError, with_config

from ..chrono_bridge.collect import CollectSettings
from ..chrono_bridge.scene import SceneSettings
from ..core.classes import declared_arguments
from ..core.errors import UserError, check_known, require, unknown
from ..core.studies import Config, defaults, merge
from ..core.tracking import WandbSettings
from ..datamodules.abstraction import Abstraction
from ..models.rigid_body import RigidBodySettings
from ..rl.caution import UncertaintySettings
from ..rl.live import CONTROLLERS
from ..rl.mppi import MPPISettings
from ..rl.ppo import PPOSettings

DEFAULT = "default"
"""The name of the condition, and of the task, that change nothing."""
PLANTS = ("surrogate", "simulator")
NESTED_KEYS = (
    *("class_path", "channels", "inputs", "init_args", "negate", "swap"),
    *("urdf", "positions", "velocities", "torques"),
)

Count = Annotated[int, Field(gt=0)]
Positive = Annotated[float, Field(gt=0)]
NotNegative = Annotated[float, Field(ge=0)]
Share = Annotated[float, Field(ge=0, le=1)]
Seed = Annotated[int, Field(ge=0, lt=2**32)]
Names = Annotated[list[str], Field(min_length=1)]


@dataclass(frozen=True)
class PlantSettings:
    sensor_noise: dict[str, NotNegative]
    command_delay: NotNegative


@with_config(ConfigDict(allow_inf_nan=False))
@dataclass(frozen=True)
class Condition:
    """What a condition may set. Any other key is a setting of the scene."""

    sensor_noise: dict[str, NotNegative] | None = None
    noise_scale: NotNegative = 1.0
    command_delay: NotNegative | None = None
    pass_score: Positive | None = None
    task: Config = field(default_factory=dict)
    references: str | None = None


@dataclass(frozen=True)
class RobustnessSettings:
    base: str | None
    over: dict[str, list[float]]


@dataclass(frozen=True)
class DataSettings:
    batch_size: Count
    crop: Annotated[int, Field(ge=2)]
    steps_per_epoch: Count


@dataclass(frozen=True)
class ModelSettings:
    width: Count
    layers: Annotated[int, Field(ge=0)]
    heads: Count
    window: Count
    lags: Count
    learning_rate: Positive
    weight_decay: NotNegative
    input_noise: NotNegative
    unroll: Count
    unroll_from: Share
    linear_rate: NotNegative | None = None
    cold_starts: Share | None = None
    jitter: NotNegative | None = None
    dropout: Share | None = None


@dataclass(frozen=True)
class RolloutSettings:
    horizons_s: Annotated[list[Positive], Field(min_length=1)]
    validation_rollouts: Count
    monitor: Literal["validation/rollout_error", "validation/one_step_loss"] | None = None
    tolerances: dict[str, Positive] = field(default_factory=dict)
    rigid_body: RigidBodySettings | None = None


@dataclass(frozen=True)
class TaskSettings:
    class_path: str | None
    init_args: Config


@dataclass(frozen=True)
class ClassicalSettings:
    class_path: str | None
    rounds: Annotated[int, Field(ge=0)]
    candidates: Count
    cases: Count


@dataclass(frozen=True)
class TransferSettings:
    episodes: Count
    seed: Seed
    split: Literal["test", "validation"]
    controllers: Names
    conditions: Names
    tasks: Names
    at_most: dict[str, Annotated[int, Field(ge=0)]]
    pass_score: Positive | None
    references: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class CompareSettings:
    variants: dict[str, Config | None]
    seeds: Annotated[list[Seed], Field(min_length=1)]


@dataclass(frozen=True)
class AbstractSettings:
    need: list[str]
    groups: dict[str, list[str]]
    exclude: list[str]
    windows: list[Count]
    seeds: Count
    steps: Count
    minutes: Positive


@dataclass(frozen=True)
class RefineSettings:
    rounds: Annotated[int, Field(ge=0)]
    episodes: Count
    checks: Count
    simulator_seconds: Positive | None
    patience: Count
    effort: Positive
    source: Literal["policy", "manoeuvres"]


def _default(kind: type, section: str) -> Callable[[], Any]:
    return lambda: kind(**defaults()[section])


@with_config(ConfigDict(extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True))
@dataclass(frozen=True)
class Study:
    study: str
    seed: Seed
    rate: Positive
    device: str
    compile: bool
    workers: Count | None
    expected_minutes: Positive | None
    scene: SceneSettings
    plant: PlantSettings
    conditions: dict[str, Config]
    robustness: RobustnessSettings
    collect: CollectSettings
    abstraction: Abstraction
    data: DataSettings
    model: ModelSettings
    trainer: Config
    optimizer: Config | None
    lr_scheduler: Config | None
    rollout: RolloutSettings
    task: TaskSettings
    tasks: dict[str, Config]
    ppo: PPOSettings
    classical: ClassicalSettings
    mppi: MPPISettings
    transfer: TransferSettings
    compare: CompareSettings
    wandb: WandbSettings
    uncertainty: UncertaintySettings = field(
        default_factory=_default(UncertaintySettings, "uncertainty")
    )
    abstract: AbstractSettings = field(default_factory=_default(AbstractSettings, "abstract"))
    refine: RefineSettings = field(default_factory=_default(RefineSettings, "refine"))

    def __post_init__(self) -> None:
        for name in [*self.conditions, *self.tasks, *self.compare.variants, *self.robustness.over]:
            require(
                re.fullmatch(r"\w[\w.-]*", name),
                f"'{name}' becomes part of file names. Use only letters, digits, '_', '.' and '-'.",
            )
        conditions = list(self.all_conditions)
        check_known("condition", self.collect.conditions, conditions, "collect.conditions")
        check_known("condition", self.transfer.conditions, conditions, "transfer.conditions")
        check_known("condition", [self.sweep_base], conditions, "robustness.base")
        for name in conditions:
            followed = self.condition(name).references or name
            check_known("condition", [followed], conditions, f"conditions.{name}.references")
        check_known("controller", self.transfer.controllers, CONTROLLERS, "transfer.controllers")
        check_known("task", self.transfer.tasks, [DEFAULT, *self.tasks], "transfer.tasks")
        named = [*CONTROLLERS, *PLANTS, *conditions, *self.tasks]
        capped = [name for key in self.transfer.at_most for name in key.split("/")]
        check_known("name", capped, named, "transfer.at_most")
        predicted = [*self.abstraction.state, *self.abstraction.recovered_channels]
        check_known("channel", self.rollout.tolerances, predicted, "rollout.tolerances")

    @property
    def sweep_base(self) -> str:
        return self.robustness.base or self.collect.conditions[0]

    @property
    def swept(self) -> dict[str, tuple[str, float]]:
        """The conditions that `robustness` adds, each with its setting and value."""
        over = self.robustness.over
        return {f"{key}-{value:g}": (key, value) for key in over for value in over[key]}

    @property
    def all_conditions(self) -> dict[str, Config]:
        declared: dict[str, Config] = {DEFAULT: {}} | self.conditions
        base = {"references": self.sweep_base} | declared.get(self.sweep_base, {})
        return {name: base | {key: value} for name, (key, value) in self.swept.items()} | declared

    @property
    def transfer_conditions(self) -> list[str]:
        asked = self.transfer.conditions
        return list(dict.fromkeys([*asked, *(self.swept if self.sweep_base in asked else [])]))

    def condition(self, name: str) -> Condition:
        return parse_settings(Condition, self._split_condition(name)[0], f"conditions.{name}.")

    def scene_settings(self, condition: str) -> Config:
        return merge(self.scene.init_args, self._split_condition(condition)[1])

    def _split_condition(self, name: str) -> tuple[Config, Config]:
        """What nrd reads, and what the scene does. A scene's own argument comes first."""
        given = self.all_conditions.get(name, {})
        ours = given.keys() & {each.name for each in fields(Condition)}
        if ours and self.scene.class_path:
            ours -= declared_arguments(self.scene.class_path)
        return {k: given[k] for k in ours}, {k: v for k, v in given.items() if k not in ours}

    def task_spec(self, option: str = DEFAULT, condition: str = DEFAULT) -> Config:
        """For `build_task`."""
        own = self.condition(condition)
        settings = merge(merge(self.task.init_args, own.task), self.tasks.get(option, {}))
        noise = self.plant.sensor_noise if own.sensor_noise is None else own.sensor_noise
        delay = self.plant.command_delay if own.command_delay is None else own.command_delay
        noise = {name: own.noise_scale * std for name, std in noise.items() if own.noise_scale}
        plant = {"sensor_noise": noise, "command_delay": delay or None}
        return {"class_path": self.task.class_path, "init_args": settings, "plant": plant}

    def pass_score(self, condition: str) -> float | None:
        return self.condition(condition).pass_score or self.transfer.pass_score


def parse_study(config: Config) -> Study:
    return parse_settings(Study, defaults() | config)


@cache
def _adapter(kind: type) -> TypeAdapter:
    return TypeAdapter(kind)


def parse_settings(kind: Any, config: Config, prefix: str = "") -> Any:
    try:
        return _adapter(kind).validate_python(config)
    except ValidationError as errors:
        error: Any = errors.errors()[0]
    key = prefix + ".".join(p for p in error["loc"] if isinstance(p, str) and "[" not in p)
    if error["type"] == "unexpected_keyword_argument":
        raise unknown("setting", key, NESTED_KEYS)
    if error["type"] == "missing":
        raise UserError(f"The setting {key} is missing. Add it to the study.")
    raise UserError(f"The setting {key} is {error['input']!r}. {error['msg']}.")
