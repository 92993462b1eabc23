"""The short fits that score a candidate, each on one core."""

import math
import time
from dataclasses import replace

import torch

from ...datamodules.episodes import Episodes, Rows
from ..devices import choose_device, one_torch_thread
from ..dynamics import Dynamics
from ..fit import Fit
from ..module import Diverged
from ..rollout import horizon_steps, rollout_errors, start_points
from ..trainer import make_trainer, user_errors

TIMED_BATCH = 2048
TIMED_STEPS = 20
SMALLEST_ERROR = 1e-4
"""Of a channel's spread. Below it, rounding would decide."""


def short_fit(fit: Fit, need: list[str]) -> dict[str, float]:
    """Fit for one epoch. Gives the validation `error`, and the `step_us` that one copy of the model
    takes on a core."""
    settings = replace(fit.settings, optimizer=None, lr_scheduler=None)
    given = {"max_epochs": 1, "limit_val_batches": 0}
    clipping = {"gradient_clip_val": settings.trainer.get("gradient_clip_val")}
    with one_torch_thread(), user_errors():
        module, data = replace(fit, settings=settings).started()
        trainer = make_trainer(given | clipping, choose_device(fit.device), fit.store.folder)
        try:
            trainer.fit(module, data)
        except Diverged:
            return {"error": math.inf, "step_us": math.nan}
        model = module.dynamics.cpu().requires_grad_(False).eval().fuse(fit.fused)
        errors = [
            needed_error(model, episodes, need, settings.horizon_s, settings.validation_rollouts)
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
    """The microseconds of one core that a step takes, for each copy in a large batch."""
    rows = Rows.split(episodes.table[:1].repeat(TIMED_BATCH, 1), model.abstraction)
    cache, times = model.empty_cache(TIMED_BATCH), []
    for _ in range(TIMED_STEPS):
        started = time.thread_time()  # other work on the core does not count
        _, cache = model.step(rows.state, rows.action, rows.context, cache)
        times.append(time.thread_time() - started)
    return 1e6 * min(times[TIMED_STEPS // 2 :]) / TIMED_BATCH
