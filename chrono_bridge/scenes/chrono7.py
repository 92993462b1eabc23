"""What the shipped scenes share of PyChrono 7: its set-up, drivers' inputs and readings."""

import math
from pathlib import Path
from typing import Any

import pychrono as chrono
import pychrono.vehicle as veh

from .data_folder import vehicle_data

SIMULATOR = "PyChrono 7.0.0"

DATA = vehicle_data(Path(chrono.__file__))
veh.SetDataPath(f"{DATA}/")

Vector = chrono.ChVectorD


def upright_at(height: float) -> Any:
    return chrono.ChCoordsysD(Vector(0, 0, height), chrono.QUNIT)


def take_as_vertical(x: float, y: float, z: float) -> None:
    """For all of this process's tyres and terrains. It leaves the gravity of a built system."""
    turn = chrono.ChQuaternionD(1 + z, y, -x, 0)
    veh.ChWorldFrame_Set(chrono.ChMatrix33D(turn.GetNormalized()))


DRIVER_ACTIONS = {
    "steering": ("1", -1.0, 1.0),
    "throttle": ("1", 0.0, 1.0),
    "braking": ("1", 0.0, 1.0),
}


def driver_inputs(steering: float = 0.0, throttle: float = 0.0, braking: float = 0.0) -> Any:
    inputs = veh.Inputs()
    inputs.m_steering, inputs.m_throttle, inputs.m_braking = steering, throttle, braking
    return inputs


def contact_material(friction: float) -> Any:
    material = chrono.ChMaterialSurfaceSMC()
    material.SetFriction(friction)
    material.SetRestitution(0.01)
    material.SetYoungModulus(2e7)
    return material


BODY_CHANNELS = {
    **dict.fromkeys(["x", "y", "z"], "m"),
    **dict.fromkeys(["roll", "pitch", "yaw"], "rad"),
    **dict.fromkeys(["vx", "vy", "vz"], "m/s"),
    **dict.fromkeys(["roll_rate", "pitch_rate", "yaw_rate"], "rad/s"),
    **dict.fromkeys(["ax", "ay", "az"], "m/s^2"),
}


LEVEL_CHANNELS = {"level_vx": "m/s", "level_vy": "m/s", "heading_rate": "rad/s"}


def body_readings(frame: Any, tilt: Any = chrono.QUNIT) -> dict[str, float]:
    """Pose in the world (Z-Y-X angles), and motion in the frame's own axes: x forward, z up.

    `tilt` turns Chrono's axes into the world's.
    """
    rotation = tilt * frame.GetRot()
    w, x, y, z = rotation.e0, rotation.e1, rotation.e2, rotation.e3
    angles = (
        math.atan2(2 * (w * x + y * z), 1 - 2 * (x * x + y * y)),
        math.asin(max(-1.0, min(1.0, 2 * (w * y - z * x)))),
        math.atan2(2 * (w * z + x * y), 1 - 2 * (y * y + z * z)),
    )
    values = (
        *components(tilt.Rotate(frame.GetPos())),
        *angles,
        *components(frame.TransformDirectionParentToLocal(frame.GetPos_dt())),
        *components(frame.GetWvel_loc()),
        *components(frame.TransformDirectionParentToLocal(frame.GetPos_dtdt())),
    )
    return dict(zip(BODY_CHANNELS, values, strict=True))


def level_readings(body: dict[str, float]) -> dict[str, float]:
    """The motion as a map shows it, along the heading and to its left, from `body_readings`."""
    cos, sin, pitch = math.cos(body["roll"]), math.sin(body["roll"]), body["pitch"]
    upwards = sin * body["vy"] + cos * body["vz"]
    return {
        "level_vx": math.cos(pitch) * body["vx"] + math.sin(pitch) * upwards,
        "level_vy": cos * body["vy"] - sin * body["vz"],
        "heading_rate": (sin * body["pitch_rate"] + cos * body["yaw_rate"]) / math.cos(pitch),
    }


POWERTRAIN_CHANNELS = {"engine_speed": "rad/s", "engine_torque": "N m", "gear": "1"}


def powertrain_readings(powertrain: Any) -> dict[str, float]:
    return {
        "engine_speed": powertrain.GetMotorSpeed(),
        "engine_torque": powertrain.GetMotorTorque(),
        "gear": powertrain.GetCurrentTransmissionGear(),
    }


def components(vector: Any) -> tuple[float, float, float]:
    return vector.x, vector.y, vector.z
