"""Wheeled vehicles on a choice of ground, among them any that Chrono's JSON files describe."""

import math
import tempfile
from collections.abc import Collection
from pathlib import Path
from typing import Any

from . import relief
from .chrono7 import (
    BODY_CHANNELS,
    DATA,
    DRIVER_ACTIONS,
    LEVEL_CHANNELS,
    POWERTRAIN_CHANNELS,
    SIMULATOR,
    body_readings,
    chrono,
    driver_inputs,
    level_readings,
    powertrain_readings,
    take_as_vertical,
    upright_at,
    veh,
)
from .terrain import Ground, ground_class, vehicle_failure
from .vehicle_files import VehicleFiles

DROP = 0.05  # m, between tyres and ground at the start
POWERTRAINS = ("SimplePowertrain", "SimpleMapPowertrain", "SimpleCVTPowertrain", "ShaftsPowertrain")
TYRES = ("TMeasyTire", "FialaTire", "LugreTire", "RigidTire")
WHEEL_CHANNELS = {
    "tyre_fx": "N",
    "tyre_fy": "N",
    "tyre_load": "N",
    "wheel_speed": "rad/s",
    "slip": "1",
    "slip_angle": "rad",
    "sinkage": "m",
}


def wheel_places(axles: int) -> dict[str, tuple[int, int]]:
    """By name, each wheel's axle and side."""
    names = ["f", *(f"m{n}" for n in range(1, axles - 1)), "r"]
    sides = ("l", veh.LEFT), ("r", veh.RIGHT)
    return {name + s: (axle, side) for axle, name in enumerate(names) for s, side in sides}


def vehicle_channels(wheels: Collection[str], of_each: dict[str, str]) -> dict[str, str]:
    per_wheel = {f"{name}_{wheel}": unit for name, unit in of_each.items() for wheel in wheels}
    return BODY_CHANNELS | per_wheel | POWERTRAIN_CHANNELS | {"soil": "1"}


class Wheeled:
    """Starts at rest at the origin, facing +x. Positive steering turns left.

    Wheels are `fl`, `fr`, `rl`, `rr` and, on the axles between those, `m1l`, `m1r` and so on.
    The channel `soil` is the terrain code: 1 over deformable ground, and 0 over rigid.

    Args:
        friction: Between tyre and rigid ground.
        step: The physics step in s.
        iterations: The solver's limit per step.
        terrain: A name from `terrain.GROUNDS`, or `{class_path, init_args}` with such a name or a
            `file.py:Class` that derives from `Ground`.
        payload: In kg, at the chassis's centre of mass.
        relaxation: The solver's over-relaxation, between 0 and 2. Above 1 it needs fewer
            iterations, but too near 2 it is unstable.
        slope: The ground rises by so many degrees along x. With any slope, even 0, and on hills,
            it also reports its velocities on the map: `level_vx`, `level_vy` and `heading_rate`.
        steering_gain: The share of the steering command that reaches the rack.
        steering_lag: The rack's time constant in s. With any, it also reports its place, `rack`.
    """

    simulator = SIMULATOR
    forkable = True
    settle_s = 3.0
    actions = DRIVER_ACTIONS
    channels: dict[str, str]

    def __init__(
        self,
        friction: float = 0.9,
        step: float = 0.002,
        iterations: int = 50,
        terrain: str | dict[str, Any] = "flat",
        payload: float = 0.0,
        relaxation: float = 1.0,
        slope: float | None = None,
        steering_gain: float = 1.0,
        steering_lag: float | None = None,
    ) -> None:
        if not (friction > 0 and step > 0 and iterations > 0 and payload >= 0):
            raise ValueError("friction, step and iterations must be above 0, and payload 0 or more")
        if not 0 < relaxation < 2:
            raise ValueError("relaxation must lie between 0 and 2")
        if not (abs(slope or 0) <= 45 and 0 < steering_gain <= 1 and (steering_lag or 0) >= 0):
            raise ValueError(
                "slope must be within 45 degrees, steering_gain above 0 and at most 1, and "
                "steering_lag 0 or more"
            )
        self.relaxation, self.slope = relaxation, math.radians(slope or 0)
        # Gravity and the readings are tilted in place of the ground, so that any ground can slope.
        self.tilt = chrono.Q_from_AngY(-self.slope)
        self.steering_gain, self.steering_lag, self.rack = steering_gain, steering_lag, 0.0
        self.physics_step, self.iterations, self.payload = step, int(iterations), payload
        spec: Any = {"class_path": terrain} if isinstance(terrain, str) else terrain
        self.ground_class = ground_class(spec.get("class_path", "flat"))
        self.ground_settings = {"friction": friction, **spec.get("init_args", {})}
        self.built: list[Any] = []  # kept for good, since Chrono's destructors can crash
        self._build(seed=0)
        self.channels = getattr(self, "channels", vehicle_channels(self.wheels, WHEEL_CHANNELS))
        if slope is not None or self.ground.is_hilly:
            self.channels = self.channels | LEVEL_CHANNELS
        if steering_lag is not None:
            self.channels = self.channels | {"rack": "1"}

    def make_vehicle(self, ground: type[Ground]) -> Any:
        """An initialised `ChWheeledVehicle` with SMC contact, just above `ground.height`."""
        raise NotImplementedError

    def reset(self, seed: int) -> None:
        """Every episode begins in a fresh fork of the settled scene."""
        if self.ground_class.seeded:
            self._build(seed)

    def step(self, action: dict[str, float], dt: float) -> None:
        inputs = driver_inputs(**action)
        count = max(1, round(dt / self.physics_step))
        wanted = self.steering_gain * inputs.m_steering
        remaining = math.exp(-dt / count / self.steering_lag) if self.steering_lag else 0.0
        for _ in range(count):
            self.rack = inputs.m_steering = wanted + remaining * (self.rack - wanted)
            time = self.system.GetChTime()
            self.vehicle.Synchronize(time, inputs, self.ground.terrain)
            self.ground.advance(time, dt / count)
            self.vehicle.Advance(dt / count)

    def observe(self) -> dict[str, float]:
        readings, place = body_readings(self._frame(), self.tilt), self._frame().GetPos()
        readings |= level_readings(readings) | powertrain_readings(self.vehicle.GetPowertrain())
        readings |= {"soil": float(self.ground.is_soil(place.x, place.y)), "rack": self.rack}
        for wheel, place in self.wheels.items():
            readings |= {f"{name}_{wheel}": v for name, v in self.wheel_readings(*place).items()}
        return readings

    def maps(self) -> dict[str, dict[str, Any]]:
        fields = self.ground.maps()
        axis, heights = fields["height"]
        fields["height"] = axis, relief.tilted(axis, heights, self.slope)
        return {
            name: {"corner": [a[0], a[0]], "spacing": a[1] - a[0], "values": v.round(4).tolist()}
            for name, (a, v) in fields.items()
        }

    def failure(self) -> str | None:
        return vehicle_failure(self._frame(), self.ground)

    def wheel_readings(self, axle: int, side: int) -> dict[str, float]:
        """Forces along the chassis axes, except for the load, which is vertical.

        Twin wheels give the sum of their forces, and the inner one's slip.
        """
        wheels = self.on_spindle[axle, side]
        tyre, spindle = wheels[0].GetTire(), wheels[0].GetSpindle()
        contact = self.ground.spindle_force(wheels)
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
        }

    def _build(self, seed: int) -> None:
        take_as_vertical(0, 0, 1)
        self.vehicle = self.make_vehicle(self.ground_class)
        self.system, chassis = self.vehicle.GetSystem(), self.vehicle.GetChassisBody()
        self.system.Set_G_acc(self.tilt.RotateBack(self.system.Get_G_acc()))
        solver = chrono.ChSolverPSOR()
        solver.SetMaxIterations(self.iterations)
        solver.SetOmega(self.relaxation)
        self.system.SetSolver(solver)
        chassis.SetMass(chassis.GetMass() + self.payload)
        self.wheels = wheel_places(self.vehicle.GetNumberAxles())
        # Chrono lists an axle's wheels from the inside out, left and right in turn.
        axles = [list(axle.GetWheels()) for axle in self.vehicle.GetAxles()]
        self.on_spindle = {
            (axle, side): axles[axle][side::2] for axle, side in self.wheels.values()
        }
        if any(len(wheels) > 1 for wheels in self.on_spindle.values()):
            # Under the plain name, stores hold the inner wheel alone, and must not mix with these.
            self.simulator = f"{SIMULATOR}, twin wheels summed"
        seeded = {"seed": seed} if self.ground_class.seeded else {}
        self.ground = self.ground_class(self.system, **self.ground_settings, **seeded)
        self.ground.carry([wheel for axle in axles for wheel in axle])
        self.built += [self.vehicle, self.ground]
        self.step({"braking": 1.0}, self.settle_s)

    def _frame(self) -> Any:
        return self.vehicle.GetChassisBody().GetFrame_REF_to_abs()


class JsonVehicle(Wheeled):
    """Each file is one of your own, or is named from Chrono's vehicle data folder.

    Args:
        vehicle: Its JSON file.
        powertrain: Its JSON file.
        tyres: One JSON file for all wheels, or one for each axle from the front.

    `Wheeled` explains the rest.
    """

    def __init__(
        self,
        vehicle: str,
        powertrain: str,
        tyres: str | list[str],
        friction: float = 0.9,
        step: float = 0.002,
        iterations: int = 50,
        terrain: str | dict[str, Any] = "flat",
        payload: float = 0.0,
        relaxation: float = 1.0,
        slope: float | None = None,
        steering_gain: float = 1.0,
        steering_lag: float | None = None,
    ) -> None:
        self.files = vehicle, powertrain, [tyres] if isinstance(tyres, str) else tyres
        steering = steering_gain, steering_lag
        super().__init__(friction, step, iterations, terrain, payload, relaxation, slope, *steering)

    def make_vehicle(self, ground: type[Ground]) -> Any:
        with tempfile.TemporaryDirectory() as folder:
            files, (body, engine, tyres) = VehicleFiles(DATA, Path(folder)), self.files
            body = checked(files, body, "Vehicle", ("WheeledVehicle",))[0]
            parts = [checked(files, engine, "Powertrain", POWERTRAINS)]
            usable = ("RigidTire",) if ground.rigid_tyres else TYRES
            parts += [checked(files, name, "Tire", usable) for name in tyres]
            veh.SetDataPath("")  # the copies hold absolute paths
            # A first build shows how high the vehicle must start.
            trial = self._assemble(body, parts, 0.0)
            wheels = [wheel for axle in trial.GetAxles() for wheel in axle.GetWheels()]
            depth = max(w.GetTire().GetRadius() - w.GetSpindle().GetPos().z for w in wheels)
            return self._assemble(body, parts, ground.height + depth + DROP)

    def _assemble(self, body: str, parts: list[tuple[str, str]], height: float) -> Any:
        (engine, template), *tyres = parts
        vehicle = veh.WheeledVehicle(body, chrono.ChContactMethod_SMC)
        vehicle.Initialize(upright_at(height))
        self.built.append(vehicle)
        vehicle.InitializePowertrain(getattr(veh, template)(engine))
        axles = list(vehicle.GetAxles())
        if len(tyres) not in (1, len(axles)):
            raise ValueError(f"tyres must name one file, or one for each of the {len(axles)} axles")
        for axle, (file, template) in zip(axles, tyres * len(axles), strict=False):
            for wheel in axle.GetWheels():
                tyre = getattr(veh, template)(file)
                tyre.SetStepsize(self.physics_step / 2)
                vehicle.InitializeTire(tyre, wheel, veh.VisualizationType_NONE)
        return vehicle


def checked(files: VehicleFiles, name: str, kind: str, usable: tuple[str, ...]) -> tuple[str, str]:
    copy, template = files.checked(name, kind)
    if template not in usable:
        raise ValueError(f"{name} is a {template}. Here {SIMULATOR} takes only {', '.join(usable)}")
    return copy, template
