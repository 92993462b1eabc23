"""The tasks that a reservoir study names, a user's own series among them."""

import re
from pathlib import Path

import numpy as np

from ...core.errors import require
from ...reservoir.chaos import lorenz96_task, mackey_glass_task
from ...reservoir.datasets import adiac_task, smnist_task
from ...reservoir.tasks import Task, own_series
from .series import read_series
from .settings import GENERATED, TASKS, DataSettings

FEWEST_SCORED = 20


def label_of(name: str) -> str:
    """A task's name in folders and in the report."""
    return name if name in TASKS else "series-" + re.sub(r"[^\w-]+", "_", Path(name).stem)[:60]


def load_task(name: str, data: DataSettings) -> Task:
    folder = Path(data.folder) if data.folder else None
    if name == "smnist":
        return smnist_task(folder, data.mirror, data.training_images, data.test_images)
    if name == "adiac":
        return adiac_task(folder, data.mirror)
    if name in GENERATED:
        return lorenz96_task(data.trajectories) if name == "lorenz96" else mackey_glass_task()
    series = read_series(Path(name), data.columns)
    needed = data.washout + data.lag + 5 * (data.lag + FEWEST_SCORED)
    require(
        len(series) >= needed,
        f"{name} has {len(series)} samples, and needs {needed}. Lower data.washout or data.lag.",
    )
    require(np.ptp(series, axis=0).any(), f"Nothing varies in {name}. Check data.columns.")
    task = own_series(series, data.lag, data.washout)
    require(
        all(np.ptp(task.targets[rows], axis=0).any() for _, rows in (task.test, *task.validation)),
        f"{name} stands still throughout a fifth that is scored. Trim it.",
    )
    return task
