"""The designs that dynamics matching fits, in units in which Adam's steps suit every parameter.

The units are constant affine maps, folded into the first and last layers. What `closed_loop` gives
is two plain MLPs, on physical quantities. Shapes: Z starts, n coordinates, U inputs.
"""

import math
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .bodies import (
    NOMINAL,
    Bounds,
    Layout,
    bounded,
    coordinates_per_strain,
    log_limits,
    nominal_body,
    robots_of,
    unbounded,
)
from .loop import LINEAR_RANGE, ClosedLoop, Layers, times

HIDDEN = 64
SLOPES = (0.5, 16.0)  # of first-layer units across the box, from nearly linear to a sharp step


class Controller(nn.Module):
    """Z MLPs on inputs within ±1. Their output starts at 0."""

    def __init__(self, starts: int, inputs: int, hidden: int, outputs: int) -> None:
        super().__init__()
        shapes = pairwise([inputs, hidden, hidden, outputs])
        weights = [torch.randn(starts, a, b) / a**0.5 for a, b in shapes]
        biases = [torch.zeros_like(weight[:, 0]) for weight in weights]
        weights[0] *= (
            torch.linspace(math.log(SLOPES[0]), math.log(SLOPES[1]), hidden).exp() / inputs**0.5
        )
        biases[0] = (weights[0] * torch.empty_like(weights[0]).uniform_(-1, 1)).sum(1)
        weights[2].zero_()
        self.weights, self.biases = nn.ParameterList(weights), nn.ParameterList(biases)

    def layers(self, into: Tensor, offset: Tensor, out_of: Tensor) -> Layers:
        """For the input `x into + offset` and the output `output out_of`."""
        (w0, b0), middle, (w2, b2) = zip(self.weights, self.biases, strict=True)
        return [(into @ w0, times(offset, w0) + b0), middle, (w2 @ out_of, times(b2, out_of))]


def with_linear_units(layers: Layers, gain: Tensor, constant: Tensor) -> Layers:
    """An MLP that gives `x gain + constant` more, by units that stay in tanh's linear range."""
    (w0, b0), (w1, b1), (w2, b2) = layers
    count = gain.shape[-1]
    size = (gain.detach().abs().sum(-2) + constant.detach().abs() + 1e-12) / LINEAR_RANGE
    passing = torch.diag_embed(F.pad(torch.ones_like(size), (w1.shape[-1], 0)))
    return [
        (torch.cat([w0, gain / size[:, None]], -1), torch.cat([b0, constant / size], -1)),
        (F.pad(w1, (0, count, 0, count)) + passing, F.pad(b1, (0, count))),
        (torch.cat([w2, torch.diag_embed(size)], -2), b2),
    ]


class Designs(nn.Module):
    """Every start begins at the nominal body, straight, with a map and controllers of its own.

    Args:
        box: (2, 2 n + U), the lowest and highest y, y' and u.
        free_bodies: For each start, whether its body may change.
        amplitude: The strain that the map first gives to the box's half width.
        rest_strain: The largest strain at y = 0.
    """

    centre: Tensor
    reach: Tensor
    free: Tensor
    log_bounds: Tensor
    first_body: Tensor
    rotation: Tensor

    def __init__(
        self,
        layout: Layout,
        box: Tensor,
        free_bodies: list[bool],
        bounds: Bounds,
        amplitude: float,
        rest_strain: float,
    ) -> None:
        super().__init__()
        starts, size = len(free_bodies), layout.size
        self.size, self.amplitude, self.rest_strain = size, amplitude, rest_strain
        limits = log_limits(bounds)
        first_body = unbounded(nominal_body(layout), limits)
        for name, values in {
            "centre": box.mean(0),
            "reach": ((box[1] - box[0]) / 2).clamp(min=1e-6),
            "free": torch.tensor(free_bodies)[:, None, None, None],
            "log_bounds": limits,
            "first_body": first_body,
            "rotation": torch.linalg.qr(torch.randn(starts, size, size)).Q,
        }.items():
            self.register_buffer(name, values)
        self.body_change = nn.Parameter(torch.zeros(starts, *first_body.shape))
        self.map_factors = nn.Parameter(torch.zeros(starts, size, size))
        self.rest = nn.Parameter(torch.zeros(starts, size))
        self.feedforward = Controller(starts, box.shape[1] - 2 * size, HIDDEN, size)
        self.feedback = Controller(starts, 2 * size, HIDDEN - size, size)
        # The feedback's other units, from the standardised state and a 1 to y''.
        self.linear_feedback = nn.Parameter(torch.zeros(starts, 2 * size + 1, size))
        self.double()

    def standardised(self, samples: Tensor) -> Tensor:
        return (samples - self.centre) / self.reach

    def closed_loop(self) -> ClosedLoop:
        n, body = self.size, bounded(self.first_body + self.body_change, self.log_bounds)
        body = body.where(self.free, body.new_tensor(NOMINAL))
        units = coordinates_per_strain(body)
        rest = self.rest_strain * self.rest.tanh() * units
        # Triangular factors with positive diagonals, so the map stays invertible.
        scales = torch.diag_embed(self.map_factors.diagonal(dim1=1, dim2=2).exp())
        mixing = (scales + self.map_factors.tril(-1)) @ (scales + self.map_factors.triu(1))
        state_map = mixing @ self.rotation * self.amplitude * units[:, None] / self.reach[:n, None]

        # An output of 0 holds the robots at rest, and one of 1 gives them a y'' of 1 there.
        at_rest = rest.unflatten(-1, (body.shape[1], -1))
        mass, holding = robots_of(body).equations(at_rest, torch.zeros_like(at_rest))
        rows = state_map.unflatten(-1, at_rest.shape[1:])
        force = torch.einsum("zyri,zrij->zyrj", rows, mass).flatten(-2)

        inverse, shift = torch.linalg.inv_ex(state_map).inverse, -self.centre / self.reach
        into = torch.cat([F.pad(inverse, (0, n)), F.pad(inverse, (n, 0))], 1) / self.reach[: 2 * n]
        offset = shift[: 2 * n] - times(rest, into[:, :n])
        gain, constant = self.linear_feedback[:, :-1] @ force, self.linear_feedback[:, -1]
        constant = times(offset, gain) + times(constant, force)
        feedback = with_linear_units(
            self.feedback.layers(into, offset, force), into @ gain, constant
        )
        feedback[-1] = feedback[-1][0], feedback[-1][1] + holding.flatten(-2)
        feedforward = self.feedforward.layers(
            self.reach[2 * n :].reciprocal().diag(), shift[2 * n :], force
        )
        return ClosedLoop(body, state_map, rest, feedforward, feedback)
