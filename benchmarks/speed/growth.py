"""Fitting on more data: ten times the shipped HMMWV episodes, and more than memory holds."""

import os
import tempfile
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from pytorch_lightning.callbacks import LambdaCallback

from nrd.app.cli import main as nrd
from nrd.app.results.model import fit_settings, parsed
from nrd.core.runs import ASSETS
from nrd.datamodules.datamodule import EpisodeDataModule
from nrd.datamodules.store import EpisodeStore
from nrd.models.fit import Fit
from nrd.models.trainer import make_trainer, user_errors

from .chrono import shipped
from .timing import Figure, afresh, figure, seconds_of, status

STEPS, WITHIN_NOISE = 100, 0.9
CAP = 1_500_000_000  # bytes, of which PyTorch and the other libraries take about half
LONG = 100  # times an episode's length, since many short files would only slow the reading


def enlarged(folder: Path, copies: int, length: int = 1) -> EpisodeStore:
    """Each shipped episode, `length` times over, under `copies` names."""
    source = EpisodeStore.open(ASSETS / "hmmwv" / "data")
    store = EpisodeStore(folder, source.rate, source.channels)
    for episode in source.select():
        repeats = length if episode.split == "train" else 1
        columns = {name: np.tile(values, repeats) for name, values in source.read(episode).items()}
        store.add(episode, columns, index=False)
        for number in range(1, copies):
            copy = replace(store.episodes[episode.id], id=f"{episode.id}-{number}")
            os.link(store.path(episode), store.path(copy))
            store.episodes[copy.id] = copy
    store.save_index()
    return store


def load_and_fit(folder: Path) -> tuple[float, float, float]:
    """The seconds and MB that loading takes, and the median step in ms."""
    settings = parsed(fit_settings(shipped("hmmwv")))
    settings = replace(settings, model=replace(settings.model, unroll_from=1), horizon_s=1.0)
    store, before = EpisodeStore.open(folder), status("RssAnon")
    data = EpisodeDataModule([store], settings.abstraction, settings.data, seed=0)
    loading = seconds_of(lambda: data.episodes("train"))
    memory, times = status("RssAnon") - before, []
    clock = LambdaCallback(on_train_batch_start=lambda *_: times.append(time.perf_counter()))
    with user_errors():
        given = {"max_steps": STEPS, "limit_val_batches": 0}
        make_trainer(given, torch.device("cpu"), folder, [clock]).fit(
            *Fit(settings, store).started()
        )
    return loading, memory, 1000 * float(np.median(np.diff(times)))


def growth() -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as folder:
        stores = {n: enlarged(Path(folder, str(n)), n).folder for n in (1, 10)}
        rounds = [[afresh(load_and_fit, store) for store in stores.values()] for _ in range(3)]
    kinds = ("loading", "s", 10), ("memory for the data", "MB", 10), ("a fitting step", "ms", 1)
    for (name, unit, allowed), (once, tenfold) in zip(kinds, np.transpose(rounds), strict=True):
        yield figure(f"{name}, shipped data", once, unit)
        yield figure(f"{name}, ten times that", tenfold, unit)
        yield figure(
            f"{name}, allowed growth over seen", allowed * once / tenfold, "x", WITHIN_NOISE
        )


def fit_briefly(folder: Path) -> float:
    options = ["--config=hmmwv", "--scene.class_path=null", "--wandb.mode=disabled"]
    if nrd(["fit", f"--out={folder}", *options, "--trainer.max_epochs=2"]):
        raise RuntimeError("The fit failed under the memory cap.")
    return status("VmData")


def beyond_memory() -> Iterator[Figure]:
    """`nrd fit`, in a process that may allocate less than its table of training rows takes."""
    with tempfile.TemporaryDirectory() as folder:
        store, started = enlarged(Path(folder, "data"), 8, LONG), time.perf_counter()
        allocated = afresh(fit_briefly, Path(folder), cap=CAP)
    yield figure("loading and two epochs", time.perf_counter() - started, "s")
    rows = 2 * sum(episode.rows for episode in store.select("train"))  # with mirror images
    yield figure("the table", 4e-6 * rows * len(shipped("hmmwv").abstraction.channels), "MB")
    yield figure("the cap", CAP / 1e6, "MB")
    yield figure("allocated at the end", allocated, "MB")
