"""A cell's last step: simulates each start, and stores its scores and its design."""

import math
from itertools import product
from pathlib import Path

from ..core.console import progress
from ..core.files import plain, write_json
from .bodies import Layout
from .evaluation import evaluate
from .loop import ClosedLoop
from .methods import Weights, designed
from .reference import SHOWN_SAMPLES, read_reference
from .results import Entry, start_file
from .settings import VARIANTS, ScoredCell
from .tasks import Task
from .trials import Trials


def score(
    cell: ScoredCell, task: Task, reference: Path, weights: Weights, folder: Path, fused: bool
) -> None:
    """Simulate each start of each variant that the folder lacks, and write its score and design."""
    oscillators, _ = read_reference(reference)
    layout, inputs = Layout.of(cell.size, cell.body.segments), task.inputs.shape[-1]
    designs, periods = designed(cell, task, reference, weights)
    starts = list(product(VARIANTS, range(cell.starts)))
    missing = [start for start in starts if not (folder / start_file(*start)).exists()]
    with progress("Simulating the robots", len(starts), len(starts) - len(missing)) as advance:
        for variant, start in missing:
            if variant == "as-is":
                loop = ClosedLoop.as_is(layout, inputs, cell.seed_for(variant, start))
                dt = oscillators.dt
            else:
                index = start + cell.starts * (variant == "full")
                loop, dt = designs.start(index), periods[index]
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
    each = math.ceil(cell.evaluation.bodies / cell.starts)
    seeds = [cell.seed_for("built", start + cell.starts * body) for body in range(each)]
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
