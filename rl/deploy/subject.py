"""What is exported, and the short episode on which each export must agree with Python."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from jinja2 import Environment, PackageLoader, StrictUndefined

from ...core.errors import require
from ...datamodules.episodes import Rows
from ...models.dynamics import Dynamics
from ...models.loading import Channels
from ...models.rowwise import c99
from ..controllers.policy import Policy
from ..plant import LearnedPlant
from ..task.terms import reading_scale
from .live import LiveController
from .model_step import ModelStep
from .policy_step import PolicyStep
from .step import FAULTS

STEPS = 16
TOLERANCE = 1e-4  # of a control's range
MODEL_TOLERANCE = 1e-3  # of a channel's spread and size, since a free run's errors add up

Files = dict[str, bytes]
"""By their paths in the export."""

TEMPLATES = Environment(
    loader=PackageLoader(__package__),
    undefined=StrictUndefined,
    trim_blocks=True,
    keep_trailing_newline=True,
)
TEMPLATES.filters |= {"array": c99.array, "strings": c99.strings}


class Episode(NamedTuple):
    """In the frame of the training data."""

    readings: np.ndarray  # (T, R)
    commands: np.ndarray  # (T, A)
    reference: np.ndarray = np.zeros(0)  # (rows, targets)
    statuses: np.ndarray = np.zeros(0)  # (T,)


@dataclass(frozen=True)
class Subject:
    """A model and, if the run has a trained policy, its controller.

    Args:
        about: Further metadata, such as the report's verdict.
    """

    model: Dynamics
    channels: Channels
    live: LiveController | None
    about: dict[str, Any]

    @cached_property
    def model_step(self) -> ModelStep:
        return ModelStep(self.model)

    @property
    def controller(self) -> LiveController:
        assert self.live is not None
        return self.live

    @cached_property
    def policy_step(self) -> PolicyStep:
        assert isinstance(self.controller.controller, Policy)
        return PolicyStep(self.controller.step, self.controller.controller.network)

    @property
    def targets(self) -> dict[str, str]:
        """The reading that each column of a reference is the target of."""
        return self.live.interface.reference.targets if self.live else {}

    def origin(self, names: Iterable[str]) -> np.ndarray:
        """What the import took off some readings."""
        return np.array([self.channels.origin.get(n, 0.0) for n in names])

    @property
    def reference(self) -> np.ndarray:
        """That of the `episode`, in the user's own frame."""
        return self._in_users_frame(self.episode.reference)

    def _in_users_frame(self, reference: np.ndarray) -> np.ndarray:
        return reference + self.origin(
            self.targets.get(name, "") for name in self.controller.targets
        )

    @property
    def metadata(self) -> dict[str, Any]:
        roles = self.model.abstraction
        return {
            "study": self.about["study"],
            "rate_hz": round(1 / self.model.dt, 9),
            "readings": roles.readings,
            "command": roles.action,
            "units": self.channels.units,
            "origin": self.channels.origin,
        }

    @property
    def policy_metadata(self) -> dict[str, Any]:
        return (
            self.metadata
            | self.about
            | {
                "task": self.controller.task.name,
                "reference": self.controller.targets,
                "is_timed": self.controller.interface.reference.is_timed,
                "status": {name: 1 << bit for bit, name in enumerate(FAULTS)},
            }
        )

    @cached_property
    @torch.no_grad()
    def free_run(self) -> Episode:
        """The model's, from the data's mean and under swaying commands. It has one more reading."""
        model, roles = self.model, self.model.abstraction
        mean, std = model.action_scale()
        commands = (
            mean + std / 2 * (torch.arange(STEPS)[:, None] / 5 + torch.arange(len(mean))).sin()
        )
        usual = Rows.split(reading_scale(model)[:1], roles)
        recovered = model.recover(usual.recovered, usual.state[:, None].expand(-1, 2, -1))[:, 0]
        recovered[:, : model.recovery.summed_size] = 0
        plant = LearnedPlant(model, 1)
        start = plant.reset(
            torch.tensor([True]), torch.cat([usual.state, recovered, usual.context], -1)
        )
        readings = torch.cat([start, *(plant.step(command[None])[0] for command in commands)])
        return Episode(readings.double().numpy(), commands.double().numpy())

    @cached_property
    def episode(self) -> Episode:
        """The controller's, as it meets the readings of the `free_run`, and some faults."""
        live = self.controller
        readings, names = self.free_run.readings.copy(), live.readings
        ahead = readings[2:, [names.index(name) for name in self.targets.values()]]
        rising = np.arange(len(ahead))[:, None] / 50  # for the columns that only inform
        ahead = np.hstack([ahead, *[rising] * (len(live.targets) - len(self.targets))])
        reference = ahead if live.interface.reference.is_timed else ahead[-1:]
        readings[STEPS // 2] = np.nan
        live.reset()
        moved = self._in_users_frame(reference)
        live.set_reference(moved if live.interface.reference.is_timed else moved[0])
        commands, statuses = [], []
        for row in readings + self.origin(names):
            commands.append(live.act(row))
            statuses.append(sum(int(live.status[name]) << bit for bit, name in enumerate(FAULTS)))
        return Episode(readings, np.array(commands, float), reference, np.array(statuses))

    @property
    def tolerances(self) -> np.ndarray:
        """(A,), of the commands."""
        controls = self.policy_step.step.controls
        return TOLERANCE * ((controls.high - controls.low) @ controls.spread.abs()).double().numpy()

    def check_model(self, file: str, readings: Any) -> None:
        """Refuse an export whose readings (T, R) after each step are not the `free_run`'s."""
        expected, std = self.free_run.readings[1:], reading_scale(self.model)[1].numpy()
        _require_same(file, abs(readings - expected) <= MODEL_TOLERANCE * (std + abs(expected)))

    def check_policy(self, file: str, commands: Any, statuses: Any) -> None:
        """The same for the commands (T, A) and the statuses (T,) of the `episode`."""
        is_same = abs(commands - self.episode.commands) <= self.tolerances
        _require_same(file, is_same & (statuses == self.episode.statuses)[:, None])


def rendered(template: str, **values: Any) -> bytes:
    return TEMPLATES.get_template(f"{template}.jinja").render(values).encode()


def _require_same(file: str, is_same: np.ndarray) -> None:
    require(
        is_same.all(),
        f"{file} differs from Python at step {is_same.all(1).argmin()} of its check. Nothing "
        "was written. A term of your own must depend on its channels alone; if all do, report it.",
    )
