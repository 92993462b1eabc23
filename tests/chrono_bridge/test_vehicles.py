import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from nrd.chrono_bridge.scene import Scene
from nrd.chrono_bridge.scenes.vehicle_files import read
from nrd.chrono_bridge.simulator import Simulator
from nrd.core.classes import split_class_path
from nrd.core.errors import UserError
from nrd.datamodules.store import Source

pytestmark = pytest.mark.chrono

SEDAN = {
    "vehicle": "sedan/vehicle/Sedan_Vehicle.json",
    "powertrain": "sedan/powertrain/Sedan_SimpleMapPowertrain.json",
    "tyres": "sedan/tire/Sedan_TMeasyTire.json",
}


def simulator(chrono, name="wheeled.JsonVehicle", **settings):
    return Simulator(Scene(chrono, *split_class_path(f"nrd.chrono_bridge.scenes.{name}"), settings))


def weight(readings):
    return sum(value for name, value in readings.items() if name.startswith("tyre_load"))


@pytest.fixture
def own(chrono, tmp_path):
    """A user's copy of the sedan's JSON files, and a function that edits one."""
    data = Path(chrono).parents[1] / "share/chrono/data/vehicle"
    shutil.copytree(data / "sedan", tmp_path / "sedan", ignore=shutil.ignore_patterns("*.obj"))

    def edit(name, change):
        content = read(file := tmp_path / "sedan" / name)
        change(content)
        file.write_text(json.dumps(content, indent=1), "utf-8-sig")
        return SEDAN | {"vehicle": str(tmp_path / SEDAN["vehicle"])}

    return edit


def test_a_users_own_chassis_and_a_payload_weigh_what_they_should(chrono, own):
    def heavier(chassis):
        chassis["Components"][0]["Mass"] += 200
        del chassis["Name"]  # which nobody should need

    with simulator(chrono, **SEDAN) as plain:
        before = weight(plain.reset(0))
    with simulator(chrono, **own("chassis/Sedan_Chassis.json", heavier), payload=100) as loaded:
        assert weight(loaded.reset(0)) - before == pytest.approx(300 * 9.81, rel=0.1)


def test_the_loads_on_twin_wheels_sum_to_the_weight(chrono):
    files = {
        "vehicle": "citybus/vehicle/CityBus_Vehicle.json",
        "powertrain": "citybus/powertrain/CityBus_SimpleMapPowertrain.json",
        "tyres": "citybus/tire/CityBus_TMeasyTire.json",
    }
    with simulator(chrono, **files) as bus:
        bus.reset(0)
        loads = [weight(bus.step({"braking": 1}, 0.05)) for _ in range(20)]
        assert bus.describe().other_version(Source(simulator="PyChrono 7.0.0"))
    assert np.mean(loads) == pytest.approx(149_000, rel=0.05)


def test_rigid_twins_are_not_counted_twice(chrono, own):
    def twinned(vehicle):
        rear = vehicle["Axles"][1]
        rear["Wheel Separation"] = 0.3
        for side in "Left", "Right":
            wheel = rear.pop(f"{side} Wheel Input File")
            rear |= {f"{side} {each} Wheel Input File": wheel for each in ("Inside", "Outside")}

    weights = []
    for files in SEDAN, own("vehicle/Sedan_Vehicle.json", twinned):
        with simulator(chrono, **files | {"tyres": "hmmwv/tire/HMMWV_RigidTire.json"}) as sedan:
            sedan.reset(0)
            weights.append(np.mean([weight(sedan.step({"braking": 1}, 0.002)) for _ in range(200)]))
    assert weights[0] < weights[1] < 1.15 * weights[0]  # by two more wheels


SLOPE = """
from nrd.chrono_bridge.scenes.terrain import Ground
from grade import DEGREES

class Slope(Ground):
    def __init__(self, system, friction):
        self.terrain = veh.RigidTerrain(system)
        up = Vector(-math.sin(math.radians(DEGREES)), 0, math.cos(math.radians(DEGREES)))
        for centre, normal in (Vector(), Vector(0, 0, 1)), (Vector(4, 0, 0), up):
            self.terrain.AddPatch(contact_material(friction), centre, normal, 200, 200)
        self.terrain.Initialize()
"""


def test_climbing_a_users_steep_ground_is_no_rollover(chrono, tmp_path):
    (tmp_path / "slope.py").write_text(SLOPE)
    (tmp_path / "grade.py").write_text("DEGREES = 26")
    with simulator(chrono, "hmmwv.HMMWV", terrain=f"{tmp_path}/slope.py:Slope") as hmmwv:
        hmmwv.reset(0)
        rows = [hmmwv.step({"throttle": 0.8}, 0.1) for _ in range(35)]
    assert np.degrees(-rows[-1]["pitch"]) == pytest.approx(26, abs=2.5)


def test_a_truck_with_three_axles_turns_left_on_six_wheels(chrono):
    files = {
        "vehicle": "MAN_Kat1/vehicle/MAN_7t_Vehicle_6WD.json",
        "powertrain": "MAN_Kat1/powertrain/MAN_7t_SimpleCVTPowertrain.json",
        "tyres": "MAN_Kat1/tire/MAN_5t_TMeasyTire.json",
    }
    with simulator(chrono, **files) as truck:
        truck.reset(0)
        last = [truck.step({"steering": 0.5, "throttle": 0.6}, 0.5) for _ in range(6)][-1]
    speeds = [value for name, value in last.items() if name.startswith("wheel_speed")]
    assert len(speeds) == 6 and min(speeds) > 0 and last["yaw_rate"] > 0.02


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("chassis/Sedan_Chassis.json", lambda c: c.pop("Components"), "lacks 'Components'"),
        ("chassis/Sedan_Chassis.json", lambda c: c["Components"][0].update(Mass="1t"), "a number"),
        ("chassis/Sedan_Chassis.json", lambda c: c.update(Template="Soft"), "Template 'Soft'"),
        (
            "vehicle/Sedan_Vehicle.json",
            lambda c: c["Chassis"].update({"Input File": "gone.json"}),
            "names gone.json",
        ),
        (
            "vehicle/Sedan_Vehicle.json",
            lambda c: c["Driveline"].update({"Suspension Indexes": [2]}),
            "between 0 and 1",
        ),
        (
            "vehicle/Sedan_Vehicle.json",
            lambda c: c["Driveline"].update({"Suspension Indexes": [0, 1]}),
            "needs 1 'Suspension Indexes'",
        ),
        (
            "vehicle/Sedan_Vehicle.json",
            lambda c: c["Axles"][1].pop("Suspension Location"),
            "lacks 'Axles > Suspension Location'",
        ),
        (
            "vehicle/Sedan_Vehicle.json",
            lambda c: c["Driveline"].update({"Suspension Indexes": [1.0]}),
            "Suspension Indexes > 0' is 1.0",
        ),
        (
            "chassis/Sedan_Chassis.json",
            lambda c: c["Components"][0].update(Mass=np.nan),
            "Mass' is not a finite number",
        ),
        (
            "vehicle/Sedan_Vehicle.json",
            lambda c: c["Axles"][1].update({"Wheel Separation": "0.3"}),
            "Wheel Separation' is a number in quotes",
        ),
        ("vehicle/Sedan_Vehicle.json", lambda c: c.update(Driveline="a.json"), "an object"),
    ],
)
def test_a_fault_in_any_file_is_named_before_chrono_reads_it(chrono, own, name, change, message):
    with (
        simulator(chrono, **own(name, change)) as broken,
        pytest.raises(UserError, match=f"{Path(name).name}.*{message}"),
    ):
        broken.describe()


def test_soil_sinks_and_slows_the_hmmwv(chrono):
    def drive(terrain):
        with simulator(chrono, "hmmwv.HMMWV", terrain=terrain) as hmmwv:
            hmmwv.reset(0)
            return [hmmwv.step({"throttle": 0.6}, 0.5) for _ in range(5)][-1]

    flat, soil = drive("flat"), drive("soil")
    assert (flat["soil"], soil["soil"], flat["sinkage_rl"]) == (0, 1, 0)
    assert soil["sinkage_rl"] > 0.03 and 0 < soil["x"] < 0.8 * flat["x"]
