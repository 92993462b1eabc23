"""The tasks that a reservoir study names, a user's own series among them."""

import re
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from ...core.console import notice
from ...core.errors import UserError, require
from ...datamodules.logs.clocks import time_column
from ...datamodules.logs.delimited import TextOptions
from ...datamodules.logs.log import check_readable, read_log
from ...datamodules.logs.notes import Notes
from ...reservoir.chaos import lorenz96_task, mackey_glass_task
from ...reservoir.datasets import adiac_task, smnist_task
from ...reservoir.tasks import Task, own_series
from .settings import GENERATED, TASKS, DataSettings

MOST_SAMPLES, MOST_COLUMNS = 200_000, 32
FEWEST_SCORED = 20
LARGEST_VALUE = 1e100  # its square is still finite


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
        all(task.targets[rows].any() for _, rows in (task.test, *task.validation)),
        f"{name} is 0 throughout a fifth that is scored, so its NRMSE is undefined. Trim it.",
    )
    return task


def read_series(path: Path, wanted: list[str]) -> np.ndarray:
    """(samples, columns), taken to be evenly spaced."""
    require(path.is_file(), f"The series {path} does not exist. Check --task.")
    notes = Notes()
    with TemporaryDirectory() as scratch:
        log = read_log(path, str(path), Path(scratch), TextOptions(), notes)
        columns = [log.need(name, "data.columns") for name in wanted]
        table = log.table_of(columns[0]) if columns else log.tables[0]
        if not columns:
            time = time_column(table, ())
            columns = [c for c in table.columns if c.filled and not c.labels and c is not time]
        require(columns, f"{path} has no column of numbers. Check the file.")
        for column in columns:
            check_readable(column, table, "data.columns")
            require(column in table.columns, f"{path} has data.columns in several tables. Use one.")
        if table.rows == 1 and not table.has_names:  # the whole series on one line
            return np.stack([column.read() for column in columns])
        require(
            table.rows <= MOST_SAMPLES and len(columns) <= MOST_COLUMNS,
            f"{path} has {table.rows:,} samples of {len(columns)} columns. Cut it to "
            f"{MOST_SAMPLES:,}, and name at most {MOST_COLUMNS} with --data.columns=[a,b].",
        )
        series = np.stack([column.read() for column in columns], axis=1)
        for row, column in np.argwhere(~(np.abs(series) < LARGEST_VALUE))[:1]:
            raise UserError(
                f"{table.place(row)}: '{columns[column].name}' has no usable value. Fill the gap, "
                "or name other columns with --data.columns=[a,b]."
            )
    notice("\n".join([f"{path}: forecasting {', '.join(c.name for c in columns)}", *notes.lines()]))
    return series
