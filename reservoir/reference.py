"""A cell's first step: the best of some random oscillator networks, and the plain baselines."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from ..core.console import progress
from ..core.errors import require
from ..core.files import plain, read_json, write_json
from .oscillators import Oscillators
from .results import REFERENCE
from .settings import Cell
from .simulation import RUNAWAY
from .tasks import Task

SHOWN_SAMPLES = 400


def choose_reference(cell: Cell, task: Task, folder: Path) -> None:
    """Draw oscillator networks, and keep the best on validation data with its test scores."""
    drawn, scores, inputs = [], [], task.inputs.shape[-1]
    with progress("Drawing networks", cell.draws) as advance:
        for draw in range(cell.draws):
            seed = cell.seed_for("reference", draw)
            drawn.append(Oscillators.draw(cell.reference, cell.size, inputs, seed))
            features = drawn[-1].positions(task.inputs, task.first)
            scores.append(
                task.validation_score(features) if features.abs().max() < RUNAWAY else np.nan
            )
            advance()
    require(
        np.isfinite(scores).any(),
        f"Every reference for {cell.task} diverges. Lower its dt, under `reference`.",
    )
    best = drawn[(np.nanargmax if task.classifies else np.nanargmin)(scores)]
    scored = {
        "reference": task.score(best.positions(task.inputs, task.first)),
        "trivial": task.trivial_score(),
    }
    if not task.classifies:
        scored["input alone"] = task.score(task.inputs[:, task.first :])
    content = {
        "oscillators": {k: np.asarray(v).tolist() for k, v in vars(best).items()},
        "box": best.box(task.training_inputs).tolist(),
        "metric": task.metric,
        "scores": scored,
        "validation_scores": plain(scores),
        "trajectory": plain(best.positions(task.inputs[-1:, :SHOWN_SAMPLES])[0]),
        "notes": list(task.notes),
    }
    write_json(folder / REFERENCE, content)


def read_reference(folder: Path) -> tuple[Oscillators, Tensor]:
    """The reference, and the box that its runs span."""
    content = read_json(folder / REFERENCE)
    dt = content["oscillators"].pop("dt")
    tensors = {k: torch.tensor(v, dtype=torch.double) for k, v in content["oscillators"].items()}
    return Oscillators(**tensors, dt=dt), torch.tensor(content["box"], dtype=torch.double)
