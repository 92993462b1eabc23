import pytest
import torch

from nrd.core.errors import UserError
from nrd.models import devices


@pytest.fixture
def gpu_without_kernels(monkeypatch):
    """As an old GPU is: PyTorch lists it, and fails only when it computes."""

    def ones(*shape, device):
        if device == "cuda":
            raise RuntimeError("CUDA error: no kernel image is available\nCompile with ...")
        return torch.full(shape, 1.0, device=device)

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch, "ones", ones)
    devices._best_device.cache_clear()
    yield
    devices._best_device.cache_clear()


def test_auto_passes_over_a_gpu_that_cannot_compute(gpu_without_kernels, capsys):
    assert devices.choose_device("auto") == devices.choose_device("auto") == torch.device("cpu")
    assert capsys.readouterr().err.count("no kernel image") == 1


def test_such_a_gpu_is_refused_by_name(gpu_without_kernels):
    with pytest.raises(UserError, match=r"no kernel image is available\. Try --device=cpu"):
        devices.choose_device("cuda")


@pytest.mark.parametrize("name", ["meta", "hpu", "gpu", "cuda:99"])
def test_a_device_that_computes_nothing_is_refused(name):
    with pytest.raises(UserError, match=f"Cannot use the device '{name}'"):
        devices.choose_device(name)
