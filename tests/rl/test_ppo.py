import math

import pytest
import torch
from tensordict import TensorDict

from nrd.core.errors import UserError
from nrd.models.checkpoint import load_checkpoint, save_checkpoint
from nrd.rl.evaluation import run_in_model
from nrd.rl.learners.ppo import PPO, advantage_estimator
from nrd.rl.loading import load_training


def ppo_of(run, **settings):
    return PPO(load_training(run), **{"num_envs": 8, "steps": 8, "minibatches": 2} | settings)


def finite(ppo):
    return all(p.isfinite().all() for network in ppo.networks for p in network.parameters())


@pytest.mark.parametrize(
    ("terminated", "truncated", "returns"),
    [
        (False, False, [1 + 0.5 * (2 + 0.5 * 20), 2 + 0.5 * 20]),
        (False, True, [1 + 0.5 * 10, 2 + 0.5 * 20]),
        (True, False, [1, 2 + 0.5 * 20]),
        (True, True, [1, 2 + 0.5 * 20]),
    ],
)
def test_returns_bootstrap_on_truncation_alone(terminated, truncated, returns):
    def column(*values):
        return torch.tensor(values).view(2, 1, 1)

    done = terminated or truncated
    after = {
        "state_value": column(10.0, 20.0),
        "reward": column(1.0, 2.0),
        "terminated": column(terminated, False),
        "done": column(done, False),
    }
    batch = TensorDict({"state_value": column(0.0, 99.0 if done else 10.0), "next": after}, [2, 1])
    advantage_estimator(gamma=0.5, gae_lambda=1.0)(batch)
    assert batch["value_target"].flatten().tolist() == returns


def test_a_diverged_environment_is_counted_and_kept_out(cart_run):
    ppo = ppo_of(cart_run)
    ppo.iterate()
    ppo.env.running.plant.readings[3] = math.inf
    assert ppo.iterate()["diverged"] == 1
    assert ppo.iterate()["diverged"] == 0
    assert finite(ppo)


def test_compiled_it_learns_as_it_does_plainly(cart_run):
    learned = []
    for compiled in False, True:
        torch.manual_seed(0)
        settings = {"num_envs": 9, "steps": 8, "minibatches": 2, "epochs": 1, "entropy": 0.01}
        ppo = PPO(load_training(cart_run, compiled=compiled), **settings)
        metrics = ppo.iterate() | {"seconds": 0}
        learned.append((metrics, ppo.actor.log_std, ppo.actor.mean[-1].bias))
    assert ppo.explore.__self__.scan and ppo.total_loss.program and ppo.unsteadiness.program
    torch.testing.assert_close(*learned, atol=1e-4, rtol=1e-3)


def test_its_first_update_finds_the_likelihood_that_it_explored_with(cart_run):
    ppo = ppo_of(cart_run, epochs=1, minibatches=1, learning_rate=1e-12)
    assert ppo.iterate()["kl_approx"] == pytest.approx(0, abs=1e-5)


def test_a_saturated_policy_has_finite_losses(cart_run):
    ppo = ppo_of(cart_run)
    ppo.actor.mean[-1].bias.data.fill_(50.0)
    assert all(math.isfinite(value) for value in ppo.iterate().values()) and finite(ppo)


def test_a_resumed_ppo_keeps_its_optimiser_and_schedule(cart_run, tmp_path):
    first, second = (ppo_of(cart_run, iterations=4) for _ in "ab")
    first.iterate()
    first.iterate()
    save_checkpoint(tmp_path / "last.pt", first.state_dict())
    second.load_state_dict(load_checkpoint(tmp_path / "last.pt"))
    torch.testing.assert_close(
        second.optimiser.state_dict()["state"], first.optimiser.state_dict()["state"]
    )
    torch.testing.assert_close(second.critic.state_dict(), first.critic.state_dict())
    second.iterate()
    assert second.optimiser.param_groups[0]["lr"] == pytest.approx(
        second.settings.learning_rate / 2
    )


def test_ppo_learns_to_track(cart_run):
    ppo = ppo_of(cart_run, num_envs=128, steps=20, minibatches=4, iterations=25)
    training = load_training(cart_run)
    setup = training.setup
    cases = setup.task.protocol.evaluation_cases(training.episodes, 16, 0)

    def error():
        replays = run_in_model(setup.model, setup.task, cases, PPO.controller(setup, ppo.weights()))
        return sum(map(setup.task.protocol.episode_score, replays))

    before = error()
    for _ in range(ppo.iterations):
        ppo.iterate()
    assert error() < before / 2


def test_diverged_steps_are_left_out_of_the_loss(cart_run):
    ppo = ppo_of(cart_run)
    batch = ppo.collect()
    batch["diverged"][2, 3] = True
    batch["action"][2, 3] = 77.0
    samples = ppo.samples(batch)
    assert len(samples["action"]) == 8 * 8 - 1 and not (samples["action"] == 77).any()


def test_each_reward_term_is_logged_by_its_name(cart_run):
    ppo = ppo_of(cart_run)
    for _ in range(2):
        metrics = ppo.iterate()
    assert metrics["reward/control_change"] < 0 < metrics["reward/nearness"]
    terms = sum(value for key, value in metrics.items() if key.startswith("reward/"))
    assert metrics["reward"] == pytest.approx(terms, rel=1e-5)


def test_a_batch_too_small_for_its_minibatches_is_refused(cart_run):
    with pytest.raises(UserError, match=r"65 samples.*ppo\.minibatches"):
        ppo_of(cart_run, num_envs=5, steps=13, minibatches=64)
