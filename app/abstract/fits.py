"""The short fits that score a candidate, each on one core."""

import math
import multiprocessing
import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from typing import Any

import torch
from pytorch_lightning import Trainer

from ...core.machine import keep_freed_memory
from ...core.studies import Config
from ...datamodules.abstraction import Abstraction
from ...datamodules.datamodule import EpisodeDataModule
from ...datamodules.episodes import Episodes, Rows
from ...models.callbacks import RidgeStart
from ...models.devices import choose_device, one_torch_thread
from ...models.dynamics import Dynamics
from ...models.module import Diverged, DynamicsModule
from ...models.rollout import horizon_steps, rollout_errors, start_points
from ..lightning import trainer_settings, user_errors
from ..settings import Study

TIMED_BATCH = 2048
TIMED_STEPS = 20
SMALLEST_ERROR = 1e-4
"""Of a channel's spread. Below it, rounding would decide."""


@dataclass(frozen=True)
class Fit:
    study: Study
    folder: str
    abstraction: Abstraction
    window: int
    need: list[str]
    seed: int


def run_fit(fit: Fit) -> dict[str, float]:
    """Its validation `error`, and the `step_us` that one copy of the model takes on a core."""
    study, roles, device = fit.study, asdict(fit.abstraction), choose_device(fit.study.device)
    torch.manual_seed(fit.seed)
    module = DynamicsModule(roles, study.rate, **asdict(study.model) | {"window": fit.window})
    model, horizon_s = module.dynamics.fuse(study.compile), max(study.rollout.horizons_s)
    data = EpisodeDataModule(
        fit.folder, roles, study.data.batch_size, study.data.crop, study.abstract.steps, fit.seed
    )
    given: Config = {"max_epochs": 1, "limit_val_batches": 0, "enable_checkpointing": False}
    given |= {"logger": False, "gradient_clip_val": study.trainer.get("gradient_clip_val")}
    with one_torch_thread(), user_errors():
        settings = trainer_settings(given, device, data.store.folder)
        try:
            Trainer(**settings, callbacks=[RidgeStart(horizon_s)]).fit(module, datamodule=data)
        except Diverged:
            return {"error": math.inf, "step_us": math.nan}
        model.cpu().requires_grad_(False).eval().fuse(study.compile)
        errors = [
            needed_error(model, episodes, fit.need, horizon_s, study.rollout.validation_rollouts)
            for episodes in data.episodes("validation").by_condition().values()
        ]
        return {
            "error": sum(errors) / len(errors),
            "step_us": step_cost(model, data.episodes("train")),
        }


def needed_error(
    model: Dynamics, episodes: Episodes, need: list[str], horizon_s: float, rollouts: int
) -> float:
    """The geometric mean of each needed channel's RMSE over the whole horizon, in units of its
    spread. Error over distance stands for a simulator's position and for all that makes it."""
    roles, steps = model.abstraction, horizon_steps(episodes, horizon_s)
    errors = rollout_errors(model, episodes, start_points(episodes, steps, rollouts), steps)
    names = [*roles.state, *roles.recovered_channels]
    spread = torch.cat([model.state_scale()[1], torch.ones(len(roles.recovered_channels))])
    rmse = dict(zip(names, errors.rmse().square().mean(0).sqrt() / spread, strict=True))
    parts = [rmse[name] for name in need]
    if roles.recovered and model.recovery.position_size and not episodes.logged:
        inputs, made = set(roles.recovered.inputs), set(roles.recovered_channels)
        if inputs <= set(need) or made & set(need):
            parts = [rmse[name] for name in need if name not in inputs | made]
            parts.append(errors.error_over_distance()[-1])
    error = torch.stack(parts).clamp(min=SMALLEST_ERROR).log().mean().exp()
    return float(error.nan_to_num(torch.inf, torch.inf))


def step_cost(model: Dynamics, episodes: Episodes) -> float:
    rows = Rows.split(episodes.table[:1].repeat(TIMED_BATCH, 1), model.abstraction)
    cache, times = model.empty_cache(TIMED_BATCH), []
    for _ in range(TIMED_STEPS):
        started = time.thread_time()  # other work on the core does not count
        _, cache = model.step(rows.state, rows.action, rows.context, cache)
        times.append(time.thread_time() - started)
    return 1e6 * min(times[TIMED_STEPS // 2 :]) / TIMED_BATCH


@contextmanager
def parallel_map(workers: int) -> Iterator[Callable[..., Iterator[Any]]]:
    """Works like `map`."""
    if workers == 1:
        yield map
        return
    pool = ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"), _begin_worker)
    try:
        yield pool.map
    finally:
        pool.shutdown(cancel_futures=True)


def _begin_worker() -> None:
    """A worker leaves Ctrl-C to its parent, and ends with it even if that is killed."""

    def follow_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    keep_freed_memory()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=follow_parent, daemon=True).start()
