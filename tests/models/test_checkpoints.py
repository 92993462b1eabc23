import math

import pytest
import torch

from nrd.core.errors import UserError
from nrd.models.checkpoint import load_checkpoint, save_checkpoint


def test_weights_that_are_not_finite_never_replace_a_checkpoint(tmp_path):
    save_checkpoint(tmp_path / "a.pt", {"weight": torch.ones(2)})
    with pytest.raises(UserError, match="diverged"):
        save_checkpoint(tmp_path / "a.pt", {"weight": torch.tensor([1.0, math.nan])})
    assert load_checkpoint(tmp_path / "a.pt")["weight"].tolist() == [1, 1]


@pytest.mark.parametrize("kept", [0, 10, 300])
def test_a_cut_checkpoint_is_named(tmp_path, kept):
    save_checkpoint(path := tmp_path / "a.pt", {"weight": torch.ones(2)})
    path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(UserError, match=r"Cannot read .*a\.pt"):
        load_checkpoint(path)
