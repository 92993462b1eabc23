"""Soft-robot reservoirs: a body, a map and controllers, designed to match a digital reservoir."""

from .loop import ClosedLoop
from .oscillators import Oscillators
from .pcs import PlanarPCS

__all__ = ["ClosedLoop", "Oscillators", "PlanarPCS"]
