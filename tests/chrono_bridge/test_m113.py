import numpy as np
import pytest
import torch

from nrd.chrono_bridge.scene import Scene
from nrd.chrono_bridge.simulator import Simulator
from nrd.core.classes import split_class_path
from nrd.core.remembered import read_study
from nrd.core.studies import find_study
from nrd.models.kinematics import ArmTip, PlanarPose
from nrd.rl.references.arm_geometry import ArmGeometry, Obstacles

pytestmark = pytest.mark.chrono

STUDY = read_study(find_study("arm"))
TIP = ArmTip(**STUDY["abstraction"]["recovered"]["init_args"])
GEOMETRY = ArmGeometry(TIP, Obstacles(**STUDY["task"]["init_args"]["geometry"]))
JOINTS = ["q0", "q1", "q2", "q3"]


def simulator_of(chrono, name, **settings):
    return Simulator(
        Scene(chrono, *split_class_path(f"nrd.chrono_bridge.scenes.m113.{name}"), settings)
    )


def table(rows, names):
    return torch.tensor([[row[name] for name in names] for row in rows], dtype=torch.float32)


def move(simulator, *legs):
    """Each leg is (target angles, seconds), followed at 1.5 rad/s."""
    rows, command = [simulator.reset(0)], np.zeros(4)
    for target, seconds in legs:
        for _ in range(round(seconds * 50)):
            command += np.clip(target - command, -0.03, 0.03)
            rows.append(simulator.step({f"command{i}": c for i, c in enumerate(command)}, 0.02))
    return rows


@pytest.fixture(scope="module")
def pinned_arm(chrono):
    with simulator_of(chrono, "Arm", fixed_chassis=True, step=0.00125) as simulator:
        yield simulator


def test_the_m113_turns_left_about_its_centre_of_mass(chrono):
    with simulator_of(chrono, "M113") as simulator:
        rows = [simulator.reset(0)]
        rows += [simulator.step({"steering": 0.6, "throttle": 0.6}, 0.1) for _ in range(18)]
    pose, velocity = table(rows, ["x", "y", "yaw"]), table(rows, ["vx", "vy", "yaw_rate"])
    vx, vy, yaw_rate = velocity[-1]
    assert vx > 0.5 and yaw_rate > 0.15 and abs(vy) < 0.3 * yaw_rate  # at the sprocket, 1.9 x
    torch.testing.assert_close(
        PlanarPose()(pose[:1], velocity[None], 0.1)[0], pose[1:], atol=0.015, rtol=0
    )


def test_on_the_whole_vehicle_kinematics_give_chronos_tip_and_the_base_rocks(chrono):
    with simulator_of(chrono, "Arm") as simulator:
        rows = move(simulator, ([0.9, 0.8, 0.6, -0.7], 0.8))
    tip = table(rows, ["ee_x", "ee_y", "ee_z"])
    torch.testing.assert_close(TIP.tip(table(rows, JOINTS)), tip, atol=0.002, rtol=0)
    assert (table(rows, ["ee_world_x", "ee_world_y", "ee_world_z"]) - tip).abs().max() > 0.005
    assert tip[-1, 1] < -1 and tip[-1, 2] > 2
    assert rows[-1]["contacts"] == rows[-1]["limit_violations"] == 0


@pytest.mark.parametrize(
    ("legs", "height"),
    [
        ([([1.4, 0.3, 0, 0], 1.2), ([1.4, -0.2, 0.9, 0.3], 1.0)], -2.45),
        ([([0, -0.4, 0, 0], 0.5)], None),
    ],
    ids=["ground", "hull"],
)
def test_the_contact_counter_fires_and_the_shields_geometry_sees_it_first(pinned_arm, legs, height):
    rows = move(pinned_arm, *legs)
    first = next(index for index, row in enumerate(rows) if row["contacts"])
    assert rows[-1]["contacts"] > rows[first]["contacts"]
    clearance = GEOMETRY.clearance(table(rows, JOINTS))
    assert -0.27 < clearance[first] < 0 < clearance[0]
    if height:
        assert rows[first]["ee_z"] == pytest.approx(height, abs=0.15)


def test_the_limit_counter_fires_on_an_overshoot(pinned_arm):
    rows = move(pinned_arm, ([0, 1.57, 0, 0], 1.5))
    beyond = [row["q1"] > np.pi / 2 for row in rows]
    assert rows[beyond.index(True) - 1]["limit_violations"] == 0
    assert rows[-1]["limit_violations"] == pytest.approx(16 * sum(beyond), abs=32)
