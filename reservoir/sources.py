"""The tasks that a reservoir study can name, a user's own series among them."""

from collections.abc import Mapping
from pathlib import Path

from ..core.files import UNKNOWN, digest
from .chaos import lorenz96_task, mackey_glass_task
from .datasets import adiac_task, smnist_task
from .series import Series
from .settings import GENERATED, DataSettings
from .tasks import Task, own_series


def load_task(name: str, data: DataSettings, own: Mapping[str, Series]) -> Task:
    """One of the paper's four tasks, or the forecast of one of the user's `own` series."""
    if name in own:
        return own_series(own[name].samples, data.lag, data.washout, own[name].notes)
    folder = Path(data.folder) if data.folder else None
    if name == "smnist":
        return smnist_task(folder, data.mirror, data.training_images, data.test_images)
    if name == "adiac":
        return adiac_task(folder, data.mirror)
    return lorenz96_task(data.trajectories) if name == "lorenz96" else mackey_glass_task()


def checksum(label: str, task: Task) -> str:
    """A fingerprint of a task's data. Generated ones have none: chaos differs between machines."""
    if label in GENERATED:
        return UNKNOWN
    parts = task.inputs.float().numpy(), task.targets, *task.test
    return digest([digest(part.tobytes()) for part in parts])
