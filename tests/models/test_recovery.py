import numpy as np
import pytest
import torch
from scipy.integrate import solve_ivp
from scipy.spatial.transform import Rotation

from nrd.datamodules.abstraction import Abstraction, Recovered
from nrd.models.dynamics import Architecture, Dynamics
from nrd.models.flags import Flags
from nrd.models.kinematics import SpatialPose
from nrd.rl import LearnedPlant

MOTION, UP = ["vx", "vy", "vz", "wx", "wy", "wz"], ["ux", "uy", "uz"]


def motion(t):
    return np.stack([2 + np.sin(t), np.cos(2 * t), 0.5 * t, 2 * np.sin(t), 1 + 0 * t, -t], axis=-1)


def test_a_pose_in_space_is_the_integral_of_the_bodys_motion():
    def rates(t, y):
        attitude, (velocity, spin) = y[3:].reshape(3, 3), np.split(motion(t), 2)
        return np.r_[attitude @ velocity, (attitude @ np.cross(np.eye(3), spin)).ravel()]

    first = Rotation.from_rotvec([0.3, -1.0, 2.0])
    true = solve_ivp(rates, (0, 3), np.r_[1, 2, 3, first.as_matrix().ravel()], rtol=1e-10).y[:, -1]
    start = torch.tensor([[1, 2, 3, *first.as_quat(scalar_first=True)]])
    pose = SpatialPose()(start, torch.tensor(motion(np.linspace(0, 3, 301)))[None], 0.01)[:, -1]
    np.testing.assert_allclose(pose[0, :3], true[:3], atol=1e-3)
    attitude = Rotation.from_quat(pose[0, 3:], scalar_first=True).as_matrix()
    np.testing.assert_allclose(attitude.ravel(), true[3:], atol=1e-3)
    implied = torch.tensor([[*first.as_matrix()[2], 3.0]])
    for step in torch.tensor(motion(np.linspace(0, 3, 301))).unfold(0, 2, 1).mT:
        implied = SpatialPose().implied(implied, step[None], None, 0.01)
    np.testing.assert_allclose(implied[0], [*true[9:], true[2]], atol=1e-3)


def random_model(roles, window):
    model = Dynamics(roles, 20.0, Architecture(8, 1, 1, window, 1)).requires_grad_(False)
    for parameter in model.parameters():
        parameter.normal_(std=0.1)
    return model


def test_a_prediction_sets_what_the_pose_implies_as_the_plant_does():
    pose = ["x", "y", "z", "qw", "qx", "qy", "qz"]
    rule = Recovered("nrd.models.kinematics.SpatialPose", pose, MOTION, implies=UP)
    model = random_model(Abstraction([*MOTION, *UP], ["u"], recovered=rule), window=3)
    windows = torch.randn(2, 11, 17)
    windows[..., 12:16] = torch.tensor([1.0, 0, 0, 0])
    plant = LearnedPlant(model, 2)
    plant.reset(torch.ones(2, dtype=torch.bool), windows[:, 0, :16])
    stepped = torch.stack([plant.step(action)[0] for action in windows[:, :-1, 16:].unbind(1)], 1)
    torch.testing.assert_close(model.predict(windows, 1), stepped, atol=1e-4, rtol=1e-4)
    torch.testing.assert_close(stepped[..., 6:9].norm(dim=-1), torch.ones(2, 10))


@pytest.mark.parametrize("window", [1, 3])
def test_an_output_has_no_effect_on_what_follows(window):
    model = random_model(Abstraction(["a", "reward"], ["u"], outputs=["reward"]), window)
    states, actions, none = torch.randn(48, 4, 2), torch.randn(48, 9, 1), torch.zeros(48, 4, 0)
    other = states + torch.tensor([0.0, 50.0])
    expected = model.rollout(states, actions), model.one_step(states, actions[:, :4], none)
    for each in model, model.fuse():
        found = each.rollout(other, actions), each.one_step(other, actions[:, :4], none)
        torch.testing.assert_close(found, expected, atol=1e-5, rtol=1e-4)


def test_flags_find_thresholds_that_hold_far_from_the_data_and_a_goal_inside_it():
    def flags(x):
        fell = (x[:, 0].abs() > 2) | (x[:, 1] < -2.2)
        return torch.stack([fell, x[:, 2:].norm(dim=1) < 0.4], dim=1).float()

    rule, rows, new = Flags(), torch.randn(5000, 4), torch.randn(5000, 4)
    rule.prepare(4, 2)
    rule.fit(rows, flags(rows))
    new[:, :2] *= 20
    fell, _ = (rule(new[:1, :2], torch.cat([new[:1], new])[None], 0.1)[0] != flags(new)).T
    assert fell.float().mean() < 0.002
    new[:, :2] /= 20
    wrong = rule(new[:1, :2], torch.cat([new[:1], new])[None], 0.1)[0] != flags(new)
    assert wrong[:, 1].sum() < 0.25 * flags(new)[:, 1].sum()
