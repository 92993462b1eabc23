"""What every learner is, and what it learns from."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch

from ...core.classes import checked_arguments
from ...core.errors import UserError
from ...core.seeds import derive_seed
from ...datamodules.episodes import Episodes
from ..controllers.base import Controller, Setup
from ..env import TaskEnv
from ..plant import LearnedPlant
from ..task.state import EPISODE, Cases
from ..task.task import Task, build_task

Weights = dict[str, Any]
"""Tensors and plain values."""


@dataclass(frozen=True)
class Training:
    """A learner's task and model, with the recorded episodes that its cases begin from.

    Args:
        validation: Each variant of the task that controllers are chosen on, as a spec for
            `build_task`, with the validation episodes of its condition.
    """

    setup: Setup
    episodes: Episodes
    validation: Sequence[tuple[Mapping[str, Any], Episodes]] = ()

    def practising(self, more: Sequence[Episodes]) -> "Training":
        """The same, with further episodes for its training cases."""
        return replace(self, episodes=Episodes.join([self.episodes, *more]))

    def env(self, num_envs: int) -> TaskEnv:
        """The task's training cases in so many copies of the model, on the model's device."""
        model, task, cpu = self.setup.model, self.setup.optimised_task, torch.device("cpu")
        generator, episodes = torch.Generator().manual_seed(0), self.episodes.with_mirror_images()
        cases = task.to(cpu).protocol.training_cases(episodes, generator)
        cases = self._as_recorded(task, cases, episodes).to(model.device)
        plant = LearnedPlant(model, num_envs)
        return TaskEnv(task.to(model.device), plant, cases, num_envs, compiled=self.setup.compiled)

    def _as_recorded(self, task: Task, cases: Cases, episodes: Episodes) -> Cases:
        """A condition that fixes a drawn delay or noise does so for its cases too."""
        episode, cases = cases.memory.get(EPISODE), task.prepared(cases)
        for spec, own in self.validation if task.imperfections.drawn else ():
            name = own.entries[0].condition
            is_own = torch.tensor([entry.condition == name for entry in episodes.entries])
            plant = build_task(spec, self.setup.model).imperfections
            for key, value in task.imperfections.fixed_by(plant).items():
                if episode is not None:
                    cases.memory[key][is_own[episode]] = value
        return cases

    def validation_cases(self, count: int) -> list[tuple[Setup, Cases]]:
        """For each variant, its setup and at most `count` cases, on the model's device."""
        model, found, seed = self.setup.model, [], derive_seed("selection")
        for spec, episodes in self.validation if count else ():
            task: Task = build_task(spec, model).cpu()
            try:
                cases = task.protocol.evaluation_cases(episodes, count, seed)
            except UserError:  # a few validation episodes may hold no case that the task allows
                cases = task.protocol.evaluation_cases(self.episodes, count, seed)
            found.append((replace(self.setup, task=task.to(model.device)), cases.to(model.device)))
        return found


class Learner(ABC):
    """Improves a controller, one iteration at a time. It is built as `cls(training, **init_args)`.

    `training.train` validates it, keeps its best weights, and resumes it.

    Attributes:
        file: Where its best weights are kept: `best.pt` or, for plain numbers, `gains.json`.
        iterations: How often `iterate` is called.
        validate_every: The iterations between two validations, which are also its checkpoints.
        validation_cases: For each variant of the task. With none, its last weights are kept.
    """

    file = "best.pt"
    iterations = 100
    validate_every = 1
    validation_cases = 64

    @classmethod
    def check(cls, setup: Setup, **init_args: Any) -> None:
        """Refuse arguments or a task that it could not learn with, before any work is done."""
        checked_arguments(cls, init_args, cls.__name__, 1)

    @abstractmethod
    def iterate(self) -> dict[str, float]:
        """Learn a little, and return the metrics to log."""

    @abstractmethod
    def weights(self) -> Weights:
        """All that `controller` needs. A policy has its actor's `sizes` and its state, `actor`."""

    @classmethod
    @abstractmethod
    def controller(cls, setup: Setup, weights: Weights, **init_args: Any) -> Controller:
        """The controller that some weights stand for."""

    @abstractmethod
    def state_dict(self) -> Weights:
        """All that it needs to go on after an interruption."""

    @abstractmethod
    def load_state_dict(self, state: Weights) -> None:
        """Go on from what `state_dict` gave."""

    def start_from(self, weights: Weights, state: Weights) -> None:
        """Begin at another run's best weights. `state` is that run's last, or empty."""
        raise UserError(f"{type(self).__name__} has no start_from, so it cannot take init_from.")
