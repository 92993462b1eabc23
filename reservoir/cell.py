"""The three steps of a cell: choose a reference, match designs to it, and score them.

Each fills its own folder, from its settings and from what the earlier steps left.
"""

from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from ..core.console import progress
from ..core.errors import require
from ..core.files import plain, read_json, write_json
from ..core.seeds import derive_seed
from .bodies import Layout
from .designs import Designs
from .evaluation import evaluate
from .loop import ClosedLoop
from .matching import QUICK_SAMPLES, Matching, acceleration_rmse, additive_floor, draw_samples
from .oscillators import Oscillators
from .results import MATCHING, REFERENCE, start_file
from .settings import VARIANTS, Cell, MatchedCell, ScoredCell
from .tasks import Task

SHOWN_SAMPLES = 400

Weights = Mapping[str, Tensor]
"""The state dict of a `Matching`."""


def choose_reference(cell: Cell, task: Task, folder: Path) -> None:
    """Draw oscillator networks, and keep the best on validation data with its test scores."""
    drawn, scores, inputs = [], [], task.inputs.shape[-1]
    with progress("Choosing the reference", cell.draws) as advance:
        for draw in range(cell.draws):
            seed = _seed(cell, "reference", draw)
            drawn.append(Oscillators.draw(cell.reference, cell.size, inputs, seed))
            features = drawn[-1].positions(task.inputs, task.first)
            scores.append(task.validation_score(features) if features.abs().max() < 1e6 else np.nan)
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


def match(
    cell: MatchedCell, reference: Path, folder: Path, fit: Callable[[Matching], Weights]
) -> None:
    """Fit all starts to the reference in that folder. `fit` trains, and stores the weights."""
    oscillators, box = _read_reference(reference)
    designs = _untrained(cell, box)
    samples = draw_samples(oscillators, box, cell.matching.samples, _seed(cell, "samples"))
    module = Matching(designs, samples, cell.matching, _seed(cell, "batches"))
    loop = _trained(cell, box, fit(module))
    figures = {
        "validation_rmse": acceleration_rmse(loop, samples[1][:QUICK_SAMPLES]),
        "rmse": acceleration_rmse(loop, samples[2]),
        "floor": additive_floor(oscillators, samples[2]),
        "history": module.history,
    }
    write_json(folder / MATCHING, plain(figures))


def score(
    cell: ScoredCell, task: Task, reference: Path, weights: Weights, folder: Path, fused: bool
) -> None:
    """Simulate each start of each variant that the folder lacks, and write its score and design."""
    oscillators, box = _read_reference(reference)
    layout, inputs = Layout.of(cell.size, cell.body.segments), task.inputs.shape[-1]
    matched, starts = _trained(cell, box, weights), range(cell.starts)
    loops = [ClosedLoop.as_is(layout, inputs, _seed(cell, "as-is", start)) for start in starts]
    loops += [matched.start(index) for index in range(2 * cell.starts)]
    files = [folder / start_file(variant, start) for variant in VARIANTS for start in starts]
    missing = [(file, loop) for file, loop in zip(files, loops, strict=True) if not file.exists()]
    with progress("Simulating the robots", len(files), len(files) - len(missing)) as advance:
        for file, loop in missing:
            result = evaluate(loop, task, oscillators.dt, cell.evaluation, fused)
            design = loop.to_dict() | {
                "sample_period": oscillators.dt,
                "input_scaling": task.input_scaling,
                "readout": result.pop("readout", None),
            }
            if (q := result.pop("states", None)) is not None:
                result["trajectory"] = loop.features(q[:SHOWN_SAMPLES])
            write_json(file, plain(result) | {"design": design})
            advance(f"{file.stem}: {result['score']:.3g}")


def _seed(cell: Cell, *purpose: str | int) -> int:
    return derive_seed(cell.seed, cell.task, cell.size, *purpose) % 2**32


def _read_reference(folder: Path) -> tuple[Oscillators, Tensor]:
    """The reference, and the box that its runs span."""
    content = read_json(folder / REFERENCE)
    dt = content["oscillators"].pop("dt")
    tensors = {k: torch.tensor(v, dtype=torch.double) for k, v in content["oscillators"].items()}
    return Oscillators(**tensors, dt=dt), torch.tensor(content["box"], dtype=torch.double)


def _untrained(cell: MatchedCell, box: Tensor) -> Designs:
    """The partial starts, then the full ones."""
    body, free = cell.body, [False] * cell.starts + [True] * cell.starts
    torch.manual_seed(_seed(cell, "designs"))
    layout = Layout.of(cell.size, body.segments)
    return Designs(layout, box, free, body.bounds, body.amplitude, body.rest_strain)


def _trained(cell: MatchedCell, box: Tensor, weights: Weights) -> ClosedLoop:
    designs = _untrained(cell, box)
    designs.load_state_dict({key.removeprefix("designs."): v for key, v in weights.items()})
    return designs.requires_grad_(False).closed_loop()
