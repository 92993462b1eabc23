"""Planar soft robots of piecewise constant strain (PCS), in SI units.

Shapes: S segments, N = 3 S coordinates, G points along a segment. A segment's coordinates are its
curvature in 1/m, its axial strain and its shear strain. A point of the plane is x + iy.
"""

import math
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

_nodes, _weights = np.polynomial.legendre.leggauss(5)
SHARES = [*((_nodes + 1) / 2).tolist(), 1.0]
"""Where along a segment its Gauss points lie, and then its end, which has no weight."""
WEIGHTS = [*(_weights / 2).tolist(), 0.0]
SERIES_BELOW, SERIES_TERMS = 0.5, 6


def arc_moments(curvature: Tensor, arc: Tensor) -> list[Tensor]:
    """The integrals of t^m exp(i curvature t) for t from 0 to `arc`, for m = 0, 1 and 2."""
    angle = curvature * arc
    square, small = angle.square(), angle.abs() < SERIES_BELOW
    # Stumpff's functions c3 and c4. Near 0 their closed forms cancel, so a series takes over.
    safe = torch.where(small, 1.0, angle)
    closed = (
        (safe - safe.sin()) / safe**3,
        (safe.cos() - 1 + safe.square() / 2) / safe.square() ** 2,
    )
    c3, c4 = (torch.where(small, _series(square, 3 + k), closed[k]) for k in range(2))
    c1, c2 = 1 - square * c3, 0.5 - square * c4
    parts = (c1, c2), (c1 - c2, c2 - c3), (c1 - 2 * (c2 - c3), c2 - 2 * (c3 - c4))
    scales = arc, arc.square(), arc**3
    return [torch.complex(s * a, s * angle * b) for s, (a, b) in zip(scales, parts, strict=True)]


def _series(square: Tensor, order: int) -> Tensor:
    total: Any = 0.0
    for k in reversed(range(SERIES_TERMS)):
        total = total * square + (-1) ** k / math.factorial(2 * k + order)
    return total


def _before(values: Tensor) -> Tensor:
    """From (..., S, G), the sum (..., S, 1) of the values at the earlier segments' ends."""
    ends = values[..., -1:]
    return ends.cumsum(-2) - ends


def _by_segment(q: Tensor) -> tuple[Tensor, ...]:
    """Curvature, axial and shear parts, each (..., S, 1)."""
    return q.unflatten(-1, (-1, 1, 3)).unbind(-1)


class Shape(NamedTuple):
    """Points along the robot. Each part is (..., S, G) or broadcasts to it."""

    moments: list[Tensor]
    direction: Tensor  # of the cross-section's normal at the segment's start
    tangent: Tensor  # d(position)/d(arc) there
    position: Tensor


class PlanarPCS:
    """M(q) q'' + c(q, q') + g(q) + K q + D q' = tau, differentiable in every argument.

    Any argument may have leading dimensions, which broadcast against those of the state.

    Args:
        length, radius, density, young_modulus, shear_modulus: (..., S), of solid round segments.
        damping: (..., N).
        base_angle: Of the backbone at the origin, from the x axis.
        gravity: (..., 2). By default it points along the robot, which therefore hangs.
    """

    def __init__(
        self,
        length: Any,
        radius: Any,
        density: Any,
        young_modulus: Any,
        shear_modulus: Any,
        damping: Any,
        base_angle: Any = math.pi / 2,
        gravity: Any = (0.0, 9.81),
    ) -> None:
        self.length = (
            length if torch.is_tensor(length) else torch.tensor(length, dtype=torch.double)
        )
        radius, density, young, shear, self.damping, self.base_angle, gravity = map(
            self._like,
            (radius, density, young_modulus, shear_modulus, damping, base_angle, gravity),
        )
        self.segments = self.length.shape[-1] if self.length.ndim else 0
        sizes = [x.shape[-1:] for x in (radius, density, young, shear, self.damping, gravity)]
        if sizes != [*[(self.segments,)] * 4, (3 * self.segments,), (2,)]:
            raise ValueError(
                "Give each parameter per segment, three dampings each, and 2D gravity."
            )
        area, inertia = math.pi * radius**2, math.pi / 4 * radius**4
        rigidities = torch.broadcast_tensors(young * inertia, young * area, shear * area)
        self.stiffness = (self.length[..., None] * torch.stack(rigidities, -1)).flatten(-2)
        self.gravity = torch.complex(*gravity.unbind(-1))[..., None, None]
        self.arc = self.length[..., None] * self._like(SHARES)
        slices = (density * self.length)[..., None] * self._like(WEIGHTS)
        self.masses = slices * area[..., None]  # (..., S, G)
        # Indexed by a point's segment, the point, and the segment whose coordinate changes.
        self._own = torch.eye(self.segments).to(self.length)[:, None]
        self._earlier = torch.ones_like(self._own[:, 0]).tril(-1)[:, None]
        turning = self._own * self.arc[..., None] + self._earlier * self.length[..., None, None, :]
        turning = (turning[..., None] * self._like([1, 0, 0])).flatten(-4, -3).flatten(-2)
        self.rotary_inertia = turning.mT @ (
            (slices * inertia[..., None]).flatten(-2)[..., None] * turning
        )

    def forward_dynamics(self, q: Any, qd: Any, tau: Any) -> Tensor:
        """q'' (..., N). It is not finite where the robot has collapsed to no length."""
        mass, force = self.equations(q, qd)
        return torch.linalg.solve_ex(mass, (self._like(tau) - force)[..., None]).result[..., 0]

    def equations(self, q: Any, qd: Any) -> tuple[Tensor, Tensor]:
        """M (..., N, N), and the sum (..., N) of all forces on the left."""
        q, qd = self._like(q), self._like(qd)
        shape = self._shape(q, self.arc)
        mass, force = self._project(shape, self._drift(shape, qd) - self.gravity)
        return mass, force + self.stiffness * q + self.damping * qd

    def mass_matrix(self, q: Any) -> Tensor:
        return self._project(self._shape(q, self.arc), self.gravity)[0]

    def coriolis_force(self, q: Any, qd: Any) -> Tensor:
        shape = self._shape(q, self.arc)
        return self._project(shape, self._drift(shape, self._like(qd)))[1]

    def gravity_force(self, q: Any) -> Tensor:
        return self._project(self._shape(q, self.arc), -self.gravity)[1]

    def energy(self, q: Any, qd: Any) -> Tensor:
        """Kinetic, elastic and gravitational, in J."""
        q, qd = self._like(q), self._like(qd)
        momentum = (self.mass_matrix(q) @ qd[..., None])[..., 0]
        height = -(self._shape(q, self.arc).position * self.gravity.conj()).real
        return (qd * momentum + self.stiffness * q**2).sum(-1) / 2 + (self.masses * height).sum(
            (-2, -1)
        )

    def backbone(self, q: Any, points: int = 20) -> Tensor:
        """(..., S, points, 3): the cross-section's angle, x and y, evenly along each segment."""
        arc = self.length[..., None] * self._like(np.linspace(0, 1, points))
        bend, position = _by_segment(self._like(q))[0] * arc, self._shape(q, arc).position
        angle = self.base_angle[..., None, None] + _before(bend) + bend
        return torch.stack([angle, position.real, position.imag], dim=-1)

    def tip_pose(self, q: Any) -> Tensor:
        return self.backbone(q, 2)[..., -1, -1, :]

    def _like(self, values: Any) -> Tensor:
        return torch.as_tensor(values, dtype=self.length.dtype, device=self.length.device)

    def _shape(self, q: Any, arc: Tensor) -> Shape:
        curvature, stretch, shear = _by_segment(self._like(q))
        moments = arc_moments(curvature, arc)
        angle = self.base_angle[..., None, None] + _before(curvature * arc[..., -1:])
        direction = torch.complex(angle.cos(), angle.sin())
        tangent = direction * torch.complex(1 + stretch, shear)
        offset = tangent * moments[0]
        return Shape(moments, direction, tangent, _before(offset) + offset)

    def _drift(self, shape: Shape, qd: Tensor) -> Tensor:
        """The points' acceleration at q'' = 0."""
        (f0, f1, f2), (bending, stretching, shearing) = shape.moments, _by_segment(qd)
        spin = _before(bending * self.length[..., None])
        straining = 2j * shape.direction * torch.complex(stretching, shearing)
        swept = spin * f0 + bending * f1
        own = straining * swept - shape.tangent * (
            spin * swept + bending * (spin * f1 + bending * f2)
        )
        return _before(own) + own

    def _project(self, shape: Shape, acceleration: Tensor) -> tuple[Tensor, Tensor]:
        """M, and the generalised force that gives the points this acceleration."""
        along = shape.direction * shape.moments[0]
        jacobian = torch.stack([1j * shape.tangent * shape.moments[1], along, 1j * along], dim=-1)
        if (
            self.segments > 1
        ):  # an earlier segment carries a point along, and swings it round its end
            lever = shape.position[..., None] - shape.position[..., None, None, :, -1]
            swing = (1j * lever * self.length[..., None, None, :])[..., None] * self._like(
                [1, 0, 0]
            )
            carried = jacobian[..., None, None, :, -1, :] + swing
            own = jacobian[..., None, :]
            jacobian = torch.where(
                self._own[..., None] > 0, own, self._earlier[..., None] * carried
            )
            jacobian = jacobian.flatten(-2)
        acceleration, along = torch.broadcast_tensors(acceleration, along)
        columns = torch.cat([jacobian.expand(*along.shape, -1), acceleration[..., None]], dim=-1)
        rows = torch.cat([columns.real, columns.imag], dim=-2).flatten(-3, -2)
        weighted = torch.cat([self.masses] * 2, dim=-1).flatten(-2)[..., None] * rows[..., :-1]
        products = weighted.mT @ rows
        return products[..., :-1] + self.rotary_inertia, products[..., -1]
