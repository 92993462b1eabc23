"""Where PyTorch computes."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from ..core.errors import UserError


def choose_device(name: str | torch.device) -> torch.device:
    if name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError) as error:
        reason = str(error).partition("\n")[0]
        raise UserError(f"Cannot use the device '{name}': {reason}. Try --device=cpu.") from None


@contextmanager
def one_torch_thread() -> Iterator[None]:
    """Batches are small here, and the cores are for the simulators."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)
