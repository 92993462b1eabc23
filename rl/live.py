"""A controller for the user's own loop: measurements in, commands out, in physical units."""

from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..core.classes import load_class
from ..core.errors import check_known, require
from ..core.files import read_json
from ..core.runs import find_result, find_run
from ..core.studies import stored_study
from ..datamodules.episodes import Rows
from ..datamodules.store import EpisodeStore, units_of
from ..models.checkpoint import load_dynamics
from .caution import UncertaintySettings, load_caution
from .env import Arena
from .evaluation import Controller, Planner
from .mppi import MPPI, MPPISettings, planning_statistics
from .policy import load_policy, policy_controller
from .surrogate import training_episodes
from .task import ENDLESS, Task, build_task

CONTROLLERS = ("ppo", "mppi", "classical")
OUTLASTING_A_REFERENCE = ("in_flight", "recent")

Values = Mapping[str, Any] | Sequence[Any] | np.ndarray | Tensor
"""By channel name, or as an array with the channels last and in order."""


class MeasuredPlant:
    """The user's robot: it has already moved, and `readings` (1, R) is where it is now."""

    readings: Tensor

    def reset(self, mask: Tensor, start: Tensor) -> Tensor:
        return self.readings

    def step(self, command: Tensor) -> tuple[Tensor, Tensor]:
        return self.readings, torch.tensor([False])


class LiveController:
    """Call `reset`, `set_reference`, and then `act` every `dt` seconds.

    Attributes:
        readings: The channels that `act` takes.
        actions: The channels that it gives.
        targets: The channels of a reference.
        units: Of each channel, where the data states one. Angles are in radians.
        finished: Whether the reference has run out, or a vehicle has arrived. The end is held.
    """

    def __init__(
        self, task: Task, controller: Controller, data: EpisodeStore | None = None
    ) -> None:
        self.units = units_of(data, task.abstraction.channels)
        # The import moved a far origin, such as UTM's, since float32 would lose the centimetres.
        self._origin: dict[str, float] = data.source.origin if data else {}
        self.task, self.controller, self.dt = task, controller, task.dt
        self.readings, self.actions = task.abstraction.readings, task.abstraction.action
        self.targets = task.targeted
        self._plant = MeasuredPlant()
        self.reset()

    def reset(self, history: Values | None = None) -> None:
        """Forget the last episode and its reference.

        `history` holds the steps before the first `act`, oldest first: the `readings` of each,
        then the `actions` applied. Rate limits start from its last command, or else from 0.
        """
        names = self.task.abstraction.channels
        rows = None if history is None else self._table(history, names, "history", 2)
        last = torch.zeros(1, len(names)) if rows is None or not len(rows) else rows[-1:]
        self._setting = self.task.controls.setting(Rows.split(last, self.task.abstraction).action)
        self._arena: Arena | None = None
        self._steps_left = 0
        self._reference: Tensor | None = None
        self.finished = False
        if isinstance(self.controller, Planner):
            self.controller.reset(rows)

    def set_reference(self, reference: Values) -> None:
        """From the next `act` on: a value of each of the `targets` or, for a task that tracks, a
        row of them for every step. It may be changed at any time."""
        timed = self.task.reference_is_timed
        table = self._table(reference, self.targets, "reference", 1 + timed)
        if timed and len(table) < 2:
            raise ValueError("The reference needs two rows or more, one for each step.")
        self._reference, self.finished = table[None], False

    @torch.no_grad()
    def act(self, state: Values) -> Any:
        """The command to apply now: a dict if `state` is one, and otherwise an array."""
        self._plant.readings = self._table(state, self.readings, "state", 1)[None]
        if self._arena is not None:
            outcome, _ = self._arena.step(self._action)
            self._steps_left -= 1
            self.finished |= bool(outcome.succeeded) or self._steps_left == 0
        arena = self._with_latest_reference()
        arena.memory["steps"] = torch.tensor([ENDLESS])  # a planner looks no further than that
        self._action: Tensor = self.controller(arena, arena.observe())
        _, self._setting = self.task.shape(arena.memory, arena.readings, self._action)
        command = self.task.controls.command(self._setting)[0].numpy()
        named = isinstance(state, Mapping)
        return dict(zip(self.actions, command.tolist(), strict=True)) if named else command

    @property
    def status(self) -> dict[str, float]:
        """A planner's last step: `plan_ms`, `outside_data` and `plan_failed`."""
        planner = self.controller
        return planner.log[-1] if isinstance(planner, Planner) and planner.log else {}

    def timing(self) -> dict[str, float]:
        """A planner's time per step since `reset`, against the control period."""
        if not (isinstance(self.controller, Planner) and self.controller.log):
            return {}
        return planning_statistics([self.controller.columns()], self.dt)

    def _with_latest_reference(self) -> Arena:
        before = self._arena
        if self._reference is None:
            if before is None:
                raise ValueError("Call set_reference before act.")
            return before
        cases = self.task.cases_for(self._reference, self._plant.readings, self._setting)
        arena = self._arena = Arena(self.task, self._plant, cases, 1)
        self._reference, self.finished = None, False
        self._steps_left = int(arena.memory["steps"]) if self.task.reference_is_timed else -1
        if before is not None:
            arena.memory |= {k: v for k, v in before.memory.items() if k in OUTLASTING_A_REFERENCE}
            arena.command = before.command
        return arena

    def _table(self, values: Values, names: list[str], what: str, dimensions: int) -> Tensor:
        if isinstance(values, Mapping):
            if missing := [name for name in names if name not in values]:
                raise ValueError(f"The {what} lacks {', '.join(missing)}.")
            values = np.stack([np.asarray(values[name]) for name in names], axis=-1)
        table = np.asarray(values, dtype=float)
        if (
            table.ndim != dimensions
            or table.shape[-1] != len(names)
            or not np.isfinite(table).all()
        ):
            rows = "rows of " * (dimensions - 1)
            raise ValueError(
                f"The {what} must be {rows}{len(names)} finite numbers ({', '.join(names)}). "
                f"It has the shape {table.shape}."
            )
        return torch.from_numpy(table - [self._origin.get(name, 0.0) for name in names]).float()


def load_controller(source: str | PathLike, name: str = "ppo") -> LiveController:
    """`ppo`, `mppi` or `classical`, of a run folder or a shipped study, already warmed up.

    MPPI predicts through the study's `plant.command_delay`.
    """
    check_known("controller", [name], CONTROLLERS)
    config = stored_study(source)
    model = load_dynamics(source, fused=config["compile"] and name == "mppi")
    task = build_task(config["task"] | {"plant": config["plant"] | {"sensor_noise": {}}}, model)
    controller: Controller
    if name == "ppo":
        controller = policy_controller(load_policy(source))
    elif name == "mppi":
        recorded = training_episodes(source, model)
        caution = load_caution(source, model, UncertaintySettings(**config["uncertainty"]))
        settings = MPPISettings(**config["mppi"])
        controller = MPPI(model, task, settings, recorded, config["compile"], caution)
    else:
        require(config["classical"]["class_path"], f"{source} has no classical controller.")
        gains = read_json(find_result(source, "classical/gains.json", "nrd transfer"))["gains"]
        controller = load_class(config["classical"]["class_path"])(gains)
    data = find_run(source) / "data"
    live = LiveController(
        task, controller, EpisodeStore.open(data) if EpisodeStore.exists(data) else None
    )
    readings, reference = task.example(1)
    live.set_reference(reference[0])
    for _ in range(3):
        live.act(readings[0])
    live.reset()
    return live
