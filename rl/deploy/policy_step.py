"""A policy's whole step as one function of tensors, from which each of its exports is derived."""

from collections.abc import Callable
from functools import cached_property

import torch
from torch import Tensor, nn

from ...models.rowwise.routines import Trace, routine, trace
from ..task.interface import EXAMPLE_STEPS
from ..task.state import Memory
from .step import FAULTS, ControlStep, Followed

MEMORY, TAKEN_OVER = "memory/", "taken_over/"  # before the names of a trace's tensors


class PolicyStep(nn.Module):
    """A `ControlStep` around a network from observations to actions."""

    def __init__(self, step: ControlStep, network: Callable[[Tensor], Tensor]) -> None:
        super().__init__()
        self.step, self.network = step, network

    def forward(
        self, memory: Memory, readings: Tensor, followed: Followed
    ) -> tuple[Tensor, Tensor, Memory]:
        """The command (B, A), the bits (B,) of the `FAULTS`, and the next memory."""
        step = self.step
        state, faults = step.sense(memory, readings, followed)
        action = self.network(step.interface.observe(state))
        command, memory = step.actuate(state, action, faults)
        bits = torch.stack([faults[name] * (1 << bit) for bit, name in enumerate(FAULTS)], dim=-1)
        return command, bits.sum(-1), memory

    @cached_property
    def traced(self) -> Trace:
        """`forward` and `take_over`. The reference (rows, targets) is the trace's shared table."""
        step, count = self.step, torch.zeros(1, dtype=torch.long)
        reference = torch.zeros(EXAMPLE_STEPS, len(step.reference.names), dtype=torch.double)

        def target_at(index: Tensor) -> Tensor:
            return reference[index.clamp(min=0)] if step.aimed else index.double()[:, None][:, :0]

        def table_rows(places: Tensor) -> Tensor:
            return step.reference.table_rows(target_at, *places.unbind(-1))

        def both(given: dict[str, Tensor]) -> dict[str, Tensor]:
            memory, rows = {key: given[MEMORY + key] for key in step.like}, given["rows"]

            def rows_at(index: Tensor) -> Tensor:
                counts = rows.view(-1, *[1] * (index.ndim - 1)).expand_as(index)
                return routine(table_rows, torch.stack([index, counts], dim=-1))

            followed = Followed(target_at, rows_at, rows, given["now"])
            command, status, after = self(memory, given["readings"], followed)
            taken = step.take_over(memory, given["command"])
            results = {MEMORY + key: value for key, value in after.items()}
            results |= {TAKEN_OVER + key: value for key, value in taken.items()}
            return results | {"command": command, "status": status}

        like = {"readings": step.origin[None], "command": step.controls.floor[None].double()}
        like |= {"rows": count, "now": count} | {MEMORY + k: v for k, v in step.like.items()}
        return trace(both, like, [reference])

    @cached_property
    def sources(self) -> set[tuple[str, int]]:
        """The elements of the trace's inputs on which any later command or status depends."""
        outputs, found = self.traced.outputs, set[tuple[str, int]]()
        results = [*outputs["command"], *outputs["status"]]
        while (more := self.traced.sources(results)) != found:
            results += [outputs[name][i] for name, i in more - found if name.startswith(MEMORY)]
            found = more
        return found

    @property
    def used(self) -> list[str]:
        """The readings among its `sources`."""
        names = self.step.interface.abstraction.readings
        return [name for index, name in enumerate(names) if ("readings", index) in self.sources]
