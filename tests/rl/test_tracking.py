import numpy as np
import pytest
import torch

from nrd.rl import LearnedPlant, TaskEnv, load_controller, make_env
from nrd.rl.evaluation import run_in_model
from nrd.rl.loading import load_training
from nrd.rl.references.path_geometry import cross_track_error, path_table


@pytest.fixture(scope="module")
def hmmwv():
    setup = load_training("hmmwv").setup
    return setup.model, setup.task, make_env("hmmwv", num_envs=1).running.cases.start[:1]


def following(task, paths, start):
    return task.interface.reference.cases(torch.stack(paths), start, torch.zeros(len(start), 2))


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
    policy, cases = load_controller("hmmwv").controller, following(task, [circle(40)], at_rest)
    (replay,) = run_in_model(model, task, cases, policy)
    assert replay.failure is None and len(replay.columns["x"]) == 801
    assert task.protocol.episode_score(replay) < 0.2
    assert np.abs(np.diff(replay.columns["steering"])).max() <= 0.1 + 1e-6


def test_observations_do_not_depend_on_where_the_world_is(hmmwv):
    model, task, at_rest = hmmwv
    turn = torch.tensor([[0.0, 1.0], [-1.0, 0.0]])
    start = at_rest.repeat(2, 1)
    start[:, task.interface.reference.pose] = torch.tensor(
        [[0.0, 0.0, 0.0], [5.0, -3.0, -1.5 * torch.pi]]
    )
    cases = following(task, [circle(5), circle(5) @ turn + torch.tensor([5.0, -3.0])], start)
    here, there = TaskEnv(task, LearnedPlant(model, 2), cases, 2, in_order=True).reset()[
        "observation"
    ]
    torch.testing.assert_close(here, there, atol=5e-3, rtol=0)


@pytest.mark.parametrize(("aside", "failure"), [(0.0, "fell_behind"), (25.0, "lost_the_path")])
def test_a_failed_episode_is_scored_as_if_the_vehicle_stayed_put(hmmwv, scripted, aside, failure):
    model, task, at_rest = hmmwv
    path = torch.arange(181)[:, None] * torch.tensor([0.0, 0.5]) + torch.tensor([aside, 0.0])
    brake = scripted(lambda _: torch.tensor([[0.0, -1.0]]))
    (replay,) = run_in_model(model, task, following(task, [path], at_rest), brake)
    assert replay.failure == failure
    assert task.protocol.episode_score(replay) == pytest.approx(
        path.square().sum(1).mean().sqrt().item(), rel=0.01
    )


def test_cross_track_error_ignores_lateness_but_not_an_offset():
    angles = np.linspace(0, 2 * np.pi, 400)
    lap = 50 * np.stack([np.cos(angles), np.sin(angles)])
    late = 50.3 * np.stack([np.cos(angles - 0.1), np.sin(angles - 0.1)])
    assert cross_track_error(late.T, lap.T, 0.05)[10:] == pytest.approx(0.3, abs=0.003)
