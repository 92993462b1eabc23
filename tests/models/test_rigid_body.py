import numpy as np
import pytest
import torch
from scipy.integrate import solve_ivp

from nrd.core.errors import UserError
from nrd.datamodules.abstraction import Abstraction
from nrd.models.dynamics import Architecture, Dynamics
from nrd.models.rigid_body import RigidBody, RigidBodySettings

M1, M2, L1, L2, DAMPING, G = 1.2, 0.7, 0.4, 0.3, 0.05, 9.81
LINK = """<link name="{name}"><inertial><origin xyz="0 0 -{length}"/><mass value="{mass}"/>
<inertia ixx="0" iyy="0" izz="0" ixy="0" ixz="0" iyz="0"/></inertial></link>
<joint name="{name}_joint" type="continuous"><parent link="{parent}"/><child link="{name}"/>
<origin xyz="0 0 -{at}"/><axis xyz="0 1 0"/><dynamics damping="{damping}"/></joint>"""
MODEL = Dynamics(
    Abstraction.from_dict({"state": ["v1", "q1", "q2", "v2"], "action": ["elbow"]}),
    50,
    Architecture(1, 0, 1, 1, 1),
)


@pytest.fixture
def urdf(tmp_path):
    upper = LINK.format(name="upper", parent="base", length=L1, mass=M1, at=0, damping=DAMPING)
    lower = LINK.format(name="lower", parent="upper", length=L2, mass=M2, at=L1, damping=DAMPING)
    (file := tmp_path / "two.urdf").write_text(
        f'<robot name="two"><link name="base"/>{upper}{lower}</robot>'
    )
    return str(file)


def closed_form(_, motion, torque):
    """Two point masses, with the second angle relative to the first link."""
    q1, q2, v1, v2 = motion
    coupling, own = M2 * L1 * L2, M2 * L2**2
    cross = own + coupling * np.cos(q2)
    mass = [[(M1 + M2) * L1**2 + 2 * cross - own, cross], [cross, own]]
    coriolis = coupling * np.sin(q2) * np.array([-2 * v1 * v2 - v2**2, v1**2])
    gravity = G * (M2 * L2 * np.sin(q1 + q2) + np.array([(M1 + M2) * L1 * np.sin(q1), 0]))
    force = np.array([0, torque]) - coriolis - gravity - DAMPING * motion[2:]
    return [v1, v2, *np.linalg.solve(mass, force)]


def test_it_follows_the_closed_form_double_pendulum(urdf):
    baseline = RigidBody(
        RigidBodySettings(urdf, ["q1", "q2"], ["v1", "v2"], [None, "elbow"]), MODEL
    )
    windows = torch.tensor([0.5, 2.0, -1.0, 1.5, 0.3]).repeat(1, 51, 1)
    times = np.arange(1, 51) / 50
    exact = solve_ivp(closed_form, (0, 1), [2, -1, 0.5, 1.5], t_eval=times, args=[0.3], rtol=1e-9)
    np.testing.assert_allclose(baseline(windows, 1)[0], exact.y[[2, 0, 1, 3]].T, atol=5e-3)


def test_a_missing_joint_is_named(urdf):
    with pytest.raises(UserError, match="upper_joint, lower_joint"):
        RigidBody(RigidBodySettings(urdf, ["q1"], ["v1"], [None]), MODEL)


@pytest.mark.parametrize(("losses", "final_rate"), [('damping="0.5"', 0.1), ('friction="0.1"', 0)])
def test_a_light_joint_with_strong_losses_settles(tmp_path, losses, final_rate):
    wheel = LINK.format(name="a", parent="base", length=0, mass=1, at=0, damping=0)
    wheel = wheel.replace('iyy="0"', 'iyy="0.001"').replace('damping="0"', losses)
    (file := tmp_path / "a.urdf").write_text(f'<robot name="a"><link name="base"/>{wheel}</robot>')
    baseline = RigidBody(RigidBodySettings(str(file), ["q1"], ["v1"], ["elbow"]), MODEL)
    windows = torch.tensor([1.0, 0, 0, 0, 0.5 * final_rate]).repeat(1, 21, 1)
    assert baseline(windows, 1)[0, -1, 0] == pytest.approx(final_rate, abs=1e-3)
