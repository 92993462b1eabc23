"""Simulates a closed loop on input series, with the robots' full dynamics.

The integrator is the second-order Rosenbrock method ROS2. It is implicit in the robots' stiffness
and damping, so it stays stable at long steps. Under a feedback that cancels those, nothing is
implicit, which leaves Heun's method. Shapes: B series, T samples, U inputs.
"""

import ctypes
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from ..core.native import build
from .loop import ClosedLoop, Layers
from .pcs import SHARES, WEIGHTS

KERNEL = Path(__file__).with_suffix(".cpp")
GAMMA = 1 - 0.5**0.5
RUNAWAY = 1e6  # a state that far from 0 has diverged


@dataclass(frozen=True)
class Sampling:
    """Controllers that read noisy sensors at each tick, and hold their output until the next."""

    ticks: int  # per input sample
    noise: Tensor  # (rows, 2 n): the errors in q and q', a row for each tick, round and round


@torch.no_grad()
def simulate(
    loop: ClosedLoop,
    inputs: Tensor,
    dt: float,
    substeps: int,
    first: int = 0,
    fused: bool = True,
    sampling: Sampling | None = None,
) -> Tensor:
    """q and q' (B, T - first, 2 n) at the samples from `first` on; NaN once a series diverges.

    The robots begin at rest. The inputs (B, T, U) are `dt` s apart, and linear in between.
    `substeps` divide a sample, or with `sampling` a tick.
    """
    if fused and (kernel := _kernel(loop, inputs.shape[-1])):
        return _simulate_fused(kernel, loop, inputs, dt, substeps, first, sampling)
    q = loop.rest.expand(len(inputs), -1)
    qd, states = torch.zeros_like(q), []
    for time in range(inputs.shape[1]):
        if time and sampling:
            q, qd = _sampled(loop, inputs, time, dt, substeps, q, qd, sampling)
        elif time:
            q, qd = _continuous(loop, inputs, time, dt, substeps, q, qd)
        q = q.where(q.norm(dim=-1, keepdim=True) < RUNAWAY, torch.nan)
        if time >= first:
            states.append(torch.cat([q, qd], dim=-1))
    return torch.stack(states, dim=1)


def _continuous(
    loop: ClosedLoop, inputs: Tensor, time: int, dt: float, substeps: int, q: Tensor, qd: Tensor
) -> tuple[Tensor, Tensor]:
    def actuation(part: int, end: int, q: Tensor, qd: Tensor) -> Tensor:
        u = inputs[:, time - 1].lerp(inputs[:, time], (part + end) / substeps)
        return loop.actuation(q, qd, u)

    for part in range(substeps):
        q, qd = _step(loop, dt / substeps, q, qd, partial(actuation, part))
    return q, qd


def _sampled(
    loop: ClosedLoop,
    inputs: Tensor,
    time: int,
    dt: float,
    substeps: int,
    q: Tensor,
    qd: Tensor,
    sampling: Sampling,
) -> tuple[Tensor, Tensor]:
    ticks, noise = sampling.ticks, sampling.noise
    rows = (torch.arange(len(inputs)) * inputs.shape[1] + time) * ticks
    for tick in range(ticks):
        readings = torch.cat([q, qd], dim=-1) + noise[(rows + tick) % len(noise)]
        u = inputs[:, time - 1].lerp(inputs[:, time], (tick + 0.5) / ticks)
        read_q, read_qd = readings.chunk(2, dim=-1)
        held = loop.actuation(read_q, read_qd, u)
        for _ in range(substeps):
            q, qd = _step(loop, dt / (ticks * substeps), q, qd, lambda *_, tau=held: tau)
    return q, qd


def _step(
    loop: ClosedLoop, h: float, q: Tensor, qd: Tensor, actuation: Callable[..., Tensor]
) -> tuple[Tensor, Tensor]:
    """`actuation(end, q, qd)` is that at the step's end 0 or 1."""

    def implicit(rate: Tensor, acceleration: Tensor) -> tuple[Tensor, Tensor]:
        if loop.cancels_body:
            return rate, acceleration
        stiffness, damping = GAMMA * h * loop.robots.stiffness, GAMMA * h * loop.robots.damping
        mass = loop.robots.mass_matrix(loop.by_robot(q))
        force = (mass @ loop.by_robot(acceleration)[..., None])[..., 0] - stiffness * loop.by_robot(
            rate
        )
        heavier = mass + torch.diag_embed(damping + GAMMA * h * stiffness)
        acceleration = torch.linalg.solve_ex(heavier, force[..., None]).result.flatten(-3)
        return rate + GAMMA * h * acceleration, acceleration

    v1, a1 = implicit(qd, loop.response(q, qd, actuation(0, q, qd)))
    ahead = q + h * v1, qd + h * a1
    v2, a2 = implicit(ahead[1] - 2 * v1, loop.response(*ahead, actuation(1, *ahead)) - 2 * a1)
    return q + h * (1.5 * v1 + 0.5 * v2), qd + h * (1.5 * a1 + 0.5 * a2)


def _kernel(loop: ClosedLoop, inputs: int) -> Any:
    robots, segments, _ = loop.body.shape
    sizes = {"ROBOTS": robots, "SEGMENTS": segments, "INPUTS": inputs}
    shape = {"HIDDEN": len(loop.feedforward[0][1]), "DEPTH": len(loop.feedforward) - 1}
    alike = {len(bias) for _, bias in loop.feedforward[:-1] + loop.feedback[:-1]} == {
        shape["HIDDEN"]
    }
    if not alike or len(loop.feedback) not in (0, len(loop.feedforward)) or not loop.body.is_cpu:
        return None
    kind = {"FEEDBACK": int(bool(loop.feedback)), "IMPLICIT": int(not loop.cancels_body)}
    return build(KERNEL, sizes | shape | kind)


def _simulate_fused(
    kernel: Any,
    loop: ClosedLoop,
    inputs: Tensor,
    dt: float,
    substeps: int,
    first: int,
    sampling: Sampling | None,
) -> Tensor:
    """Its MLPs are in single precision, so the large constants that surround them are split off."""
    robots, size, feedback = loop.robots, len(loop.rest), list(loop.feedback)
    constant = loop.feedforward[-1][1] + (feedback[-1][1] if feedback else 0)
    if feedback:
        feedback[0] = feedback[0][0], feedback[0][1] + loop.rest @ feedback[0][0][:size]
    sampling = sampling or Sampling(0, loop.rest[:0])
    world = [*SHARES, *WEIGHTS, robots.base_angle, robots.gravity.real, robots.gravity.imag]
    parts = (
        robots.length,
        robots.masses.sum(-1),
        robots.stiffness,
        robots.damping,
        robots.rotary_inertia,
    )
    tensors = (
        loop.rest.new_tensor([*map(float, world), GAMMA, RUNAWAY]),
        torch.cat(
            [*(part[0].flatten(1) for part in parts), *map(loop.by_robot, (loop.rest, constant))], 1
        ),
        _packed(loop.feedforward),
        _packed(feedback or loop.feedforward),
        inputs.double().contiguous(),
        sampling.noise.contiguous(),
        states := loop.rest.new_full((len(inputs), inputs.shape[1] - first, 2 * size), torch.nan),
    )
    counts = torch.get_num_threads(), *inputs.shape[:2], first, substeps, sampling.ticks
    kernel.simulate(
        *counts,
        len(sampling.noise),
        ctypes.c_double(dt),
        *(ctypes.c_void_p(t.data_ptr()) for t in tensors),
    )
    return states


def _packed(layers: Layers) -> Tensor:
    matrices = [matrix for weight, bias in layers for matrix in (weight, bias[None])]
    padded = (F.pad(m, (0, -m.shape[1] % 16, 0, -len(m) % 8)) for m in matrices)
    return torch.cat([matrix.flatten() for matrix in padded]).float()
