import torch

from nrd.datamodules.abstraction import Abstraction
from nrd.models import load_dynamics
from nrd.models.dynamics import Architecture, Dynamics
from nrd.rl.tasks.channels import ChannelTracking, SetPoint


def test_a_set_point_in_the_plane_is_seen_with_the_heading(cart_run):
    task = SetPoint(load_dynamics(cart_run), {"steering": {"low": -1, "high": 1}}, {"x": 1, "y": 1})
    readings = torch.zeros(2, 6)
    readings[1, task.abstraction.indices(["yaw"])] = torch.pi
    cases = task.interface.reference.cases(torch.ones(2, 2), readings, torch.zeros(2, 1))
    east, west = task.interface.observe(task.interface.begin(cases, readings))
    assert (east - west).abs().max() == 2


def test_a_command_named_like_a_target_keeps_its_column():
    roles = Abstraction.from_dict({"state": ["speed"], "action": ["target_speed"]})
    model = Dynamics(roles, 10, Architecture(1, 0, 1, 1, 1))
    task = ChannelTracking(model, {"target_speed": {"low": 0, "high": 1}}, {"speed": 0.1})
    reference = task.interface.reference
    assert list(reference.targets) == ["speed"] and not {*reference.columns} & {*roles.channels}
