"""Chrono's full HMMWV: double wishbones, a shafts powertrain, and all-wheel drive."""

from typing import Any

from .compat import chrono, upright_at, veh
from .terrain import Ground
from .wheeled import WHEEL_CHANNELS as COMMON_WHEEL_CHANNELS
from .wheeled import Wheeled, vehicle_channels, wheel_places

WHEELS = wheel_places(axles=2)
WHEEL_CHANNELS = COMMON_WHEEL_CHANNELS | {"spring_travel": "m", "damper_speed": "m/s"}
SETTLE_S = 1.0  # it is well damped


class HMMWV(Wheeled):
    """On TMeasy tyres, or rigid ones where the ground needs them. `Wheeled` has its settings."""

    settle_s = SETTLE_S
    channels = vehicle_channels(WHEELS, WHEEL_CHANNELS)

    def make_vehicle(self, ground: type[Ground]) -> Any:
        car = self.car = veh.HMMWV_Full()
        car.SetContactMethod(chrono.ChContactMethod_SMC)
        car.SetInitPosition(upright_at(ground.height + 0.6))
        car.SetPowertrainType(veh.PowertrainModelType_SHAFTS)
        car.SetDriveType(veh.DrivelineTypeWV_AWD)
        car.SetTireType(veh.TireModelType_RIGID if ground.rigid_tyres else veh.TireModelType_TMEASY)
        car.SetTireStepSize(self.physics_step / 2)
        car.Initialize()
        self.built.append(car)
        return car.GetVehicle()

    def wheel_readings(self, axle: int, side: int) -> dict[str, float]:
        suspension = veh.CastToChDoubleWishbone(self.vehicle.GetSuspension(axle))
        return super().wheel_readings(axle, side) | {
            "spring_travel": suspension.GetSpringDeformation(side),
            "damper_speed": suspension.GetShockVelocity(side),
        }
