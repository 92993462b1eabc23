"""Chrono's full HMMWV: double wishbones, a shafts powertrain, and all-wheel drive."""

from typing import Any, ClassVar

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
from .terrain import ground_class, vehicle_failure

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

    The channel `soil` is the terrain code: 1 over deformable ground, and 0 over rigid.

    Args:
        friction: Between tyre and rigid ground.
        step: The physics step in s.
        iterations: The solver's limit per step.
        terrain: A name from `terrain.GROUNDS`, or `{class_path, init_args}` with such a name or a
            `file.py:Class` that derives from `Ground`.
    """

    simulator = SIMULATOR
    forkable = True
    channels: ClassVar = {
        **BODY_CHANNELS,
        **{f"{name}_{wheel}": unit for name, unit in WHEEL_CHANNELS.items() for wheel in WHEELS},
        **POWERTRAIN_CHANNELS,
        "soil": "1",
    }
    actions = DRIVER_ACTIONS

    def __init__(
        self,
        friction: float = 0.9,
        step: float = 0.002,
        iterations: int = 50,
        terrain: str | dict[str, Any] = "flat",
    ) -> None:
        if not (friction > 0 and step > 0 and iterations > 0):
            raise ValueError("friction, step and iterations must be above 0")
        self.physics_step, self.iterations = step, iterations
        spec: Any = {"class_path": terrain} if isinstance(terrain, str) else terrain
        self.ground_class = ground_class(spec.get("class_path", "flat"))
        self.ground_settings = {"friction": friction, **spec.get("init_args", {})}
        self._build(seed=0)

    def reset(self, seed: int) -> None:
        """Every episode begins in a fresh fork of the settled scene."""
        if self.ground_class.seeded:
            self._unused = vars(self).copy()  # Chrono's destructors can crash
            self._build(seed)

    def step(self, action: dict[str, float], dt: float) -> None:
        inputs = driver_inputs(**action)
        count = max(1, round(dt / self.physics_step))
        for _ in range(count):
            time = self.system.GetChTime()
            self.car.Synchronize(time, inputs, self.ground.terrain)
            self.ground.advance(time, dt / count)
            self.car.Advance(dt / count)

    def observe(self) -> dict[str, float]:
        readings = self._chassis() | powertrain_readings(self.vehicle.GetPowertrain())
        for wheel, (axle, side) in WHEELS.items():
            readings |= {f"{name}_{wheel}": v for name, v in self._wheel(axle, side).items()}
        return readings | {"soil": float(self.ground.is_soil(readings["x"], readings["y"]))}

    def failure(self) -> str | None:
        return vehicle_failure(self._chassis(), self.ground)

    def _build(self, seed: int) -> None:
        kind = self.ground_class
        self.car = veh.HMMWV_Full()
        self.car.SetContactMethod(chrono.ChContactMethod_SMC)
        self.car.SetInitPosition(upright_at(kind.height + 0.6))
        self.car.SetPowertrainType(veh.PowertrainModelType_SHAFTS)
        self.car.SetDriveType(veh.DrivelineTypeWV_AWD)
        tyre = veh.TireModelType_RIGID if kind.rigid_tyres else veh.TireModelType_TMEASY
        self.car.SetTireType(tyre)
        self.car.SetTireStepSize(self.physics_step / 2)
        self.car.Initialize()
        self.vehicle = self.car.GetVehicle()
        self.system = self.car.GetSystem()
        self.system.SetSolverMaxIterations(self.iterations)
        seeded = {"seed": seed} if kind.seeded else {}
        self.ground = kind(self.system, **self.ground_settings, **seeded)
        self.ground.carry([self.vehicle.GetWheel(*place) for place in WHEELS.values()])
        self.step({"braking": 1.0}, SETTLE_S)

    def _chassis(self) -> dict[str, float]:
        return body_readings(self.vehicle.GetChassisBody().GetFrame_REF_to_abs())

    def _wheel(self, axle: int, side: int) -> dict[str, float]:
        """Forces along the chassis axes, except for the load, which is vertical."""
        wheel = self.vehicle.GetWheel(axle, side)
        tyre, spindle, contact = wheel.GetTire(), wheel.GetSpindle(), self.ground.force(wheel)
        suspension = veh.CastToChDoubleWishbone(self.vehicle.GetSuspension(axle))
        force = self.vehicle.GetChassisBody().TransformDirectionParentToLocal(contact)
        spin = spindle.GetWvel_loc()
        return {
            "tyre_fx": force.x,
            "tyre_fy": force.y,
            "tyre_load": contact.z,
            "wheel_speed": spin.y,
            "slip": tyre.GetLongitudinalSlip(),
            "slip_angle": tyre.GetSlipAngle(),
            "sinkage": self.ground.sinkage(spindle.GetPos()),
            "spring_travel": suspension.GetSpringDeformation(side),
            "damper_speed": suspension.GetShockVelocity(side),
        }
