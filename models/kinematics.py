"""Rules that recover channels from the state, instead of learning them."""

import torch
from torch import Tensor, nn


def wrap(angle: Tensor) -> Tensor:
    """The same angle in [-π, π)."""
    return (angle + torch.pi) % (2 * torch.pi) - torch.pi


def rotate(vector: Tensor, angle: Tensor) -> Tensor:
    """Turn planar vectors (..., 2) counter-clockwise by `angle` (...)."""
    x, y = vector.unbind(-1)
    # Stacking makes the compiler store these, not compute them again for each vector.
    cos, sin = torch.stack([angle.cos(), angle.sin()])
    return torch.stack([cos * x - sin * y, sin * x + cos * y], dim=-1)


class Recovery(nn.Module):
    """A rule that computes channels from the state. Derive from it, and write `forward`.

    The first `position_size` of its channels are a position, on which rollout error is measured.
    The first `summed_size` only add up, so their origin may be moved.
    """

    position_size = summed_size = 0

    def prepare(self, inputs: int, channels: int) -> None:
        """Make the weights of a rule that learns, for so many inputs and channels."""

    def fit(self, inputs: Tensor, channels: Tensor) -> None:
        """Learn from the training rows (N, I) and (N, R), before each fit of the model."""

    def forward(self, start: Tensor, inputs: Tensor, dt: float) -> Tensor:
        """From the channels now (B, R) and the inputs from now on (B, 1 + T, I), give (B, T, R)."""
        return inputs[:, 1:, :0]


class PlanarPose(Recovery):
    """World (x, y, yaw) from body-frame (vx, vy, yaw rate), by the midpoint rule."""

    position_size = summed_size = 2

    def forward(self, start: Tensor, inputs: Tensor, dt: float) -> Tensor:
        motion = (inputs[:, :-1] + inputs[:, 1:]) * (dt / 2)
        turn = motion[..., 2]
        yaw = start[:, 2:] + _summed(turn)
        position = start[:, None, :2] + _summed(rotate(motion[..., :2], yaw - turn / 2))
        return torch.cat([position, yaw[..., None]], dim=-1)


def _summed(steps: Tensor) -> Tensor:
    """Over time. The compiler cannot fuse `cumsum`, which a single step does not need."""
    return steps if steps.shape[1] == 1 else steps.cumsum(1)


class ArmTip(Recovery):
    """The tip of a turret arm, in its base frame: x forward, y left, z up.

    The first joint turns right, the second raises, and the later ones lower.

    Args:
        shoulder_height: Of the second joint above the base, in m.
        lengths: Of the links from the shoulder outwards, in m.
    """

    position_size = 3
    lengths: Tensor
    joint_to_elevation: Tensor

    def __init__(self, shoulder_height: float, lengths: list[float]) -> None:
        super().__init__()
        self.shoulder_height = shoulder_height
        signs = -torch.ones(len(lengths), len(lengths)).triu()
        signs[0] = 1.0
        self.register_buffer("lengths", torch.tensor(lengths), persistent=False)
        self.register_buffer("joint_to_elevation", signs, persistent=False)

    def links(self, joints: Tensor) -> Tensor:
        """Each link's extent (..., links, 2), outwards and upwards in the arm's own plane."""
        elevation = (joints[..., 1:, None] * self.joint_to_elevation).sum(-2)
        return torch.stack([elevation.cos(), elevation.sin()], dim=-1) * self.lengths[:, None]

    def tip(self, joints: Tensor) -> Tensor:
        """The tip's position (..., 3) in m, from the joints' angles (..., joints) in rad."""
        reach, rise = self.links(joints).sum(-2).unbind(-1)
        turn = joints[..., 0]
        return torch.stack(
            [reach * turn.cos(), -reach * turn.sin(), rise + self.shoulder_height], -1
        )

    def forward(self, start: Tensor, inputs: Tensor, dt: float) -> Tensor:
        return self.tip(inputs[:, 1:])
