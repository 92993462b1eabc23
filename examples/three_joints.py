"""An arm of three joints that hangs from a ceiling, with friction that its URDF does not know."""

import math

import pychrono as chrono

Vector = chrono.ChVectorD
STEP = 0.001  # s
# Each link's pivot (m below the ceiling), length (m), mass (kg), and its joint's axis.
LINKS = [(0.0, 0.1, 3.0, (0, 0, 1)), (0.1, 0.4, 2.0, (0, 1, 0)), (0.5, 0.35, 1.0, (0, 1, 0))]
GIRTHS = 0.03, 0.002, 0.001  # kg m^2, about each link's own length
DAMPING, FRICTION = (0.15, 0.25, 0.06), (0.15, 0.4, 0.1)  # N m s and N m


class ThreeJoints:
    """A turret, a shoulder and an elbow, each driven by a torque."""

    simulator = "PyChrono 7.0.0"
    channels = {f"q{i}": "rad" for i in range(3)} | {f"v{i}": "rad/s" for i in range(3)}
    actions = {f"torque{i}": ("N m", -20.0, 20.0) for i in range(3)}  # noqa: RUF012

    def reset(self, seed: int) -> None:
        self.system, above = chrono.ChSystemNSC(), chrono.ChBody()
        self.system.Set_G_acc(Vector(0, 0, -9.81))
        self.system.SetSolverType(chrono.ChSolver.Type_SPARSE_LU)
        above.SetBodyFixed(True)
        self.system.Add(above)
        self.joints = []
        for (pivot, length, mass, axis), girth in zip(LINKS, GIRTHS, strict=True):
            link, across = chrono.ChBody(), mass * length**2 / 12 + girth / 2
            link.SetPos(Vector(0, 0, -pivot - length / 2))
            link.SetMass(mass)
            link.SetInertiaXX(Vector(across, across, girth))
            motor, torque = chrono.ChLinkMotorRotationTorque(), chrono.ChFunction_Const(0.0)
            about = chrono.Q_from_Vect_to_Vect(Vector(0, 0, 1), Vector(*axis))
            motor.Initialize(link, above, chrono.ChFrameD(Vector(0, 0, -pivot), about))
            motor.SetTorqueFunction(torque)
            self.system.Add(link)
            self.system.Add(motor)
            self.joints.append((motor, torque))
            above = link

    def step(self, action: dict[str, float], dt: float) -> None:
        for _ in range(round(dt / STEP)):
            for i, (motor, torque) in enumerate(self.joints):
                rate = motor.GetMotorRot_dt()
                drag = DAMPING[i] * rate + FRICTION[i] * math.tanh(rate / 0.1)
                torque.Set_yconst(action[f"torque{i}"] - drag)
            self.system.DoStepDynamics(STEP)

    def observe(self) -> dict[str, float]:
        values = [motor.GetMotorRot() for motor, _ in self.joints]
        values += [motor.GetMotorRot_dt() for motor, _ in self.joints]
        return dict(zip(self.channels, values, strict=True))
