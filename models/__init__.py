"""The learned dynamics: the model, its training and its rollout error."""

from .checkpoint import load_dynamics
from .dynamics import Cache, Dynamics
from .uncertainty import Uncertainty, load_uncertainty

__all__ = ["Cache", "Dynamics", "Uncertainty", "load_dynamics", "load_uncertainty"]
