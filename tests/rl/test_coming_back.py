"""A vehicle that is far from its target is led along the line, and is judged by its return."""

import numpy as np
import pytest
import torch

from nrd.core.errors import UserError
from nrd.core.remembered import stored_study
from nrd.core.studies import merge
from nrd.rl import load_controller
from nrd.rl.evaluation import run_in_model
from nrd.rl.loading import load_training
from nrd.rl.references.path_geometry import cross_track_error
from nrd.rl.task.state import Replay
from nrd.rl.task.task import build_task

TIME = torch.arange(401) / 20


@pytest.fixture(scope="module")
def training():
    return load_training("hmmwv")


def task_with(training, **arguments):
    spec = merge(stored_study("hmmwv")["task"], {"init_args": arguments})
    return build_task(spec, training.setup.model)


def driven(training, path, pose=(0.0, 0.0, 0.0)):
    """The shipped policy's positions and targets, from rest at a pose."""
    task = training.setup.task
    start, controls = task.protocol.resting_starts(training.episodes, 1)
    start[:, task.interface.reference.pose] = torch.tensor(pose)
    case = task.interface.reference.cases(path[None], start, controls)
    (replay,) = run_in_model(training.setup.model, task, case, load_controller("hmmwv").controller)
    assert replay.failure is None
    return task.protocol.actual_and_target(replay)


@pytest.mark.parametrize("pose", [(0.0, 5.0, 0.52), (0.0, -5.0, 0.52), (-10.0, 0.0, 0.0)])
def test_the_shipped_policy_comes_back_without_a_swerve(training, pose):
    along = 6 * (TIME - 3 * (1 - (-TIME / 3).exp()))
    actual, target = driven(training, torch.stack([along, 0 * TIME], dim=-1), pose)
    assert np.linalg.norm(actual - target, axis=1)[160:].max() < 0.2
    assert (-np.sign(pose[1]) * actual[:, 1]).max() < 0.3


def test_without_the_power_it_stays_on_the_line_and_catches_up(training):
    angle = 6 * TIME / 25  # at speed from the first step
    actual, target = driven(training, 25 * torch.stack([angle.sin(), 1 - angle.cos()], dim=-1))
    distance = np.linalg.norm(actual - target, axis=1)
    assert distance.max() > 6 and distance[-40:].max() < 0.2
    assert cross_track_error(actual, target, 0.05).max() < 0.5


def test_displaced_starts_take_each_side_and_heading_in_turn(training):
    protocol = task_with(training, start_offset={"beside": 5, "behind": 2, "degrees": 30}).protocol
    moved, plain = (
        p.evaluation_cases(training.episodes, 4, 0).start[:, p.reference.pose]
        for p in (protocol, training.setup.task.protocol)
    )
    expected = [[-2, 5 * side, turn * np.pi / 6] for turn in (1, -1) for side in (1, -1)]
    np.testing.assert_allclose(moved - plain, expected, atol=0.05)


def test_a_return_is_timed_and_its_overshoot_measured(training):
    protocol = task_with(training, start_offset={"beside": 5}).protocol
    time = np.arange(181) / 20
    roles = protocol.abstraction

    def replay(times, sides):
        columns = dict.fromkeys(roles.channels, 0 * time)
        line = {"x": 5 * time, "target_x": 5 * time, "target_y": 0 * time}
        return Replay(columns | line | {"y": np.interp(time, times, sides)}, None)

    early, late = replay([0, 4, 6], [-5, 1, 0]), replay([0, 9], [5, 0])
    assert protocol.succeeded(early) and not protocol.succeeded(late)
    assert protocol.episode_score(early) == 0
    statistics = protocol.statistics([early, late])
    assert statistics["return_time_median_s"][1] == pytest.approx([5.6, 8.65], abs=0.051)
    assert statistics["overshoot_max_m"][1] == pytest.approx([1, 0])


def test_a_deadline_after_the_end_is_refused(training):
    protocol = task_with(training, start_offset={"seconds": 12}).protocol
    with pytest.raises(UserError, match=r"start_offset\.seconds is 12"):
        protocol.evaluation_cases(training.episodes, 1, 0)


def test_a_start_behind_the_path_is_no_overshoot(training):
    protocol = task_with(training, start_offset={"behind": 10}).protocol
    time = np.arange(181) / 20
    line = {"target_x": time**2, "x": time**2 - 10 * np.exp(-time), "y": 0.1 * (time > 5)}
    columns = dict.fromkeys([*protocol.abstraction.channels, "target_y"], 0 * time) | line
    assert protocol.statistics([Replay(columns, None)])["overshoot_max_m"][1] == pytest.approx(
        [0.1]
    )


def test_a_live_controller_flags_a_stuck_vehicle_and_keeps_trying():
    live, flags = load_controller("hmmwv"), []
    live.set_reference({"x": 10 * TIME.numpy(), "y": 0 * TIME.numpy()})
    for _ in range(60):
        command = live.act(dict.fromkeys(live.readings, 0.0) | {"gear": 1.0})
        flags.append(live.status["failed"])
    assert (max(flags[:39]), min(flags[43:])) == (0, 1) and command["throttle"] > 0.5
