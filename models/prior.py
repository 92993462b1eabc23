"""A path of the model that is physics: a URDF's rigid bodies, with their numbers left to learn.

Shapes: N rows, L links, each with the joint that carries it, and J joints that move by themselves.
A twist or a wrench is its linear and then its angular part (6,), about the origin of the base.
"""

import math
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from ..core.errors import check_known
from ..datamodules.abstraction import Abstraction
from .kinematics import cross, replaced

GRAVITY = 9.81
LONGEST_STEP = 0.025  # s
STICKING_SPEED = 0.05  # below it, Coulomb friction fades out
FIRST_GUESS = 0.05  # of what the URDF leaves at 0, times a joint's inertia
FIT_STEPS, FIT_ROWS, FIT_RATE = 200, 512, 0.05


class Prior(nn.Module):
    """Steps the joints' positions and velocities. Its base is fixed, and its joints have no stops.

    Its weights start at 0, where it is the URDF. Those of positive numbers are logarithms.

    Args:
        robot: As `describe` in `rigid_body.py` gives it.
    """

    gears: Tensor  # (L, J): with `offsets`, from the J joints to all
    offsets: Tensor
    rotations: Tensor  # (L, 3, 3): with `translations`, each joint in its parent's frame
    translations: Tensor
    axes: Tensor  # (L, 6), in the joint's own frame, as are `centres` and `inertias`
    centres: Tensor
    inertias: Tensor
    masses: Tensor
    reach: Tensor  # (L,): the distance by which a centre may well be off
    damping: Tensor  # (J,), as are `friction`, `effort` and `guess`
    friction: Tensor
    effort: Tensor
    guess: Tensor
    carries: Tensor  # (L, L): whether a link hangs on a joint
    drives: Tensor  # (J, actions)

    def __init__(self, robot: Mapping[str, Any], roles: Abstraction, dt: float) -> None:
        super().__init__()
        check_known("state", robot["states"], roles.state, "model.prior")
        check_known("action", filter(None, robot["torques"]), roles.action, "model.prior")
        self.parents, self.columns = robot["parents"], roles.indices(robot["states"])
        self.parts = math.ceil(dt / LONGEST_STEP - 1e-9)
        self.dt, links, joints = dt / self.parts, len(self.parents), len(robot["torques"])
        carries = torch.eye(links)
        for link, parent in enumerate(self.parents):
            carries[link] += carries[parent] if parent >= 0 else 0.0
        drives = [[float(motor == name) for name in roles.action] for motor in robot["torques"]]
        for name, values in (robot["numbers"] | {"carries": carries, "drives": drives}).items():
            self.register_buffer(name, torch.as_tensor(values).float(), persistent=False)
        self.links = nn.Parameter(torch.zeros(5, links))  # mass, inertia, and the centre's shift
        self.joints = nn.Parameter(torch.zeros(5, joints))  # see `_acceleration`
        with torch.no_grad():
            inertia = self._dynamics(*torch.zeros(2, 1, joints))[0][0].diagonal()
        self.register_buffer("guess", FIRST_GUESS * inertia, persistent=False)

    def forward(self, state: Tensor, action: Tensor) -> Tensor:
        """The state (..., S) a step later. Channels that belong to no joint stay as they are."""
        position, velocity = state.flatten(0, -2)[:, self.columns].chunk(2, dim=-1)
        torque = _times(self.drives, action.flatten(0, -2))
        torque, half = torque.clamp(-self.effort, self.effort), self.dt / 2
        for _ in range(self.parts):  # by the midpoint rule
            middle = velocity + half * self._acceleration(position, velocity, velocity, torque)
            rate = self._acceleration(position + half * velocity, middle, velocity, torque)
            position, velocity = (
                position + self.dt * (velocity + half * rate),
                velocity + self.dt * rate,
            )
        moved = torch.cat([position, velocity], dim=-1)
        return replaced(state, self.columns, moved.view(*state.shape[:-1], len(self.columns)))

    @torch.enable_grad()
    def fit(self, state: Tensor, action: Tensor, following: Tensor) -> None:
        """Learn from steps (N, ...), before the other paths could take up what is physics."""
        optimiser = torch.optim.Adam(self.parameters(), betas=(0.8, 0.95))
        speeds = self.columns[len(self.columns) // 2 :]
        for step in range(FIT_STEPS):
            rows = torch.randint(len(state), (FIT_ROWS,))
            error = (self(state[rows], action[rows]) - following[rows])[:, speeds]
            optimiser.param_groups[0]["lr"] = FIT_RATE * (1 - step / FIT_STEPS)
            optimiser.zero_grad()
            (error.square().mean(0) + 1e-12).log().mean().backward()
            if nn.utils.clip_grad_norm_(self.parameters(), 1.0).isfinite():
                optimiser.step()
        optimiser.zero_grad()

    def _acceleration(
        self, position: Tensor, rate: Tensor, start: Tensor, torque: Tensor
    ) -> Tensor:
        """In a step that begins at the velocity `start`. Drag is implicit: it may be stiff."""
        gain, rotor, damping, friction, sticking = self.joints.exp()
        speed = (rate.square() + (STICKING_SPEED * sticking).square()).sqrt()
        drag = (self.damping + self.guess) * damping
        drag = drag + (self.friction + 10 * self.guess) * friction / speed
        mass, bias = self._dynamics(position, rate)
        added = (self.guess * rotor + self.dt / 2 * drag)[..., None]
        mass = mass + added * torch.eye(len(gain), device=gain.device)
        return _solve(mass, gain * torque - bias - drag * start)

    def _dynamics(self, position: Tensor, velocity: Tensor) -> tuple[Tensor, Tensor]:
        """The mass matrix (N, J, J), and the torques (N, J) of gravity and of the motion."""
        gears, carries = self.gears, self.carries
        turn, place, axes = self._placed(_times(gears, position) + self.offsets)
        shift = self.reach[:, None] * self.links[2:].T
        centre, masses = place + _times(turn, self.centres + shift), self.masses[:, None]
        masses, scale = masses * self.links[0, :, None].exp(), self.links[1, :, None, None].exp()
        inertia = _product(_product(turn, self.inertias * scale), turn.mT)

        def momentum(twist: Tensor) -> Tensor:
            """Each link's, under twists (N, L, 6)."""
            linear = masses * (twist[..., :3] + cross(twist[..., 3:], centre))
            return torch.cat([linear, _times(inertia, twist[..., 3:]) + cross(centre, linear)], -1)

        moves = axes * _times(gears, velocity)[..., None]
        twist = _product(carries, moves)
        (v, w), (dv, dw) = twist.chunk(2, -1), moves.chunk(2, -1)
        change = _product(carries, torch.cat([cross(w, dv) + cross(v, dw), cross(w, dw)], -1))
        linear, angular = momentum(twist).chunk(2, -1)
        wrench = torch.cat([cross(w, linear), cross(w, angular) + cross(v, linear)], -1)
        wrench = wrench + momentum(change + position.new_tensor([0, 0, GRAVITY, 0, 0, 0]))
        jacobians = [_product(carries * gear, axes) for gear in gears.T]  # each (N, L, 6)
        stacked = torch.stack(jacobians, dim=1).flatten(2)
        mass = [_times(stacked, momentum(each).flatten(1)) for each in jacobians]
        return torch.stack(mass, dim=1), _times(stacked, wrench.flatten(1))

    def _placed(self, angles: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Each link's rotation (N, L, 3, 3) and place (N, L, 3), and its axis (N, L, 6)."""
        eye = torch.eye(3, device=angles.device)
        found: list[tuple[Tensor, Tensor, Tensor]] = []
        for link, (parent, angle) in enumerate(zip(self.parents, angles.unbind(1), strict=True)):
            slide, axis = self.axes[link].chunk(2)
            turn, place = self.rotations[link], self.translations[link]
            if parent >= 0:
                above, origin, _ = found[parent]
                turn, place = _product(above, turn), origin + _times(above, place)
            skew, angle = cross(eye, axis), angle[:, None, None]
            turn = _product(turn, eye + angle.sin() * skew + (1 - angle.cos()) * (skew @ skew))
            slide, axis = _times(turn, slide), _times(turn, axis)
            place = place + angle[:, 0] * slide
            found.append((turn, place, torch.cat([slide + cross(place, axis), axis], dim=-1)))
        turns, places, axes = (torch.stack(each, dim=1) for each in zip(*found, strict=True))
        return turns, places, axes


# Written out, so that they compile and export like any other step.


def _times(matrix: Tensor, vector: Tensor) -> Tensor:
    return (matrix * vector[..., None, :]).sum(-1)


def _product(left: Tensor, right: Tensor) -> Tensor:
    return (left[..., None] * right[..., None, :, :]).sum(-2)


def _solve(matrix: Tensor, vector: Tensor) -> Tensor:
    """For positive definite matrices (N, J, J), by Gauss and Jordan."""
    rows = list(torch.cat([matrix, vector[..., None]], dim=-1).unbind(1))
    for i in range(len(rows)):
        pivot = rows[i] / rows[i][:, i, None]
        rows = [pivot if k == i else row - row[:, i, None] * pivot for k, row in enumerate(rows)]
    return torch.stack([row[:, -1] for row in rows], dim=1)
