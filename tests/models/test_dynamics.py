import math

import numpy as np
import pytest
import torch
from scipy.integrate import solve_ivp

from nrd.datamodules.abstraction import Abstraction, Recovered
from nrd.datamodules.episodes import Episodes
from nrd.datamodules.store import Episode
from nrd.models.dynamics import Architecture, Dynamics
from nrd.models.kinematics import PlanarPose
from nrd.models.ridge import start_from_ridge
from nrd.models.rollout import hold_last_value, rollout_errors, rollout_score

SHAPES = [Architecture(12, 2, 3, 4, 3), Architecture(8, 1, 1, 1, 1), Architecture(4, 0, 1, 2, 5)]
SHAPES += [Architecture(4, 1, 1, 2, 3, gates=5), Architecture(4, 0, 1, 1, 2, gates=5, hidden=2)]


def random_model(architecture):
    abstraction = Abstraction(["a", "b", "angle"], ["u"], ["c"], angles=["angle"])
    model = Dynamics(abstraction, 10.0, architecture).double()
    for parameter in model.parameters():
        torch.nn.init.normal_(parameter, std=0.3)
    return model.requires_grad_(False)


def random_inputs(batch, steps):
    return [torch.randn(batch, steps, size, dtype=torch.float64) for size in (3, 1, 1)]


def episodes_of(abstraction, tables):
    entries = [Episode(str(i), "train", rows=len(table)) for i, table in enumerate(tables)]
    return Episodes(abstraction, 10.0, entries, torch.cat(tables).float())


@pytest.mark.parametrize("architecture", SHAPES)
@pytest.mark.parametrize("autograd", [False, True])
def test_streaming_equals_the_full_pass_also_after_a_partial_reset(architecture, autograd):
    model, inputs = random_model(architecture), random_inputs(4, 25)
    cache, streamed = model.empty_cache(4), []
    with torch.set_grad_enabled(autograd):
        for t in range(25):
            cache = cache.reset(torch.tensor([False, t == 11, False, False]))
            state, cache = model.step(*(x[:, t] for x in inputs), cache)
            streamed.append(state)
    expected = model(*inputs)[0]
    expected[1, 11:] = model(*(x[1:2, 11:] for x in inputs))[0][0]
    torch.testing.assert_close(torch.stack(streamed, 1), expected)


@pytest.mark.parametrize("architecture", SHAPES)
@pytest.mark.parametrize("past", [1, 2, 5, 13])
def test_a_rollout_equals_recomputing_the_whole_history(architecture, past):
    model, (states, actions, context) = random_model(architecture), random_inputs(2, past + 5)
    states, context = states[:, :past], context[:, :1].expand(-1, past + 5, -1)
    rollout = model.rollout(states, actions, context[:, 0])
    for t in range(past, past + 6):
        states = torch.cat([states, model(states, actions[:, :t], context[:, :t])[0][:, -1:]], 1)
    torch.testing.assert_close(rollout, states[:, past:])


def test_the_model_sees_exactly_its_stated_history():
    model, (states, *others) = random_model(SHAPES[0]), random_inputs(1, 20)
    (gradient,) = torch.autograd.grad(
        model(states.requires_grad_(), *others)[0][0, 15].sum(), states
    )
    assert gradient[0].any(-1).nonzero()[:, 0].tolist() == list(range(9, 16))
    assert model.architecture.history == 7


def test_a_copied_cache_goes_on_without_touching_the_original():
    model, inputs = random_model(SHAPES[0]), random_inputs(2, 7)
    expected, (_, cache) = model(*inputs)[0][:, 6], model(*(x[:, :6] for x in inputs))
    rows = torch.tensor([1, 1, 0])
    with torch.no_grad():
        copied, _ = model.step(*(x[rows, 6] for x in inputs), cache.select(rows))
        original, _ = model.step(*(x[:, 6] for x in inputs), cache)
    torch.testing.assert_close((copied, original), (expected[rows], expected))


def test_a_rollout_refuses_the_wrong_shapes():
    with pytest.raises(ValueError, match="T - 1 \\+ H"):
        random_model(SHAPES[0]).rollout(*random_inputs(2, 4)[:2])


def test_pose_agrees_with_an_ode_solver():
    def velocity(t):
        return 10 + np.sin(t), 0.5 * np.cos(2 * t), 0.4 * np.sin(0.7 * t)

    def rate(t, pose):
        vx, vy, yaw_rate = velocity(t)
        world = complex(vx, vy) * np.exp(1j * pose[2])
        return world.real, world.imag, yaw_rate

    inputs = torch.tensor(np.stack(velocity(np.arange(201) * 0.05), -1))[None]
    pose = PlanarPose()(torch.tensor([[1.0, 2.0, 3.0]]), inputs, 0.05)[0, -1]
    exact = solve_ivp(rate, (0, 10), [1.0, 2.0, 3.0], rtol=1e-10, atol=1e-10).y[:, -1]
    np.testing.assert_allclose(pose, exact, atol=0.01)  # after 100 m


def test_a_fresh_model_is_the_ridge_fit_and_survives_a_constant_channel():
    abstraction, tables = Abstraction(["x", "constant"], ["u"]), []
    for _ in range(4):
        table = torch.stack([torch.zeros(60), torch.full((60,), 7.0), torch.randn(60)], 1)
        for t in range(59):
            table[t + 1, 0] = 0.9 * table[t, 0] + 0.5 * table[t, 2]
        tables.append(table)
    model, episodes = Dynamics(abstraction, 10.0, SHAPES[0]), episodes_of(abstraction, tables)
    start_from_ridge(model, episodes, episodes, steps=10)
    rows = tables[0][None]
    predicted = model.rollout(rows[:, :10, :2], rows[:, :-1, 2:])
    torch.testing.assert_close(predicted, rows[:, 10:, :2], atol=1e-3, rtol=0)
    assert model.rollout(rows[:, :10, :2] + 5, rows[:, :-1, 2:]).isfinite().all()


def test_error_over_distance_is_pooled_rmse_over_mean_path_length():
    pose = Recovered("nrd.models.kinematics.PlanarPose", ["x", "y", "yaw"], ["vx", "vy", "r"])
    abstraction = Abstraction(["vx", "vy", "r"], ["u"], recovered=pose, angles=["yaw"])
    time, table = torch.arange(11) / 10, torch.zeros(11, 7)
    table[:, 0], table[:, 3] = 2 * time, time**2  # from rest at 2 m/s^2: holding stays at x = 0
    table[1:, 5] = 2 * math.pi  # the same heading
    model, episodes = Dynamics(abstraction, 10.0, SHAPES[0]), episodes_of(abstraction, [table])
    errors = rollout_errors(model, episodes, torch.tensor([0]), 10, hold_last_value(model))
    assert rollout_score(model, errors) == pytest.approx((time[1:] ** 4).mean().sqrt().item() / 1.0)
    assert errors.rmse()[-1].tolist() == pytest.approx([2, 0, 0, 1, 0, 0], abs=1e-6)


def test_a_past_read_in_pieces_gives_the_same_rollout(monkeypatch):
    model, (states, actions, context) = random_model(SHAPES[0]), random_inputs(5, 12)
    whole = model.rollout(states[:, :7], actions, context[:, 0])
    monkeypatch.setattr("nrd.models.dynamics.MOST_SCORES", 500)  # two rows at a time
    torch.testing.assert_close(model.rollout(states[:, :7], actions, context[:, 0]), whole)
