"""Where PyTorch computes."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import torch

from ..core.console import notice
from ..core.errors import require


def choose_device(name: str | torch.device) -> torch.device:
    """The named device, if it can compute. `auto` is CUDA where that works, and else the CPU."""
    if name == "auto":
        return _best_device()
    problem = _problem_with(name)
    require(not problem, f"Cannot use the device '{name}': {problem}. Try --device=cpu.")
    return torch.empty(0, device=name).device


@cache
def _best_device() -> torch.device:
    if not torch.cuda.is_available():
        return torch.device("cpu")
    if problem := _problem_with("cuda"):
        notice(f"Using the CPU, since this PyTorch cannot use the GPU: {problem}.")
        return torch.device("cpu")
    return torch.device("cuda")


def _problem_with(device: str | torch.device) -> str | None:
    """Runs a kernel. PyTorch also lists, and allocates on, GPUs that it has no kernels for."""
    try:
        ones = torch.ones(2, 2, device=device)
        (ones @ ones).cpu()
    except (RuntimeError, AssertionError, ImportError) as error:
        return str(error).partition("\n")[0].rstrip(".")
    return None


@contextmanager
def one_torch_thread() -> Iterator[None]:
    """Limits PyTorch to one thread, where the other cores have work of their own."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)
