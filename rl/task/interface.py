"""The part of a task that goes on the robot: its reference, observation, limits and shield.

One control step is `advance`, `observe` and `actuate`, in training, in a replay, in a user's loop
and in an export alike.
"""

from collections.abc import Callable, Mapping, Sequence

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves

from ...datamodules.maps import Maps
from ...models.dynamics import Dynamics
from .controls import Controls
from .state import ENDLESS, Cases, Memory, Observation, State, filled
from .terms import History, context_terms, modules_of

OBSERVATION_LIMIT = 10.0
EXAMPLE_STEPS = 41

Lookup = Callable[[Tensor], Tensor]
"""From the numbers (B, ...) of some rows to those rows (B, ..., columns)."""


class Reference(nn.Module):
    """What a robot is asked to follow or reach. This base class asks for nothing.

    It may keep a user's targets in one table, whose first columns they are. A case's `cursor` then
    runs along that table to its `end`. A timed reference must do so.

    Attributes:
        targets: For each name of a user's reference, the reading that it is the target of.
        columns: The name of each target in a replay.
        names: The columns of a user's reference: the targets, and then any that only inform.
        is_timed: Whether it has a row of targets for each step.
        is_position: Whether the targets are a place in the plane or in space.
    """

    is_timed = False
    is_position = False

    def __init__(self, targets: Mapping[str, str] | None = None, taken: Sequence[str] = ()) -> None:
        super().__init__()
        self.targets = dict(targets or {})
        self.names = list(self.targets)
        self.columns = [_unused(f"target_{name}", taken) for name in self.targets]

    def cases(self, values: Tensor, start: Tensor, controls: Tensor) -> Cases:
        """Cases for a user's targets, (B, targets) or if timed (B, steps, targets).

        They begin at the readings `start` (B, R), with `controls` (B, C) as the last values.
        """
        return Cases(start, {"steps": filled(start, ENDLESS), "controls": controls}, {})

    def table_rows(self, target_at: Lookup, index: Tensor, rows: Tensor) -> Tensor:
        """The rows `index` of the table for targets of so many `rows`, from a few of those alone.

        An export reads the table this way, so that its step costs the same for any length.
        """
        return target_at(index)

    def placed(self, case: Cases, readings: Tensor) -> Cases:
        """One case, for a robot that turns out to begin at `readings` (1, R)."""
        return case

    def on_maps(self, cases: Cases, maps: Maps | None) -> Cases:
        """Cases that share no rows of a table, each on the maps in its place."""
        return cases.on(maps, torch.arange(len(cases)))

    def begin(self, state: State) -> Memory:
        """What it adds to a case's memory, given the first readings."""
        return {}

    def advance(self, state: State) -> Memory:
        """What it changes in the memory, given the readings after a step."""
        return {}

    def skipped(self, state: State, rows: Tensor) -> Memory:
        """What changes in the memory of a timed one if so many `rows` (B,) pass with no step."""
        return {}

    def target(self, state: State) -> Tensor:
        """The present targets (B, targets)."""
        return state.readings[:, :0]

    def lost(self, state: State) -> Tensor:
        """A failure (B,): the robot is too far from its target for a controller to go on."""
        return torch.zeros_like(state.memory["steps"], dtype=torch.bool)

    def is_overdue(self, state: State) -> Tensor:
        """Whether an episode that ended now would have failed for being late, as (B,)."""
        return torch.zeros_like(state.memory["steps"], dtype=torch.bool)


class Shield(nn.Module):
    """Overrules unsafe controls. A case's memory then holds `shielded` (B,), for where it did."""

    def forward(self, state: State, wanted: Tensor) -> tuple[Tensor, Tensor]:
        """The controls (B, C) to apply in place of `wanted`, and the rows that it overruled."""
        raise NotImplementedError


class Interface(nn.Module):
    """All that stands between a robot's readings and its commands, but for the controller.

    Args:
        observations: The terms that a policy sees, in order, each scaled to about 1. The
            abstraction's context is added to them.
        history: What it remembers of the last steps.
    """

    def __init__(
        self,
        model: Dynamics,
        controls: Controls,
        reference: Reference,
        observations: Mapping[str, Observation],
        history: History | None = None,
        shield: Shield | None = None,
    ) -> None:
        super().__init__()
        self.abstraction, self.dt = model.abstraction, model.dt
        self.controls, self.reference, self.history = controls, reference, history
        self.shield, self.observations = shield, dict(observations)
        self.tell(context_terms(model))

    def tell(self, context: Mapping[str, Observation]) -> None:
        """Let a policy see these terms last, in the place of the whole context."""
        self.observations = {k: v for k, v in self.observations.items() if k != "context"}
        self.observations.update(context)
        self.parts = modules_of(list(self.observations.values()))

    def begin(self, cases: Cases, readings: Tensor) -> State:
        """The first state of some cases, given the plant's first readings."""
        command = self.controls.to_command(cases.memory["controls"])
        state = State(readings, cases.memory, cases.tables, command)
        memory = cases.memory | self.reference.begin(state)
        if self.history is not None:
            memory = memory | self.history.begin(state._replace(memory=memory))
        return State(readings, memory, cases.tables, command)

    def observe(self, state: State) -> Tensor:
        """What a policy sees, as (B, size). It is always finite and bounded."""
        parts = tree_leaves([term(state) for term in self.observations.values()])
        seen = torch.cat([part.flatten(1) for part in parts], dim=-1)
        return seen.nan_to_num(0.0).clamp(-OBSERVATION_LIMIT, OBSERVATION_LIMIT)

    def actuate(self, state: State, action: Tensor) -> Memory:
        """What an action (B, C) changes in the memory: the `controls`, within limits and shield."""
        controls = self.controls.limited(action, state.memory["controls"])
        if self.shield is None:
            return {"controls": controls}
        controls, shielded = self.shield(state, controls)
        return {"controls": controls, "shielded": shielded}

    def advance(self, state: State) -> State:
        """Count a step. `state` has the readings after it, and the memory after `actuate`."""
        memory = state.memory | self.reference.advance(state) | {"steps": state.memory["steps"] - 1}
        if self.history is not None:
            memory = memory | self.history.advance(state._replace(memory=memory))
        return State(state.readings, memory, state.tables, state.command)

    def channels(self, state: State) -> dict[str, Tensor]:
        """Each reading, each action as it last acted, and each target, by name and as (B,)."""
        names = [*self.abstraction.channels, *self.reference.columns]
        parts = state.readings, state.command, self.reference.target(state)
        return dict(zip(names, (c for part in parts for c in part.unbind(-1)), strict=True))

    def action_for(self, state: State, wanted: Mapping[str, Tensor | float]) -> Tensor:
        """The action (B, C) that moves each control towards a value (B,) in physical units."""
        zeros = torch.zeros_like(state.readings[:, 0])
        values = torch.stack([zeros + wanted[name] for name in self.controls.names], dim=-1)
        return self.controls.action_for(values, state.memory["controls"])

    def example(self, batch: int) -> tuple[Tensor, Tensor]:
        """Readings and a reference, of the shapes that `Reference.cases` takes."""
        size = len(self.reference.names)
        shape = (batch, EXAMPLE_STEPS, size) if self.reference.is_timed else (batch, size)
        return torch.zeros(batch, len(self.abstraction.readings)), torch.ones(shape)


def _unused(name: str, taken: Sequence[str]) -> str:
    """A log's command may well be called `target_speed`."""
    return _unused(f"{name}_", taken) if name in taken else name
