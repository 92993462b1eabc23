"""What every task has. A task is written once and runs unchanged on either plant.

Shapes: N cases, B environments, R readings.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from ..core.classes import instantiate
from ..core.errors import require
from ..datamodules.episodes import Episodes
from ..datamodules.store import Columns
from ..models.dynamics import Dynamics
from .controls import Controls

Memory = dict[str, Tensor]
"""All that a task remembers, batch first. It always holds `steps`, the steps left in the episode,
and `setting`, the last setting of the controls."""


class Cases(NamedTuple):
    """The episodes that an environment can begin."""

    start: Tensor  # (N, R) readings
    memory: Memory  # (N, ...)
    shared: dict[str, Tensor]  # tables that memories point into

    def __len__(self) -> int:
        return len(self.start)

    def select(self, rows: Tensor) -> "Cases":
        memory = {key: value[rows] for key, value in self.memory.items()}
        return Cases(self.start[rows], memory, self.shared)

    def to(self, device: torch.device) -> "Cases":
        memory, shared = ({k: v.to(device) for k, v in d.items()} for d in (self.memory, self.shared))
        return Cases(self.start.to(device), memory, shared)


class Outcome(NamedTuple):
    memory: Memory
    reward: Tensor  # (B,)
    succeeded: Tensor  # (B,), ends the episode
    failed: Tensor  # (B,), ends the episode


class Replay(NamedTuple):
    """A finished episode: what the plant reported, and the task's own channels."""

    columns: Columns
    failure: str | None


class Task(nn.Module, ABC):
    """Observation, reward, termination and action shaping, as batched tensor functions."""

    name: str
    channels: dict[str, str]
    """The unit of each channel that `record` adds to a replay."""
    score: tuple[str, str]
    """The name and unit of what `episode_score` gives."""
    reference_seconds: float | None = None
    """Set if the test cases are manoeuvres of this length, recorded in the simulator."""
    reference_distance: float = 0.0
    """The least distance in m that those must cover."""

    def __init__(self, model: Dynamics, controls: Mapping[str, Any]) -> None:
        super().__init__()
        self.abstraction, self.dt = model.abstraction, model.dt
        self.controls = Controls(controls, self.abstraction.action, self.dt)

    @abstractmethod
    def training_cases(self, episodes: Episodes, generator: torch.Generator) -> Cases:
        """Cases to learn from, given the training episodes."""

    @abstractmethod
    def evaluation_cases(self, episodes: Episodes, count: int, seed: int) -> Cases:
        """At most `count` cases from rest, by the task's protocol."""

    def begin(self, memory: Memory, readings: Tensor) -> Memory:
        """Complete a case's memory with the plant's first readings."""
        return memory

    def shape(self, memory: Memory, readings: Tensor, action: Tensor) -> tuple[Memory, Tensor]:
        """The memory, and the controls' setting that an action leads to."""
        return memory, self.controls(action, memory["setting"])

    @abstractmethod
    def advance(
        self, memory: Memory, shared: Memory, readings: Tensor, setting: Tensor
    ) -> Outcome:
        """Judge a step. `readings` are those after it, and `memory` is still that before it."""

    @abstractmethod
    def observe(self, memory: Memory, shared: Memory, readings: Tensor) -> Tensor:
        """(B, observation size), scaled to about 1."""

    @abstractmethod
    def record(self, memory: Memory, shared: Memory, readings: Tensor) -> Tensor:
        """(B, channels) for a replay."""

    def failure_at_time_out(self) -> str | None:
        return None

    def complete(self, replay: Replay, case: Cases) -> Replay:
        """Extend an episode that ended early, if the score needs that."""
        return replay

    @abstractmethod
    def episode_score(self, replay: Replay) -> float:
        """Lower is better. Its mean selects the policy and tunes the classical controller."""

    @abstractmethod
    def statistics(self, replays: Sequence[Replay]) -> dict[str, tuple[str, Sequence[float]]]:
        """Per metric, how to sum it up (`median`, `mean`, `max` or `sum`) and a value per episode."""


def build_task(spec: Mapping[str, Any] | None, model: Dynamics) -> Task:
    require(spec, "This study has no task. Give it one under `task`.")
    assert spec is not None
    try:
        task = instantiate(spec, "task", model)
    except (TypeError, AttributeError) as error:
        require(False, f"task.init_args holds a value of the wrong kind: {error}. Check them.")
    require(isinstance(task, Task), f"{spec['class_path']} must derive from nrd.rl.Task.")
    return task
