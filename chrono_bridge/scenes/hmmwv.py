"""Chrono's full HMMWV: double wishbones, a shafts powertrain, and all-wheel drive."""

from typing import Any

from .chrono7 import chrono, upright_at, veh
from .terrain import Ground
from .wheeled import WHEEL_CHANNELS, Wheeled, vehicle_channels, wheel_places

SUSPENSION_CHANNELS = {"spring_travel": "m", "damper_speed": "m/s"}


class HMMWV(Wheeled):
    """On TMeasy tyres, or rigid ones where the ground needs them. `Wheeled` has its settings."""

    settle_s = 1.0  # it is well damped
    channels = vehicle_channels(wheel_places(axles=2), WHEEL_CHANNELS | SUSPENSION_CHANNELS)

    def make_vehicle(self, ground: type[Ground]) -> Any:
        car = veh.HMMWV_Full()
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
