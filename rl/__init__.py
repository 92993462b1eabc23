"""Tasks, the environment that runs them on a plant, and the controllers that solve them."""

from .classical import Classical
from .env import TaskEnv
from .live import load_controller
from .plant import LearnedPlant, Plant
from .policy import load_policy
from .surrogate import make_env
from .task import Task

__all__ = [
    "Classical",
    "LearnedPlant",
    "Plant",
    "Task",
    "TaskEnv",
    "load_controller",
    "load_policy",
    "make_env",
]
