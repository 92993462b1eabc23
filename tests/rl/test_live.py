"""What a controller does on a robot."""

import numpy as np
import pytest
import torch

from nrd.datamodules.abstraction import Abstraction
from nrd.datamodules.store import EpisodeStore
from nrd.models.dynamics import Architecture, Dynamics
from nrd.rl import load_controller
from nrd.rl.deploy.start import Start, safe_controls
from nrd.rl.loading import load_training
from nrd.rl.task.controls import Controls


def test_an_arm_at_its_goal_is_not_thrown_away_from_it():
    live = load_controller("arm")
    joints = torch.tensor([1.2, 0.5, 0.1, 0.0])
    tip = live.model.recovery.tip(joints)
    live.set_reference(tip)
    command = live.act(torch.cat([joints, torch.zeros(4), tip]))
    assert np.abs(command - joints.numpy()).max() <= 2.5 * live.dt + 1e-6


def test_a_goal_beyond_the_arms_reach_moves_nothing():
    live, joints = load_controller("arm"), torch.tensor([1.2, 0.5, 0.1, 0.0])
    live.set_reference([500.0, 0.0, 0.0])
    for sag in 0, 0.01, 0.02:
        state = torch.cat([joints - sag, torch.zeros(4), live.model.recovery.tip(joints)])
        assert live.act(state) == pytest.approx(joints) and live.status["lost"] == 1


def test_it_loads_in_inference_mode_and_takes_a_short_path_after_a_long_wait():
    with torch.inference_mode():
        live = load_controller("hmmwv")
        assert live.step.start.by_command.any()
        for rows in 200, 2:
            live.set_reference({"x": 0.3 * np.arange(rows), "y": np.zeros(rows)})
            for _ in range(rows):
                live.act(dict.fromkeys(live.used, 0.0))
            assert live.finished and not live.faults


def linear_robot(mean, std, gain, decay):
    """One state, whose step is `gain` times the command less `decay` times itself, all scaled."""
    model = Dynamics(Abstraction(["x"], ["u"]), 10, Architecture(1, 0, 1, 1, 1)).requires_grad_(
        False
    )
    model.token_scale.mean[:], model.token_scale.std[:] = torch.tensor(mean), torch.tensor(std)
    model.linear.weight[:], model.linear.bias[:] = torch.tensor([-decay, gain]), 0
    return model


@pytest.mark.parametrize(
    ("robot", "limits", "state", "expected"),
    [
        (([0.0, 1500], [1.0, 200], 0.0, 0.0), (1000, 2000), 0.0, 1500),  # pulse widths, at rest
        (([0.0, 0.0], [1.0, 1.0], 3.0, 3.0), (-2, 2), 1.15, 1.15),  # a servo that nobody declared
        (([0.0, 0.5], [1.0, 0.3], 0.2, 0.1), (0.1, 1), 0.0, 0.1),  # a throttle idles
    ],
)
def test_rate_limits_start_from_where_the_robot_is(robot, limits, state, expected):
    model = linear_robot(*robot)
    given = {"u": {"low": limits[0], "high": limits[1], "rate": 1}}
    controls = Controls(given, model.abstraction, model.dt)
    start = Start(model, controls, ["x"])(torch.tensor([[state]]), torch.tensor([True]))
    assert start.item() == pytest.approx(expected, abs=0.02)


@pytest.mark.parametrize(
    ("limits", "expected"),
    [
        ({"low": 1000, "high": 2000}, 1400),  # pulse widths must not stay at full throttle
        ({"low": 1000, "high": 2000, "safe": 1000}, 1000),
        ({"low": 0, "high": 2000, "rate": 1, "relative": True}, 0),
        ({"low": -2000, "high": 2000, "rate": 1, "relative": True}, np.nan),
        ({"low": 0, "high": 2000, "follows": "x"}, np.nan),
    ],
)
def test_on_a_fault_only_a_position_stays_where_it_is(limits, expected):
    model = linear_robot([0.0, 1400], [1.0, 200], 0.0, 0.0)
    safe = safe_controls(model, Controls({"u": limits}, model.abstraction, model.dt))
    assert safe.item() == pytest.approx(expected, nan_ok=True)


@pytest.mark.parametrize("name", ["ppo", "classical", "mppi"])
def test_every_controller_says_when_it_is_lost_and_outside_the_data(cart_run, name):
    live, rows = load_controller(cart_run, name), load_training(cart_run).episodes.table
    live.set_reference(rows[:20, 3:5])
    live.act(rows[0, :6])
    assert live.status["failed"] == 0
    live.act([80.0, 0, 0, 500, 0, 0])
    assert (live.status["failed"], live.status["outside_data"]) == (1, 1)


@pytest.mark.parametrize("value", [np.nan, 1e39])
def test_a_reading_that_no_sensor_gives_is_a_fault_that_names_it(cart_run, value):
    live = load_controller(cart_run)
    live.set_reference(np.zeros((5, 2)))
    assert not live.act([0, 0, value, 0, 0, 0]).any()
    assert live.status["bad_reading"] == 1 and "has yaw_rate = " in live.faults[-1]


def test_the_commands_are_the_same_in_utm_coordinates(cart_run):
    store = EpisodeStore.open(cart_run / "transfer/classical-default-test-0")
    rows, commands = store.read(store.select()[0]), []
    for east, north in (0.0, 0.0), (500_000.0, 5_400_000.0):
        live, moved = (
            load_controller(cart_run, "classical"),
            {k: np.float64(v) for k, v in rows.items()},
        )
        live.set_reference({"x": moved["target_x"] + east, "y": moved["target_y"] + north})
        moved |= {"x": moved["x"] + east, "y": moved["y"] + north}
        commands.append([live.act(row) for row in np.stack([moved[n] for n in live.readings], 1)])
    np.testing.assert_allclose(*commands, atol=1e-4)
