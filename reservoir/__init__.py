"""Soft-robot reservoirs: a body, a map and controllers, designed to match a digital reservoir."""

from importlib import import_module
from typing import Any

_MODULES = {
    "ClosedLoop": "loop",
    "Oscillators": "oscillators",
    "PlanarPCS": "pcs",
    "load_design": "design_file",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    # On first use, so that settings and series are checked without waiting for PyTorch.
    if name not in _MODULES:
        raise AttributeError(name)
    return getattr(import_module(f".{_MODULES[name]}", __name__), name)
