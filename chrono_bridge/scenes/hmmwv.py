"""Chrono's full HMMWV: double wishbones, a shafts powertrain, all-wheel drive, TMeasy tyres."""

from typing import ClassVar

from .compat import (
    BODY_CHANNELS,
    DRIVER_ACTIONS,
    POWERTRAIN_CHANNELS,
    SIMULATOR,
    body_readings,
    chrono,
    driver_inputs,
    powertrain_readings,
    upright_at,
    veh,
)
from .terrain import FlatGround, vehicle_failure

WHEELS = {"fl": (0, veh.LEFT), "fr": (0, veh.RIGHT), "rl": (1, veh.LEFT), "rr": (1, veh.RIGHT)}
WHEEL_CHANNELS = {
    "tyre_fx": "N",
    "tyre_fy": "N",
    "tyre_load": "N",
    "wheel_speed": "rad/s",
    "slip": "1",
    "slip_angle": "rad",
    "sinkage": "m",
    "spring_travel": "m",
    "damper_speed": "m/s",
}
SETTLE_S = 1.0


class HMMWV:
    """Starts at rest at the origin, facing +x. Positive steering turns left.

    Args:
        friction: Between tyre and ground.
        step: The physics step in s.
        iterations: The solver's limit per step.
    """

    simulator = SIMULATOR
    forkable = True
    channels: ClassVar = {
        **BODY_CHANNELS,
        **{f"{name}_{wheel}": unit for name, unit in WHEEL_CHANNELS.items() for wheel in WHEELS},
        **POWERTRAIN_CHANNELS,
    }
    actions = DRIVER_ACTIONS

    def __init__(self, friction: float = 0.9, step: float = 0.002, iterations: int = 50) -> None:
        if not (friction > 0 and step > 0 and iterations > 0):
            raise ValueError("friction, step and iterations must be above 0")
        self.physics_step = step
        self.car = veh.HMMWV_Full()
        self.car.SetContactMethod(chrono.ChContactMethod_SMC)
        self.car.SetInitPosition(upright_at(0.6))
        self.car.SetPowertrainType(veh.PowertrainModelType_SHAFTS)
        self.car.SetDriveType(veh.DrivelineTypeWV_AWD)
        self.car.SetTireType(veh.TireModelType_TMEASY)
        self.car.SetTireStepSize(step / 2)
        self.car.Initialize()
        self.vehicle = self.car.GetVehicle()
        self.system = self.car.GetSystem()
        self.system.SetSolverMaxIterations(iterations)
        self.ground = FlatGround(self.system, friction)
        self.step({"braking": 1.0}, SETTLE_S)

    def reset(self, seed: int) -> None:
        """Every episode begins in a fresh fork of the settled scene."""

    def step(self, action: dict[str, float], dt: float) -> None:
        inputs, terrain = driver_inputs(**action), self.ground.terrain
        count = max(1, round(dt / self.physics_step))
        for _ in range(count):
            time = self.system.GetChTime()
            terrain.Synchronize(time)
            self.car.Synchronize(time, inputs, terrain)
            terrain.Advance(dt / count)
            self.car.Advance(dt / count)

    def observe(self) -> dict[str, float]:
        readings = self._chassis() | powertrain_readings(self.vehicle.GetPowertrain())
        for wheel, (axle, side) in WHEELS.items():
            readings |= {f"{name}_{wheel}": v for name, v in self._wheel(axle, side).items()}
        return readings

    def failure(self) -> str | None:
        return vehicle_failure(self._chassis(), self.ground)

    def _chassis(self) -> dict[str, float]:
        return body_readings(self.vehicle.GetChassisBody().GetFrame_REF_to_abs())

    def _wheel(self, axle: int, side: int) -> dict[str, float]:
        """Forces along the chassis axes, except for the load, which is vertical."""
        tyre = self.vehicle.GetTire(axle, side)
        spindle = self.vehicle.GetWheel(axle, side).GetSpindle()
        suspension = veh.CastToChDoubleWishbone(self.vehicle.GetSuspension(axle))
        # Members of Chrono's temporaries are garbage, so each result gets a name.
        contact = tyre.ReportTireForce(self.ground.terrain)
        force = self.vehicle.GetChassisBody().TransformDirectionParentToLocal(contact.force)
        spin = spindle.GetWvel_loc()
        return {
            "tyre_fx": force.x,
            "tyre_fy": force.y,
            "tyre_load": contact.force.z,
            "wheel_speed": spin.y,
            "slip": tyre.GetLongitudinalSlip(),
            "slip_angle": tyre.GetSlipAngle(),
            "sinkage": self.ground.sinkage(spindle.GetPos()),
            "spring_travel": suspension.GetSpringDeformation(side),
            "damper_speed": suspension.GetShockVelocity(side),
        }
