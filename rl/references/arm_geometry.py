"""Where a turret arm may go: its clearance, and inverse kinematics that respect it.

Joints (..., 4) are the turret, shoulder, elbow and wrist. Lengths are in m, in the base frame.
"""

from dataclasses import dataclass

import torch
from pydantic import ConfigDict, with_config
from torch import Tensor, nn

from ...models.kinematics import ArmTip, wrap
from ...models.rowwise.routines import routine

PROBES_PER_LINK = (6, 6, 2)
WRIST_ANGLES = 11
PATH_POINTS = 4

Corner = tuple[float, float, float]


@with_config(ConfigDict(extra="forbid", allow_inf_nan=False))
@dataclass(frozen=True)
class Obstacles:
    """The links are rows of spheres, the vehicle is a box, and the ground is a plane.

    Args:
        radius: Of the spheres, which must cover a link's cross-section and the gaps between them.
        ground: Its height.
        vehicle: The box's lowest and highest corner.
    """

    radius: float
    ground: float
    vehicle: tuple[Corner, Corner]


class ArmGeometry(nn.Module):
    """An arm among its obstacles."""

    probes: Tensor
    centre: Tensor
    half_size: Tensor

    def __init__(self, arm: ArmTip, obstacles: Obstacles) -> None:
        super().__init__()
        self.arm, self.radius, self.ground = arm, obstacles.radius, obstacles.ground
        low, high = torch.tensor(obstacles.vehicle)
        # Row l says how much of link l lies between the shoulder and each probe.
        along = torch.cat([i + torch.arange(1, n + 1) / n for i, n in enumerate(PROBES_PER_LINK)])
        probes = (along - torch.arange(len(PROBES_PER_LINK))[:, None]).clamp(0, 1)
        self.register_buffer("probes", probes, persistent=False)
        self.register_buffer("centre", (low + high) / 2, persistent=False)
        self.register_buffer("half_size", (high - low) / 2, persistent=False)

    def clearance(self, joints: Tensor) -> Tensor:
        """(...,): the least gap to the ground, the vehicle, or between hand and upper arm."""
        return routine(self._clearance, joints)[..., 0]

    def _clearance(self, joints: Tensor) -> Tensor:
        links = self.arm.links(joints)
        reach, height = (links.mT @ self.probes).unbind(-2)
        height = height + self.arm.shoulder_height
        cos, sin = torch.stack([joints[..., :1].cos(), joints[..., :1].sin()])
        outside = [
            ((value - self.centre[axis]).abs() - self.half_size[axis]).clamp(min=0).square()
            for axis, value in enumerate((reach * cos, -reach * sin, height))
        ]
        to_vehicle = (outside[0] + outside[1] + outside[2]).sqrt()
        nearest = to_vehicle.minimum(height - self.ground).amin(-1)
        upper, tip = links[..., 0, :], links.sum(-2)
        foot = upper * ((tip * upper).sum(-1, keepdim=True) / self.arm.lengths[0] ** 2).clamp(0, 1)
        return nearest.minimum((tip - foot).norm(dim=-1) - self.radius)[..., None] - self.radius

    def solve(self, goal: Tensor, low: Tensor, high: Tensor, margin: float) -> Tensor:
        """Joints (N, 4) between `low` and `high` that put the tip at `goal` (N, 3).

        Of the exact solutions over a grid of wrist angles, it takes the one that is safest to
        move to from the home pose, and then the nearest.
        """
        upper, fore, hand = self.arm.lengths
        # The turret faces the goal or away from it, and the elbow bends either way.
        either, grid = torch.tensor([1.0, -1.0]), torch.linspace(0, 1, WRIST_ANGLES)
        facing, bend, share = torch.cartesian_prod(either, either, grid).T
        wrist = low[3] + share * (high[3] - low[3])
        x, y, z = goal[:, :, None].unbind(1)
        turret = wrap(torch.atan2(-y, x) + torch.pi * (facing < 0))
        reach, rise = facing * (x**2 + y**2).sqrt(), z - self.arm.shoulder_height
        # Forearm and hand as one link, which droops below the forearm's line.
        along, below = fore + hand * wrist.cos(), hand * wrist.sin()
        lower, droop = (along**2 + below**2).sqrt(), torch.atan2(below, along)
        cosine = (reach**2 + rise**2 - upper**2 - lower**2) / (2 * upper * lower)
        fold = bend * cosine.clamp(-1, 1).acos()
        lift = torch.atan2(lower * fold.sin(), upper + lower * fold.cos())
        shoulder, elbow = torch.atan2(rise.expand_as(reach), reach) + lift, fold - droop
        joints = torch.stack([turret, shoulder, elbow, wrist.expand_as(elbow)], -1).clamp(low, high)

        miss = (self.arm.tip(joints) - goal[:, None]).norm(dim=-1)
        shares = [1 - point / PATH_POINTS for point in range(PATH_POINTS)]
        tight = [(2 * margin - self.clearance(share * joints)).clamp(min=0) for share in shares]
        unsafe = 20 * (tight[0] - margin).clamp(min=0) + sum(tight)
        cost = 200 * miss + 3 * unsafe + 0.2 * joints.square().sum(-1)
        return joints.gather(1, cost.argmin(1)[:, None, None].expand(-1, 1, joints.shape[-1]))[:, 0]
