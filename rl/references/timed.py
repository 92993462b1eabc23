"""What timed paths share, in the plane and in space."""

import torch
from torch import Tensor

from ..task.interface import Reference
from ..task.state import Cases, filled


class PathTable(Reference):
    """All paths stand in one table, `paths`. An episode's `cursor` runs along it to its `end`."""

    is_timed = is_position = True

    def table(self, positions: Tensor) -> Tensor:
        """The rows of the table for positions (..., T, axes), and as many more as are previewed."""
        raise NotImplementedError

    def along(
        self, table: Tensor, cursor: Tensor, steps: Tensor, start: Tensor, controls: Tensor
    ) -> Cases:
        """Cases that follow `table` from the rows `cursor` (N,), for `steps` (N,)."""
        memory = {"cursor": cursor, "end": cursor + steps, "steps": steps, "controls": controls}
        return Cases(start, memory, {"paths": table})

    def cases(self, values: Tensor, start: Tensor, controls: Tensor) -> Cases:
        tables = self.table(values)
        cursor = torch.arange(start.shape[0]) * tables.shape[1]
        steps = filled(start, values.shape[1] - 1)
        return self.along(tables.flatten(0, 1), cursor, steps, start, controls)
