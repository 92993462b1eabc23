"""The learned dynamics: the model, its training and its rollout error."""

from .checkpoint import load_dynamics
from .dynamics import Cache, Dynamics

__all__ = ["Cache", "Dynamics", "load_dynamics"]
