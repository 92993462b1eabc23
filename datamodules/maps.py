"""The maps of many episodes as tensors, and the context that a pose looks up in them."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from ..core.errors import require
from .abstraction import Abstraction
from .grids import Grids


class Maps(NamedTuple):
    """Each episode has one grid for each of the abstraction's `layers`."""

    map_values: Tensor  # (N,), grid after grid
    map_cells: Tensor  # (episodes, layers, 3): a grid's first value, and its size in x and in y
    map_frames: Tensor  # (episodes, layers, 2, 2): its corner, and its signed spacing in x and y

    @classmethod
    def of(cls, grids: Grids, layers: Sequence[str], owner: object) -> "Maps":
        """Those of one episode. `owner` is named if one is missing."""
        for name in layers:
            require(
                name in grids,
                f"abstraction.looked_up needs the map '{name}', and {owner} has "
                f"{', '.join(grids) or 'none'}. Record it in a scene whose maps() gives that one.",
            )
        chosen = [grids[name] for name in layers]
        values = [torch.tensor(grid.values) for grid in chosen]
        sizes = torch.tensor([each.shape for each in values])
        first = sizes.prod(1).cumsum(0) - sizes.prod(1)
        frames = torch.tensor([[grid.corner, [grid.spacing] * 2] for grid in chosen])
        cells = torch.cat([first[:, None], sizes], dim=1)
        return cls(torch.cat([each.flatten() for each in values]), cells[None], frames[None])

    @classmethod
    def join(cls, parts: Sequence["Maps"]) -> "Maps":
        cells, first = [], 0
        for part in parts:
            cells.append(part.map_cells + torch.tensor([first, 0, 0]))
            first += len(part.map_values)
        values, _, frames = zip(*parts, strict=True)
        return cls(torch.cat(values), torch.cat(cells), torch.cat(frames))

    @classmethod
    def among(cls, tables: Mapping[str, Tensor]) -> "Maps":
        """From tables that include those of `_asdict`."""
        return cls(*(tables[name] for name in cls._fields))

    def select(self, episodes: Tensor, signs: Tensor | float = 1.0) -> "Maps":
        """Those of some episodes, mirrored where the `signs` (..., 2) of x and y are -1."""
        return Maps(self.map_values, self.map_cells[episodes], self.map_frames[episodes] * signs)

    def at(self, episode: Tensor, layer: int, points: Tensor) -> Tensor:
        """The values (B, P) at points (B, P, 2), each row in the map of its `episode` (B,).

        They are bilinear within the grid, and those of its edge beyond it.
        """
        cells, frames = self.map_cells[episode][:, None, layer], self.map_frames[episode][:, layer]
        last, step = cells[..., 1:] - 1, cells[..., 2]
        place = (points - frames[:, :1]) / frames[:, 1:]
        place = place.nan_to_num(0.0).clamp(min=0).minimum(last.float())
        corner = place.detach().floor().long().minimum(last - 1)
        (u, v), first = (place - corner).unbind(-1), cells[..., 0] + corner[..., 0] * step
        near, far = (
            (1 - v) * self.map_values[index] + v * self.map_values[index + 1]
            for index in (first + corner[..., 1], first + corner[..., 1] + step)
        )
        return (1 - u) * near + u * far

    def looked_up(
        self, roles: Abstraction, episode: Tensor, rows: Tensor, held: Collection[str] = ()
    ) -> Tensor:
        """Readings or rows (B, ...), with what their pose looks up, but for the `held` channels."""
        columns = list(rows.unbind(-1))
        x, y, yaw = (columns[index] for index in roles.indices(roles.recovered_channels))
        cos, sin = yaw.cos(), yaw.sin()
        for name, rule in roles.looked_up.items():
            if name not in held:
                points = [
                    torch.stack([x + cos * ahead - sin * left, y + sin * ahead + cos * left], -1)
                    for ahead, left in filter(None, [rule.at, rule.less])
                ]
                found = self.at(episode, roles.layers.index(rule.map), torch.stack(points, dim=1))
                value = found[:, 0] - found[:, 1] if rule.less else found[:, 0]
                columns[roles.readings.index(name)] = value
        return torch.stack(columns, dim=-1)
