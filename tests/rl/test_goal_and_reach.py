import numpy as np
import pytest
import torch

from nrd.core.remembered import read_study
from nrd.core.runs import ASSETS
from nrd.core.studies import find_study, merge
from nrd.datamodules.datamodule import load_split
from nrd.datamodules.store import EpisodeStore
from nrd.models import load_dynamics
from nrd.models.checkpoint import load_checkpoint
from nrd.rl import Setup
from nrd.rl.evaluation import run_in_model
from nrd.rl.learners.ppo import PPO
from nrd.rl.task.state import Replay
from nrd.rl.task.task import build_task


def shipped(study, count, seed=0, **options):
    model = load_dynamics(study)
    task = build_task(merge(read_study(find_study(study))["task"], {"init_args": options}), model)
    episodes = load_split(
        EpisodeStore.open(ASSETS / study / "data"), model.abstraction, "validation"
    )
    return model, task, task.protocol.evaluation_cases(episodes, count, seed)


def policy_of(study, model, task):
    return PPO.controller(Setup(model, task), load_checkpoint(ASSETS / study / "policy/best.pt"))


def test_the_goals_are_the_papers_and_more_goals_keep_the_first():
    few, many = (shipped("m113", count, 12345)[2].memory["offset"] for count in (2, 150))
    np.testing.assert_allclose(few, [[-12.010, -21.408], [-1.630, -26.285]], atol=1e-3)
    assert torch.equal(few, many[:2])


@pytest.mark.parametrize("stop", [False, True])
def test_a_goal_episode_ends_at_its_first_success(stop):
    model, task, cases = shipped("m113", 6, stop=stop)
    for replay in run_in_model(model, task, cases, policy_of("m113", model, task)):
        c = replay.columns
        done = np.hypot(c["x"] - c["target_x"], c["y"] - c["target_y"]) < 0.75
        done &= (np.hypot(c["vx"], c["vy"]) < 0.2) | (not stop)
        assert replay.failure is None and np.flatnonzero(done).tolist() == [len(done) - 1]
        assert max(c["throttle"].max(), c["braking"].max()) <= 0.6 + 1e-6


def test_a_time_out_is_a_failure_that_costs_the_whole_time():
    model, task, cases = shipped("m113", 2, seconds=1.0)
    replays = run_in_model(model, task, cases, policy_of("m113", model, task))
    assert [(r.failure, task.protocol.episode_score(r)) for r in replays] == [
        ("ran out of time", 1.0)
    ] * 2


@pytest.mark.parametrize("whole_workspace", [False, True])
def test_inverse_kinematics_finds_a_safe_pose_for_every_goal(whole_workspace):
    _, task, cases = shipped("arm", 300, whole_workspace=whole_workspace)
    goal, solution = cases.memory["goal"], cases.memory["solution"]
    assert (task.protocol.geometry.arm.tip(solution) - goal).norm(dim=-1).max() < 0.02
    assert task.protocol.geometry.clearance(solution).min() > 0.1
    radius = (goal - torch.tensor([0, 0, 0.65])).norm(dim=-1)
    assert radius.min() < 3.6 if whole_workspace else radius.min() > 5.3  # the paper's thin shell


def test_the_shield_keeps_a_reckless_controller_off_the_ground_the_hull_and_the_limits(scripted):
    model, task, cases = shipped("arm", 128, hold=9.0)
    push = torch.rand(128, 4) * 2 - 1

    def reckless(*_):
        """Half press down. The others change their mind, which sets the turret swinging."""
        push[:] = torch.where(torch.rand(128, 1) < 0.03, torch.randn(128, 4), push)
        push[:64, 1] = -1
        return push

    for replay in run_in_model(model, task, cases, scripted(reckless)):
        joints = torch.tensor(np.stack([replay.columns[f"q{i}"] for i in range(4)], 1))
        assert replay.failure == "ran out of time"
        assert (
            task.protocol.geometry.clearance(joints).min() > -0.075
            and (joints.abs() < task.protocol.arm.limits).all()
        )


def test_holding_takes_half_a_second_inside_the_tolerance():
    model, task, cases = shipped("arm", 4, hold=0.5)
    for replay in run_in_model(model, task, cases, policy_of("arm", model, task)):
        inside = task.protocol.target_distance(replay) < 0.05
        assert replay.failure is None and inside[-26:].all() and not inside[-27]


def test_a_contact_that_the_simulator_counted_fails_a_reached_goal():
    _, task, cases = shipped("arm", 1)
    replay = Replay({"contacts": np.array([0, 3]), "limit_violations": np.zeros(2)}, None)
    assert task.protocol.complete(replay, cases).failure == "contacts"
