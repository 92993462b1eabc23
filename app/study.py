"""A study's settings, typed and checked. Their defaults are in `configs/parts/defaults.yaml`."""

import re
from dataclasses import asdict, dataclass, field, fields
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field, with_config

from ..chrono_bridge import draws
from ..chrono_bridge.budget import EpisodeCount, RefineSettings
from ..chrono_bridge.collect import CollectSettings
from ..chrono_bridge.scene import SceneSettings
from ..chrono_bridge.trials import DEFAULT, PLANTS, Trial, paths_label
from ..core.errors import check_known, require
from ..core.files import Config
from ..core.settings import Names, NotNegative, Positive, Seed, parse_settings
from ..core.studies import find_file, merge
from ..core.tracking import WandbSettings
from ..datamodules.abstraction import Abstraction
from ..datamodules.datamodule import DataSettings
from ..models.adaptation import AdaptSettings
from ..models.evaluation import RolloutSettings
from ..models.module import ModelSettings
from ..models.search.space import AbstractSettings
from ..rl.controllers.mppi import MPPISettings
from ..rl.controllers.specs import Spec, controller_specs, lead_policy, listed_specs
from ..rl.learners.gradient import GradientSettings
from ..rl.learners.ppo import PPOSettings
from ..rl.novelty import UncertaintySettings

Level = NotNegative | Annotated[list[NotNegative], Field(min_length=2, max_length=2)]
"""A number, or a range from which each episode draws one."""


@dataclass(frozen=True)
class PlantSettings:
    sensor_noise: dict[str, NotNegative]
    noise_scale: Level | None
    command_delay: Level
    hidden: list[str]
    told: bool | None


@with_config(ConfigDict(allow_inf_nan=False))
@dataclass(frozen=True)
class Condition:
    """What a condition may set. Any other key is a setting of the scene."""

    sensor_noise: dict[str, NotNegative] | None = None
    noise_scale: Level | None = None
    command_delay: Level | None = None
    vary: dict[str, Annotated[list[Any], Field(min_length=1)] | None] | None = None
    pass_score: float | None = None
    task: Config = field(default_factory=dict)
    references: str | None = None


CONDITION_KEYS = {each.name for each in fields(Condition)}


@dataclass(frozen=True)
class RobustnessSettings:
    base: str | None
    over: dict[str, list[float]]


@dataclass(frozen=True)
class TaskSettings:
    class_path: str | None
    init_args: Config


@dataclass(frozen=True)
class ClassicalSettings:
    class_path: str | None
    init_args: Config
    rounds: Annotated[int, Field(ge=0)]
    candidates: Annotated[int, Field(gt=0, le=1000)]
    cases: Annotated[int, Field(gt=0, le=1000)]


@dataclass(frozen=True)
class ControllerSettings:
    class_path: str
    init_args: Config = field(default_factory=dict)


@dataclass(frozen=True)
class TransferSettings:
    episodes: EpisodeCount
    seed: Seed
    split: Literal["test", "validation"]
    references: list[str]
    controllers: Names
    conditions: Names
    tasks: Names
    at_most: dict[str, Annotated[int, Field(ge=0)]]
    pass_score: float | None


@dataclass(frozen=True)
class CompareSettings:
    variants: dict[str, Config | None]
    seeds: Annotated[list[Seed], Field(min_length=1)]


@with_config(ConfigDict(extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True))
@dataclass(frozen=True)
class Study:
    """Every section of a study, and what follows from several of them."""

    study: str
    seed: Seed
    rate: Positive
    device: str
    compile: bool
    workers: Annotated[int, Field(gt=0, le=1024)] | None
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
    gradient: GradientSettings
    classical: ClassicalSettings
    mppi: MPPISettings
    controllers: dict[str, ControllerSettings]
    transfer: TransferSettings
    compare: CompareSettings
    wandb: WandbSettings
    uncertainty: UncertaintySettings
    abstract: AbstractSettings
    refine: RefineSettings
    adapt: AdaptSettings

    def __post_init__(self) -> None:
        variants, sweeps = self.compare.variants, self.robustness.over
        for name in [*self.conditions, *self.tasks, *self.controllers, *variants, *sweeps]:
            require(
                re.fullmatch(r"\w[\w.-]*", name),
                f"'{name}' becomes part of file names. Use only letters, digits, '_', '.' and '-'.",
            )
        conditions = list(self.all_conditions)
        check_known("condition", self.collect.conditions, conditions, "collect.conditions")
        check_known("condition", self.transfer.conditions, conditions, "transfer.conditions")
        check_known("condition", [self.sweep_base], conditions, "robustness.base")
        for name in conditions:
            check_known(
                "condition", [self.followed(name)], conditions, f"conditions.{name}.references"
            )
        check_known("controller", self.transfer.controllers, self.specs, "transfer.controllers")
        check_known("task", self.transfer.tasks, [DEFAULT, *self.tasks], "transfer.tasks")
        named = [*self.specs, *PLANTS, *conditions, *self.tasks]
        capped = [name for key in self.transfer.at_most for name in key.split("/")]
        check_known("name", capped, named, "transfer.at_most")
        predicted = [*self.abstraction.state, *self.abstraction.recovered_channels]
        check_known("channel", self.rollout.tolerances, predicted, "rollout.tolerances")

    @cached_property
    def config(self) -> Config:
        """As plain data, with every default filled in."""
        return asdict(self)

    @cached_property
    def specs(self) -> dict[str, Spec]:
        """Every controller that it defines, by name."""
        return controller_specs(self.config)

    @property
    def listed(self) -> list[Spec]:
        """The controllers to replay. Without a task there are none."""
        return listed_specs(self.config) if self.task.class_path else []

    @property
    def lead_policy(self) -> Spec:
        return lead_policy(self.config)

    @property
    def has_simulator(self) -> bool:
        return self.scene.why_unavailable() is None

    @property
    def path_files(self) -> list[Path]:
        return [find_file(name) for name in self.transfer.references]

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

    def trials(self) -> dict[Trial, int]:
        """Those that `transfer`, `robustness` and `tasks` ask for, each with its episodes."""
        transfer, trials = self.transfer, {}
        plants, paths = PLANTS if self.has_simulator else PLANTS[:1], paths_label(self.path_files)
        split, seed = ("test", 0) if paths else (transfer.split, transfer.seed)
        controllers = [spec.name for spec in self.listed]
        for names in product(transfer.tasks, self.transfer_conditions, controllers, plants):
            task, condition, controller, plant = names
            if count := self.episodes_of(*names):
                trial = Trial(controller, condition, task, split, seed, plant, paths)
                trials[trial] = len(transfer.references) if paths else count
        return trials

    def episodes_of(self, task: str, condition: str, controller: str, plant: str) -> int:
        """`transfer.episodes`, or the lowest of `transfer.at_most` that applies."""
        names = {task, condition, controller, plant}
        names |= {self.sweep_base} if condition in self.swept else set()
        caps = [n for key, n in self.transfer.at_most.items() if set(key.split("/")) <= names]
        return min([self.transfer.episodes, *caps])

    def condition(self, name: str) -> Condition:
        """What nrd reads of a condition."""
        given = self.all_conditions.get(name, {})
        ours = {key: value for key, value in given.items() if key in CONDITION_KEYS}
        return parse_settings(Condition, ours, f"conditions.{name}.")

    def followed(self, condition: str) -> str:
        """The condition whose references it follows."""
        return self.condition(condition).references or condition

    def scene_settings(self, condition: str) -> Config:
        """The scene's whole arguments under a condition and, as `vary`, those that it draws.

        What any recorded condition draws is a channel under every condition.
        """
        given = self.all_conditions.get(condition, {})
        own = {key: value for key, value in given.items() if key not in CONDITION_KEYS}
        channels = [n for c in self.collect.conditions for n in draws.recorded(self.varied(c))]
        vary = dict.fromkeys(channels) | self.varied(condition)
        return merge(self.scene.init_args, own) | ({"vary": vary} if vary else {})

    def varied(self, condition: str) -> dict[str, list[Any]]:
        """The ranges and choices of a condition, but for settings that it also fixes."""
        given, vary = self.all_conditions.get(condition, {}), self.condition(condition).vary or {}
        return {name: values for name, values in vary.items() if values and name not in given}

    def recording(self, conditions: list[str]) -> Config:
        """The settings that decide what the scene does under some conditions."""
        return {
            "rate": self.rate,
            "scene": {"class_path": self.scene.class_path, "python": self.scene.python},
            "conditions": {name: self.scene_settings(name) for name in conditions},
        }

    def task_spec(self, option: str = DEFAULT, condition: str = DEFAULT) -> Config:
        """What `build_task` takes, for a named option of the task under a condition."""
        own = self.condition(condition)
        settings = merge(merge(self.task.init_args, own.task), self.tasks.get(option, {}))
        noise = self.plant.sensor_noise if own.sensor_noise is None else own.sensor_noise
        delay = self.plant.command_delay if own.command_delay is None else own.command_delay
        scale = self.plant.noise_scale if own.noise_scale is None else own.noise_scale
        plant: Config = {"command_delay": delay or None, "hidden": self.plant.hidden}
        plant["told"] = self.plant.told or None
        if isinstance(scale, list) or self.plant.told:
            plant["noise_scale"] = scale
        elif scale is not None:
            noise = {name: scale * std for name, std in noise.items() if scale}
        plant["sensor_noise"] = noise
        return {"class_path": self.task.class_path, "init_args": settings, "plant": plant}

    def pass_score(self, condition: str) -> float | None:
        own = self.condition(condition).pass_score
        return self.transfer.pass_score if own is None else own


def parse_study(config: Config) -> Study:
    """Check resolved settings."""
    return parse_settings(Study, config)
