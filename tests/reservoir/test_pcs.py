import json
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy.integrate import solve_ivp

from nrd.reservoir import PlanarPCS

REFERENCE = Path(__file__).parents[1] / "fixtures" / "pcs_reference.json"
CASES = {case["name"]: case for case in json.loads(REFERENCE.read_text())["cases"]}


def double(values):
    return torch.tensor(values, dtype=torch.double)


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_it_matches_soromox(case):
    robot, q, qd = PlanarPCS(**case["params"]), double(case["q"]), double(case["qd"])
    computed = {
        "mass_matrix": robot.mass_matrix(q),
        "coriolis_force": robot.coriolis_force(q, qd),
        "gravity_force": robot.gravity_force(q),
        "elastic_force": robot.stiffness * q,
        "tip_pose": robot.tip_pose(q),
        "qdd": robot.forward_dynamics(case["q"], case["qd"], case["tau"]),
    }
    for name, value in computed.items():
        expected = double(case["expected"][name])
        assert (value - expected).norm() < 1e-5 * expected.norm(), name


def test_a_batch_may_differ_in_every_parameter():
    cases = [case for case in CASES.values() if case["segments"] == 2]
    robots = PlanarPCS(**{key: [c["params"][key] for c in cases] for key in cases[0]["params"]})
    qdd = robots.forward_dynamics(*([case[key] for case in cases] for key in ("q", "qd", "tau")))
    expected = double([case["expected"]["qdd"] for case in cases])
    assert ((qdd - expected).norm(dim=1) < 1e-5 * expected.norm(dim=1)).all()


def test_without_damping_it_conserves_energy():
    case = CASES["2seg_tilted"]
    robot = PlanarPCS(**case["params"] | {"damping": [0.0] * 6})

    def rate(_, state):
        return np.r_[state[6:], robot.forward_dynamics(state[:6], state[6:], np.zeros(6))]

    states = solve_ivp(rate, (0, 0.05), case["q"] + case["qd"], "DOP853", rtol=1e-9, atol=1e-9).y.T
    q, qd = states[:, :6], states[:, 6:]
    energy, potential = robot.energy(q, qd), robot.energy(q, 0 * qd)
    assert np.ptp(energy.numpy()) < 1e-7 * np.ptp(potential.numpy())


@pytest.mark.parametrize("name", ["2seg_straight", "1seg_near_straight"])
def test_gradients_at_zero_curvature_match_finite_differences(name):
    case = CASES[name]
    values = {k: double(v) for k, v in (case["params"] | {"q": case["q"]}).items()}
    scale = double(case["expected"]["qdd"]).abs()

    def acceleration(*changes):
        moved = {
            key: value + change * (1 if key in ("q", "gravity") else value)
            for (key, value), change in zip(values.items(), changes, strict=True)
        }
        q = moved.pop("q")
        return PlanarPCS(**moved).forward_dynamics(q, case["qd"], case["tau"]) / scale

    changes = [torch.zeros_like(value, requires_grad=True) for value in values.values()]
    assert torch.autograd.gradcheck(acceleration, changes, atol=1e-4, fast_mode=True)


def test_parameters_of_unequal_lengths_are_refused():
    with pytest.raises(ValueError, match="three dampings each"):
        PlanarPCS(**CASES["2seg_bent"]["params"] | {"damping": [1.0, 1.0]})
