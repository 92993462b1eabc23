"""The learner that back-propagates through the model."""

import math
from dataclasses import replace

import pytest
import torch

from nrd.core.errors import UserError
from nrd.models.checkpoint import load_checkpoint, save_checkpoint
from nrd.rl import load_controller
from nrd.rl.evaluation import run_in_model
from nrd.rl.learners.gradient import Gradient, tamed
from nrd.rl.loading import load_training
from nrd.rl.task.task import build_task

TERMS = """
import numpy as np
import torch

def smooth(channels):
    return -(channels["position"] - 0.5).square()

def steady(channels):
    return 2 + 1e-3 * channels["speed"]

def counted(channels):
    return (channels["speed"] > 0).float()

def rounded(channels):
    return (10 * channels["speed"]).round()

def in_numpy(channels):
    return torch.from_numpy(np.abs(channels["speed"].numpy()))
"""


def small(training, **settings):
    return Gradient(training, **{"num_envs": 8, "steps": 6} | settings)


def test_it_learns_to_track(cart_run):
    training = load_training(cart_run)
    learner = small(training, num_envs=32, steps=16, iterations=30)
    setup = training.setup
    cases = setup.task.protocol.evaluation_cases(training.episodes, 16, 0)

    def error():
        policy = Gradient.controller(setup, learner.weights())
        replays = run_in_model(setup.model, setup.task, cases, policy)
        return sum(map(setup.task.protocol.episode_score, replays))

    before = error()
    for _ in range(learner.iterations):
        learner.iterate()
    assert error() < before / 3


def test_its_gradient_is_the_slope_of_its_return(slider_run, monkeypatch):
    monkeypatch.setattr("nrd.rl.learners.gradient.tamed", lambda gradient: gradient)

    def loss(shift):
        torch.manual_seed(0)
        learner = small(load_training(slider_run), num_envs=256, value_weight=1.0)
        bias = learner.actor.mean[-1].bias
        bias.data += shift
        steps = learner._unrolled(learner._restart())
        return learner._loss(steps, steps["done"].cumsum(0) == steps["done"].long()), bias

    (slope,) = torch.autograd.grad(*loss(0.3))
    difference = (loss(0.31)[0] - loss(0.29)[0]) / 0.02
    assert slope.item() == pytest.approx(difference.item(), rel=0.05)


@pytest.mark.parametrize("study", ["hmmwv", "m113", "arm"])
def test_the_compiled_step_has_the_gradient_of_the_plain_one(study):
    slopes = []
    for compiled in False, True:
        torch.manual_seed(0)
        learner = small(load_training(study, compiled=compiled), num_envs=19, value_weight=1.0)
        steps = learner._unrolled(learner._restart())
        loss = learner._loss(steps, steps["done"].cumsum(0) == steps["done"].long())
        slopes.append(torch.autograd.grad(loss, learner.actor.mean[-1].weight)[0])
    assert learner.advance.__self__.scan
    torch.testing.assert_close(*slopes, atol=2e-3 * slopes[0].abs().max(), rtol=0)


def test_one_wild_row_does_not_outweigh_the_others():
    gradient = torch.ones(40, 1)
    gradient[0], gradient[1], gradient[2] = -1e9, math.nan, 0.5
    assert tamed(gradient)[:4, 0].tolist() == pytest.approx([-1, 0, 0.5, 1])


def test_a_diverged_environment_is_counted_and_kept_out(cart_run):
    learner = small(load_training(cart_run), value_weight=1.0)
    learner.iterate()
    learner.ended[3], learner.rollout.plant.readings[3] = False, math.inf
    assert [learner.iterate()["diverged"] for _ in range(2)] == [1, 0]
    assert all(
        p.isfinite().all() for p in [*learner.actor.parameters(), *learner.critic.parameters()]
    )


def test_its_episodes_do_not_all_end_at_once(slider_run):
    learner = small(load_training(slider_run), num_envs=32, steps=4)
    learner.iterate()
    assert learner.rollout.memory["steps"].unique().numel() > 10


def test_it_resumes_with_its_optimiser_and_schedule(cart_run, tmp_path):
    first, second = (small(load_training(cart_run), iterations=4) for _ in "ab")
    first.iterate()
    first.iterate()
    save_checkpoint(tmp_path / "last.pt", first.state_dict())
    second.load_state_dict(load_checkpoint(tmp_path / "last.pt"))
    torch.testing.assert_close(second.actor.state_dict(), first.actor.state_dict())
    assert len(second.optimiser.state) == len(first.optimiser.state) > 0
    second.iterate()
    assert second.optimiser.param_groups[0]["lr"] == pytest.approx(
        second.settings.learning_rate / 2
    )


def with_rewards(run, tmp_path, **weights):
    (file := tmp_path / "terms.py").write_text(TERMS)
    rewards = {name: {"function": f"{file}:{name}", "weight": w} for name, w in weights.items()}
    arguments = {"controls": {"force": {"low": -1, "high": 1}}, "reward": rewards}
    spec = {"class_path": "nrd.rl.tasks.custom.CustomTask", "init_args": arguments}
    training = load_training(run)
    task = build_task(spec, training.setup.model)
    return replace(training, setup=replace(training.setup, task=task))


@pytest.mark.parametrize("term", ["counted", "rounded"])
def test_a_term_without_a_gradient_is_named_or_if_it_rules_refused(
    slider_run, tmp_path, capsys, term
):
    small(with_rewards(slider_run, tmp_path, smooth=1.0, **{term: 1e-4}))
    assert f"no gradient: {term}." in capsys.readouterr().err
    with pytest.raises(UserError, match=f"mostly from {term}.*use ppo"):
        small(with_rewards(slider_run, tmp_path, smooth=1e-4, **{term: 1.0}))


def test_the_value_of_a_steady_reward_is_that_reward(slider_run, tmp_path):
    training = with_rewards(slider_run, tmp_path, steady=1.0)
    learner = small(training, num_envs=32, iterations=40, gamma=0.5, value_weight=1.0)
    for _ in range(learner.iterations):
        learner.iterate()
    assert learner.critic.module(learner._restart()).mean().item() == pytest.approx(2, abs=0.1)


def test_a_term_that_leaves_pytorch_is_refused(slider_run, tmp_path):
    with pytest.raises(UserError, match=r"in_numpy|not differentiable"):
        small(with_rewards(slider_run, tmp_path, smooth=1.0, in_numpy=1.0))


def test_a_study_can_lead_with_it(run, nrd):
    settings = "--gradient.iterations=3", "--gradient.num_envs=8", "--gradient.steps=4"
    nrd("run", "--out", run, "--transfer.controllers=[gradient,ppo]", *settings)
    assert (run / "gradient" / "best.pt").is_file()
    assert "gradient" in (run / "report.html").read_text()
    lead, named = (load_controller(run, name).controller.network for name in (None, "gradient"))
    torch.testing.assert_close(lead.state_dict(), named.state_dict())
