"""The gated path, its hidden states and folds, and the physical prior."""

from copy import deepcopy
from pathlib import Path

import numpy as np
import pytest
import torch

from nrd.core.errors import UserError
from nrd.core.studies import read_yaml
from nrd.datamodules.abstraction import Abstraction
from nrd.models.checkpoint import BEST, read_model
from nrd.models.dynamics import Architecture, Dynamics
from nrd.models.rigid_body import RigidBody, RigidBodySettings, describe
from nrd.models.unrolled import CompiledRollouts
from nrd.rl.deploy.model_step import ModelStep

CUBE = read_yaml(Path(__file__).parents[2] / "examples/cube.yaml")["abstraction"]
MOTION = ["vx", "vy", "vz", "wx", "wy", "wz"]
LINK = """<link name="{0}"><inertial><origin xyz="0.1 -0.05 0.2" rpy="0.3 0 1"/><mass value="{1}"/>
<inertia ixx="0.03" iyy="0.02" izz="0.04" ixy="0.004" ixz="0" iyz="0"/></inertial></link>
<joint name="{0}_joint" type="{2}"><parent link="{3}"/><child link="{0}"/><axis xyz="{4}"/>
<origin xyz="0.2 0 0.1" rpy="0.4 -0.2 0"/><limit effort="9" velocity="99" lower="-99" upper="99"/>
{5}</joint>"""


def described(tmp_path, *links):
    file, count = tmp_path / "robot.urdf", sum("mimic" not in link[5] for link in links)
    parts = "".join(LINK.format(*link) for link in links)
    file.write_text(f'<robot name="r"><link name="base"/>{parts}</robot>')
    q, v, u = ([f"{kind}{i}" for i in range(count)] for kind in "qvu")
    return RigidBodySettings(str(file), q, v, u), Abstraction(q + v, u)


def randomised(model):
    for parameter in model.parameters():
        torch.nn.init.normal_(parameter, std=0.1)
    return model


def test_the_prior_moves_as_pinocchio_does_with_a_slide_a_branch_and_a_mimic(tmp_path):
    settings, roles = described(
        tmp_path,
        ("a", 2.0, "revolute", "base", "0 0.6 0.8", '<dynamics damping="0.2"/>'),
        ("b", 1.0, "prismatic", "a", "1 0 0", ""),
        ("c", 0.5, "continuous", "a", "0 1 0", ""),
        ("d", 0.4, "revolute", "c", "1 0 0", '<mimic joint="c_joint" multiplier="-2" offset="1"/>'),
    )
    model = Dynamics(roles, 500, Architecture(1, 0, 1, 1, 1, prior=describe(settings)))
    model.requires_grad_(False).prior.guess.zero_()
    torch.nn.init.zeros_(model.linear.weight), torch.nn.init.zeros_(model.linear.bias)
    windows = torch.randn(4, 1, 9).repeat(1, 101, 1) * torch.tensor([1.0] * 6 + [12.0, 2, 1])
    expected = RigidBody(settings, model)(windows, 1)
    assert (expected[:, -1] - windows[:, 0, :6]).abs().max() > 3
    torch.testing.assert_close(model.predict(windows, 1), expected, atol=0.02, rtol=0.01)


def test_a_prior_learns_a_wrong_mass_and_friction_and_opens_without_its_file(fit_with, tmp_path):
    (file := tmp_path / "bob.urdf").write_text(
        '<robot name="r"><link name="base"/><link name="bob"><inertial><origin xyz="0 0 -1"/>'
        '<mass value="1.4"/><inertia ixx="0" iyy="0" izz="0" ixy="0" ixz="0" iyz="0"/></inertial>'
        '</link><joint name="pivot" type="continuous"><parent link="base"/><child link="bob"/>'
        '<axis xyz="0 1 0"/></joint></robot>'
    )
    prior = RigidBodySettings(str(file), ["angle"], ["speed"], ["push"])
    fit_with(model={"prior": prior, "unroll_from": 1}).run(tmp_path)
    file.unlink()
    # The pendulum of the data has an inertia of 1, and a damping of 1. It never swings this fast.
    state, push = torch.tensor([[0.0, 0.0], [3.0, 0.0]]), torch.tensor([[20.0], [0.0]])
    speeds = read_model(tmp_path / BEST).prior(state, push)[:, 1]
    np.testing.assert_allclose(speeds, [2.0, -0.9 * np.sin(3.0)], rtol=0.15)


@pytest.mark.parametrize("paths", ["hidden", "prior"])
def test_compiled_rollouts_have_autograds_values_and_gradients(paths, tmp_path, capsys):
    settings, roles = described(tmp_path, ("a", 2.0, "revolute", "base", "0 1 0", ""))
    more = {"gates": 12, "hidden": 2} if paths == "hidden" else {"prior": describe(settings)}
    plain = randomised(Dynamics(roles, 50, Architecture(4, 1, 2, 2, 2, **more)))
    compiled, inputs = deepcopy(plain), (torch.randn(19, 3, 2), torch.randn(19, 9, 1))
    compiled.unrolled, found = CompiledRollouts(compiled), []
    for model in plain, compiled:
        (states := model.rollout(*inputs)).sin().sum().backward()
        found.append([states, *(parameter.grad for parameter in model.parameters())])
    torch.testing.assert_close(*found, atol=2e-4, rtol=2e-3)

    compiled.transformer.regularise(torch.full((3,), 0.5), 0.5)
    draws = compiled.rollout(*(each[:1].expand(400, -1, -1) for each in inputs))
    plain.transformer.regularise(torch.full((3,), 0.5), 0.5)
    expected = plain.rollout(*(each[:1].expand(400, -1, -1) for each in inputs))
    torch.testing.assert_close(draws.std(0), expected.std(0), atol=0, rtol=0.25)
    assert "uncompiled" not in capsys.readouterr().err


def test_a_folded_path_has_all_the_symmetries_of_a_cube():
    roles = Abstraction.from_dict(CUBE | {"state": [*MOTION, "up_x", "up_y", "up_z"], "action": []})
    gated, rows = (
        randomised(Dynamics(roles, 100, Architecture(1, 0, 1, 1, 1, 8))).gated,
        torch.randn(50, 9),
    )
    assert len(roles.group()) == 47
    for order, signs in roles.group():
        v, w, up = (image := rows[:, order] * torch.tensor(signs)).split(3, dim=1)
        torch.testing.assert_close(gated(image), gated(rows)[:, order] * torch.tensor(signs))
        # The same motion, seen in a mirror or not, has its corners rise at the same speeds.
        rise = (up * (v + torch.linalg.cross(w, up.sign()))).sum(1)
        v, w, up = rows.split(3, dim=1)
        torch.testing.assert_close(rise, (up * (v + torch.linalg.cross(w, up.sign()))).sum(1))


def test_an_exported_step_keeps_the_hidden_states():
    roles = Abstraction(["a", "b"], ["u"])
    model = randomised(Dynamics(roles, 10, Architecture(4, 1, 1, 2, 3, 6, 2))).requires_grad_(False)
    step, start, actions = ModelStep(model), torch.randn(2, 1, 2), torch.randn(2, 20, 1)
    readings, memory = start[:, 0], step.example(2)["memory"]
    for action in actions.unbind(1):
        readings, memory = step(readings, action, memory)
    torch.testing.assert_close(readings, model.rollout(start, actions)[:, -1])


def test_gates_that_do_not_see_the_actions_leave_them_linear():
    shape = Architecture(1, 0, 1, 1, 2, gates=8, linear_actions=True)
    model, state = randomised(Dynamics(Abstraction(["a"], ["u"]), 10, shape)), torch.ones(3, 1, 1)
    low, middle, high = model.rollout(state, torch.tensor([-4.0, 1.0, 6.0]).view(3, 1, 1)).flatten()
    torch.testing.assert_close(high - middle, middle - low)


def test_hidden_states_need_gates():
    with pytest.raises(UserError, match=r"needs model\.gates"):
        Architecture(1, 0, 1, 1, 1, hidden=2)
