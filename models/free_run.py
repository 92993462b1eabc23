"""Whole episodes, predicted from their first rows and their actions alone."""

from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..core.statistics import estimate
from ..datamodules.episodes import Episodes
from .dynamics import Dynamics
from .kinematics import wrap
from .rollout import Predictor

MOST_ROWS = 1 << 20  # at once


@torch.no_grad()
def free_runs(
    model: Dynamics, episodes: Episodes, known: int, predict: Predictor | None = None
) -> dict[int, Tensor]:
    """By each episode's index, its state and recovered channels after the `known` first rows.

    Episodes with no more rows than that are left out.
    """
    (long_enough,) = (episodes.lengths > known).nonzero(as_tuple=True)
    found = {}
    for chunk in filter(len, long_enough.split(1 + MOST_ROWS // int(episodes.lengths.max()))):
        first, lengths = episodes.first_rows[chunk], episodes.lengths[chunk]
        rows = first[:, None] + torch.arange(int(lengths.max())).minimum(lengths[:, None] - 1)
        own = partial(model.predict, ground=episodes.ground(first))
        predicted = (predict or own)(episodes.table[rows].to(model.device), known).cpu()
        for index, run, length in zip(chunk.tolist(), predicted, lengths, strict=True):
            found[index] = run[: length - known]
    return found


def score_free_runs(model: Dynamics, episodes: Episodes, runs: dict[int, Tensor]) -> dict[str, Any]:
    """Each channel's RMSE over all predicted rows, and that of each episode. A pose's errors are
    averaged over each episode, and then over the episodes."""
    roles, tables = model.abstraction, episodes.tables()
    names, first = [*roles.state, *roles.recovered_channels], len(roles.state)
    angles = torch.tensor([name in roles.angles for name in names])
    squares, counts, poses = [], np.array([len(run) for run in runs.values()]), []
    for index, run in runs.items():
        true = tables[index][-len(run) :, : len(names)]
        squares.append(torch.where(angles, wrap(run - true), run - true).double().square().sum(0))
        poses.append(model.recovery.pose_errors(run[:, first:], true[:, first:]))
    sums, every = torch.stack(squares).numpy(), np.arange(len(runs))

    def rmse(drawn: np.ndarray) -> np.ndarray:
        return np.sqrt(sums[drawn].sum(0) / counts[drawn].sum())

    figures: dict[str, Any] = {
        "episodes": len(runs),
        "too_short": len(episodes) - len(runs),
        "rmse": dict(zip(names, rmse(every), strict=True)),
        "ci95": {},
        "each": {
            episodes.entries[index].id: dict(zip(names, rmse(every[[row]]), strict=True))
            for row, index in enumerate(runs)
        },
    }
    if ends := estimate(rmse, every).ci95:
        figures["ci95"]["rmse"] = dict(zip(names, ends, strict=True))
    for name in poses[0]:
        mean = estimate("mean", [float(errors[name].mean()) for errors in poses])
        figures[name], figures["ci95"][name] = mean.value, mean.ci95
    return figures
