"""A controller for the user's own loop: measurements in, commands out, in physical units."""

import math
from collections import deque
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ...datamodules.episodes import Rows
from ...models.loading import Channels
from ...models.uncertainty import Uncertainty
from ..controllers.base import Controller, Setup
from ..controllers.timing import PLANNING, planning_statistics
from ..plant import LARGEST_READING
from ..task.state import ENDLESS, State
from .start import starting_controls

OUTLASTING_A_REFERENCE = ("in_flight", "recent")
NEAR_THE_ORIGIN = 100.0  # m; float32 has 0.01 mm there
TIMED_STEPS = 100_000

Values = Mapping[str, Any] | Sequence[Any] | np.ndarray | Tensor
"""By channel name, or as an array with the channels last and in order."""


class LiveController:
    """Call `reset`, `set_reference` if the task has one, and then `act` every `dt` seconds.

    Attributes:
        readings: The channels that `act` takes.
        actions: The channels that it gives.
        targets: The channels of a reference.
        units: Of each channel, where the data states one. Angles are in radians.
        finished: Whether the reference has run out, or the robot has arrived. The end is held.
        status: Of the last step. `failed` is 1 if a failure term of the task holds, and
            `outside_data` is 1 if the model knows nothing of this state and command. A
            controller adds its own diagnostics.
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
        self.targets = list(self.interface.reference.targets)
        self._origin = channels.origin
        is_movable = self.task.position_is_relative and self.model.recovery.position_size == 2
        self._position = roles.recovered_channels[:2] if is_movable else []
        self.reset()

    def reset(self, history: Values | None = None, last_command: Values | None = None) -> None:
        """Forget the last episode and its reference.

        Rate limits start from `last_command`, or from the last command of `history`. Without
        either they start from where the robot is, as far as its first readings tell.

        Args:
            history: The steps before the first `act`, oldest first: the `readings` of each, then
                the `actions` applied.
        """
        roles, limits = self.task.abstraction, self.interface.controls
        self._controls: Tensor | None = None
        self._state: State | None = None
        self._reference: np.ndarray | None = None if self.targets else np.zeros(0)
        self._shift: dict[str, float] = {}
        self._steps_left, self._log = 0, deque[dict[str, float]](maxlen=TIMED_STEPS)
        self.finished, self.status = False, dict[str, float]()
        self.controller.reset(torch.tensor([True]))
        if history is not None and len(rows := _table(history, roles.channels, "history", 2)):
            past = self._local(rows, roles.channels).float()
            self._controls = limits.from_command(Rows.split(past[-1:], roles).action)
            self.controller.recall(past)
        if last_command is not None:
            command = _table(last_command, self.actions, "last_command", 1)
            self._controls = limits.from_command(torch.from_numpy(command).float()[None])

    def set_reference(self, reference: Values) -> None:
        """Set the targets from the next `act` on. They may be changed at any time.

        Give a value of each of the `targets` or, for a task that tracks, a row for every step.
        """
        is_timed = self.interface.reference.is_timed
        table = _table(reference, self.targets, "reference", 2 if is_timed else 1)
        if is_timed and len(table) < 2:
            raise ValueError("The reference needs two rows or more, one for each step.")
        self._reference, self.finished = table, False

    @torch.no_grad()
    def act(self, state: Values) -> Any:
        """The command to apply now: a dict if `state` is one, and otherwise an array."""
        now = self._sensed(_table(state, self.readings, "state", 1))
        applied, arriving = self.task.send(now, self.controller.act(now))
        self._state = State(now.readings, now.memory | applied, now.tables, arriving)
        self._controls = applied["controls"]
        command = self.interface.controls.to_command(self._controls)

        outside = math.nan
        if self.uncertainty:
            outside = float(self.uncertainty.novelty(torch.cat([now.readings, command], -1)) > 1)
        failed = self.task.objective.failed(now) | self.interface.reference.is_overdue(now)
        self.status = {"failed": float(failed), "outside_data": outside}
        self.status |= {name: float(value) for name, value in self.controller.diagnostics().items()}
        self._log.append(self.status)
        self.finished |= bool(self.task.objective.succeeded(now)) or self._steps_left == 0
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

    def _sensed(self, values: np.ndarray) -> State:
        """The state at these readings, a step after the last one and with the latest reference."""
        if self._reference is None and self._state is None:
            raise ValueError("Call set_reference before act.")
        if self._reference is not None:
            self._move_the_origin(values)
        readings, state = self._local(values, self.readings).float()[None], self._state
        if state is not None:
            state = self.interface.advance(state._replace(readings=readings))
            self._steps_left -= 1
        if self._reference is not None:
            state = self._begun(self._reference, readings, state)
            self._reference = None
        assert state is not None
        state.memory["steps"] = torch.tensor([ENDLESS])  # a planner looks no further than that
        return state

    def _begun(self, values: np.ndarray, readings: Tensor, before: State | None) -> State:
        reference, controls = self.interface.reference, self._controls
        if controls is None:
            limits = self.interface.controls
            controls = starting_controls(self.model, limits, readings, self.uncertainty)
        targets = self._local(values, list(reference.targets.values()))[None]
        # Near the origin it is rounded as in training. Further out that would show as jolts.
        targets = targets.float() if (targets.abs() < NEAR_THE_ORIGIN).all() else targets
        case = self.task.prepared(reference.cases(targets, readings, controls))
        self._steps_left = int(case.memory["steps"]) if reference.is_timed else -1
        state = self.interface.begin(case, readings)
        if before is None:
            return state
        kept = {key: value for key, value in before.memory.items() if key in OUTLASTING_A_REFERENCE}
        return state._replace(memory=state.memory | kept, command=before.command)

    def _move_the_origin(self, values: np.ndarray) -> None:
        """To the robot, if it is so far out that float32 would lose its centimetres."""
        self._shift = {}
        local = dict(zip(self.readings, self._local(values, self.readings).tolist(), strict=True))
        if any(abs(local[name]) > NEAR_THE_ORIGIN for name in self._position):
            self._shift = {name: local[name] for name in self._position}

    def _local(self, table: np.ndarray, names: list[str]) -> Tensor:
        """As float64, without the origin that the import took off and the one that we have set."""
        offsets = [self._origin.get(name, 0.0) + self._shift.get(name, 0.0) for name in names]
        return torch.from_numpy(table - np.array(offsets))


def _table(values: Values, names: list[str], what: str, dimensions: int) -> np.ndarray:
    """A user's values as float64, with the channels last."""
    if isinstance(values, Mapping):
        if missing := [name for name in names if name not in values]:
            raise ValueError(f"The {what} lacks {', '.join(missing)}.")
        values = np.stack([np.asarray(values[name]) for name in names], -1) if names else []
    table = np.asarray(values, dtype=float)
    if table.ndim != dimensions or table.shape[-1] != len(names):
        rows = "rows of " if dimensions == 2 else ""
        raise ValueError(
            f"The {what} must be {rows}{len(names)} numbers ({', '.join(names)}). "
            f"It has the shape {table.shape}."
        )
    for place in np.argwhere(~(np.abs(table) < LARGEST_READING))[:1]:
        row = f" in row {place[0]}" if dimensions == 2 else ""
        raise ValueError(
            f"The {what} has {names[place[-1]]} = {table[tuple(place)]:g}{row}. It must be finite, "
            f"and smaller than {LARGEST_READING:g}."
        )
    return table
