import math

import pytest
import torch

from nrd.rl.references.path_geometry import path_table, starts_on_paths


def test_a_start_during_a_wait_faces_along_its_own_path():
    along = torch.cat([torch.zeros(20), torch.arange(20.0), torch.full([20], 19.0)])[:, None]
    north, west = (path_table(along * torch.tensor(way), 0.1, 2) for way in ([0, 1.0], [-1.0, 0]))
    rows = torch.tensor([5, 30, 58, len(north) + 1])
    _, poses = starts_on_paths(torch.cat([north, west]), rows, torch.zeros(2, 3))
    assert poses[:, 2].abs().tolist() == pytest.approx([math.pi / 2] * 3 + [math.pi])
