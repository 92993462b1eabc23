"""Targets for any channels: timed, or held."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor

from ...core.errors import check_known, require
from ...models.dynamics import Dynamics
from ...models.kinematics import wrap
from ..task.interface import Reference
from ..task.state import ENDLESS, Cases, Memory, State, filled
from ..task.terms import squash


class TimedChannels(Reference):
    """All targets stand in one table, and an episode's `cursor` runs along it to its `end`.

    Args:
        tolerances: For each channel to control, the unit of its error.
        preview: The steps ahead at which a policy sees the targets.
    """

    is_timed = True
    tolerance: Tensor
    wraps: Tensor
    preview: Tensor

    def __init__(
        self, model: Dynamics, tolerances: Mapping[str, float], preview: Sequence[int] = ()
    ) -> None:
        roles, where = model.abstraction, "task.init_args.tolerances"
        predicted = [*roles.state, *roles.recovered_channels]
        require(tolerances, f"{where} is empty. Name a channel to control.")
        check_known("channel", tolerances, predicted, where)
        names = sorted(tolerances, key=predicted.index)
        super().__init__({name: name for name in names}, roles.channels)
        self.controlled = roles.indices(names)
        for name, values in {
            "tolerance": [tolerances[name] for name in names],
            "wraps": [name in roles.angles for name in names],
            "preview": [0, *preview],
        }.items():
            self.register_buffer(name, torch.tensor(values), persistent=False)

    def along(
        self, table: Tensor, cursor: Tensor, steps: Tensor, start: Tensor, controls: Tensor
    ) -> Cases:
        """Cases that follow `table` (rows, targets) from the rows `cursor` (N,), for `steps`."""
        memory = {"cursor": cursor, "end": cursor + steps, "steps": steps, "controls": controls}
        return Cases(start, memory, {"targets": table})

    def cases(self, values: Tensor, start: Tensor, controls: Tensor) -> Cases:
        cursor = torch.arange(start.shape[0]) * values.shape[1]
        steps = filled(start, values.shape[1] - 1)
        return self.along(values.flatten(0, 1), cursor, steps, start, controls)

    def advance(self, state: State) -> Memory:
        return {"cursor": (state.memory["cursor"] + 1).minimum(state.memory["end"])}

    def target(self, state: State) -> Tensor:
        return state.tables["targets"][state.memory["cursor"]]

    def difference(self, wanted: Tensor, actual: Tensor) -> Tensor:
        """In tolerances, for (..., targets). An angle's is the short way round."""
        return torch.where(self.wraps, wrap(wanted - actual), wanted - actual) / self.tolerance

    def error(self, state: State) -> Tensor:
        """A term: the mean over the channels, so that no policy settles for the easy ones."""
        actual = state.readings[:, self.controlled]
        return self.difference(self.target(state), actual).abs().mean(-1)

    def coming_errors(self, state: State) -> Tensor:
        """An observation: the errors against the present and the previewed targets."""
        memory, actual = state.memory, state.readings[:, None, self.controlled]
        rows = (memory["cursor"][:, None] + self.preview).minimum(memory["end"][:, None])
        return squash(self.difference(state.tables["targets"][rows], actual))


class HeldChannels(TimedChannels):
    """One row of targets for each episode."""

    is_timed = False

    def cases(self, values: Tensor, start: Tensor, controls: Tensor) -> Cases:
        cursor = torch.arange(start.shape[0])
        cases = self.along(values, cursor, filled(start, 0), start, controls)
        cases.memory["steps"] = filled(start, ENDLESS)
        return cases
