from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.integrate import solve_ivp

from nrd.core.studies import RESERVOIR_DEFAULTS, read_yaml
from nrd.reservoir import ClosedLoop, Oscillators, PlanarPCS
from nrd.reservoir.bodies import PARAMETERS, Layout, nominal_body
from nrd.reservoir.chaos import lorenz96, mackey_glass
from nrd.reservoir.designs import Designs
from nrd.reservoir.evaluation import evaluate, simulate_stably
from nrd.reservoir.matching import Matching, acceleration_rmse, draw_samples
from nrd.reservoir.settings import EvaluationSettings, MatchingSettings, OscillatorSettings
from nrd.reservoir.simulation import simulate
from nrd.reservoir.tasks import own_series

DEFAULTS = read_yaml(RESERVOIR_DEFAULTS)
BOUNDS = DEFAULTS["body"]["bounds"]
LAYOUT = Layout.of(6)
TASK = own_series(mackey_glass(300)[:, None], lag=5, washout=10)
INPUTS = torch.linspace(0, 3, 12, dtype=torch.double).sin()[None, :, None]


@pytest.fixture
def reference():
    return Oscillators.draw(OscillatorSettings(0.05, 0.9, 1.0, (1, 3), (1, 2)), 6, 1, seed=0)


def designs_for(reference, free=(False, True)):
    return Designs(LAYOUT, reference.box(TASK.inputs), list(free), BOUNDS, 0.001, 0.3)


def linearly_matched(reference):
    """A loop in which only the feedback's least-squares weights are set."""
    designs = designs_for(reference)
    samples = draw_samples(reference, reference.box(TASK.inputs), 1000, seed=0)
    Matching(designs, samples, MatchingSettings(**DEFAULTS["matching"]), 0).cancel_linear_mismatch()
    return designs.closed_loop().start(0), samples[2]


def integrated(acceleration, start, dt):
    """By SciPy, at the times of `INPUTS`."""
    times, size = dt * np.arange(INPUTS.shape[1]), len(start)

    def rate(time, state):
        u = torch.tensor([[np.interp(time, times, INPUTS.flatten())]])
        q, qd = torch.from_numpy(state[None]).chunk(2, dim=1)
        return torch.cat([qd, acceleration(q, qd, u)], dim=1)[0].numpy()

    state = np.r_[start, np.zeros(size)]
    return solve_ivp(rate, times[[0, -1]], state, t_eval=times, rtol=1e-6, atol=1e-9).y[:size].T


def test_the_reference_has_its_spectral_radius_and_solves_its_equation(reference):
    assert torch.linalg.eigvals(reference.coupling).abs().max() == pytest.approx(0.9)
    fine = torch.nn.functional.interpolate(INPUTS.mT, 1101, mode="linear", align_corners=True).mT
    stepped = replace(reference, dt=0.0005).positions(fine)[0, ::100]
    exact = integrated(reference.acceleration, np.zeros(6), 0.05)
    np.testing.assert_allclose(stepped, exact, atol=0.01 * np.abs(exact).max())


def test_a_controller_that_cancels_the_body_has_no_loss(reference):
    class Cancelling(ClosedLoop):
        def actuation(self, q, qd, u):
            inverse = self.state_map.inverse()
            wanted = reference.acceleration((q - self.rest) @ inverse, qd @ inverse, u)
            mass, force = PlanarPCS(*self.body[0].T[:5], self.body[0, :, 5:].flatten()).equations(
                q, qd
            )
            return (mass @ (wanted @ self.state_map)[..., None])[..., 0] + force

    loop, samples = linearly_matched(reference)
    cancelling = Cancelling(loop.body, loop.state_map, loop.rest, [], [])
    assert acceleration_rmse(cancelling, samples) < 1e-6 < acceleration_rmse(loop, samples)


def test_bodies_keep_within_their_bounds_and_frozen_ones_stay_nominal(reference):
    designs = designs_for(reference, [False, True, True])
    with torch.no_grad():
        designs.body_change[:] = torch.tensor([50.0, 50.0, -50.0])[:, None, None, None]
    frozen, largest, smallest = designs.closed_loop().body.detach()
    low, high = torch.tensor([BOUNDS[name] for name in PARAMETERS], dtype=torch.double).T
    for body, expected in (frozen, nominal_body(LAYOUT)), (largest, high), (smallest, low):
        torch.testing.assert_close(body, expected.expand_as(body), atol=0, rtol=1e-9)


@pytest.mark.parametrize("variant", ["as-is", "matched"])
def test_both_simulations_converge_on_scipys_at_second_order(reference, variant):
    as_is = variant == "as-is"
    loop = ClosedLoop.as_is(LAYOUT, 1, seed=3) if as_is else linearly_matched(reference)[0]
    loop, dt = ClosedLoop.from_dict(loop.to_dict()), 0.005 if as_is else 0.05
    exact = loop.features(torch.from_numpy(integrated(loop.acceleration, loop.rest, dt)))

    def error(substeps, fused):
        y = loop.features(simulate(loop, INPUTS, dt, substeps, fused=fused)[0, :, :6])
        return float((y - exact).norm() / exact.norm())

    assert error(2, fused=True) == pytest.approx(error(2, fused=False), rel=0.05)
    assert 3 < error(1, fused=True) / error(2, fused=True) < 5
    assert error(16, fused=True) < 1e-3


def test_a_loop_that_runs_away_is_counted_with_the_trivial_score(reference):
    loop, _ = linearly_matched(reference)
    *hidden, (weight, bias) = loop.feedback
    unstable = replace(loop, feedback=[*hidden, (1e3 * weight, bias)])
    settings = EvaluationSettings(**DEFAULTS["evaluation"])
    assert evaluate(unstable, TASK, 0.05, settings) == {
        "score": TASK.trivial_score(),
        "diverged": True,
    }
    assert not evaluate(loop, TASK, 0.05, settings)["diverged"]


def test_the_generated_series_follow_their_equations():
    series = mackey_glass(10_000)  # the published one has these figures
    figures = series.min(), series.max(), series.mean(), series.std()
    assert figures == pytest.approx((-0.524, 0.309, -0.065, 0.216), abs=0.005)

    def rate(_, x):
        return [(x[(j + 1) % 5] - x[j - 2]) * x[j - 1] - x[j] + 8 for j in range(5)]

    start = np.array([8.1, 7.6, 8.4, 7.9, 8.0])
    exact = solve_ivp(rate, (0, 1), start, rtol=1e-10, atol=1e-10).y[:, -1]
    np.testing.assert_allclose(lorenz96(start[None], 101)[0, -1], exact, atol=1e-2)


def test_only_a_series_that_runs_away_gets_a_shorter_step():
    loop = ClosedLoop.as_is(LAYOUT, 1, seed=2)
    inputs, substeps = torch.cat([0 * INPUTS, 1e3 * INPUTS]), torch.tensor([2, 2])
    assert simulate(loop, inputs, 0.1, 2)[:, -1].isnan().any(-1).tolist() == [False, True]
    assert simulate_stably(loop, inputs, 0.1, substeps, 0, fused=True).isfinite().all()
    assert substeps[0] == 2 < substeps[1]


def test_the_kernel_equals_pytorch_on_a_robot_that_curls_up():
    loop = ClosedLoop.as_is(LAYOUT, 1, seed=1)
    curled = replace(loop, rest=loop.rest.new_tensor([40.0, 0, 0, -70.0, 0, 0]))
    fused, plain = (simulate(curled, INPUTS, 0.001, 1, fused=each) for each in (True, False))
    torch.testing.assert_close(fused, plain, rtol=1e-4, atol=1e-4)
