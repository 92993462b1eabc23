"""The way back to a timed path, as the velocity that a vehicle should have where it is.

Far from the path, nearness hardly tells a good move from a bad one, and a short rollout does not
show that a steep approach ends in a swerve. This velocity says both at every step.
"""

from torch import Tensor

from ...models.kinematics import rotate
from ..task.state import State
from ..task.terms import squash
from .path import TimedPath
from .path_geometry import CURVATURE, SPEED

# Lengths are in leashes, so that they suit a vehicle of any size.
CATCH_UP = 1.5  # leashes a second, for each leash that it is behind
HURRY = 1.15  # of the path's speed, which it may have in any bend
GRIP = 4.5  # m/s^2 sideways, up to which it may go faster still
APPROACH = 0.28  # rad towards the line, for each leash that it is beside it
EASING_SPEED = 9.0  # leashes a second, above which it approaches less steeply
HALVING_GAP = 2.3  # leashes a second


class WayBack:
    """Terms for a `TimedPath` that has a leash."""

    def __init__(self, path: TimedPath) -> None:
        assert path.leash is not None
        self.path, self.leash = path, path.leash

    def observed(self, state: State) -> tuple[Tensor, ...]:
        """An observation: the velocity that is missing, the path's direction, and the lag."""
        gap, direction = self._gap(state)
        lag = self.path.lag(state)[:, None] / self.leash
        return squash(3 * gap / self.leash) / 2, 2 * direction[:, 1:], squash(lag)

    def error(self, state: State) -> Tensor:
        """A term: the size of the missing velocity."""
        return self._gap(state)[0].norm(dim=-1) / (HALVING_GAP * self.leash)

    def _gap(self, state: State) -> tuple[Tensor, Tensor]:
        """The wanted velocity less the true one, and the path's direction: (B, 2), body frame."""
        path, leash = self.path, self.leash
        rows, (along, beside, direction, _) = path.ahead(state), path.bearing(state)
        speed, curvature = rows[:, 0, SPEED], rows[:, 0, CURVATURE]

        behind = squash((along + path.lag(state)) / leash)
        wanted = state.tables["paths"][state.memory["cursor"], SPEED] + CATCH_UP * leash * behind
        bends = rows[..., CURVATURE].detach().abs() * (rows[..., SPEED] > leash)
        by_grip = (GRIP / (bends.amax(1) + 1e-4)).sqrt()
        wanted = wanted.minimum(by_grip.maximum(HURRY * speed + leash)).clamp(min=0)

        easing = (1 + (speed / (EASING_SPEED * leash)) ** 2).rsqrt()
        towards = (APPROACH * squash(beside / leash) * easing).clamp(-1, 1)
        # The direction is that of the step after the shown point, so the line has turned since.
        turned = curvature * (along.clamp(-leash, leash) + speed * path.dt / 2)
        velocity = rotate(direction, towards - turned) * wanted[:, None]
        return velocity - state.readings[:, path.velocity[:2]], direction
