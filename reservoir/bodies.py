"""The physical parameters of a reservoir's robots: R alike in layout, of S segments each.

A body is a table (..., R, S, 8) in SI units, with the columns of `PARAMETERS`.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from .oscillators import uniform
from .pcs import PlanarPCS

MATERIAL = ("length", "radius", "density", "young_modulus", "shear_modulus")
PARAMETERS = (*MATERIAL, "bending_damping", "axial_damping", "shear_damping")
NOMINAL = (0.1, 0.02, 1070.0, 2000.0, 1000.0, 5e-6, 5e-3, 5e-3)
AS_IS = (
    *((0.07, 0.3), (0.007, 0.05), (900, 1200), (1800, 2200), (800, 1200)),
    *((5e-7, 5e-5), (5e-4, 5e-2), (5e-4, 5e-2)),
)
"""The ranges from which the paper draws an untuned robot."""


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


def robots_of(body: Tensor) -> PlanarPCS:
    """They hang side by side, and do not touch."""
    length, radius, density, young, shear = body[..., : len(MATERIAL)].unbind(-1)
    return PlanarPCS(length, radius, density, young, shear, body[..., len(MATERIAL) :].flatten(-2))


def coordinates_per_strain(body: Tensor) -> Tensor:
    """(..., n): the curvature that bends a segment by 1 rad, then 1 for either strain."""
    ones = torch.ones_like(body[..., 0])
    return torch.stack([1 / body[..., 0], ones, ones], dim=-1).flatten(-3)
