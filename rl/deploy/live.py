"""A controller for the user's own loop: measurements in, commands out, in physical units."""

import math
from collections import deque
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from ...datamodules.episodes import Rows
from ...models.loading import Channels
from ...models.rowwise.scalars import Untraceable
from ...models.uncertainty import Uncertainty
from ..controllers.base import Controller, Setup
from ..controllers.policy import Policy
from ..controllers.timing import PLANNING, planning_statistics
from ..plant import LARGEST_READING
from ..task.state import State
from .policy_step import PolicyStep
from .step import FAULTS, OWN, ControlStep, Faults, Followed, is_finite

TIMED_STEPS = 100_000

Values = Mapping[str, Any] | Sequence[Any] | np.ndarray | Tensor
"""By channel name, or as an array with the channels last and in order."""


class LiveController:
    """Call `reset`, `set_reference` if the task has one, and then `act` every `dt` seconds.

    Attributes:
        readings: The channels that `act` takes.
        used: Those of them that the controller needs. A dict may leave out the others.
        actions: The channels that it gives.
        targets: The channels of a reference.
        units: Of each channel, where the data states one. Angles are in radians.
        finished: Whether the reference has run out, or the robot has arrived.
        status: Of the last step. `failed` is 1 if a failure term of the task holds, and
            `outside_data` is 1 if the model knows nothing of this state and command. Each of
            the `FAULTS` is 1 or 0, and a controller adds its own diagnostics.
        faults: Of the last step, in words. With any, its command was the safe one.
    """

    def __init__(
        self,
        setup: Setup,
        controller: Controller,
        channels: Channels,
        uncertainty: Uncertainty | None = None,
    ) -> None:
        self.model, self.task, self.controller = setup.model, setup.task, controller
        self.interface, self.uncertainty, self.dt = setup.task.interface, uncertainty, setup.task.dt
        roles = self.task.abstraction
        self.readings, self.actions, self.units = roles.readings, roles.action, channels.units
        self.targets = list(self.interface.reference.names)
        self.origin, hidden = channels.origin, self.task.imperfections.hidden
        self.used = [name for name in self.readings if name not in hidden]
        if isinstance(controller, Policy):
            unguarded = ControlStep(self.model, self.task, self.origin, uncertainty, used=())
            with suppress(Untraceable):
                self.used = PolicyStep(unguarded, controller.network).used
        self.step = ControlStep(self.model, self.task, self.origin, uncertainty, self.used)
        self.reset()

    def reset(self, history: Values | None = None, last_command: Values | None = None) -> None:
        """Forget the last episode and its reference.

        Rate limits start from `last_command`, or from the last command of `history`. Without
        either they start from where the robot is, as far as its first readings tell.

        Args:
            history: The steps before the first `act`, oldest first: the `readings` of each, then
                the `actions` applied.
        """
        roles, self._memory = self.task.abstraction, self.step.empty_memory()
        self._followed: Followed | None = None
        self._log = deque[dict[str, float]](maxlen=TIMED_STEPS)
        self.finished, self.status, self.faults = False, dict[str, float](), list[str]()
        self.controller.reset(torch.tensor([True]))
        if not self.targets:
            self.set_reference({})
        if (
            isinstance(history, Mapping)
            and (steps := next(iter(history.values()), None)) is not None
        ):
            hidden = self.task.imperfections.hidden.items()
            history = {
                **{name: np.full(np.shape(steps), usual) for name, usual in hidden},
                **history,
            }
        if history is not None and len(rows := _checked(history, roles.channels, "history", 2)):
            past = (rows - F.pad(self.step.origin, (0, len(self.actions)))).float()
            self._memory = self.step.take_over(self._memory, Rows.split(past[-1:], roles).action)
            self.controller.recall(past)
        if last_command is not None:
            command = _checked(last_command, self.actions, "last_command", 1)
            self._memory = self.step.take_over(self._memory, command[None])

    def set_reference(self, reference: Values) -> None:
        """Set the targets from the next `act` on. They may be changed at any time.

        Give a value of each of the `targets` or, for a task that tracks, a row for every step.
        """
        follows = self.interface.reference
        values = _checked(reference, self.targets, "reference", 2 if follows.is_timed else 1)
        if follows.is_timed and len(values) < 2:
            raise ValueError("The reference needs two rows or more, one for each step.")
        anywhere = torch.zeros(1, len(self.readings))
        tables = follows.cases(values[None], anywhere, self._memory["controls"]).tables

        rows = torch.atleast_2d(values)
        table, counts = next(iter(tables.values()), rows), torch.tensor([[len(rows)], [0]])
        self._followed = Followed(rows.__getitem__, table.__getitem__, *counts)
        self._table_rows, self.finished = torch.arange(len(table)), False
        self._memory[OWN + "is_following"] = torch.tensor([False])

    @torch.no_grad()
    def act(self, state: Values) -> Any:
        """The command to apply now: a dict if `state` is one, and otherwise an array."""
        if (followed := self._followed) is None:
            raise ValueError("Call set_reference before act.")
        unused = {name: math.nan for name in self.readings if name not in self.used}
        given = {**unused, **state} if isinstance(state, Mapping) else state
        readings = _table(given, self.readings, "state", 1)[None]
        now, faults = self.step.sense(self._memory, readings, followed)
        known = now._replace(memory={k: v for k, v in now.memory.items() if OWN not in k})
        if not isinstance(self.controller, Policy):  # a planner compiles against real tensors
            whole = {name: table[self._table_rows[None]][0] for name, table in now.tables.items()}
            known = known._replace(tables=whole)
        command, self._memory = self.step.actuate(now, self.controller.act(known), faults)
        self._followed = followed._replace(now=followed.now + 1)

        self._report(now, readings, command, faults)
        is_last = self.interface.reference.is_timed and followed.now + 1 >= followed.rows
        self.finished |= bool(is_last or self.task.objective.succeeded(now))
        if isinstance(state, Mapping):
            return dict(zip(self.actions, command[0].tolist(), strict=True))
        return command[0].numpy()

    def timing(self) -> dict[str, float]:
        """A planner's time per step since `reset`, against the control period."""
        if not set(PLANNING) <= self.status.keys():
            return {}
        steps = {name: [row[name] for row in self._log] for name in self.status}
        outside = {"outside_data_share": float(np.mean(steps["outside_data"]))}
        return planning_statistics(steps, self.dt) | outside

    def _report(self, now: State, readings: Tensor, command: Tensor, faults: Faults) -> None:
        """Set `status` and `faults`. They go by the readings as given, however far out."""
        local = (readings - now.memory[OWN + "origin"]).float()
        now = now._replace(readings=local.where(is_finite(readings), now.readings))
        outside = math.nan
        if self.uncertainty:
            outside = float(self.uncertainty.novelty(torch.cat([now.readings, command], -1)) > 1)
        failed = self.task.objective.failed(now) | self.interface.reference.is_overdue(now)
        self.status = {"failed": float(failed), "outside_data": outside}
        self.status |= {name: float(value) for name, value in faults.items()}
        self.status |= {name: float(value) for name, value in self.controller.diagnostics().items()}
        self._log.append(self.status)

        self.faults = [FAULTS[name] for name, holds in faults.items() if holds]
        is_near = self.step.is_plausible(readings)[0].tolist()
        bad = [index for index in self.step.used if not is_near[index]]
        self.faults += [f"The state has {self.readings[i]} = {readings[0, i]:g}." for i in bad]


def _table(values: Values, names: list[str], what: str, dimensions: int) -> Tensor:
    """A user's values as float64, with the channels last."""
    if isinstance(values, Mapping):
        if missing := [name for name in names if name not in values]:
            raise ValueError(f"The {what} lacks {', '.join(missing)}.")
        values = np.stack([np.asarray(values[name]) for name in names], -1) if names else []
    table = np.array(values.tolist() if torch.is_tensor(values) else values, dtype=float)
    if table.ndim != dimensions or table.shape[-1] != len(names):
        rows = "rows of " if dimensions == 2 else ""
        raise ValueError(
            f"The {what} must be {rows}{len(names)} numbers ({', '.join(names)}). "
            f"It has the shape {table.shape}."
        )
    return torch.from_numpy(table)


def _checked(values: Values, names: list[str], what: str, dimensions: int) -> Tensor:
    """A `_table` in which every value must be finite."""
    table = _table(values, names, what, dimensions)
    for place in (~is_finite(table)).nonzero()[:1].tolist():
        row = f" in row {place[0]}" if dimensions == 2 else ""
        raise ValueError(
            f"The {what} has {names[place[-1]]} = {table[tuple(place)]:g}{row}. It must be finite, "
            f"and smaller than {LARGEST_READING:g}."
        )
    return table
