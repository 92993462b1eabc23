import numpy as np
import pytest
import torch

from nrd.core.runs import ASSETS
from nrd.core.studies import read_study
from nrd.models import load_dynamics
from nrd.rl import LearnedPlant, TaskEnv, load_policy, make_env
from nrd.rl.evaluation import run_in_model
from nrd.rl.task import build_task
from nrd.rl.tasks.paths import cross_track_error, from_rest
from nrd.rl.tasks.tracking import path_table


@pytest.fixture(scope="module")
def hmmwv():
    model = load_dynamics("hmmwv")
    task = build_task(read_study(ASSETS / "hmmwv" / "config.yaml")["task"], model)
    at_rest = make_env("hmmwv", num_envs=1).arena.cases.start[:1]
    return model, task, at_rest


def circle(seconds, radius=40.0):
    """Speeds up from rest to 8 m/s."""
    time = torch.arange(round(seconds * 20) + 1) / 20
    angle = 8 * (time - 4 * (1 - (-time / 4).exp())) / radius
    return radius * torch.stack([angle.sin(), 1 - angle.cos()], dim=-1)


def test_a_circle_has_its_speed_and_curvature():
    _, _, speed, acceleration, curvature = path_table(circle(60), 0.05, 3)[1000].tolist()
    assert (speed, acceleration, curvature) == pytest.approx((8, 0, 1 / 40), abs=5e-3)


def test_the_shipped_policy_follows_a_long_path_that_nobody_recorded(hmmwv):
    model, task, at_rest = hmmwv
    policy, cases = load_policy("hmmwv").module, task.cases_from_paths([circle(40)], at_rest)
    (replay,) = run_in_model(model, task, cases, lambda _, observation: policy(observation))
    assert replay.failure is None and len(replay.columns["x"]) == 801
    assert task.episode_score(replay) < 0.2
    assert np.abs(np.diff(replay.columns["steering"])).max() <= 0.1 + 1e-6


def test_observations_do_not_depend_on_where_the_world_is(hmmwv):
    model, task, at_rest = hmmwv
    turn = torch.tensor([[0.0, 1.0], [-1.0, 0.0]])
    start = at_rest.repeat(2, 1)
    start[:, task.pose] = torch.tensor([[0.0, 0.0, 0.0], [5.0, -3.0, -1.5 * torch.pi]])
    cases = task.cases_from_paths([circle(5), circle(5) @ turn + torch.tensor([5.0, -3.0])], start)
    here, there = TaskEnv(task, LearnedPlant(model, 2), cases, 2, in_order=True).reset()[
        "observation"
    ]
    torch.testing.assert_close(here, there, atol=5e-3, rtol=0)


def test_a_failed_episode_is_scored_as_if_the_vehicle_stayed_put(hmmwv):
    model, task, at_rest = hmmwv
    path = torch.arange(181)[:, None] * torch.tensor([0.0, 0.5])
    brake = torch.tensor([[0.0, -1.0]])
    (replay,) = run_in_model(model, task, task.cases_from_paths([path], at_rest), lambda *_: brake)
    assert replay.failure
    assert task.episode_score(replay) == pytest.approx(
        path[:, 1].square().mean().sqrt().item(), rel=0.01
    )


def test_cross_track_error_ignores_lateness_but_not_an_offset():
    angles = np.linspace(0, 2 * np.pi, 400)
    lap = 50 * np.stack([np.cos(angles), np.sin(angles)])
    late = 50.3 * np.stack([np.cos(angles - 0.1), np.sin(angles - 0.1)])
    assert cross_track_error(late, lap, 0.05)[10:] == pytest.approx(0.3, abs=0.003)


def test_a_path_at_speed_gets_a_run_up_from_where_the_robot_stands():
    northwards = np.stack([np.full(41, 100.0), 0.6 * np.arange(41)], axis=1)  # 6 m/s
    path, rows = from_rest(northwards, np.array([1.0, 2.0, np.pi]), 0.1)
    assert rows == 40 and path[:, 1] == pytest.approx(2)  # 4 s at 1.5 m/s^2
    assert path[[0, rows, -1], 0] == pytest.approx([1, 1 - 12, 1 - 12 - 24])
