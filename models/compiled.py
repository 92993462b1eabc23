"""`torch.compile` with a lasting cache, and plain PyTorch where it cannot be had."""

import os
from collections.abc import Callable
from typing import Any

import torch

from ..core.console import notice
from ..core.machine import cache_folder


class Compiled:
    """Calls a function compiled, or as it is after one line of notice."""

    available = True

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        self.compiled = torch.compile(function, dynamic=False, options={"cpp.dynamic_threads": True})

    def __call__(self, *args: Any) -> Any:
        if Compiled.available:
            try:
                return self.compiled(*args)
            except torch._dynamo.exc.TorchDynamoException as error:
                # Raised while compiling, before any tensor has changed.
                reason = str(error).strip().partition("\n")[0]
                notice(f"Running without torch.compile, which is slower: {reason}")
                Compiled.available = False
        return self.function(*args)

    def __reduce__(self) -> tuple[type, tuple]:
        return Compiled, (self.function,)


os.environ.setdefault("TORCHINDUCTOR_CACHE_DIR", str(cache_folder() / "compiled"))
