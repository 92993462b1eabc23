"""Scores a closed loop on a task, at a step that is short enough not to matter."""

import math
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from .bodies import PARAMETERS, coordinates_per_strain
from .loop import ClosedLoop, mlp
from .readouts import as_affine
from .settings import EvaluationSettings
from .simulation import Sampling, simulate
from .tasks import Task

SHORTEST_STEP = 1e-4  # s; the paper's. A loop that runs away even then has diverged.
FORCED = 32  # a step that runaways have cut to so small a part of the first is not halved again
RETRIED_TOGETHER = 32  # few, so that a loop that no step helps is soon found out
SHOWN_SERIES = 32
MODULUS_ERRORS = [10 ** (-power / 2) for power in range(2, 11)]
AS_DESIGNED = 0.2  # the RMS change of the motion, as a share of its own
STRAINS = ("bending", "axial", "shear")


def evaluate(
    loop: ClosedLoop, task: Task, dt: float, settings: EvaluationSettings, fused: bool = True
) -> dict[str, Any]:
    """Halve the step until the test score stands still. A diverged loop gets the trivial score."""
    fewest = math.ceil(dt / settings.longest_step - 1e-9)
    substeps = torch.full([len(task.inputs)], fewest)
    scores: list[float] = []
    while True:
        states = simulate_stably(loop, task.inputs, dt, substeps, task.first, fused)
        if states is None:
            return {"score": task.trivial_score(), "diverged": True}
        features = loop.features(states[..., : len(loop.rest)])
        scores.append(task.score(features))
        change = abs(scores[-1] - scores[-2]) / (scores[-1] or 1) if len(scores) > 1 else math.inf
        is_forced = len(scores) == 1 and substeps.min() >= FORCED * fewest
        if change <= settings.tolerance or len(scores) > settings.halvings or is_forced:
            break
        substeps *= 2
    inputs = task.inputs[-SHOWN_SERIES:]
    states = simulate_stably(loop, inputs, dt, substeps[-SHOWN_SERIES:], 0, fused)
    assert states is not None
    return {
        "score": scores[-1],
        "diverged": False,
        "step_s": dt / int(substeps.min()),
        "change_on_halving": change,
        "needs": needs(loop, states.flatten(0, 1), inputs.flatten(0, 1))
        | {"modulus_tolerance": modulus_tolerance(loop, inputs[-1:], dt, int(substeps[-1]), fused)},
        "readout": as_affine(task.readout(features, task.test[0])),
        "states": states[-1, :, : len(loop.rest)],
    }


def simulate_stably(
    loop: ClosedLoop,
    inputs: Tensor,
    dt: float,
    substeps: Tensor,
    first: int,
    fused: bool,
    sampling: Sampling | None = None,
) -> Tensor | None:
    """Doubles a series' entry in `substeps` (B,) while it runs away. None if no step helps."""
    states = inputs.new_empty(len(inputs), inputs.shape[1] - first, 2 * len(loop.rest))
    waiting = [(substeps == count).nonzero()[:, 0] for count in substeps.unique()]
    while waiting:
        count = int(substeps[(rows := waiting.pop())[0]])
        states[rows] = simulate(loop, inputs[rows], dt, count, first, fused, sampling)
        if len(lost := rows[states[rows, -1].isnan().any(-1)]):
            if dt / count / (sampling.ticks if sampling else 1) < 2 * SHORTEST_STEP:
                return None
            substeps[lost] *= 2
            waiting += lost.split(RETRIED_TOGETHER)
    return states


def needs(loop: ClosedLoop, states: Tensor, inputs: Tensor) -> dict[str, Any]:
    """What a motion (B, 2 n) asks of the robots. Bending is a segment's angle, in rad."""
    q, qd = states.chunk(2, dim=-1)
    tau, lengths = loop.actuation(q, qd, inputs), loop.body[..., 0].flatten()
    strain = (q / coordinates_per_strain(loop.body)).unflatten(-1, (-1, 3))
    # A generalised force over its segment's length is a moment in N m, or a force in N.
    load = tau.unflatten(-1, (-1, 3)) / lengths[:, None]

    def by_kind(values: Tensor) -> dict[str, float]:
        return dict(zip(STRAINS, values.amax(0).tolist(), strict=True))

    return {
        "peak_strain": by_kind(strain.abs().amax(0)),
        "strain_swing": by_kind(strain.amax(0) - strain.amin(0)),
        "peak_actuation": by_kind(load.abs().amax(0)),
        "rms_power_w": float((tau * qd).sum(-1).square().mean().sqrt()),
        "feedback_share": float(feedback_shares(loop, states).max()),
    }


def feedback_shares(loop: ClosedLoop, states: Tensor) -> Tensor:
    """(n,): the feedback's RMS force over the elastic and damping forces', both about rest."""
    if not loop.feedback:
        return torch.zeros_like(loop.rest)
    q, qd = states.chunk(2, dim=-1)
    own = loop.robots.stiffness.flatten() * (q - loop.rest) + loop.robots.damping.flatten() * qd
    feedback = mlp(loop.feedback, states) - loop.feedback_at_rest
    return (feedback.norm(dim=0) / own.norm(dim=0)).nan_to_num(0.0)


def modulus_tolerance(
    loop: ClosedLoop, inputs: Tensor, dt: float, substeps: int, fused: bool
) -> float:
    """The largest error of the moduli, either way, under which the motion stays as designed.

    The constant actuation is trimmed first, as a builder would, so that the robots keep their rest.
    """

    def motion(error: float) -> Tensor:
        factors = [1 + error * ("modulus" in name) for name in PARAMETERS]
        trimmed = loop.trimmed(error * loop.robots.stiffness.flatten() * loop.rest)
        built = replace(trimmed, body=loop.body * loop.body.new_tensor(factors))
        states = simulate(built, inputs, dt, substeps, 0, fused)
        return loop.features(states[0, :, : len(loop.rest)])

    designed = motion(0.0)
    allowed = AS_DESIGNED * (designed - designed.mean(0)).norm()
    for error in MODULUS_ERRORS:
        if all((motion(sign * error) - designed).norm() <= allowed for sign in (-1, 1)):
            return error
    return 0.0
