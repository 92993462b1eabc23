"""Ground for vehicles to drive on."""

from typing import Any

from .compat import Vector, contact_material, veh

ROLL_LIMIT, PITCH_LIMIT = 0.6, 0.4  # rad


class FlatGround:
    """A rigid, level square centred on the origin."""

    def __init__(self, system: Any, friction: float, size: float = 4000.0) -> None:
        self.size = size
        self.terrain = veh.RigidTerrain(system)
        self.patch = self.terrain.AddPatch(
            contact_material(friction), Vector(0, 0, 0), Vector(0, 0, 1), size, size
        )
        self.terrain.Initialize()

    def holds(self, x: float, y: float) -> bool:
        """Chrono raises nothing at the edge: tyres roll on over an invisible plane."""
        return max(abs(x), abs(y)) < self.size / 2 - 5.0

    def sinkage(self, point: Any) -> float:
        """How far the surface under a point lies below its first level, in m."""
        return 0.0 - self.terrain.GetHeight(point)


def vehicle_failure(chassis: dict[str, float], ground: FlatGround) -> str | None:
    """Chrono itself carries on upside down."""
    if abs(chassis["roll"]) > ROLL_LIMIT or abs(chassis["pitch"]) > PITCH_LIMIT:
        return "rollover"
    return None if ground.holds(chassis["x"], chassis["y"]) else "left the ground's edge"
