"""Tasks, the environment that runs them on a plant, and the controllers that solve them."""

from .controllers.base import Controller, Setup
from .controllers.classical import Classical
from .env import TaskEnv
from .learners.base import Learner, Training
from .loading import load_controller, load_policy, make_env, make_gym_env
from .plant import LearnedPlant, Plant
from .task.state import State
from .task.task import Task

__all__ = [
    "Classical",
    "Controller",
    "LearnedPlant",
    "Learner",
    "Plant",
    "Setup",
    "State",
    "Task",
    "TaskEnv",
    "Training",
    "load_controller",
    "load_policy",
    "make_env",
    "make_gym_env",
]
