"""Slopes, height maps and the steering's lag, in Chrono."""

import numpy as np
import pytest
import torch
from PIL import Image

from nrd.chrono_bridge.scene import Scene
from nrd.chrono_bridge.simulator import Simulator
from nrd.core.classes import split_class_path
from nrd.core.errors import UserError
from nrd.datamodules.maps import Maps
from nrd.models.kinematics import PlanarPose

pytestmark = pytest.mark.chrono


def drive(chrono, action, steps, **settings):
    """Each channel's values, and the map's height under each row."""
    file, name = split_class_path("nrd.chrono_bridge.scenes.hmmwv.HMMWV")
    with Simulator(Scene(chrono, file, name, settings)) as simulator:
        rows = [simulator.reset(0), *(simulator.step(action, 0.05) for _ in range(steps))]
        maps = Maps.of(simulator.maps, ["height"], "the scene")
    rows = {name: np.array([row[name] for row in rows]) for name in rows[0]}
    places = torch.tensor(np.stack([rows["x"], rows["y"]], 1)).float()
    return rows, maps.at(torch.tensor([0]), 0, places[None])[0].numpy()


def test_on_a_slope_it_rolls_back_as_gravity_says_and_turns_as_on_a_map(chrono):
    rows, ground = drive(chrono, {}, 20, slope=15)
    np.testing.assert_allclose(ground, np.tan(np.radians(15)) * rows["x"], atol=1e-3)
    assert np.ptp(rows["z"] - ground) < 0.03
    assert np.degrees(rows["pitch"].mean()) == pytest.approx(-15, abs=1)
    pull = (rows["vx"][0] - rows["vx"][-1]) / (9.81 * np.sin(np.radians(15)))
    assert 0.6 < pull < 1  # its wheels must spin up too

    rows, _ = drive(chrono, {"steering": 0.7, "throttle": 0.5}, 50, slope=-15)
    names = "x", "y", "yaw", "level_vx", "level_vy", "heading_rate"
    table = torch.tensor(np.stack([rows[name] for name in names], 1))[None]
    assert rows["yaw"][-1] > 0.5
    recovered = PlanarPose()(table[:, 0, :3], table[..., 3:], 0.05)
    torch.testing.assert_close(recovered, table[:, 1:, :3], atol=0.03, rtol=0)


def test_it_climbs_an_images_ramp_with_its_tyres_on_the_ground(chrono, tmp_path):
    rise = np.cumsum(np.tan(np.radians(20)) * np.clip((np.arange(60) - 14) / 8, 0, 1))
    image = np.uint16(65535 * rise[::-1, None] / rise[-1] * np.ones(20))  # it rises northwards
    Image.fromarray(image).save(tmp_path / "ramp.png")
    given = {"heights": str(tmp_path / "ramp.png"), "spacing": 1, "scale": rise[-1], "size": 70}
    terrain = {"class_path": "height_map", "init_args": given | {"start": [10, 10, 90]}}
    rows, ground = drive(chrono, {"throttle": 1.0}, 80, terrain=terrain)
    np.testing.assert_allclose(ground, np.interp(10 + rows["x"], range(60), rise), atol=0.05)
    assert abs(rows["z"] - ground - 0.58).max() < 0.1
    steep = rows["x"] > 16
    assert np.degrees(rows["pitch"][steep]).mean() == pytest.approx(-20, abs=1.5)
    assert np.mean(rows["tyre_load_rl"][steep] > 0) > 0.9

    terrain["init_args"]["start"] = [10, 40, 90]
    with pytest.raises(UserError, match="slopes by 20 degrees at the start"):
        drive(chrono, {}, 0, terrain=terrain)


def test_the_rack_follows_the_steering_with_its_gain_and_lag(chrono):
    turn = {"steering": 1.0, "throttle": 0.5}
    rows, _ = drive(chrono, turn, 30, steering_gain=0.5, steering_lag=0.1)
    np.testing.assert_allclose(rows["rack"], 0.5 * (1 - np.exp(-np.arange(31) / 2)), atol=1e-6)
    plain, _ = drive(chrono, turn | {"steering": 0.5}, 30)
    assert rows["yaw_rate"][-1] == pytest.approx(plain["yaw_rate"][-1], rel=0.03)
