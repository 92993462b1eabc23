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


def robot(tmp_path, *joints):
    """Point masses of 1 kg, from each joint's name, parent, length and further elements."""
    parts = [
        LINK.format(name=name, parent=parent, length=length, mass=1, at=0, damping=0)
        .replace("</joint>", f"{more}</joint>")
        .replace("continuous", "revolute" if "limit" in more else "continuous")
        for name, parent, length, more in joints
    ]
    (file := tmp_path / "a.urdf").write_text(
        f'<robot name="a"><link name="base"/>{"".join(parts)}</robot>'
    )
    return str(file)


def predicted(settings, start, torques, steps=25):
    """Each state channel's values, under constant torques."""
    model = Dynamics(Abstraction(list(start), list(torques)), 50, MODEL.architecture)
    windows = torch.tensor([*start.values(), *torques.values()]).repeat(1, steps + 1, 1)
    return dict(zip(start, RigidBody(settings, model)(windows, 1)[0].T.numpy(), strict=True))


def pendulum(inertia, moment, angle, torque, steps=25):
    def slope(_, motion):
        return [motion[1], (torque - G * moment * np.sin(motion[0])) / inertia]

    times = np.arange(1, steps + 1) / 50
    return solve_ivp(slope, (0, times[-1]), [angle, 0], t_eval=times, rtol=1e-9).y[0]


FINGERS = {"thumb": 0.2, "index": 0.5, "middle": 0.9}


@pytest.mark.parametrize("form", ["in the file's order", "named", "mapped"])
def test_sibling_joints_get_their_own_channels(tmp_path, form):
    urdf = robot(tmp_path, *((name, "base", length, "") for name, length in FINGERS.items()))
    tags = {name: name if form == "named" else str(i) for i, name in enumerate(FINGERS)}
    order = list(FINGERS) if form == "in the file's order" else ["middle", "thumb", "index"]
    roles = [{f"{name}_joint": f"{role}_{tags[name]}" for name in order} for role in "qvu"]
    settings = RigidBodySettings(urdf, *(r if form == "mapped" else [*r.values()] for r in roles))
    start = {f"{role}_{tag}": 0.5 * (role == "q") for role in "vq" for tag in tags.values()}
    found = predicted(settings, start, {f"u_{tags[name]}": FINGERS[name] for name in FINGERS})
    for name, length in FINGERS.items():
        exact = pendulum(length**2, length, 0.5, length)
        np.testing.assert_allclose(found[f"q_{tags[name]}"], exact, atol=1e-3)


def test_a_list_is_refused_where_the_order_is_unclear(tmp_path):
    urdf = robot(tmp_path, ("lower", "upper", 1, ""), ("upper", "base", 1, ""))
    with pytest.raises(UserError, match="Map joints to channels"):
        RigidBody(RigidBodySettings(urdf, ["q1", "q2"], ["v1", "v2"], [None, "elbow"]), MODEL)


def test_a_mimic_joint_moves_with_its_leader(tmp_path):
    mimic = '<mimic joint="b_joint" multiplier="-1"/>'
    urdf = robot(tmp_path, ("b", "base", 0.3, ""), ("a", "base", 0.6, mimic))
    found = predicted(RigidBodySettings(urdf, ["q"], ["v"], ["u"]), {"q": 1.0, "v": 0}, {"u": 2})
    np.testing.assert_allclose(found["q"], pendulum(0.3**2 + 0.6**2, 0.9, 1.0, 2), atol=1e-3)


def test_a_joint_keeps_to_its_limits(tmp_path):
    def swing(limits, torque):
        urdf = robot(tmp_path, ("a", "base", 0.5, f"<limit {limits}/>"))
        settings = RigidBodySettings(urdf, ["q"], ["v"], ["u"])
        return predicted(settings, {"q": 0.0, "v": 0.0}, {"u": torque})

    stopped = swing('lower="-1" upper="0.3" effort="0" velocity="0"', 5)
    assert (stopped["q"][-1], stopped["v"][-1]) == pytest.approx((0.3, 0))
    assert swing('effort="0" velocity="0.7"', 5)["v"].max() == pytest.approx(0.7)
    weak = swing('effort="1" velocity="0"', 5)
    np.testing.assert_allclose(weak["q"], pendulum(0.25, 0.5, 0, 1), atol=1e-3)


def test_a_link_swings_freely_on_a_joint_that_is_pressed_to_its_stop(tmp_path):
    limit = '<limit lower="-1" upper="0" effort="0" velocity="0"/>'
    urdf = robot(tmp_path, ("a", "base", 0.5, limit), ("b", "a", 0.4, ""))
    settings = RigidBodySettings(urdf, ["q1", "q2"], ["v1", "v2"], ["u", None])
    found = predicted(settings, {"q1": 0.0, "q2": 1.0, "v1": 0.0, "v2": 0.0}, {"u": 20})
    assert not found["q1"].any()
    np.testing.assert_allclose(found["q2"], pendulum(0.16, 0.4, 1.0, 0), atol=0.02)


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
