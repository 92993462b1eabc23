"""The physical parameters of a reservoir's robots: R alike in layout, of S segments each.

A body is a table (..., R, S, 8) in SI units, with the columns of `PARAMETERS`.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import torch
from torch import Tensor

from .oscillators import uniform
from .pcs import PlanarPCS

MATERIAL = ("length", "radius", "density", "young_modulus", "shear_modulus")
PARAMETERS = (*MATERIAL, "bending_damping", "axial_damping", "shear_damping")
YOUNG, SHEAR = map(PARAMETERS.index, ("young_modulus", "shear_modulus"))
NOMINAL = (0.1, 0.02, 1070.0, 2000.0, 1000.0, 5e-6, 5e-3, 5e-3)
AS_IS = (
    *((0.07, 0.3), (0.007, 0.05), (900, 1200), (1800, 2200), (800, 1200)),
    *((5e-7, 5e-5), (5e-4, 5e-2), (5e-4, 5e-2)),
)
"""The ranges from which the paper draws an untuned robot."""
BOUND_MARGIN = 0.01
NUDGE = 1e-6  # of a coordinate, for a finite difference

Bounds = Mapping[str, tuple[float, float]]
"""The lowest and highest value of each of a segment's `PARAMETERS`."""


@dataclass(frozen=True)
class Layout:
    robots: int
    segments: int

    @classmethod
    def of(cls, size: int, segments: int | None = None) -> "Layout":
        """By default the paper's: two segments to a robot where the size allows it."""
        segments = segments or 2 - size // 3 % 2
        return cls(size // (3 * segments), segments)

    @property
    def size(self) -> int:
        return 3 * self.robots * self.segments

    def filled(self, segment: Tensor) -> Tensor:
        return segment.expand(self.robots, self.segments, -1)


def nominal_body(layout: Layout) -> Tensor:
    return layout.filled(torch.tensor(NOMINAL, dtype=torch.double))


def as_is_body(layout: Layout, generator: torch.Generator) -> Tensor:
    return layout.filled(torch.cat([uniform(limits, generator, 1) for limits in AS_IS]))


def log_limits(bounds: Bounds) -> Tensor:
    """(2, 8)."""
    return torch.tensor([bounds[name] for name in PARAMETERS], dtype=torch.double).T.log()


def unbounded(body: Tensor, limits: Tensor) -> Tensor:
    """The free numbers that `bounded` turns into this body, or into the nearest one."""
    return ((body.log() - limits[0]) / (limits[1] - limits[0])).nan_to_num(0.5).logit(BOUND_MARGIN)


def bounded(free: Tensor, limits: Tensor) -> Tensor:
    return limits[0].lerp(limits[1], free.sigmoid()).exp()


def castable(free: Tensor, limits: Tensor, largest_strain: float) -> Tensor:
    """Like `bounded`, but stiff enough to bear its own weight, and of a real material.

    Its Poisson's ratio lies between 0 and 0.5. The bounds on its moduli come first.
    """
    body, (low, high) = bounded(free, limits), limits.exp()
    overload = hanging(body, math.inf)[..., 1::3] / max(largest_strain, 1e-3)
    young = body[..., YOUNG] * (1 + overload**4) ** 0.25  # a smooth maximum
    columns = list(body.unbind(-1))
    columns[YOUNG] = young.clamp(max=high[YOUNG])
    columns[SHEAR] = columns[YOUNG] / (2 + free[..., SHEAR].sigmoid())
    return torch.stack(columns, dim=-1).clamp(low, high)


def as_built(
    body: Tensor, tolerances: Mapping[str, float], generator: torch.Generator | None
) -> Tensor:
    """Each parameter of each segment is off by its own share, drawn evenly within its tolerance."""
    shares = body.new_tensor([tolerances[name] for name in PARAMETERS])
    return body * (1 + shares * uniform((-1, 1), generator, *body.shape).to(body))


def robots_of(body: Tensor) -> PlanarPCS:
    """They hang side by side, and do not touch."""
    length, radius, density, young, shear = body[..., : len(MATERIAL)].unbind(-1)
    return PlanarPCS(length, radius, density, young, shear, body[..., len(MATERIAL) :].flatten(-2))


def coordinates_per_strain(body: Tensor) -> Tensor:
    """(..., n): the curvature that bends a segment by 1 rad, then 1 for either strain."""
    ones = torch.ones_like(body[..., 0])
    return torch.stack([1 / body[..., 0], ones, ones], dim=-1).flatten(-3)


def hanging(body: Tensor, largest_strain: float) -> Tensor:
    """q (..., R, 3 S) of straight robots under their own weight, as far as they may stretch."""
    robots = robots_of(body)
    weight = -robots.gravity_force(torch.zeros_like(robots.stiffness))
    axial = body.new_tensor([0, 1, 0] * robots.segments)
    return axial * (weight / robots.stiffness).clamp(max=largest_strain)


def linearised(body: Tensor, rest: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """M and the stiffness with gravity's share (..., R, 3 S, 3 S), and the force that holds q."""
    count = rest.shape[-1]
    q = rest[..., None, :] + NUDGE * torch.eye(count + 1, count).to(rest)
    mass, force = robots_of(body.unsqueeze(-3)).equations(q, torch.zeros_like(q))
    return mass[..., -1, :, :], (force[..., :-1, :] - force[..., -1:, :]) / NUDGE, force[..., -1, :]
