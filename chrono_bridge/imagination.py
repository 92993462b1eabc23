"""New manoeuvres, driven in the model.

They cost no simulator time, and give references of more variety than a small dataset holds.
"""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from ..core.seeds import derive_seed
from ..datamodules.episodes import Episodes, Rows
from ..datamodules.store import Episode
from ..models.dynamics import Dynamics
from .manoeuvres import Manoeuvres

RANGE_MARGIN = 0.25
LEAST_MARGIN = 0.01


@dataclass(frozen=True)
class Imagination:
    """A model, with the training episodes of one condition and the scene's `actions`."""

    model: Dynamics
    recorded: Episodes
    manoeuvres: Manoeuvres
    actions: dict[str, tuple[str, float, float]]

    def episodes(self, seconds: float, count: int, seed: int) -> Episodes:
        """Those of `count` manoeuvres that stay plausible, each from a recorded episode's start."""
        model, data, roles = self.model, self.recorded, self.model.abstraction
        rows = round(seconds / model.dt) + 1
        episode = torch.arange(count) % len(data)
        windows = data.table[data.first_rows[episode]][:, None].repeat(1, rows, 1)
        for index, actions in enumerate(Rows.split(windows, roles).action):
            family, drawn = self.manoeuvres.family(index), derive_seed(seed, index)
            commands = self.manoeuvres.commands(family, drawn, rows, data.rate, self.actions)
            actions[:] = torch.tensor(np.stack([commands[name] for name in roles.action], 1))
        predicted = model.predict(windows, 1, data.ground(data.first_rows[episode]))
        windows[:, 1:, : predicted.shape[-1]] = predicted
        known = data.with_mirror_images().table[:, model.others]
        is_kept = plausible(windows[..., model.others], known) & windows.isfinite().all((1, 2))
        condition = data.entries[0].condition
        entries = [Episode(str(i), "train", condition, rows=rows) for i in range(is_kept.sum())]
        table, maps = (
            windows[is_kept].flatten(0, 1),
            data.maps and data.maps.select(episode[is_kept]),
        )
        if maps:
            table = maps.looked_up(roles, torch.arange(len(table)) // rows, table)
        return replace(data, entries=entries, table=table, maps=maps)


def plausible(rollouts: Tensor, known: Tensor) -> Tensor:
    """Which rollouts (B, T, channels) keep near the range of the known rows (N, channels).

    An end of the range near zero is likely a wall: a vehicle that the brakes have always stopped
    may go faster than it did, but not backwards.
    """
    ends = torch.stack(known.aminmax(dim=0))
    span = ends[1] - ends[0]
    margins = RANGE_MARGIN * ends.abs().minimum(span) + LEAST_MARGIN * span
    within = (rollouts >= ends[0] - margins[0]) & (rollouts <= ends[1] + margins[1])
    return (within | (span == 0)).all((1, 2))
