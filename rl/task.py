"""What every task has. A task is written once and runs unchanged on either plant.

Shapes: N cases, B environments, R readings.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from ..core.classes import instantiate
from ..core.errors import UserError, require
from ..datamodules.episodes import Episodes
from ..datamodules.store import Columns
from ..models.dynamics import Dynamics
from .controls import Controls
from .imperfections import Imperfections

TRAINING_CASES = 32768
OBSERVATION_LIMIT = 10.0
EXAMPLE_STEPS = 41
ENDLESS = 2**22  # steps; exact in float32
VEHICLE_OUTLINE = np.array(
    [2.4, 1.6 + 1.1j, -2.2 + 1.1j, -2.2 - 1.1j, 1.6 - 1.1j, 2.4]
)  # m, x + iy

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

    def select(self, rows: Tensor | list[int]) -> "Cases":
        memory = {key: value[rows] for key, value in self.memory.items()}
        return Cases(self.start[rows], memory, self.shared)

    def to(self, device: torch.device) -> "Cases":
        memory, shared = (
            {k: v.to(device) for k, v in d.items()} for d in (self.memory, self.shared)
        )
        return Cases(self.start.to(device), memory, shared)


class Outcome(NamedTuple):
    memory: Memory
    reward: Tensor  # (B,)
    succeeded: Tensor  # (B,), ends the episode
    failed: Tensor  # (B,), ends the episode
    miss: Tensor | None = None
    """(B,), the error in tolerances. Far from the target a bounded reward is nearly level, and a
    planner needs this to find the way back."""


class Replay(NamedTuple):
    """A finished episode: what the plant reported, and the task's own channels."""

    columns: Columns
    failure: str | None


def squash(error: Tensor) -> Tensor:
    """Linear near 0 and a square root far out, so one input serves small and large errors."""
    return error * (1 + error.abs()).rsqrt()


def path_length(columns: Columns, position: Sequence[str]) -> float:
    return float(np.linalg.norm([np.diff(columns[name]) for name in position], axis=0).sum())


class Task(nn.Module, ABC):
    """Observation, reward, termination and action shaping, as batched tensor functions."""

    name: str
    channels: dict[str, str]
    """The unit of each channel that `record` adds to a replay, the target's position first."""
    score: tuple[str, str]
    """The name and unit of what `episode_score` gives."""
    time_out_fails = False
    reference_seconds: float | None = None
    """Set if the test cases are manoeuvres of this length, recorded in the simulator."""
    reference_distance: float = 0.0
    """The least distance in m that those must cover."""
    reference_is_timed = False
    """Whether the reference of `cases_for` has a row for each step."""

    def __init__(self, model: Dynamics, controls: Mapping[str, Any]) -> None:
        super().__init__()
        self.abstraction, self.dt = model.abstraction, model.dt
        self.controls = Controls(controls, self.abstraction.action, self.dt)
        self.imperfections = Imperfections(self.abstraction.readings, self.dt)
        self.position_names = self.abstraction.recovered_channels[: model.recovery.position_size]

    @abstractmethod
    def training_cases(self, episodes: Episodes, generator: torch.Generator) -> Cases:
        """Cases to learn from, given the training episodes."""

    @abstractmethod
    def evaluation_cases(self, episodes: Episodes, count: int, seed: int) -> Cases:
        """At most `count` cases from rest, by the task's protocol."""

    def cases_for(self, reference: Tensor, start: Tensor, setting: Tensor) -> Cases:
        """Cases for a user's own loop, from the readings (B, R) and the controls' last setting.

        `reference` holds the `target_names`, as (B, targets) or, if timed, (B, steps, targets).
        """
        raise UserError(f"The {self.name} task takes no reference. Give it a `cases_for` method.")

    @property
    def target_names(self) -> list[str]:
        return [name for name in self.channels if name.startswith("target_")]

    @property
    def targeted(self) -> list[str]:
        """What each of the `target_names` is the target of."""
        return [name.removeprefix("target_") for name in self.target_names]

    def example(self, batch: int) -> tuple[Tensor, Tensor]:
        """Readings and a reference of the shapes that `cases_for` takes."""
        steps = [EXAMPLE_STEPS] * self.reference_is_timed
        reference = torch.ones(batch, *steps, len(self.target_names))
        return torch.zeros(batch, len(self.abstraction.readings)), reference

    def prepared(self, cases: Cases) -> Cases:
        return Cases(cases.start, self.imperfections.prepare(cases.memory), cases.shared)

    def begin(self, memory: Memory, readings: Tensor) -> Memory:
        """Complete a case's memory with the plant's first readings."""
        return memory

    def shape(self, memory: Memory, readings: Tensor, action: Tensor) -> tuple[Memory, Tensor]:
        """The memory, and the controls' setting that an action leads to."""
        return memory, self.controls(action, memory["setting"])

    @abstractmethod
    def advance(self, memory: Memory, shared: Memory, readings: Tensor, setting: Tensor) -> Outcome:
        """Judge a step. `readings` are those after it, and `memory` is still that before it."""

    @abstractmethod
    def observe(self, memory: Memory, shared: Memory, readings: Tensor) -> Tensor:
        """(B, observation size), scaled to about 1."""

    def follow(self, memory: Memory, shared: Memory, readings: Tensor, setting: Tensor) -> Outcome:
        """`advance`, with the step counted and its setting remembered."""
        outcome = self.advance(memory, shared, readings, setting)
        counted = outcome.memory | {"setting": setting, "steps": memory["steps"] - 1}
        return outcome._replace(memory=counted)

    def observation(self, memory: Memory, shared: Memory, readings: Tensor) -> Tensor:
        """`observe`, kept finite and bounded."""
        observation = self.observe(memory, shared, readings)
        return observation.nan_to_num(0.0).clamp(-OBSERVATION_LIMIT, OBSERVATION_LIMIT)

    @abstractmethod
    def record(self, memory: Memory, shared: Memory, readings: Tensor) -> Tensor:
        """(B, channels) for a replay."""

    def complete(self, replay: Replay, case: Cases) -> Replay:
        """The last word on a finished episode: extend one that ended early, or fail it."""
        return replay

    def run_to_the_end(self, replay: Replay, reference: Tensor) -> Replay:
        """After a failure the robot stays as it last was, while the `reference` runs on."""
        columns = {
            name: np.pad(values, (0, len(reference) - len(values)), mode="edge")
            for name, values in replay.columns.items()
        }
        targets = dict(zip(self.target_names, reference.cpu().numpy().T, strict=True))
        return replay._replace(columns=columns | targets)

    @abstractmethod
    def episode_score(self, replay: Replay) -> float:
        """Lower is better. Its mean selects the policy and tunes the classical controller."""

    @abstractmethod
    def statistics(self, replays: Sequence[Replay]) -> dict[str, tuple[str, Sequence[float]]]:
        """Per metric, its kind (`median`, `mean`, `max` or `count`) and a value per episode."""

    def planar_channels(self) -> tuple[list[int], list[int]]:
        """Where x, y, yaw and vx, vy, yaw rate stand among the readings."""
        recovered = self.abstraction.recovered
        if recovered is None or len(self.position_names) != 2:
            raise UserError(f"The {self.name} task needs a planar pose. Set abstraction.recovered.")
        indices = self.abstraction.indices
        return indices(recovered.channels), indices(recovered.inputs)

    def starts_at(self, episodes: Episodes, rows: Tensor) -> tuple[Tensor, Tensor]:
        """The readings (N, R) at recorded rows, and the controls' setting just before them."""
        start = episodes.table[rows, : len(self.abstraction.readings)]
        return start, self.controls.setting(episodes.commands_before(rows))

    def resting_starts(self, episodes: Episodes, count: int) -> tuple[Tensor, Tensor]:
        """The episodes' first rows in turn."""
        return self.starts_at(episodes, episodes.first_rows[torch.arange(count) % len(episodes)])

    def recorded_starts(
        self, episodes: Episodes, from_rest: float, generator: torch.Generator, after: int = 1
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Readings, the controls' last setting and the row of `TRAINING_CASES` recorded moments.

        The share `from_rest` are first rows, unless the episodes are logs, which begin anyhow.
        The others have `after` rows after them.
        """
        resting = 0 if episodes.logged else int(from_rest * TRAINING_CASES)
        anywhere = episodes.start_rows(0, min(after, int(episodes.lengths.max()) - 1))
        pools = (episodes.first_rows, resting), (anywhere, TRAINING_CASES - resting)
        rows = torch.cat([p[torch.randint(len(p), (n,), generator=generator)] for p, n in pools])
        return *self.starts_at(episodes, rows), rows

    def positions(self, replay: Replay) -> tuple[np.ndarray, np.ndarray]:
        """The robot's path and the target's, each (axes, rows)."""
        targets = list(self.channels)[: len(self.position_names)]
        path = np.stack([replay.columns[name] for name in self.position_names])
        return path, np.stack([replay.columns[name] for name in targets])

    def target_distance(self, replay: Replay) -> np.ndarray:
        return np.linalg.norm(np.subtract(*self.positions(replay), dtype=float), axis=0)

    def sketch(self, columns: Columns, row: int) -> np.ndarray | None:
        """The robot at one row of a replay, as a line through points (N, 2 or 3), to animate."""
        if len(self.position_names) != 2:
            return None
        x, y, yaw = (columns[name][row] for name in self.abstraction.recovered_channels[:3])
        outline = complex(x, y) + np.exp(1j * yaw) * VEHICLE_OUTLINE
        return np.stack([outline.real, outline.imag], axis=1)


def build_task(spec: Mapping[str, Any], model: Dynamics) -> Task:
    """From `class_path`, `init_args` and, optionally, the `plant`'s imperfections."""
    require(spec["class_path"], "This study has no task. Give it one under `task`.")
    try:
        task = instantiate(spec, "task", model)
    except (TypeError, AttributeError) as error:
        raise UserError(f"task.init_args has a value of the wrong kind: {error}.") from None
    require(isinstance(task, Task), f"{spec['class_path']} must derive from nrd.rl.Task.")
    task.imperfections = Imperfections(task.abstraction.readings, task.dt, **spec.get("plant", {}))
    return task
