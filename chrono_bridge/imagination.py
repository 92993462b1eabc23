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
        data, roles = self.recorded, self.model.abstraction
        rows = round(seconds / self.model.dt) + 1
        commands = torch.zeros(count, rows, len(roles.action))
        for index in range(count):
            family, drawn = self.manoeuvres.family(index), derive_seed(seed, index)
            found = self.manoeuvres.commands(family, drawn, rows, data.rate, self.actions)
            commands[index] = torch.tensor(np.stack([found[name] for name in roles.action], 1))
        return driven(self.model, data, data.first_rows[torch.arange(count) % len(data)], commands)


def redriven(model: Dynamics, new: Episodes, old: Episodes, seconds: float, count: int) -> Episodes:
    """What a changed robot would do under the commands of the `old` episodes.

    Half begin where those commands did, and half where one of the `new` episodes does.
    """
    steps = min(round(seconds / model.dt), int(old.lengths.max()) - 1)
    rows = old.starts(0, steps).spread(count)
    commands = Rows.split(old.windows(rows, 0, steps), model.abstraction).action
    starts = len(new.table) + rows
    starts[::2] = new.first_rows[torch.arange(len(starts[::2])) % len(new)]
    return driven(model, Episodes.join([new, old]), starts, commands)


def driven(model: Dynamics, data: Episodes, starts: Tensor, commands: Tensor) -> Episodes:
    """The plausible ones of the rollouts under `commands` (B, T, A), from rows of the data."""
    roles, rows = model.abstraction, commands.shape[1]
    readings = data.table[starts, None, : len(roles.readings)].expand(-1, rows, -1)
    windows = torch.cat([readings, commands], dim=-1)
    predicted = model.predict(windows, 1, data.ground(starts))
    windows[:, 1:, : predicted.shape[-1]] = predicted
    known = data.with_mirror_images().table[:, model.others]
    is_kept = plausible(windows[..., model.others], known) & windows.isfinite().all((1, 2))
    condition, table = data.entries[0].condition, windows[is_kept].flatten(0, 1)
    entries = [Episode(str(i), "train", condition, rows=rows) for i in range(is_kept.sum())]
    if maps := data.maps and data.maps.select(data.episode_of(starts[is_kept])):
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
