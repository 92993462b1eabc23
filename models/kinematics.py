"""Rules that recover channels from the state, instead of learning them."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F


def wrap(angle: Tensor) -> Tensor:
    """The same angle in [-π, π)."""
    return (angle + torch.pi) % (2 * torch.pi) - torch.pi


def rotate(vector: Tensor, angle: Tensor) -> Tensor:
    """Turn planar vectors (..., 2) counter-clockwise by `angle` (...)."""
    x, y = vector.unbind(-1)
    # Stacking makes the compiler store these, not compute them again for each vector.
    cos, sin = torch.stack([angle.cos(), angle.sin()])
    return torch.stack([cos * x - sin * y, sin * x + cos * y], dim=-1)


def cross(a: Tensor, b: Tensor) -> Tensor:
    """Of vectors (..., 3), which broadcast."""
    (ax, ay, az), (bx, by, bz) = a.unbind(-1), b.unbind(-1)
    return torch.stack([ay * bz - az * by, az * bx - ax * bz, ax * by - ay * bx], dim=-1)


def to_world(vector: Tensor, attitude: Tensor) -> Tensor:
    """Vectors (..., 3) of a body's frame, given its unit quaternion (..., 4) as w, x, y, z."""
    twice = 2 * cross(attitude[..., 1:], vector)
    return vector + attitude[..., :1] * twice + cross(attitude[..., 1:], twice)


def to_body(vector: Tensor, attitude: Tensor) -> Tensor:
    """The reverse of `to_world`."""
    return to_world(vector, torch.cat([-attitude[..., :1], attitude[..., 1:]], dim=-1))


def turned(attitude: Tensor, turn: Tensor) -> Tensor:
    """The unit quaternion (..., 4) after a rotation vector (..., 3) in the body frame, in rad."""
    square = turn.square().sum(-1, keepdim=True)
    tangent = turn * (1 / 2 + square / 24 + square**2 / 240)  # of half the angle; smooth at 0
    w, axis = attitude[..., :1], attitude[..., 1:]
    parts = w - (axis * tangent).sum(-1, keepdim=True), axis + w * tangent + cross(axis, tangent)
    return F.normalize(torch.cat(parts, dim=-1), dim=-1)


def replaced(state: Tensor, columns: list[int], values: Tensor) -> Tensor:
    """The state (..., S) with `values` (..., len(columns)) in some of its columns."""
    if not columns:
        return state
    known = dict(zip(columns, values.unbind(-1), strict=True))
    return torch.stack([known.get(i, x) for i, x in enumerate(state.unbind(-1))], dim=-1)


class Recovery(nn.Module):
    """A rule that computes channels from the state. Derive from it, and write `forward`.

    The first `position_size` of its channels are a position, on which rollout error is measured.
    The first `summed_size` only add up, so their origin may be moved.
    """

    position_size = summed_size = 0
    coasts = False

    def prepare(self, inputs: int, channels: int) -> None:
        """Make the weights of a rule that learns, for so many inputs and channels."""

    def fit(self, inputs: Tensor, channels: Tensor) -> None:
        """Learn from the training rows (N, I) and (N, R), before each fit of the model."""

    def forward(self, start: Tensor, inputs: Tensor, dt: float) -> Tensor:
        """From the channels now (B, R) and the inputs from now on (B, 1 + T, I), give (B, T, R)."""
        return inputs[:, 1:, :0]

    def implied(self, before: Tensor, inputs: Tensor, action: Tensor, dt: float) -> Tensor:
        """The channels of `abstraction.recovered.implies` (B, K) after a step.

        It is given them before that step, the inputs before and after it (B, 2, I), and its action.
        """
        return before[:, :0]

    def coasted(self, inputs: Tensor, dt: float) -> Tensor:
        """If it `coasts`, its inputs (..., I) after a step without forces."""
        return inputs

    def pose_errors(self, predicted: Tensor, true: Tensor) -> dict[str, Tensor]:
        """Named distances (N,) between rows of its channels (N, R)."""
        distance = (predicted - true)[:, : self.position_size].norm(dim=-1)
        return {"position_error_m": distance} if self.position_size else {}


class Integral(Recovery):
    """Channels from their rates, in the same order.

    Args:
        differences: Each rate is the mean over the step that has just ended, as the difference of
            two rows is. Otherwise it is that of the instant, and the midpoint rule is used.
    """

    def __init__(self, differences: bool = False) -> None:
        super().__init__()
        self.differences = differences

    def forward(self, start: Tensor, inputs: Tensor, dt: float) -> Tensor:
        return start[:, None] + _summed(self.moves(inputs, dt))

    def moves(self, rates: Tensor, dt: float) -> Tensor:
        """What rates (B, 1 + T, ...) add in each step."""
        return rates[:, 1:] * dt if self.differences else (rates[:, :-1] + rates[:, 1:]) * (dt / 2)


class PlanarPose(Integral):
    """World (x, y, yaw) from body-frame (vx, vy, yaw rate)."""

    position_size = summed_size = 2

    def forward(self, start: Tensor, inputs: Tensor, dt: float) -> Tensor:
        motion = self.moves(inputs, dt)
        turn = motion[..., 2]
        yaw = start[:, 2:] + _summed(turn)
        position = start[:, None, :2] + _summed(rotate(motion[..., :2], yaw - turn / 2))
        return torch.cat([position, yaw[..., None]], dim=-1)


class ObjectPose(PlanarPose):
    """An object's world (x, y, yaw) from its own (vx, vy, yaw rate).

    It implies a tool's place (x, y) in the object's frame. The first two actions are the tool's
    velocity over the ground, along the axes that the object has at a step's start.
    """

    def implied(self, before: Tensor, inputs: Tensor, action: Tensor, dt: float) -> Tensor:
        own, turn = self.moves(inputs, dt)[:, 0].split([2, 1], dim=1)
        return rotate(before + dt * action[:, :2], -turn[:, 0]) - rotate(own, -turn[:, 0] / 2)


class SpatialPose(Integral):
    """World (x, y, z, qw, qx, qy, qz) from body-frame (vx, vy, vz, wx, wy, wz).

    It implies the world's z axis in the body frame and, as a fourth channel if any, the height.

    Args:
        coasts: Spares the model from learning how a velocity turns in the frame of a tumbling body.
    """

    position_size = summed_size = 3

    def __init__(self, differences: bool = False, coasts: bool = False) -> None:
        super().__init__(differences)
        self.coasts = coasts

    def coasted(self, inputs: Tensor, dt: float) -> Tensor:
        velocity, spin = inputs.chunk(2, dim=-1)
        return torch.cat([_seen_after(spin * dt, velocity), spin], dim=-1)

    def forward(self, start: Tensor, inputs: Tensor, dt: float) -> Tensor:
        attitudes = [start[:, 3:]]
        for turn in self.moves(inputs[..., 3:], dt).unbind(1):
            attitudes.append(turned(attitudes[-1], turn))
        attitude = torch.stack(attitudes, dim=1)
        position = start[:, None, :3] + _summed(self.moves(to_world(inputs[..., :3], attitude), dt))
        return torch.cat([position, attitude[:, 1:]], dim=-1)

    def implied(self, before: Tensor, inputs: Tensor, action: Tensor, dt: float) -> Tensor:
        up = F.normalize(_seen_after(self.moves(inputs[..., 3:], dt)[:, 0], before[:, :3]), dim=-1)
        rises = (torch.stack([before[:, :3], up], dim=1) * inputs[..., :3]).sum(-1)
        return torch.cat([up, before[:, 3:4] + self.moves(rises, dt)], dim=1)

    def pose_errors(self, predicted: Tensor, true: Tensor) -> dict[str, Tensor]:
        cosine = F.cosine_similarity(predicted[:, 3:].double(), true[:, 3:].double()).abs()
        angle = 2 * cosine.clamp(max=1).acos().rad2deg()
        return super().pose_errors(predicted, true) | {"attitude_error_deg": angle}


def _seen_after(turn: Tensor, vector: Tensor) -> Tensor:
    """A vector (..., 3) that stays put in the world, in a body's frame after a rotation vector."""
    return to_body(vector, turned(turn.new_tensor([1.0, 0, 0, 0]), turn))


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
