"""A gantry crane from Chrono's core module, as a scene: nrd run --config examples/crane.yaml

It imports nothing of nrd, and runs under PyChrono 7 and 10.
"""

import math

import pychrono as chrono

# Chrono 9 renamed much. A scene for one version needs none of this.
RENAMED = hasattr(chrono, "ChVector3d")
Vector = chrono.ChVector3d if RENAMED else chrono.ChVectorD
Frame = chrono.ChFramed if RENAMED else chrono.ChCoordsysD
STEP = 0.002  # s


def velocity(body):
    return body.GetPosDt() if RENAMED else body.GetPos_dt()


class Crane:
    """A trolley of 10 kg on a rail along z, with a load on a rod below it. Up is y.

    Args:
        load: In kg.
        length: Of the rod, in m.
    """

    simulator = f"PyChrono {'9 or later' if RENAMED else '7 or 8'}"
    channels = {"position": "m", "speed": "m/s", "swing": "rad", "swing_rate": "rad/s"}  # noqa: RUF012
    actions = {"force": ("N", -40.0, 40.0)}  # noqa: RUF012

    def __init__(self, load: float = 5.0, length: float = 1.0) -> None:
        self.mass, self.length = load, length

    def reset(self, seed: int) -> None:
        self.system = chrono.ChSystemNSC()
        (self.system.SetGravitationalAcceleration if RENAMED else self.system.Set_G_acc)(
            Vector(0, -9.81, 0)
        )
        rail, self.trolley = self._body(1.0, 0.0), self._body(10.0, 0.0)
        self.load = self._body(self.mass, -self.length)
        (rail.SetFixed if RENAMED else rail.SetBodyFixed)(True)
        origin = Vector(0, 0, 0)
        self._link(chrono.ChLinkLockPrismatic(), self.trolley, rail, Frame(origin, chrono.QUNIT))
        hinge = Frame(origin, chrono.Q_ROTATE_Z_TO_X)
        self._link(chrono.ChLinkLockRevolute(), self.load, self.trolley, hinge)
        self.drive = chrono.ChLinkTSDA()  # pushes along the rail, from far behind
        self._link(self.drive, self.trolley, rail, False, origin, Vector(0, 0, -1000))
        self.drive.SetDampingCoefficient(15.0)

    def step(self, action: dict[str, float], dt: float) -> None:
        self.drive.SetActuatorForce(action["force"])
        for _ in range(round(dt / STEP)):
            self.system.DoStepDynamics(STEP)

    def observe(self) -> dict[str, float]:
        rod = self.load.GetPos() - self.trolley.GetPos()
        motion = velocity(self.load) - velocity(self.trolley)
        return {
            "position": self.trolley.GetPos().z,
            "speed": velocity(self.trolley).z,
            "swing": math.atan2(rod.z, -rod.y),
            "swing_rate": (rod.z * motion.y - rod.y * motion.z) / self.length**2,
        }

    def _body(self, mass: float, height: float) -> chrono.ChBody:
        body = chrono.ChBody()
        body.SetMass(mass)
        body.SetInertiaXX(Vector(0.01, 0.01, 0.01))
        body.SetPos(Vector(0, height, 0))
        self.system.Add(body)
        return body

    def _link(self, link: chrono.ChLinkBase, *ends: object) -> None:
        link.Initialize(*ends)
        self.system.Add(link)
