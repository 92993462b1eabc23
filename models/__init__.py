"""The learned dynamics: the model, its training and its rollout error."""

from .dynamics import Cache, Dynamics
from .loading import load_dynamics, load_uncertainty
from .uncertainty import Uncertainty

__all__ = ["Cache", "Dynamics", "Uncertainty", "load_dynamics", "load_uncertainty"]
