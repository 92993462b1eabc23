"""`torch.compile` for a GPU, with a lasting cache, and plain PyTorch where it cannot be had."""

import os
from collections.abc import Callable
from typing import Any

import torch
from torch._inductor.runtime.cache_dir_utils import default_cache_dir

from ..core.console import notice
from ..core.machine import cache_folder

CACHE_VARIABLE = "TORCHINDUCTOR_CACHE_DIR"
# Its guards check sizes too.
OPTIONS: dict[str, Any] = {"size_asserts": False}


class Compiled:
    """Calls a function compiled, or as it is after one line of notice."""

    available = True

    def __init__(self, function: Callable[..., Any]) -> None:
        # Torch's own choice lies in /tmp, and would be lost at each reboot.
        if os.environ.get(CACHE_VARIABLE) in (None, default_cache_dir()):
            os.environ[CACHE_VARIABLE] = str(cache_folder() / "compiled")
        self.function = function
        self.compiled = torch.compile(function, dynamic=False, options=OPTIONS)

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
