"""Simulates a closed loop on input series, with the robots' full dynamics.

The integrator is the second-order Rosenbrock method ROS2. It is implicit in a passive robot's
stiffness and damping, so it stays stable at long steps. Feedback cancels those, so under it
nothing is implicit, which leaves Heun's method. Shapes: B series, T samples, U inputs.
"""

import ctypes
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


@torch.no_grad()
def simulate(
    loop: ClosedLoop, inputs: Tensor, dt: float, substeps: int, first: int = 0, fused: bool = True
) -> Tensor:
    """q and q' (B, T - first, 2 n) at the samples from `first` on; NaN once a series diverges.

    The robots begin at rest. The inputs (B, T, U) are `dt` s apart, and linear in between.
    """
    if fused and (kernel := _kernel(loop, inputs.shape[-1])):
        return _simulate_fused(kernel, loop, inputs, dt, substeps, first)
    q = loop.rest.expand(len(inputs), -1)
    qd, states = torch.zeros_like(q), []
    for time in range(inputs.shape[1]):
        for part in range(substeps if time else 0):
            ends = (
                inputs[:, time - 1].lerp(inputs[:, time], (part + k) / substeps) for k in (0, 1)
            )
            q, qd = _step(loop, dt / substeps, q, qd, *ends)
        q = q.where(q.norm(dim=-1, keepdim=True) < RUNAWAY, torch.nan)
        if time >= first:
            states.append(torch.cat([q, qd], dim=-1))
    return torch.stack(states, dim=1)


def _step(
    loop: ClosedLoop, h: float, q: Tensor, qd: Tensor, *ends: Tensor
) -> tuple[Tensor, Tensor]:
    def implicit(rate: Tensor, acceleration: Tensor) -> tuple[Tensor, Tensor]:
        if loop.feedback:
            return rate, acceleration
        stiffness, damping = GAMMA * h * loop.robots.stiffness, GAMMA * h * loop.robots.damping
        mass = loop.robots.mass_matrix(loop.by_robot(q))
        force = (mass @ loop.by_robot(acceleration)[..., None])[..., 0] - stiffness * loop.by_robot(
            rate
        )
        heavier = mass + torch.diag_embed(damping + GAMMA * h * stiffness)
        acceleration = torch.linalg.solve_ex(heavier, force[..., None]).result.flatten(-3)
        return rate + GAMMA * h * acceleration, acceleration

    v1, a1 = implicit(qd, loop.acceleration(q, qd, ends[0]))
    ahead = q + h * v1, qd + h * a1
    v2, a2 = implicit(ahead[1] - 2 * v1, loop.acceleration(*ahead, ends[1]) - 2 * a1)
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
    return build(KERNEL, sizes | shape | {"FEEDBACK": int(bool(loop.feedback))})


def _simulate_fused(
    kernel: Any, loop: ClosedLoop, inputs: Tensor, dt: float, substeps: int, first: int
) -> Tensor:
    """Its MLPs are in single precision, so the large constants that surround them are split off."""
    robots, size, feedback = loop.robots, len(loop.rest), list(loop.feedback)
    constant = loop.feedforward[-1][1] + (feedback[-1][1] if feedback else 0)
    if feedback:
        feedback[0] = feedback[0][0], feedback[0][1] + loop.rest @ feedback[0][0][:size]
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
        states := loop.rest.new_full((len(inputs), inputs.shape[1] - first, 2 * size), torch.nan),
    )
    counts = torch.get_num_threads(), *inputs.shape[:2], first, substeps
    kernel.simulate(*counts, ctypes.c_double(dt), *(ctypes.c_void_p(t.data_ptr()) for t in tensors))
    return states


def _packed(layers: Layers) -> Tensor:
    matrices = [matrix for weight, bias in layers for matrix in (weight, bias[None])]
    padded = (F.pad(m, (0, -m.shape[1] % 16, 0, -len(m) % 8)) for m in matrices)
    return torch.cat([matrix.flatten() for matrix in padded]).float()
