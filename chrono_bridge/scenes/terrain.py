"""Ground for vehicles to drive on. A scene takes any subclass of `Ground`."""

import cmath
import math
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from . import relief
from .chrono7 import Vector, chrono, contact_material, take_as_vertical, upright_at, veh
from .user_files import import_class

ROLL_LIMIT, PITCH_LIMIT = 0.6, 0.4  # rad
EDGE_MARGIN = 5.0  # m
SOIL_GRID = 0.5  # m, about the length of a tyre's contact

Field = tuple[np.ndarray, np.ndarray]
"""An axis, and values (x, y) over that axis by itself. Beyond it, those of the edge go on."""


class Ground:
    """A square of side `size` m, centred on the origin, where its surface is at `height`."""

    terrain: Any
    """The `ChTerrain` that tyres read."""
    size = float("inf")
    height = 0.0
    rigid_tyres = False
    """Set if it pushes on the wheels' collision shapes, in place of a tyre model."""
    seeded = False
    """Set if it differs between episodes. It is then built for each, and given its `seed`."""
    is_hilly = False
    """Set if it is so steep that a vehicle's own velocities differ from those on a map."""

    def carry(self, wheels: list[Any]) -> None:
        """Called once with the vehicle's wheels."""

    def advance(self, time: float, dt: float) -> None:
        """Step the ground by `dt` seconds."""
        self.terrain.Synchronize(time)
        self.terrain.Advance(dt)

    def force(self, wheel: Any) -> Any:
        """On a wheel, in N, along the world's axes."""
        # Members of Chrono's temporaries are garbage, so each result gets a name.
        contact = wheel.GetTire().ReportTireForce(self.terrain)
        return Vector(contact.force)

    def spindle_force(self, wheels: list[Any]) -> Any:
        """On the single or twin wheels of one spindle together."""
        total = self.force(wheels[0])
        if wheels[0].GetTire().GetTemplateName() != "RigidTire":  # which reports its spindle's
            for wheel in wheels[1:]:
                total = total + self.force(wheel)
        return total

    def normal(self, point: Any) -> Any:
        """Of the surface under a point."""
        return self.terrain.GetNormal(point)

    def sinkage(self, point: Any) -> float:
        """How far the surface under a point lies below its first level, in m."""
        return 0.0

    def is_soil(self, x: float, y: float) -> bool:
        """Whether that place deforms. It sets the channel `soil`."""
        return False

    def maps(self) -> dict[str, Field]:
        """What a model may look up: the `height`, and the `soil` as 0 or 1."""
        axis, ones = np.array([-1e3, 1e3]), np.ones((2, 2))
        return {"height": (axis, self.height * ones), "soil": (axis, self.is_soil(0, 0) * ones)}

    def holds(self, x: float, y: float) -> bool:
        """Chrono raises nothing at the edge: tyres roll on over an invisible plane at z = 0."""
        return max(abs(x), abs(y)) < self.size / 2 - EDGE_MARGIN


class FlatGround(Ground):
    """Rigid and level."""

    def __init__(self, system: Any, friction: float, size: float = 4000.0) -> None:
        self.size = size
        self.terrain = veh.RigidTerrain(system)
        self.patch = self.terrain.AddPatch(
            contact_material(friction), Vector(0, 0, self.height), Vector(0, 0, 1), size, size
        )
        self.terrain.Initialize()


class MeshGround(Ground):
    """Rigid, with `heights` (x, y) at the corners of a triangle mesh over `axis` by `axis`."""

    seeded = True

    def __init__(self, system: Any, friction: float, axis: np.ndarray, heights: np.ndarray) -> None:
        self.size, self.field = np.ptp(axis), (axis, heights)
        self.terrain = veh.RigidTerrain(system)
        with tempfile.TemporaryDirectory() as folder:
            mesh = Path(folder, "ground.obj")
            mesh.write_text(relief.as_mesh(axis, heights))
            material = contact_material(friction)
            self.terrain.AddPatch(material, chrono.CSYSNORM, str(mesh), True, 0.0, False)
        self.terrain.Initialize()

    def carry(self, wheels: list[Any]) -> None:
        self.spindle = wheels[0].GetSpindle()

    def advance(self, time: float, dt: float) -> None:
        """Chrono lets a tyre go once its centre is a radius above the ground, as it is on a slope
        of 15°. So on hills, what its tyres take for the vertical follows the ground."""
        super().advance(time, dt)
        if self.is_hilly:
            normal = self.normal(self.spindle.GetPos())
            take_as_vertical(normal.x, normal.y, normal.z)

    def maps(self) -> dict[str, Field]:
        return super().maps() | {"height": self.field}


class BumpyGround(MeshGround):
    """Random bumps, and level at the start.

    Args:
        peak: The largest height or depth, in m.
        grid: The mesh's spacing, in m.
        wavelengths: The shortest and the longest, in m.
    """

    def __init__(
        self,
        system: Any,
        friction: float,
        seed: int,
        size: float = 240.0,
        peak: float = 0.6,
        grid: float = 2.0,
        wavelengths: tuple[float, float] = (8.0, 80.0),
    ) -> None:
        axis = relief.centred_axis(size, grid)
        super().__init__(system, friction, axis, peak * relief.bumps(axis, wavelengths, seed))


class Hills(MeshGround):
    """Random hills, whose `steepest` slope is in degrees. `BumpyGround` explains the rest."""

    is_hilly = True

    def __init__(
        self,
        system: Any,
        friction: float,
        seed: int,
        size: float = 240.0,
        steepest: float = 20.0,
        grid: float = 2.0,
        wavelengths: tuple[float, float] = (60.0, 130.0),
    ) -> None:
        if not 0 <= steepest <= 45:
            raise ValueError("steepest must lie between 0 and 45 degrees")
        axis = relief.centred_axis(size, grid)
        super().__init__(system, friction, axis, relief.hills(axis, wavelengths, steepest, seed))


class HeightMap(MeshGround):
    """The square of your own map that lies around the start, which becomes the origin.

    Args:
        heights: Rows of numbers, the top one first. nrd reads them from the file that is named.
        spacing: Between two of them, in m.
        scale: The height in m that a number of 1, or an image's white, stands for.
        start: x and y in m from the lower left corner, and a heading in degrees from x. By
            default each episode begins somewhere else.
    """

    is_hilly = True

    def __init__(
        self,
        system: Any,
        friction: float,
        seed: int,
        heights: list[list[float]],
        spacing: float,
        scale: float,
        start: list[float] | None = None,
        size: float = 240.0,
        grid: float = 2.0,
    ) -> None:
        if min(spacing, scale, grid) <= 0 or not 4 <= size / grid <= 1000:
            raise ValueError("spacing and scale must be above 0, and size 4 to 1,000 times grid")
        self.survey, axis = relief.Survey(heights, spacing, scale), relief.centred_axis(size, grid)
        self.origin, heading = self.survey.start(start, seed)
        self.turn = cmath.exp(1j * heading)
        found = self.survey.height(self.origin + self.turn * (axis[:, None] + 1j * axis))
        super().__init__(system, friction, axis, found - self.survey.height(np.array(self.origin)))

    def holds(self, x: float, y: float) -> bool:
        return super().holds(x, y) and self.survey.holds(self.origin + self.turn * complex(x, y))


def width_about_spindle(wheel: Any) -> float:
    """A tyre's own width or, for one of twins, that of the pair."""
    state = wheel.GetState()
    offset = state.pos - wheel.GetSpindle().GetPos()
    return wheel.GetTire().GetWidth() + 2 * round(offset.Length(), 6)


class Soil(Ground):
    """Chrono's deformable soil contact model (SCM). It has no edge, and no use for `friction`.

    Args:
        stiffness: Bekker's frictional modulus, in Pa / m^1.1.
        friction_angle: Mohr's, in degrees.
        shear_length: Janosi's, in m.
        grid: The spacing of its nodes, in m.
    """

    rigid_tyres = True

    def __init__(
        self,
        system: Any,
        friction: float,
        stiffness: float = 2e5,
        friction_angle: float = 30.0,
        shear_length: float = 0.01,
        grid: float = 0.1,
    ) -> None:
        if min(stiffness, friction_angle, shear_length, grid) <= 0:
            raise ValueError("the soil's settings must be above 0")
        self.terrain = veh.SCMDeformableTerrain(system, False)
        self.terrain.SetSoilParameters(stiffness, 0, 1.1, 0, friction_angle, shear_length, 4e7, 3e4)
        self.terrain.SetPlane(upright_at(self.height))
        self.terrain.Initialize(10.0, 10.0, grid)  # it goes on past this size

    def carry(self, wheels: list[Any]) -> None:
        """Only the soil near a wheel is computed."""
        for wheel in wheels:
            tyre = wheel.GetTire()
            reach, width = 2 * tyre.GetRadius(), width_about_spindle(wheel) + 0.06
            self.terrain.AddMovingPatch(wheel.GetSpindle(), Vector(), Vector(reach, width, reach))

    def force(self, wheel: Any) -> Any:
        contact = self.terrain.GetContactForce(wheel.GetSpindle())
        return Vector(contact.force)

    def sinkage(self, point: Any) -> float:
        return self.height - self.terrain.GetHeight(point)

    def is_soil(self, x: float, y: float) -> bool:
        return True


class Verge(Soil):
    height = 1.96  # just below where a loaded tyre on the platform reaches


class FlatThenSoil(FlatGround):
    """A rigid square that reaches `rigid` m from the start, with `Soil` all round it.

    Each wheel has the tyre model of the ground under it.
    """

    height = 2.0  # clear of the invisible plane, so that TMeasy lets go at the square's edge

    def __init__(self, system: Any, friction: float, rigid: float = 10.0, **soil: float) -> None:
        super().__init__(system, friction, 2 * rigid)
        self.patch.GetGroundBody().SetCollide(False)  # TMeasy reads only its height
        self.soil = Verge(system, friction, **soil)

    def carry(self, wheels: list[Any]) -> None:
        for wheel in wheels:
            spindle, tyre = wheel.GetSpindle(), wheel.GetTire()
            shape, radius = spindle.GetCollisionModel(), tyre.GetRadius()
            shape.ClearModel()
            shape.AddCylinder(contact_material(0.9), radius, radius, width_about_spindle(wheel) / 2)
            shape.BuildModel()
            spindle.SetCollide(True)
        self.soil.carry(wheels)

    def spindle_force(self, wheels: list[Any]) -> Any:
        return super().spindle_force(wheels) + self.soil.force(wheels[0])

    def sinkage(self, point: Any) -> float:
        return self.soil.sinkage(point)

    def is_soil(self, x: float, y: float) -> bool:
        return max(abs(x), abs(y)) > self.size / 2

    def maps(self) -> dict[str, Field]:
        axis = relief.centred_axis(self.size + 4 * SOIL_GRID, max(SOIL_GRID, self.size / 200))
        beyond = np.maximum(abs(axis[:, None]), abs(axis)) - self.size / 2
        return super().maps() | {"soil": (axis, np.clip(0.5 + beyond / (2 * SOIL_GRID), 0, 1))}

    def holds(self, x: float, y: float) -> bool:
        return True


GROUNDS = {
    "flat": FlatGround,
    "bumpy": BumpyGround,
    "hills": Hills,
    "height_map": HeightMap,
    "soil": Soil,
    "flat_then_soil": FlatThenSoil,
}


def ground_class(class_path: str) -> Any:
    """A name from `GROUNDS`, or `file.py:Class`. That file starts with this module's names."""
    file, is_file, name = class_path.rpartition(".py:")
    if not is_file:
        if name not in GROUNDS:
            raise ValueError(f"no terrain '{name}'; use {', '.join(GROUNDS)} or file.py:Class")
        return GROUNDS[name]
    public = {key: value for key, value in globals().items() if not key.startswith("_")}
    found = import_class(Path(f"{file}.py"), name, public)
    if not (isinstance(found, type) and issubclass(found, Ground)):
        raise TypeError(f"{class_path} must derive from {__name__}.Ground")
    return found


def vehicle_failure(frame: Any, ground: Ground) -> str | None:
    """From the chassis's frame. Chrono itself carries on upside down."""
    position = frame.GetPos()
    # On a slope a vehicle leans with the ground, and over a kerb it stays upright against it.
    if leans(frame, Vector(0, 0, 1)) and leans(frame, ground.normal(position)):
        return "rollover"
    return None if ground.holds(position.x, position.y) else "left the ground's edge"


def leans(frame: Any, upward: Any) -> bool:
    """Whether a frame is rolled or pitched past its limit, against a unit vector in the world."""
    up = frame.TransformDirectionParentToLocal(upward)
    return abs(math.atan2(up.y, up.z)) > ROLL_LIMIT or abs(up.x) > math.sin(PITCH_LIMIT)
