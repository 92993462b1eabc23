import json
import shutil
from pathlib import Path

import pytest

from nrd.chrono_bridge.scene import Scene
from nrd.chrono_bridge.scenes.vehicle_files import read
from nrd.chrono_bridge.simulator import Simulator
from nrd.core.classes import split_class_path
from nrd.core.errors import UserError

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

    with simulator(chrono, **SEDAN) as plain:
        before = weight(plain.reset(0))
    with simulator(chrono, **own("chassis/Sedan_Chassis.json", heavier), payload=100) as loaded:
        assert weight(loaded.reset(0)) - before == pytest.approx(300 * 9.81, rel=0.1)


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
        ("chassis/Sedan_Chassis.json", lambda c: c.update(Template="Soft"), "Template Soft"),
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
