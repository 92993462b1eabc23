"""Closed-loop episodes in a simulator, through the same task and environment as training."""

import time
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from ..core.seeds import derive_seed
from ..datamodules.abstraction import Abstraction
from ..datamodules.store import Episode
from ..rl.env import TaskEnv
from ..rl.evaluation import Controller, completed, run_episodes
from ..rl.task import Cases, Replay, Task, path_length
from .collect import Recorder, Recording, as_columns
from .simulator import EpisodeFailed, Simulator

REFERENCE_ATTEMPTS = 30


class SimulatorPlant:
    """One simulator as a plant with a batch of 1. It keeps all that the scene reports."""

    def __init__(
        self, simulator: Simulator, abstraction: Abstraction, dt: float, seed: int
    ) -> None:
        self.simulator, self.abstraction, self.dt, self.seed = simulator, abstraction, dt, seed
        self.rows: list[dict[str, float]] = []
        self.failure: str | None = None
        self.device = torch.device("cpu")

    def reset(self, mask: Tensor, start: Tensor) -> Tensor:
        """A scene cannot be placed: it begins where it always does."""
        self.device = start.device
        if mask.item():
            try:
                self.rows, self.failure = [self.simulator.reset(self.seed)], None
            except EpisodeFailed as failure:
                planned = dict(zip(self.abstraction.readings, start[0].tolist(), strict=True))
                self.rows = [dict.fromkeys(self.simulator.describe().channels, 0.0) | planned]
                self.failure = str(failure)
        return self._readings()

    def step(self, command: Tensor) -> tuple[Tensor, Tensor]:
        action = dict(zip(self.abstraction.action, command[0].tolist(), strict=True))
        readings = self.rows[-1]
        try:
            readings = readings if self.failure else self.simulator.step(action, self.dt)
        except EpisodeFailed as failure:
            self.failure = str(failure)
        self.rows.append(readings)
        return self._readings(), torch.tensor([self.failure is not None], device=self.device)

    def _readings(self) -> Tensor:
        values = [self.rows[-1][name] for name in self.abstraction.readings]
        return torch.tensor([values], dtype=torch.float32, device=self.device)


@dataclass(frozen=True)
class Replayer:
    """Runs a controller on the case that belongs to an episode."""

    task: Task
    controller: Controller
    cases: dict[str, Cases]

    def __call__(self, simulator: Simulator, episode: Episode) -> Recording:
        task, case = self.task, self.cases[episode.id]
        plant = SimulatorPlant(simulator, task.abstraction, task.dt, episode.seed)
        (replay,) = run_episodes(TaskEnv(task, plant, case, 1, in_order=True), self.controller)
        columns = replay.columns | as_columns(plant.rows, list(simulator.describe().channels))
        (replay,) = completed(task, [Replay(columns, plant.failure or replay.failure)], case)
        return replace(episode, failure=replay.failure), replay.columns


@dataclass(frozen=True)
class ReferenceRecorder:
    """Draws manoeuvres of an episode's family until one goes far enough without failing."""

    record: Recorder
    position: list[str]
    distance: float

    def __call__(self, simulator: Simulator, episode: Episode) -> Recording:
        for attempt in range(REFERENCE_ATTEMPTS):
            drawn = replace(episode, seed=derive_seed(episode.seed, attempt))
            drawn, columns = self.record(simulator, drawn)
            if not drawn.failure and path_length(columns, self.position) >= self.distance:
                return drawn, columns
        return replace(drawn, failure=drawn.failure or f"never went {self.distance:g} m"), columns


def simulator_speed(simulator: Simulator, record: Recorder, wall_seconds: float) -> float:
    """Simulated seconds per second of one process's physics, without start-up or read-out."""
    actions = simulator.describe().actions
    rows, dt, steps, episode = round(record.seconds * record.rate) + 1, 1 / record.rate, 0, 0
    deadline, simulator.physics_seconds = time.monotonic() + wall_seconds, 0.0
    while not steps or time.monotonic() < deadline:
        family = record.manoeuvres.family(episode)
        commands = record.manoeuvres.commands(family, episode, rows, record.rate, actions)
        try:
            simulator.reset(episode)
            for row in range(rows):
                simulator.step({name: values[row] for name, values in commands.items()}, dt)
                steps += 1
                if time.monotonic() > deadline:
                    break
        except EpisodeFailed:  # as a rollover on bumps is; the steps before it count
            if not steps:
                raise
        episode += 1
    return steps * dt / simulator.physics_seconds
