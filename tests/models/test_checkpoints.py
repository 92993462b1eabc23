import math
import re

import numpy as np
import pytest
import torch

from nrd.core.errors import UserError
from nrd.core.runs import ASSETS
from nrd.datamodules.abstraction import Recovered
from nrd.models.checkpoint import load_checkpoint, read_model, save_checkpoint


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


def test_a_flipped_bit_is_named_or_changes_nothing(tmp_path):
    save_checkpoint(path := tmp_path / "a.pt", {"weight": (weight := torch.randn(50)), "step": 7})
    whole, rng, refused = path.read_bytes(), np.random.default_rng(0), 0
    flips = [(place, int(rng.integers(8))) for place in range(0, len(whole), 7)]
    for entry in re.finditer(b"PK\x01\x02", whole):  # its compression, and its being a folder
        flips += [(entry.start() + 10, 3), (entry.start() + 38, 4)]
    for place, bit in flips:
        flipped = bytearray(whole)
        flipped[place] ^= 1 << bit
        path.write_bytes(flipped)
        try:
            content = load_checkpoint(path)
        except UserError as error:
            assert "a.pt" in str(error)
            refused += 1
        else:
            assert torch.equal(content["weight"], weight) and content["step"] == 7
    assert refused > weight.nbytes / 7


@pytest.mark.parametrize("name", ["model/best.ckpt", "policy/best.pt"])
def test_a_zeroed_stretch_of_shipped_weights_is_named(tmp_path, name):
    content = bytearray((ASSETS / "hmmwv" / name).read_bytes())
    content[len(content) // 2 : len(content) // 2 + 4096] = bytes(4096)
    (path := tmp_path / "best").write_bytes(content)
    with pytest.raises(UserError, match=r"Cannot read .*best"):
        load_checkpoint(path)


def test_a_class_that_is_no_recovery_rule_is_never_called(tmp_path):
    checkpoint = load_checkpoint(ASSETS / "m113/model/best.ckpt")
    rule = checkpoint["hyper_parameters"]["abstraction"]["recovered"]
    rule.update(class_path="logging.FileHandler", init_args={"filename": str(tmp_path / "made")})
    save_checkpoint(file := tmp_path / "a.ckpt", checkpoint)
    assert read_model(file).abstraction.recovered is None
    with pytest.raises(UserError, match=r"must derive from .*Recovery"):
        read_model(file, Recovered(**rule))
    assert not (tmp_path / "made").exists()


def test_a_checkpoint_of_something_else_is_named():
    with pytest.raises(UserError, match=r"best\.pt holds no dynamics model"):
        read_model(ASSETS / "m113/policy/best.pt")
