import json
import runpy
import shutil
from collections import deque

import numpy as np
import pytest
import torch
import yaml

from nrd.datamodules.store import EpisodeStore
from nrd.rl import load_controller
from nrd.rl.controllers.mppi import sample_weights


@pytest.fixture
def slider(fixtures):
    scene = runpy.run_path(str(fixtures / "slider.py"))["Slider"]()
    scene.reset(0)
    return scene


def drive(controller, scene, steps, delay=0):
    """Rows of position and commanded force."""
    on_the_way, rows = deque([{"force": 0.0}] * delay), []
    for _ in range(steps):
        on_the_way.append(controller.act(scene.observe()))
        rows.append([scene.position, on_the_way[-1]["force"]])
        scene.step(on_the_way.popleft(), controller.dt)
    return np.array(rows).T


def test_it_reaches_set_points_within_its_limits_and_reports_its_time(slider_run, slider):
    controller, forces = load_controller(slider_run, "mppi"), [0.0]
    for target in (1.0, -0.5):
        controller.set_reference({"position": target})
        position, force = drive(controller, slider, 35)
        assert position[-5:] == pytest.approx(target, abs=0.03)
        forces += list(force)
    assert 2.5 < np.abs(forces).max() <= 3 and np.abs(np.diff(forces)).max() <= 1.5 + 1e-6
    timing = controller.timing()
    assert 0 < timing["step_median_ms"] <= timing["step_p99_ms"] <= timing["step_max_ms"]
    assert timing["control_period_ms"] == pytest.approx(100)


def test_it_predicts_through_a_delay_that_it_knows(slider_run, slider, tmp_path):
    aware = shutil.copytree(slider_run, tmp_path / "aware")
    config = yaml.safe_load((aware / "config.yaml").read_text())
    config["plant"]["command_delay"] = 0.4
    config["mppi"]["steps"] += 4
    (aware / "config.yaml").write_text(yaml.safe_dump(config))
    errors = []
    for source in (aware, slider_run):
        controller = load_controller(source, "mppi")
        controller.set_reference([1.0])
        slider.reset(0)
        errors.append(np.abs(drive(controller, slider, 40, delay=4)[0][-12:] - 1).max())
    assert errors[0] < 0.05 and errors[1] > 0.2


def test_a_state_outside_the_data_is_flagged(slider_run):
    controller = load_controller(slider_run, "mppi")
    controller.set_reference([0.0])
    flags = [
        controller.act([0.0, speed]) is not None and controller.status["outside_data"]
        for speed in (0.1, 9.0)
    ]
    assert flags == [0, 1]


def test_rate_limits_start_from_the_history(slider_run):
    controller = load_controller(slider_run, "mppi")
    controller.reset([[0.0, 0.0, 3.0]])
    controller.set_reference([-1.0])
    assert 1.5 - 1e-6 <= controller.act([0.03, 0.3])[0] < 2


@pytest.mark.parametrize("state", [[0.0], {"position": 0.0}])
def test_a_wrong_state_is_refused_with_the_channels(slider_run, state):
    controller = load_controller(slider_run, "ppo")
    controller.set_reference([0.0])
    with pytest.raises(ValueError, match="speed"):
        controller.act(state)


def test_plans_that_diverge_get_no_weight():
    weights = sample_weights(torch.tensor([1.0, torch.nan, 0.0, torch.inf, -1.0]), 1.0)
    expected = torch.tensor([0.0, -torch.inf, -1.0, -torch.inf, -2.0]).softmax(0)
    torch.testing.assert_close(weights, expected)
    assert not sample_weights(torch.full((3,), torch.nan), 1.0).any()


def test_the_report_holds_its_error_and_timing_in_the_simulator(slider_run):
    report = json.loads((slider_run / "report.json").read_text())
    (entry,) = (e for e in report["transfer"] if e["path"] == "transfer/mppi-default-test-0")
    store = EpisodeStore.open(slider_run / entry["path"])
    replays = [store.read(episode) for episode in store.select()]
    settled = [(r["position"] - r["target_position"])[-10:] for r in replays]
    rmse = np.median([np.sqrt(np.mean(error**2)) for error in settled])
    assert entry["metrics"]["rmse_median_position"] == pytest.approx(rmse, rel=1e-3)
    assert rmse < 0.03
    slowest = max(r["plan_ms"].max() for r in replays)
    assert entry["metrics"]["step_max_ms"] == pytest.approx(slowest, rel=1e-4)


@pytest.mark.parametrize("name", ["ppo", "classical"])
def test_a_users_loop_gets_the_commands_of_the_replay(cart_run, name):
    controller = load_controller(cart_run, name)
    store = EpisodeStore.open(cart_run / f"transfer/{name}-default-test-0")
    episode = store.select()[0]
    controller.set_reference(store.read_array(episode, ["target_x", "target_y"]))
    commands = [controller.act(row) for row in store.read_array(episode, controller.readings)]
    recorded = store.read_array(episode, controller.actions)
    np.testing.assert_allclose(commands[:-1], recorded[:-1], atol=1e-5)
    assert controller.finished


def test_it_sets_off_for_a_target_so_far_that_the_reward_is_level(slider_run, slider):
    controller = load_controller(slider_run, "mppi")
    controller.set_reference([-300.0])
    assert drive(controller, slider, 8)[1][-1] < -2


def test_it_follows_a_reference_given_from_a_far_origin(slider_run, slider, tmp_path):
    run = shutil.copytree(slider_run, tmp_path / "run")
    config = yaml.safe_load((run / "config.yaml").read_text())
    config["task"]["class_path"] = "nrd.rl.tasks.channels.ChannelTracking"
    del config["task"]["init_args"]["set_points"]
    config["plant"]["command_delay"] = 0.2
    (run / "config.yaml").write_text(yaml.safe_dump(config))
    slider.position = 4e6
    channels = json.loads((run / "model/channels.json").read_text()) | {"origin": {"position": 4e6}}
    (run / "model/channels.json").write_text(json.dumps(channels))
    controller = load_controller(run, "mppi")
    controller.set_reference(
        {"position": 4e6 + np.linspace(0, 1.1, 21)[np.arange(60).clip(max=20)]}
    )
    position, _ = drive(controller, slider, 60, delay=2)
    assert controller.finished and position[-15:] - 4e6 == pytest.approx(1.1, abs=0.03)
