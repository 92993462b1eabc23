import json
from pathlib import Path

import numpy as np
import pytest
import torch

from nrd.chrono_bridge import scenes
from nrd.chrono_bridge.scene import Scene
from nrd.chrono_bridge.simulator import EpisodeFailed, Simulator
from nrd.datamodules.store import EpisodeStore
from nrd.models.kinematics import SpatialPose

pytestmark = pytest.mark.chrono

FILE, HOVER, DT = Path(scenes.__file__).with_name("hexacopter.py"), 253.6, 0.02


def flown(chrono, speeds, steps):
    with Simulator(Scene(chrono, FILE, "Hexacopter")) as simulator:
        action = {f"rotor{i}": speed for i, speed in enumerate(speeds)}
        rows = [simulator.reset(0), *(simulator.step(action, DT) for _ in range(steps))]
    return {name: np.array([row[name] for row in rows]) for name in rows[0]}


def test_it_hovers_and_with_its_rotors_off_falls_as_its_lag_and_drag_say(chrono):
    assert abs(flown(chrono, [HOVER] * 6, 50)["z"]).max() < 0.01
    rows, terminal = flown(chrono, [0] * 6, 250), (14.59 * 9.81 / 0.25) ** 0.5
    assert rows["rotor_speed0"][3] == pytest.approx(HOVER / np.e)
    assert -rows["vz"][-1] == pytest.approx(terminal * np.tanh(9.81 * 5 / terminal), rel=0.01)


def test_its_pose_follows_from_its_motion_until_it_turns_over(chrono):
    rows = flown(chrono, speeds := [280, 260, 250, 250, 240, 255], 40)
    pose, motion, up = (
        torch.tensor(np.stack([rows[name] for name in names.split()], axis=1))
        for names in ("x y z qw qx qy qz", "vx vy vz wx wy wz", "up_x up_y up_z")
    )
    assert up[-1, 2] < 0.9
    np.testing.assert_allclose(SpatialPose()(pose[:1], motion[None], DT)[0], pose[1:], atol=0.01)
    steps = torch.stack([motion[:-1], motion[1:]], dim=1)
    np.testing.assert_allclose(SpatialPose().implied(up[:-1], steps, None, DT), up[1:], atol=1e-3)
    with pytest.raises(EpisodeFailed, match="turned over"):
        flown(chrono, speeds, 150)


def test_the_shipped_controllers_fly_a_users_helix_in_its_own_frame(nrd, tmp_path):
    t = np.linspace(0, 6, 61)
    rows = np.c_[t, 100 + 3 * np.cos(t), 3 * np.sin(t), 20 + 0.5 * t]
    np.savetxt(
        file := tmp_path / "helix.csv", rows, delimiter=",", header="time,x,y,z", comments=""
    )
    nrd(
        "transfer",
        "--from=hexacopter",
        "--out",
        run := tmp_path / "run",
        f"--transfer.references=[{file}]",
    )
    entries = json.loads((run / "report.json").read_text())["transfer"]
    entries = [e for e in entries if e["plant"] == "simulator" and "paths" in e["path"]]
    assert len(entries) == 2
    for entry in entries:
        store = EpisodeStore.open(run / entry["path"])
        flight = store.read_array(store.select()[0], ["x", "y", "z"])
        np.testing.assert_allclose(flight[::5], rows[:, 1:], atol=0.1)
