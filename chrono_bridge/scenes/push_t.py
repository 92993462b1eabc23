"""A round pusher and a T-shaped block on a table. It needs only Chrono's core, of 7 to 10."""

import cmath
import math
import random
from typing import Any

import pychrono as chrono

IS_OLD = hasattr(chrono, "ChVectorD")  # Chrono 9 renamed much
Vector = chrono.ChVectorD if IS_OLD else chrono.ChVector3d

# The bar and the stem, as (least x, most x, least y, most y) from the centre of mass, in m.
BOXES = [(0.00893, 0.03393, -0.05, 0.05), (-0.06607, 0.00893, -0.0125, 0.0125)]
HEIGHT, DENSITY, RADIUS = 0.03, 600.0, 0.01
FIRST_GAPS = 0.0005, 0.008  # m
FASTEST = 0.15  # m/s
STEP = 0.0025  # s
GRAVITY = 9.81
SCALE = 50.0
"""Chrono's lengths in a metre. Its collision detection misses contacts of bodies this small."""


class PushT:
    """The block weighs 78.75 g. Its frame has x along the stem, towards the bar.

    It begins at the origin, and the pusher anywhere near it. The pusher's place is in the block's
    frame, and its commands are along the block's axes as they were at that moment. The block's
    velocity is the mean over the last step, as a camera gives it.

    Args:
        table_friction: Of the block on the table.
        pusher_friction: Of the pusher on the block.
    """

    simulator, forkable = f"PyChrono {'before' if IS_OLD else 'since'} 9", True
    channels = {  # noqa: RUF012
        **dict.fromkeys(["object_x", "object_y", "pusher_x", "pusher_y"], "m"),
        **dict.fromkeys(["vx", "vy"], "m/s"),
        **{"object_yaw": "rad", "yaw_rate": "rad/s"},
    }
    actions = dict.fromkeys(["push_x", "push_y"], ("m/s", -FASTEST, FASTEST))

    def __init__(self, table_friction: float = 0.3, pusher_friction: float = 0.5) -> None:
        if min(table_friction, pusher_friction) < 0:
            raise ValueError("table_friction and pusher_friction must not be negative")
        self.frictions = table_friction, pusher_friction

    def reset(self, seed: int) -> None:
        self.system, rng, start = _system(), random.Random(seed), 0j
        while not FIRST_GAPS[0] < gap(start) < FIRST_GAPS[1]:
            start = complex(rng.uniform(-0.12, 0.12), rng.uniform(-0.12, 0.12))
        # A contact has the lower friction of its two bodies.
        table, pusher, block = map(_material, (*self.frictions, max(self.frictions)))
        ground = chrono.ChBodyEasyBox(3 * SCALE, 3 * SCALE, 0.1 * SCALE, 1, False, True, table)
        ground.SetPos(_scaled(0, 0, -0.05))
        (ground.SetBodyFixed if IS_OLD else ground.SetFixed)(True)
        self.block = _block(block)
        self.pusher = chrono.ChBodyEasySphere(
            SCALE * RADIUS, 1e4, False, True, pusher
        )  # nothing stops it
        self.pusher.SetPos(_scaled(start.real, start.imag, HEIGHT / 2))
        for body in ground, self.block, self.pusher:
            self.system.Add(body)
        self.motion = dict.fromkeys(["vx", "vy", "yaw_rate"], 0.0)

    def step(self, action: dict[str, float], dt: float) -> None:
        count, (place, heading) = math.ceil(dt / STEP - 1e-6), self._pose()
        command = complex(action["push_x"], action["push_y"])
        velocity, drive = (
            command * heading,
            getattr(self.pusher, "SetPos_dt" if IS_OLD else "SetPosDt"),
        )
        for _ in range(count):
            drive(_scaled(velocity.real, velocity.imag, GRAVITY * dt / count))  # it must not sink
            self.system.DoStepDynamics(dt / count)
        after, turned = self._pose()
        turn = cmath.phase(turned / heading)
        moved = (after - place) / heading / cmath.rect(dt, turn / 2)
        values = moved.real, moved.imag, turn / dt
        self.motion = dict(zip(self.motion, values, strict=True))

    def observe(self) -> dict[str, float]:
        (place, heading), pusher = self._pose(), self.pusher.GetPos()
        seen = (complex(pusher.x, pusher.y) / SCALE - place) / heading
        pose = {"object_x": place.real, "object_y": place.imag, "object_yaw": cmath.phase(heading)}
        return pose | {"pusher_x": seen.real, "pusher_y": seen.imag} | self.motion

    def failure(self) -> str | None:
        return "the block tipped" if self.block.GetPos().z > 0.6 * HEIGHT * SCALE else None

    def _pose(self) -> tuple[complex, complex]:
        """The block's place, and the direction of its x axis."""
        place, axis = self.block.GetPos(), self.block.GetRot().Rotate(Vector(1, 0, 0))
        return complex(place.x, place.y) / SCALE, cmath.rect(1, math.atan2(axis.y, axis.x))


def gap(pusher: complex) -> float:
    """Between the block and a pusher at that place in its frame, in m."""
    x, y = pusher.real, pusher.imag
    return (
        min(math.hypot(max(a - x, 0, x - b), max(c - y, 0, y - d)) for a, b, c, d in BOXES) - RADIUS
    )


def _scaled(*metres: float) -> Any:
    return Vector(*(SCALE * each for each in metres))


def _system() -> Any:
    system = chrono.ChSystemNSC()
    if IS_OLD:
        system.Set_G_acc(_scaled(0, 0, -GRAVITY))
    else:
        system.SetGravitationalAcceleration(_scaled(0, 0, -GRAVITY))
        system.SetCollisionSystemType(chrono.ChCollisionSystem.Type_BULLET)
    # A new system sets these back to what suits a car.
    chrono.ChCollisionModel.SetDefaultSuggestedEnvelope(0.001 * SCALE)
    chrono.ChCollisionModel.SetDefaultSuggestedMargin(0.0002 * SCALE)
    return system


def _material(friction: float) -> Any:
    material = chrono.ChMaterialSurfaceNSC() if IS_OLD else chrono.ChContactMaterialNSC()
    material.SetFriction(friction)
    return material


def _block(material: Any) -> Any:
    block, total, spreads = chrono.ChBody(), 0.0, [0.0, 0.0, 0.0]
    for a, b, c, d in BOXES:
        sides, centre = (b - a, d - c, HEIGHT), ((a + b) / 2, (c + d) / 2, 0.0)
        total += (mass := DENSITY * math.prod(sides))
        for axis in range(3):
            spreads[axis] += mass * (sides[axis] ** 2 / 12 + centre[axis] ** 2)
        if IS_OLD:
            block.GetCollisionModel().AddBox(
                material, *(SCALE * s / 2 for s in sides), _scaled(*centre)
            )
        else:
            shape = chrono.ChCollisionShapeBox(material, *(SCALE * side for side in sides))
            block.AddCollisionShape(shape, chrono.ChFramed(_scaled(*centre)))
    if IS_OLD:
        block.GetCollisionModel().BuildModel()
    (block.SetCollide if IS_OLD else block.EnableCollision)(True)
    block.SetMass(total)
    block.SetInertiaXX(Vector(*(SCALE**2 * (sum(spreads) - spread) for spread in spreads)))
    block.SetPos(_scaled(0, 0, HEIGHT / 2))
    return block
