"""The three steps of a cell: draw a digital reservoir, design robots, and score them.

Each fills its own folder, from its settings and from what the earlier steps left.
"""

from collections.abc import Callable, Mapping
from itertools import product
from pathlib import Path
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

from ..core.console import progress
from ..core.errors import require
from ..core.files import plain, read_json, write_json
from ..core.seeds import derive_seed
from .bodies import Layout
from .candidates import KINDS, Candidates
from .designs import Designs
from .evaluation import evaluate
from .fitting import Fit
from .loop import ClosedLoop
from .matching import QUICK_SAMPLES, Matching, acceleration_rmse, additive_floor, draw_samples
from .oscillators import Oscillators
from .results import MATCHING, REFERENCE, Entry, start_file
from .settings import VARIANTS, Cell, MatchedCell, ScoredCell
from .simulation import RUNAWAY
from .tasks import Task
from .trials import Trials
from .tuning import Tuning

SHOWN_SAMPLES = 400

Trainable = TypeVar("Trainable", Designs, Candidates)
Weights = Mapping[str, Tensor]
"""The state dict of a `Fit`."""


def choose_reference(cell: Cell, task: Task, folder: Path) -> None:
    """Draw oscillator networks, and keep the best on validation data with its test scores."""
    drawn, scores, inputs = [], [], task.inputs.shape[-1]
    with progress("Drawing networks", cell.draws) as advance:
        for draw in range(cell.draws):
            seed = _seed(cell, "reference", draw)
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


def tune(
    cell: MatchedCell, task: Task, folder: Path, fit: Callable[[Fit], Weights], fused: bool
) -> None:
    """Tune all starts for the task. `fit` trains, and stores the weights."""
    assert cell.tuning and cell.build
    candidates = _candidates(cell, task)
    module = Tuning(candidates, task, cell.tuning, cell.build, _seed(cell, "batches"), fused)
    figures = _tuned_figures(cell, task, _loaded(_candidates(cell, task), fit(module)), fused)
    write_json(folder / MATCHING, plain(figures | {"history": module.history}))


def match(cell: MatchedCell, reference: Path, folder: Path, fit: Callable[[Fit], Weights]) -> None:
    """Fit all starts to the reference in that folder."""
    assert cell.matching
    oscillators, box = _read_reference(reference)
    designs = _untrained(cell, box)
    samples = draw_samples(oscillators, box, cell.matching.samples, _seed(cell, "samples"))
    module = Matching(designs, samples, cell.matching, _seed(cell, "batches"))
    loop = _loaded(_untrained(cell, box), fit(module)).closed_loop()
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
    if cell.tuning:
        candidates = _loaded(_candidates(cell, task), weights)
        designed, periods = candidates.closed_loop(), candidates.networks().dt.tolist()
    else:
        designed = _loaded(_untrained(cell, box), weights).closed_loop()
        periods = [oscillators.dt] * 2 * cell.starts
    starts = list(product(VARIANTS, range(cell.starts)))
    missing = [start for start in starts if not (folder / start_file(*start)).exists()]
    with progress("Simulating the robots", len(starts), len(starts) - len(missing)) as advance:
        for variant, start in missing:
            if variant == "as-is":
                loop = ClosedLoop.as_is(layout, inputs, _seed(cell, variant, start))
                dt = oscillators.dt
            else:
                index = start + cell.starts * (variant == "full")
                loop, dt = designed.start(index), periods[index]
            result = _scored(cell, task, loop, dt, fused)
            if variant == "full":
                result |= plain(_trials(cell, task, loop, start, result, fused))
            write_json(folder / start_file(variant, start), result)
            advance(f"{variant}-{start}: {result['score']:.3g}")


def _scored(cell: ScoredCell, task: Task, loop: ClosedLoop, dt: float, fused: bool) -> Entry:
    result = evaluate(loop, task, dt, cell.evaluation, fused)
    design = {"sample_period": dt, "lag": task.lag} | loop.to_dict()
    design |= {"input_scaling": task.input_scaling, "readout": result.pop("readout", None)}
    if (q := result.pop("states", None)) is not None:
        result["trajectory"] = loop.features(q[:SHOWN_SAMPLES])
    return plain(result) | {"design": design}


def _trials(
    cell: ScoredCell, task: Task, loop: ClosedLoop, start: int, exact: Entry, fused: bool
) -> Entry:
    """A full start on its share of the built bodies, and with a part taken away."""
    if not (cell.as_built and cell.evaluation.bodies):
        return {}
    seeds = [_seed(cell, "built", k) for k in range(start, cell.evaluation.bodies, cell.starts)]
    if exact["diverged"]:
        lost = {"score": exact["score"], "diverged": True}
        return {"as-built": {"bodies": [lost] * len(seeds)}}
    # The last halving of the step changed nothing, so twice that step will do.
    trials = Trials(loop, task, exact["design"]["sample_period"], 2 * exact["step_s"], fused)
    return {
        "as-built": trials.built(cell.as_built, seeds),
        "feedback-off": trials.without_feedback(exact["design"]["readout"]),
        "no-body": trials.without_body(),
    }


@torch.no_grad()
def _tuned_figures(cell: MatchedCell, task: Task, candidates: Candidates, fused: bool) -> dict:
    """The networks' own scores, and how closely the robots accelerate like them."""
    networks, loops, length = candidates.networks(), candidates.closed_loop(), task.inputs.shape[1]
    scores, errors = [], []
    for index in range(len(networks.dt)):
        states = networks.one(index).states(task.inputs, range(task.first, length), fused)
        features = states[0, ..., : cell.size].double()
        features = features if features.abs().max() < RUNAWAY else torch.zeros_like(features)
        scores.append(task.score(features))
        score = task.validation_score(features)
        errors.append(100 - score if task.classifies else score)
    u, robots = task.inputs[-1], slice(2 * cell.starts)
    y, yd = networks.states(u[None], range(length), fused)[:, 0].double().chunk(2, dim=-1)
    mismatch = loops.mapped_acceleration(y, yd, u) - networks.acceleration(y, yd, u)
    by_kind = dict(zip(KINDS, np.reshape(scores, (len(KINDS), -1)), strict=True))
    return {
        "scores": {"reference": by_kind["full"], "filter-bank": by_kind["filter-bank"]},
        "validation_error": errors[robots],
        "rmse": mismatch[robots].square().sum(-1).mean(-1).sqrt(),
        "trajectories": y[cell.starts : robots.stop, :SHOWN_SAMPLES],
    }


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


def _candidates(cell: MatchedCell, task: Task) -> Candidates:
    torch.manual_seed(_seed(cell, "designs"))
    return Candidates(cell, task.training_inputs)


def _loaded(module: Trainable, weights: Weights) -> Trainable:
    module.load_state_dict({key.partition(".")[2]: value for key, value in weights.items()})
    return module.requires_grad_(False)
