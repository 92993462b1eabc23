"""A study's settings, typed and checked. Their defaults are in `configs/parts/defaults.yaml`."""

import re
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field, TypeAdapter, ValidationError, with_config

from ..chrono_bridge.manoeuvres import Manoeuvres
from ..core.errors import UserError, check_known, require, unknown
from ..core.studies import Config, merge
from ..core.tracking import WandbSettings
from ..datamodules.abstraction import Abstraction
from ..rl.ppo import PPOSettings

DEFAULT = "default"
"""The name of the condition, and of the task, that change nothing."""
CONTROLLERS = ("ppo", "classical")
NESTED_KEYS = ("class_path", "channels", "inputs", "init_args", "negate", "swap")

Count = Annotated[int, Field(gt=0)]
Positive = Annotated[float, Field(gt=0)]
Seed = Annotated[int, Field(ge=0, lt=2**32)]
Names = Annotated[list[str], Field(min_length=1)]


@dataclass(frozen=True)
class SceneSettings:
    class_path: str | None
    init_args: Config
    python: str | None
    timeout_s: Positive


@dataclass(frozen=True)
class CollectSettings:
    episodes: Annotated[int, Field(ge=3)]  # one for each split
    seconds: Positive
    seed: Seed
    conditions: Names
    manoeuvres: Manoeuvres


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
    weight_decay: Annotated[float, Field(ge=0)]
    input_noise: Annotated[float, Field(ge=0)]
    unroll: Count
    unroll_from: Annotated[float, Field(ge=0, le=1)]


@dataclass(frozen=True)
class RolloutSettings:
    horizons_s: Annotated[list[Positive], Field(min_length=1)]
    validation_rollouts: Count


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
    at_most: dict[str, Count]
    pass_score: Positive | None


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
    conditions: dict[str, Config]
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
    transfer: TransferSettings
    wandb: WandbSettings

    def __post_init__(self) -> None:
        for name in [*self.conditions, *self.tasks]:
            require(
                re.fullmatch(r"\w[\w.-]*", name),
                f"'{name}' becomes part of file names. Use only letters, digits, '_', '.' and '-'.",
            )
        conditions = [DEFAULT, *self.conditions]
        check_known("condition", self.collect.conditions, conditions, "collect.conditions")
        check_known("condition", self.transfer.conditions, conditions, "transfer.conditions")
        check_known("controller", self.transfer.controllers, CONTROLLERS, "transfer.controllers")
        check_known("task", self.transfer.tasks, [DEFAULT, *self.tasks], "transfer.tasks")
        named = [*CONTROLLERS, *conditions, *self.tasks]
        check_known("name", self.transfer.at_most, named, "transfer.at_most")

    def scene_settings(self, condition: str) -> Config:
        return merge(self.scene.init_args, self.conditions.get(condition, {}))

    def task_spec(self, option: str = DEFAULT) -> Config:
        settings = merge(self.task.init_args, self.tasks.get(option, {}))
        return {"class_path": self.task.class_path, "init_args": settings}


def parse_study(config: Config) -> Study:
    try:
        return TypeAdapter(Study).validate_python(config)
    except ValidationError as errors:
        error: Any = errors.errors()[0]
    key = ".".join(part for part in error["loc"] if isinstance(part, str) and "[" not in part)
    if error["type"] == "unexpected_keyword_argument":
        raise unknown("setting", key, NESTED_KEYS)
    if error["type"] == "missing":
        raise UserError(f"The setting {key} is missing. Add it to the study.")
    raise UserError(f"The setting {key} is {error['input']!r}. {error['msg']}.")
