"""A cell's second step: designs all its starts, by tuning or by the paper's matching."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

from ..core.files import plain, write_json
from .bodies import Layout
from .candidates import KINDS, Candidates
from .designs import Designs
from .fitting import Fit
from .loop import ClosedLoop
from .matching import QUICK_SAMPLES, Matching, acceleration_rmse, additive_floor, draw_samples
from .reference import SHOWN_SAMPLES, read_reference
from .results import MATCHING
from .settings import MatchedCell
from .simulation import RUNAWAY
from .tasks import Task
from .tuning import Tuning

COMPARED_SAMPLES = 2500

Trainable = TypeVar("Trainable", Designs, Candidates)
Weights = Mapping[str, Tensor]
"""The state dict of a `Fit`."""


def tune(
    cell: MatchedCell, task: Task, folder: Path, fit: Callable[[Fit], Weights], fused: bool
) -> None:
    """Tune all starts for the task. `fit` trains, and stores the weights."""
    assert cell.tuning and cell.build
    candidates = _candidates(cell, task)
    module = Tuning(candidates, task, cell.tuning, cell.build, cell.seed_for("batches"), fused)
    figures = _tuned_figures(cell, task, _loaded(_candidates(cell, task), fit(module)), fused)
    write_json(folder / MATCHING, plain(figures | {"history": module.history}))


def match(cell: MatchedCell, reference: Path, folder: Path, fit: Callable[[Fit], Weights]) -> None:
    """Fit all starts to the reference in that folder."""
    assert cell.matching
    oscillators, box = read_reference(reference)
    designs = _untrained(cell, box)
    samples = draw_samples(oscillators, box, cell.matching.samples, cell.seed_for("samples"))
    module = Matching(designs, samples, cell.matching, cell.seed_for("batches"))
    loop = _loaded(_untrained(cell, box), fit(module)).closed_loop()
    figures = {
        "validation_rmse": acceleration_rmse(loop, samples[1][:QUICK_SAMPLES]),
        "rmse": acceleration_rmse(loop, samples[2]),
        "floor": additive_floor(oscillators, samples[2]),
        "history": module.history,
    }
    write_json(folder / MATCHING, plain(figures))


def designed(
    cell: MatchedCell, task: Task, reference: Path, weights: Weights
) -> tuple[ClosedLoop, list[float]]:
    """The partial starts and then the full ones, with each one's seconds per input sample."""
    if cell.tuning:
        candidates = _loaded(_candidates(cell, task), weights)
        return candidates.closed_loop(), candidates.networks().dt.tolist()
    oscillators, box = read_reference(reference)
    return _loaded(_untrained(cell, box), weights).closed_loop(), [oscillators.dt] * 2 * cell.starts


@torch.no_grad()
def _tuned_figures(cell: MatchedCell, task: Task, candidates: Candidates, fused: bool) -> dict:
    """The networks' own scores, NaN if they diverge, and the robots' mismatch with them."""
    networks, loops, length = candidates.networks(), candidates.closed_loop(), task.inputs.shape[1]
    scores, errors = [], []
    for index in range(len(networks.dt)):
        states = networks.one(index).states(task.inputs, range(task.first, length), fused)
        features = states[0, ..., : cell.size].double()
        is_finite = bool(features.abs().max() < RUNAWAY)
        scores.append(task.score(features) if is_finite else np.nan)
        score = task.validation_score(features) if is_finite else np.nan
        errors.append(100 - score if task.classifies else score)
    u, robots = task.inputs[-1, :COMPARED_SAMPLES], slice(2 * cell.starts)
    y, yd = networks.states(u[None], range(len(u)), fused)[:, 0].double().chunk(2, dim=-1)
    mismatch = loops.mapped_acceleration(y, yd, u) - networks.acceleration(y, yd, u)
    by_kind = dict(zip(KINDS, np.reshape(scores, (len(KINDS), -1)), strict=True))
    return {
        "scores": {"reference": by_kind["full"], "filter-bank": by_kind["filter-bank"]},
        "validation_error": errors[robots],
        "rmse": mismatch[robots].square().sum(-1).mean(-1).sqrt(),
        "trajectories": y[cell.starts : robots.stop, :SHOWN_SAMPLES],
    }


def _untrained(cell: MatchedCell, box: Tensor) -> Designs:
    """The partial starts, then the full ones."""
    body, free = cell.body, [False] * cell.starts + [True] * cell.starts
    torch.manual_seed(cell.seed_for("designs"))
    layout = Layout.of(cell.size, body.segments)
    return Designs(layout, box, free, body.bounds, body.amplitude, body.rest_strain)


def _candidates(cell: MatchedCell, task: Task) -> Candidates:
    torch.manual_seed(cell.seed_for("designs"))
    return Candidates(cell, task.training_inputs)


def _loaded(module: Trainable, weights: Weights) -> Trainable:
    module.load_state_dict({key.partition(".")[2]: value for key, value in weights.items()})
    return module.requires_grad_(False)
