"""What the references of a vehicle in the plane share."""

from torch import Tensor

from ...core.errors import require
from ...models.dynamics import Dynamics
from ...models.kinematics import rotate
from ..task.interface import Reference
from ..task.state import State


class PlanarReference(Reference):
    """Targets `x` and `y` in m, in the frame of the recovered pose.

    Attributes:
        pose: Where x, y and yaw stand among the readings.
        velocity: Where the body's vx, vy and yaw rate do.
    """

    is_position = True

    def __init__(self, model: Dynamics) -> None:
        roles = model.abstraction
        require(
            roles.recovered and model.recovery.position_size == 2,
            "This task needs a planar pose. Set abstraction.recovered.",
        )
        assert roles.recovered is not None
        super().__init__(dict(zip("xy", roles.recovered.channels, strict=False)), roles.channels)
        self.velocity_names = roles.recovered.inputs
        self.pose = roles.indices(roles.recovered.channels)
        self.velocity = roles.indices(self.velocity_names)

    def in_body_frame(self, state: State, points: Tensor) -> Tensor:
        """World positions (B, P, 2) as the vehicle sees them: x forward and y left."""
        pose = state.readings[:, None, self.pose]
        return rotate(points - pose[..., :2], -pose[..., 2])
