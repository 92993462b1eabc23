from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.integrate import solve_ivp
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LinearRegression
from sklearn.metrics import log_loss

from nrd.core.settings import parse_settings
from nrd.core.studies import RESERVOIR_DEFAULTS, read_yaml
from nrd.reservoir.bodies import PARAMETERS, as_built, hanging
from nrd.reservoir.candidates import Candidates
from nrd.reservoir.chaos import mackey_glass
from nrd.reservoir.evaluation import feedback_shares
from nrd.reservoir.readouts import answers, as_affine
from nrd.reservoir.recurrence import Recurrence
from nrd.reservoir.settings import ReservoirStudy
from nrd.reservoir.simulation import Sampling, simulate
from nrd.reservoir.tasks import classification, own_series
from nrd.reservoir.trials import Trials
from nrd.reservoir.tuning import Tuning, classification_loss, forecast_loss, standardised

STUDY = parse_settings(ReservoirStudy, read_yaml(RESERVOIR_DEFAULTS))
TASK = own_series(mackey_glass(400)[:, None], lag=5, washout=10)
INPUTS, FULL = TASK.inputs[:, :80], 1


def candidates_for(size=6, strain=0.03):
    cell = STUDY.cell("series", size, "")
    torch.manual_seed(0)
    candidates = Candidates(
        replace(cell, starts=1, tuning=replace(cell.tuning, strain=strain)), TASK.inputs
    )
    candidates.requires_grad_(False).body.add_(0.5 * torch.randn_like(candidates.body))
    return candidates


def full_design(candidates):
    return candidates.closed_loop().start(FULL), float(candidates.networks().dt[FULL])


def distance(found, wanted):
    return float((found - wanted).norm() / wanted.norm())


def test_the_fused_recurrence_has_autograds_states_and_gradients():
    torch.manual_seed(0)
    weights = [
        (0.2 * torch.randn(2, *shape)).requires_grad_() for shape in ((2, 6), (25, 6), (25, 12))
    ]
    inputs, found = torch.randn(19, 40, 1), []
    for fused in True, False:
        states = Recurrence(*weights).states(inputs, range(3, 40, 4), fused)
        found.append([states, *torch.autograd.grad(states.sin().sum(), weights)])
    torch.testing.assert_close(*found, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("tolerance", [0.0, 0.05])
def test_robots_move_as_their_network_does_also_on_a_body_that_is_off(tolerance):
    candidates, tolerances = candidates_for(strain=0.003), dict.fromkeys(PARAMETERS, tolerance)
    networks = candidates.networks(tolerances, torch.Generator().manual_seed(1))
    body = as_built(candidates.bodies(), tolerances, torch.Generator().manual_seed(1))[FULL]
    loop, dt = full_design(candidates)
    # The network starts where that body comes to rest, so both are first left to settle.
    inputs = torch.cat([INPUTS[:, :1].expand(1, 3000, 1), INPUTS], dim=1)
    y = networks.states(inputs, range(3000, 3080))[FULL, 0, :, :6]
    moved = loop.features(simulate(replace(loop, body=body), inputs, dt, 4, 3000)[0, :, :6])
    assert distance(moved - moved[0], y - y[0]) < (0.1 if tolerance else 0.02)


def test_designed_bodies_are_of_a_real_material_and_hang_at_their_rest():
    candidates = candidates_for()
    assert hanging(candidates.bodies()[FULL], np.inf).max() <= 0.3
    candidates.offset.zero_(), candidates.drive.mixing.zero_()
    loop, dt = full_design(candidates)
    ratio = loop.body[..., 3] / loop.body[..., 4]
    assert ((ratio >= 2) & (ratio <= 3)).all()
    states = simulate(loop, INPUTS, dt, 2)[0]
    torch.testing.assert_close(states[:, :6], loop.rest.expand(80, 6), atol=1e-6, rtol=0)


@pytest.mark.parametrize("samples", [range(0, 80, 7), range(3, 80, 7), range(79, 80)])
def test_chosen_samples_are_those_of_the_whole_run(samples):
    networks = candidates_for().networks()
    whole = networks.states(INPUTS, range(80))
    assert torch.equal(networks.states(INPUTS, samples), whole[:, :, list(samples)])


def test_the_filter_bank_is_linear():
    networks = candidates_for().networks().one(2)
    rest, one, three = (networks.states(k * INPUTS, range(80)) for k in (0, 1, 3))
    assert distance(three - rest, 3 * (one - rest)) < 1e-3


def test_the_losses_are_those_of_scikit_learns_readouts():
    rng = np.random.default_rng(0)
    classes = np.arange(3000) % 3
    y = rng.normal(size=(3000, 4)) + np.eye(4)[classes]
    targets, noise = y[:, :2] + y[:, 2:] ** 2, torch.full((1, 4), 0.5)
    noisy = y + 0.5 * rng.normal(size=y.shape)
    features = standardised(torch.from_numpy(y)[None], noise.double())
    left = np.sqrt(1 - LinearRegression().fit(noisy, targets).score(noisy, targets))
    assert forecast_loss(*features, torch.from_numpy(targets)) == pytest.approx(left, rel=0.02)
    entropy = log_loss(
        classes, LinearDiscriminantAnalysis().fit(noisy, classes).predict_proba(noisy)
    )
    found = classification_loss(*features, torch.from_numpy(classes), torch.Generator())
    assert found == pytest.approx(entropy, rel=0.04)


def test_an_input_that_never_moved_in_training_drives_nothing():
    inputs = torch.cat([INPUTS, torch.full_like(INPUTS, 5.0)], dim=-1)
    networks = Candidates(STUDY.cell("series", 3, ""), inputs).networks()
    moved = inputs + inputs.new_tensor([0, 1])
    assert torch.equal(*(networks.states(each, range(80)) for each in (inputs, moved)))


@pytest.mark.parametrize("washout", [0, 200])
def test_tuning_sees_only_training_samples_each_with_its_target(washout):
    task = own_series(np.arange(600.0)[:, None], lag=5, washout=washout)
    tuning = Tuning(candidates_for(), task, replace(STUDY.tuning, windows=3000), STUDY.build, 0)
    inputs, targets = tuning.draw_batch(np.random.default_rng(0))
    ahead = (targets - inputs[:, -targets.shape[1] :]) * task.input_scaling["std"][0]
    torch.testing.assert_close(ahead, torch.full_like(ahead, 5))
    assert (inputs.diff(dim=1) > 0).all() and inputs.shape[1] > targets.shape[1] + 50
    assert targets.max() == task.targets[task.test[0]].max()


def test_sampled_controllers_hold_what_they_made_of_noisy_readings():
    loop, dt = full_design(candidates_for())
    noise = 0.1 * torch.randn(7, 12, dtype=torch.double)
    state, exact = np.r_[loop.rest, np.zeros(6)], []
    for tick in range(2, 2 * 6):  # those of sample 0 are never used
        u = torch.tensor([[np.interp((tick - 1.5) / 2, range(80), INPUTS.flatten())]])
        tau = loop.actuation(*(torch.from_numpy(state) + noise[tick % 7])[None].chunk(2, 1), u)

        def rate(_, x, tau=tau):
            q, qd = torch.from_numpy(x[None]).chunk(2, dim=1)
            return torch.cat([qd, loop.response(q, qd, tau)], dim=1)[0].numpy()

        exact.append(state := solve_ivp(rate, (0, dt / 2), state, rtol=1e-7, atol=1e-10).y[:, -1])
    wanted = torch.from_numpy(np.array(exact[1::2])[:, :6]) - loop.rest
    for fused in True, False:
        q = simulate(loop, INPUTS[:, :6], dt, 16, 1, fused, Sampling(2, noise))[0, :, :6]
        assert distance(q - loop.rest, wanted) < 2e-3
    assert distance(simulate(loop, INPUTS[:, :6], dt, 32, 1)[0, :, :6] - loop.rest, wanted) > 0.01


def test_built_bodies_fill_their_tolerances_and_each_fault_counts():
    loop, dt = full_design(candidates_for())
    drawn = as_built(loop.body.expand(500, -1, -1, -1), STUDY.build.tolerances, torch.Generator())
    off = (drawn / loop.body - 1).abs().amax((0, 1, 2))
    assert off.tolist() == pytest.approx([0.01] * 3 + [0.05] * 5, rel=0.02)

    def score(**faults):
        flawless = replace(STUDY.build, tolerances=dict.fromkeys(PARAMETERS, 0.0), sensor_noise=0)
        built = Trials(loop, TASK, dt, dt / 4).built(replace(flawless, **faults), [0])
        return built["bodies"][0]["score"]

    exact = TASK.score(loop.features(simulate(loop, TASK.inputs, dt, 4, TASK.first)[..., :6]))
    assert score() == pytest.approx(exact, rel=0.02)
    assert score(sensor_noise=10) == pytest.approx(TASK.trivial_score(), rel=0.05)
    assert score(tolerances=STUDY.build.tolerances) != pytest.approx(score(), rel=1e-3)


def test_a_feedback_of_a_third_of_the_bodys_force_has_that_share():
    loop, _ = full_design(candidates_for())
    forces = torch.cat(
        [loop.robots.stiffness.flatten().diag(), loop.robots.damping.flatten().diag()]
    )
    third = replace(loop, feedback=[(forces / 3, torch.ones(6))])
    states = torch.randn(50, 12, dtype=torch.double)
    assert feedback_shares(third, states).tolist() == pytest.approx([1 / 3] * 6)


@pytest.mark.parametrize("count", [2, 3])
def test_a_stored_readout_names_the_classes_that_scikit_learn_does(count):
    classes = 10 * (np.arange(60) % count)
    y = torch.from_numpy(
        np.random.default_rng(0).normal(size=(60, 1, 3)) + classes[:, None, None] / 8
    )
    fitted = classification(np.zeros((60, 5)), classes, 40).readout(y, np.arange(40))
    np.testing.assert_array_equal(
        answers(as_affine(fitted), y[:, 0].numpy()), fitted.predict(y[:, 0].numpy())
    )
