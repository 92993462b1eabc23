"""Chrono's Little Hexy, with the motor lag, rotor limits and drag that it lacks."""

import math

import pychrono as chrono
from pychrono import robot

from .chrono7 import SIMULATOR, Vector

ROTORS = range(6)
HOVER, FASTEST = 253.6, 468.0  # rad/s
STEP = 0.0025  # s
SETTLING_STEPS = 20  # the rotors' forces take a few to build up


class Hexacopter:
    """It weighs 14.6 kg, and begins in a hover at the origin, far from any ground.

    The world's z is up. Velocities and rates are in the body frame (x forward, y left, z up), as is
    `up`, the unit vector against gravity. Rotor i stands at 30 + 60 i degrees from x towards y.

    Args:
        motor_lag: The time constant of a rotor's speed, in s.
        rotor_drag: In N per m/s, across the rotors' axis.
        body_drag: In N per (m/s)^2.
    """

    simulator, forkable = SIMULATOR, True
    channels = {  # noqa: RUF012
        **dict.fromkeys(["x", "y", "z"], "m"),
        **dict.fromkeys(["qw", "qx", "qy", "qz", "up_x", "up_y", "up_z"], "1"),
        **dict.fromkeys(["vx", "vy", "vz"], "m/s"),
        **dict.fromkeys(["wx", "wy", "wz", *(f"rotor_speed{i}" for i in ROTORS)], "rad/s"),
    }
    actions = {f"rotor{i}": ("rad/s", 0.0, FASTEST) for i in ROTORS}  # noqa: RUF012

    def __init__(
        self, motor_lag: float = 0.06, rotor_drag: float = 2.0, body_drag: float = 0.25
    ) -> None:
        if min(motor_lag, rotor_drag, body_drag) < 0:
            raise ValueError("motor_lag, rotor_drag and body_drag must not be negative")
        self.motor_lag, self.rotor_drag, self.body_drag = motor_lag, rotor_drag, body_drag
        self.system = chrono.ChSystemNSC()
        self.system.Set_G_acc(Vector(0, 0, -9.81))
        self.copter = robot.Little_Hexy(self.system, Vector(0, 0, 0))
        self.body = self.system.Get_bodylist()[0]
        self.speeds = [chrono.ChFunction_Const(HOVER) for _ in ROTORS]
        for link, speed in zip(self.system.Get_linklist(), self.speeds, strict=True):
            chrono.CastToChLinkMotorRotationSpeed(link).SetSpeedFunction(speed)
        self.body.SetBodyFixed(True)
        for _ in range(SETTLING_STEPS):
            self._advance(STEP)
        self.body.SetBodyFixed(False)

    def reset(self, seed: int) -> None:
        """Every episode begins as it was built."""

    def step(self, action: dict[str, float], dt: float) -> None:
        count = math.ceil(dt / STEP - 1e-6)
        kept = math.exp(-dt / count / self.motor_lag) if self.motor_lag else 0.0
        for _ in range(count):
            for name, speed in zip(self.actions, self.speeds, strict=True):
                speed.Set_yconst(action[name] + kept * (speed.Get_yconst() - action[name]))
            self._advance(dt / count)

    def observe(self) -> dict[str, float]:
        attitude, up = self.body.GetRot(), self._in_body_frame(Vector(0, 0, 1))
        values = [
            *_parts(self.body.GetPos()),
            *(attitude.e0, attitude.e1, attitude.e2, attitude.e3, *_parts(up)),
            *_parts(self._in_body_frame(self.body.GetPos_dt())),
            *_parts(self.body.GetWvel_loc()),
            *(speed.Get_yconst() for speed in self.speeds),
        ]
        return dict(zip(self.channels, values, strict=True))

    def failure(self) -> str | None:
        return "it turned over" if self._in_body_frame(Vector(0, 0, 1)).z < 0 else None

    def _advance(self, dt: float) -> None:
        self.copter.Update(dt)
        air = self._in_body_frame(self.body.GetPos_dt())
        drag = Vector(air.x, air.y, 0) * -self.rotor_drag - air * (self.body_drag * air.Length())
        self.body.Empty_forces_accumulators()
        self.body.Accumulate_force(drag, Vector(0, 0, 0), True)
        self.system.DoStepDynamics(dt)

    def _in_body_frame(self, direction: Vector) -> Vector:
        return self.body.TransformDirectionParentToLocal(direction)


def _parts(vector: Vector) -> tuple[float, float, float]:
    return vector.x, vector.y, vector.z
