"""A four-joint arm of boxes, with the paper's lengths, masses and torque-limited servos."""

import math
from typing import Any, NamedTuple

from .chrono7 import Vector, chrono, components, contact_material


class Link(NamedTuple):
    """A link and the servo that drives it, with the arm straight, level and pointing forward."""

    pivot: tuple[float, float]  # m forward of and above the mount
    centre: tuple[float, float]  # of mass, likewise
    size: tuple[float, float, float]  # m
    mass: float  # kg
    inertia: tuple[float, float, float]  # kg m^2
    axis: tuple[float, float, float]  # of a positive turn
    stiffness: float  # N m / rad
    damping: float  # N m s / rad
    torque_limit: float  # N m
    angle_limit: float  # rad


# Positive q0 turns right, q1 raises, q2 and q3 lower.
# fmt: off
LINKS = (
    Link((0.0, 0.254), (0.0, 0.284), (0.4, 0.4, 0.4), 17.31, (0.33, 0.36, 0.2),
         (0, 0, -1), 4000, 200, 3000, math.pi),
    Link((0.0, 0.65), (1.12, 0.65), (2.54, 0.28, 0.28), 10.02, (0.032, 1.85, 1.82),
         (0, -1, 0), 30000, 2000, 26000, math.pi / 2),
    Link((2.54, 0.65), (3.683, 0.65), (2.286, 0.28, 0.28), 14.5, (0.046, 2.96, 2.95),
         (0, 1, 0), 20000, 1200, 16000, math.pi / 2),
    Link((4.826, 0.65), (5.205, 0.65), (0.714, 0.2, 0.2), 2.53, (0.02, 0.125, 0.125),
         (0, 1, 0), 4000, 200, 3000, math.pi / 2),
)
# fmt: on
TIP = (5.54, 0.65)
# On the roof. The paper's mount, 1.45 m lower, lies inside this hull.
MOUNT = (-2.5, 0.0, 1.85)
FIRST_FAMILY = 6  # the vehicle has collision families 0 to 4


class Manipulator:
    """Stands on a chassis. Its base frame is at the mount: x forward, y left, z up."""

    def __init__(self, system: Any, chassis: Any, collide: bool) -> None:
        self.chassis = chassis
        self.bodies: list[Any] = []
        self.motors: list[Any] = []
        self.torques: list[Any] = []
        for index, link in enumerate(LINKS):
            body = self._add_body(system, index, collide)
            motor, torque = chrono.ChLinkMotorRotationTorque(), chrono.ChFunction_Const(0.0)
            about_axis = chrono.Q_from_Vect_to_Vect(Vector(0, 0, 1), Vector(*link.axis))
            frame = chrono.ChFrameD(self._in_world(link.pivot), about_axis)
            motor.Initialize(body, self.bodies[-1] if self.bodies else chassis, frame)
            motor.SetTorqueFunction(torque)
            system.Add(motor)
            self.bodies.append(body)
            self.motors.append(motor)
            self.torques.append(torque)

    def drive(self, targets: list[float]) -> None:
        """Set the servo torques for one physics step. Gravity is not compensated."""
        for link, motor, torque, target in zip(
            LINKS, self.motors, self.torques, targets, strict=True
        ):
            wanted = link.stiffness * (target - motor.GetMotorRot())
            wanted -= link.damping * motor.GetMotorRot_dt()
            torque.Set_yconst(max(-link.torque_limit, min(link.torque_limit, wanted)))

    def angles(self) -> list[float]:
        return [motor.GetMotorRot() for motor in self.motors]

    def rates(self) -> list[float]:
        return [motor.GetMotorRot_dt() for motor in self.motors]

    def touches_anything(self) -> bool:
        """From Chrono's contact list, which it sums per body."""
        return any(body.GetContactForce().Length() > 0 for body in self.bodies)

    def past_a_limit(self) -> bool:
        return any(abs(q) > link.angle_limit for q, link in zip(self.angles(), LINKS, strict=True))

    def base_in_world(self) -> tuple[float, float, float]:
        return components(self._in_world((0.0, 0.0)))

    def tip_in_world(self) -> tuple[float, float, float]:
        offset = Vector(TIP[0] - LINKS[-1].centre[0], 0, 0)
        return components(self.bodies[-1].TransformPointLocalToParent(offset))

    def in_base_frame(self, point: tuple[float, float, float], chassis_frame: Any) -> list[float]:
        local = chassis_frame.TransformPointParentToLocal(Vector(*point))
        return [value - mount for value, mount in zip(components(local), MOUNT, strict=True)]

    def _in_world(self, point: tuple[float, float]) -> Any:
        local = Vector(MOUNT[0] + point[0], MOUNT[1], MOUNT[2] + point[1])
        return self.chassis.GetFrame_REF_to_abs().TransformPointLocalToParent(local)

    def _add_body(self, system: Any, index: int, collide: bool) -> Any:
        link, body = LINKS[index], chrono.ChBody()
        body.SetPos(self._in_world(link.centre))
        body.SetMass(link.mass)
        body.SetInertiaXX(Vector(*link.inertia))
        if collide:
            middle = link.pivot[0] + link.size[0] / 2 - link.centre[0] if index else 0.0
            shape = body.GetCollisionModel()
            shape.ClearModel()
            shape.AddBox(contact_material(0.5), *(s / 2 for s in link.size), Vector(middle, 0, 0))
            shape.BuildModel()
            body.SetCollide(True)
        system.Add(body)
        if collide:
            shape.SetFamily(FIRST_FAMILY + index)
            if index:
                shape.SetFamilyMaskNoCollisionWithFamily(FIRST_FAMILY + index - 1)
        return body
