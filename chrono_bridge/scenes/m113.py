"""Chrono's M113 on flat ground, with single-pin track shoes in contact and an arm on its roof."""

from typing import Any, ClassVar

from .chrono7 import (
    BODY_CHANNELS,
    DRIVER_ACTIONS,
    POWERTRAIN_CHANNELS,
    SIMULATOR,
    Vector,
    body_readings,
    chrono,
    driver_inputs,
    powertrain_readings,
    upright_at,
    veh,
)
from .manipulator import LINKS, Manipulator
from .terrain import FlatGround, vehicle_failure

SIDES = {"left": veh.LEFT, "right": veh.RIGHT}
RESTING_HEIGHT = 0.6  # m, of the chassis frame
SETTLE_S = 2.0
HOME = [0.0] * len(LINKS)
JOINTS = range(len(LINKS))


class Carrier:
    """The vehicle and its arm, settled with the brakes on."""

    simulator = SIMULATOR
    forkable = True

    def __init__(self, fixed: bool, collide: bool, step: float, iterations: int) -> None:
        if not (step > 0 and iterations > 0):
            raise ValueError("step and iterations must be above 0")
        self.physics_step = step
        self.vehicle = veh.M113_Vehicle(
            fixed,
            veh.TrackShoeType_SINGLE_PIN,
            veh.DrivelineTypeTV_BDS,
            veh.BrakeType_SIMPLE,
            False,
            chrono.ChContactMethod_SMC,
            veh.CollisionType_HULLS if collide else veh.CollisionType_NONE,
        )
        self.vehicle.CreateTrack(not fixed)
        self.vehicle.Initialize(upright_at(RESTING_HEIGHT if fixed else 0.7))
        self.powertrain = veh.M113_ShaftsPowertrain("powertrain")
        self.vehicle.InitializePowertrain(self.powertrain)
        self.system = self.vehicle.GetSystem()
        self.chassis = self.vehicle.GetChassisBody()
        self.ground = FlatGround(self.system, friction=0.9, size=600.0)
        self.brakes = [self._add_brake(side) for side in SIDES.values()]
        self.arm = Manipulator(self.system, self.chassis, collide)
        self.shoe_forces = [
            veh.TerrainForces(self.vehicle.GetNumTrackShoes(side)) for side in SIDES.values()
        ]
        self.system.SetSolverType(chrono.ChSolver.Type_PSOR)
        self.system.SetSolverMaxIterations(iterations)  # after the type, which resets it
        self.advance({"braking": 1.0}, HOME, SETTLE_S)

    def reset(self, seed: int) -> None:
        """Every episode begins in a fresh fork of the settled scene."""

    def advance(self, driving: dict[str, float], joint_targets: list[float], dt: float) -> None:
        inputs = driver_inputs(**driving)
        for brake in self.brakes:
            brake.SetModulation(inputs.m_braking)
        count = max(1, round(dt / self.physics_step))
        for _ in range(count):
            self.arm.drive(joint_targets)
            self.vehicle.Synchronize(self.system.GetChTime(), inputs, *self.shoe_forces)
            self.vehicle.Advance(dt / count)
            self.after_physics_step()

    def after_physics_step(self) -> None:
        pass

    def _add_brake(self, side: int) -> Any:
        """A clutch between sprocket and hull. On the built-in brake a parked vehicle wanders."""
        shaft, anchor, clutch = chrono.ChShaft(), chrono.ChShaftsBody(), chrono.ChShaftsClutch()
        shaft.SetInertia(0.4)
        self.system.Add(shaft)
        anchor.Initialize(shaft, self.chassis, Vector(0, 1, 0))
        self.system.Add(anchor)
        clutch.Initialize(shaft, self.vehicle.GetTrackAssembly(side).GetSprocket().GetAxle())
        clutch.SetTorqueLimit(1e4)
        self.system.Add(clutch)
        return clutch


class M113(Carrier):
    """Drives with the arm held. Pose and velocities are those of the chassis's centre of mass.

    Args:
        step: The physics step in s. At 0.7 ms the yaw rate halves; at 0.8 the tracks come off.
        iterations: The solver's limit per step.
    """

    channels: ClassVar = {
        **BODY_CHANNELS,
        **{f"sprocket_speed_{side}": "rad/s" for side in SIDES},
        **POWERTRAIN_CHANNELS,
    }
    actions = DRIVER_ACTIONS

    def __init__(self, step: float = 0.000625, iterations: int = 20) -> None:
        super().__init__(fixed=False, collide=False, step=step, iterations=iterations)

    def step(self, action: dict[str, float], dt: float) -> None:
        self.advance(action, HOME, dt)

    def observe(self) -> dict[str, float]:
        readings = body_readings(self.chassis)
        for name, side in SIDES.items():
            sprocket = self.vehicle.GetTrackAssembly(side).GetSprocket()
            readings[f"sprocket_speed_{name}"] = -sprocket.GetAxleSpeed()
        return readings | powertrain_readings(self.powertrain)

    def failure(self) -> str | None:
        return vehicle_failure(self.chassis, self.ground)


class Arm(Carrier):
    """Moves the arm on the braked vehicle. The actions are the servos' target angles.

    `ee_*` is the tip in the arm's base frame, and `ee_world_*` in a frame fixed to the ground
    where the base was at the start. `contacts` and `limit_violations` count physics steps.

    Args:
        fixed_chassis: Pin the chassis and leave out the tracks, which is far cheaper.
        collide: Without it the arm passes through everything, so any command can be recorded.
        step: The physics step in s.
        iterations: The solver's limit per step.
    """

    channels: ClassVar = {
        **{f"q{joint}": "rad" for joint in JOINTS},
        **{f"qd{joint}": "rad/s" for joint in JOINTS},
        **{f"torque{joint}": "N m" for joint in JOINTS},
        **{f"{point}_{axis}": "m" for point in ("ee", "ee_world") for axis in "xyz"},
        "base_roll": "rad",
        "base_pitch": "rad",
        "contacts": "1",
        "limit_violations": "1",
    }
    actions: ClassVar = {
        f"command{joint}": ("rad", -link.angle_limit, link.angle_limit)
        for joint, link in enumerate(LINKS)
    }

    def __init__(
        self,
        fixed_chassis: bool = False,
        collide: bool = True,
        step: float = 0.000625,
        iterations: int = 20,
    ) -> None:
        self.contacts = self.limit_violations = 0
        super().__init__(fixed_chassis, collide, step, iterations)
        base = self.chassis.GetFrame_REF_to_abs()
        self.first_base = chrono.ChFrameD(base.GetPos(), base.GetRot())

    def step(self, action: dict[str, float], dt: float) -> None:
        self.advance({"braking": 1.0}, [action[name] for name in self.actions], dt)

    def after_physics_step(self) -> None:
        self.contacts += self.arm.touches_anything()
        self.limit_violations += self.arm.past_a_limit()

    def observe(self) -> dict[str, float]:
        tip, chassis = self.arm.tip_in_world(), body_readings(self.chassis)
        values = (
            *self.arm.angles(),
            *self.arm.rates(),
            *(torque.Get_yconst() for torque in self.arm.torques),
            *self.arm.in_base_frame(tip, self.chassis.GetFrame_REF_to_abs()),
            *self.arm.in_base_frame(tip, self.first_base),
            chassis["roll"],
            chassis["pitch"],
            self.contacts,
            self.limit_violations,
        )
        return dict(zip(Arm.channels, values, strict=True))


class MobileArm(Arm):
    """Drives and moves the arm. `base_*` and `tip_*` are the arm's two ends in the world."""

    channels: ClassVar = {
        **Arm.channels,
        **BODY_CHANNELS,
        **{f"{point}_{axis}": "m" for point in ("base", "tip") for axis in "xyz"},
    }
    actions: ClassVar = {**DRIVER_ACTIONS, **Arm.actions}

    def step(self, action: dict[str, float], dt: float) -> None:
        driving = {name: action[name] for name in DRIVER_ACTIONS}
        self.advance(driving, [action[name] for name in Arm.actions], dt)

    def observe(self) -> dict[str, float]:
        readings = super().observe() | body_readings(self.chassis)
        for point, place in ("base", self.arm.base_in_world()), ("tip", self.arm.tip_in_world()):
            readings.update(
                {f"{point}_{axis}": value for axis, value in zip("xyz", place, strict=True)}
            )
        return readings
