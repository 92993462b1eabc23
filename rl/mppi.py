"""Model predictive path integral control: plan each step by trying many plans in the model.

Shapes: K samples, H steps of the horizon, C controls.
"""

import time
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from ..core.errors import require, require_positive
from ..datamodules.episodes import Episodes, Rows
from ..datamodules.store import Columns
from ..models.compiled import Compiled
from ..models.dynamics import Dynamics
from .caution import Caution
from .env import Arena
from .evaluation import Planner
from .plant import LearnedPlant
from .task import Cases, Task

FINEST_SPREAD = 0.1  # of `std`: small tries refine a plan while large ones look for another
FRESH_ONE_IN = 8
RAMP_STEPS = 3
MISS_WEIGHT = 0.2
RANGE_MARGIN = 0.05


@dataclass(frozen=True)
class MPPISettings:
    """`configs/parts/defaults.yaml` explains each."""

    samples: int
    steps: int
    knots: int
    std: float
    temperature: float

    def __post_init__(self) -> None:
        require_positive("mppi", **vars(self))
        require(self.samples >= 3, f"mppi.samples is {self.samples}. Set it to 3 or more.")


def imagine(arena: Arena, action: Tensor, value: Tensor, alive: Tensor) -> tuple[Tensor, Tensor]:
    """One step of every sample. Rewards add to `value` (K,) until its episode ends."""
    outcome, diverged = arena.step(action)
    value = torch.where(alive, (value + outcome.reward).masked_fill(diverged, torch.nan), value)
    if outcome.miss is not None:  # charged after a failure too, or failing would pay
        value = value - MISS_WEIGHT * outcome.miss * (arena.memory["steps"] >= 0)
    return value, alive & ~(outcome.failed | outcome.succeeded | (arena.memory["steps"] <= 0))


def sample_weights(values: Tensor, temperature: float) -> Tensor:
    """(K,), summing to 1, or all 0 if no value is finite.

    The temperature is a share of the gap from the best value to the median, so it suits any reward.
    """
    values = values.nan_to_num(torch.nan, torch.nan, torch.nan)
    lag = values.nan_to_num(-torch.inf).max() - values
    weights = (-lag / (temperature * lag.nanmedian() + 1e-9)).exp().nan_to_num(0.0)
    return weights / weights.sum().clamp(min=1.0)


def planning_statistics(episodes: Sequence[Columns], dt: float) -> dict[str, float]:
    """Over every step of the episodes that `MPPI` has run."""
    steps = {name: np.concatenate([c[name] for c in episodes]) for name in MPPI.channels}
    # A replay repeats its last planned step in its final row, and in all rows after a failure.
    planned = np.diff(steps["plan_ms"], prepend=-1) != 0
    steps = {name: values[planned] for name, values in steps.items()}
    median, rare, worst = np.quantile(steps["plan_ms"], [0.5, 0.99, 1.0]).tolist()
    return {
        "step_median_ms": median,
        "step_p99_ms": rare,
        "step_max_ms": worst,
        "control_period_ms": 1000 * dt,
        "outside_data_share": float(steps["outside_data"].mean()),
        "failed_plans": int(steps["plan_failed"].sum()),
    }


class MPPI(Planner):
    """Its samples run the task's own code, so they meet its limits, shield and command delay.

    Args:
        recorded: The training episodes. A state beyond their range is flagged `outside_data`.
        compiled: Use `torch.compile`.
        caution: Penalises or ends the plans that leave the model's data.
    """

    channels = {"plan_ms": "ms", "outside_data": "1", "plan_failed": "1"}  # noqa: RUF012

    def __init__(
        self,
        model: Dynamics,
        task: Task,
        settings: MPPISettings,
        recorded: Episodes,
        compiled: bool = False,
        caution: Caution | None = None,
    ) -> None:
        self.model, self.task, self.settings, self.caution = model, task, settings, caution
        states = Rows.split(recorded.with_mirror_images().table, model.abstraction).state
        low, high = torch.stack(states[:, model.others].aminmax(dim=0)).to(model.device)
        self.low, self.high = low - RANGE_MARGIN * (high - low), high + RANGE_MARGIN * (high - low)
        self.imagine = Compiled(imagine) if compiled else imagine
        self.copies = torch.zeros(settings.samples, dtype=torch.long, device=model.device)
        self.plant = LearnedPlant(model, settings.samples)
        self.samples: Arena | None = None
        self.reset()

    @torch.no_grad()
    def reset(self, history: Tensor | None = None) -> None:
        self.log, self.generator = [], torch.Generator().manual_seed(0)
        self.cache = self.model.empty_cache(1)
        self.last_readings: Tensor | None = None
        self.plan: Tensor | None = None  # (H, C) actions
        if history is not None and len(history):
            past = Rows.split(history[None].to(self.model.device), self.model.abstraction)
            _, self.cache = self.model(past.state, past.action, past.context)

    @torch.no_grad()
    def warm_up(self, cases: Cases) -> None:
        """Plan a few steps of the first case, so that no later step waits for the compiler."""
        arena = Arena(self.task, LearnedPlant(self.model, 1), cases, 1)
        observation = arena.restart(self.copies[:1] == 0, self.copies[:1])
        for _ in range(3):
            arena.step(self(arena, observation))
        self.reset()

    @torch.no_grad()
    def __call__(self, arena: Arena, observation: Tensor) -> Tensor:
        started, setting = time.perf_counter(), arena.memory["setting"]
        if self.last_readings is not None:
            last = Rows.split(self.last_readings, self.model.abstraction)
            _, self.cache = self.model.step(last.state, arena.command, last.context, self.cache)
        self.last_readings = arena.readings
        hold = self.task.controls.action_for(setting, setting).expand(self.settings.steps, -1)
        # The last plan, a step on, is where the search starts.
        plan = hold if self.plan is None else torch.cat([self.plan[1:], self.plan[-1:]])
        tried = (plan[:, None] + self._variations().to(plan)).clamp(-1, 1)  # (H, K, C)
        if fresh := self.settings.samples // FRESH_ONE_IN:
            tried[:, 1 : 1 + fresh] = self._fresh_plans(plan[0], fresh)
        weights = sample_weights(self._values(arena, tried), self.settings.temperature)
        failed = not weights.any()
        self.plan = hold if failed else (tried * weights[:, None]).sum(1)
        state = arena.readings[0, self.model.others]
        self.log.append(
            {
                "outside_data": float(((state < self.low) | (state > self.high)).any()),
                "plan_failed": float(failed),
                "plan_ms": 1000 * (time.perf_counter() - started),
            }
        )
        return self.plan[:1]

    def _variations(self) -> Tensor:
        """(H, K, C): smooth, in opposite pairs, and 0 for the first sample."""
        settings, pairs = self.settings, self.settings.samples // 2
        shape = pairs, len(self.task.controls), settings.knots
        spread = settings.std * FINEST_SPREAD ** torch.linspace(0, 1, pairs)[:, None, None]
        knots = spread * torch.randn(shape, generator=self.generator)
        knots = torch.cat([0 * knots[:1], knots, -knots])[: settings.samples]
        smooth = F.interpolate(knots, settings.steps, mode="linear", align_corners=True)
        return smooth.permute(2, 0, 1).contiguous()

    def _fresh_plans(self, first: Tensor, count: int) -> Tensor:
        """(H, count, C): one control goes to any level and stays there. Such a plan gets past a
        dead zone, as from the brake to the throttle, where small variations find nothing."""
        level = torch.rand(count, 1, generator=self.generator) * 2 - 1
        moved = F.one_hot(torch.arange(count) % len(first), len(first))
        ramp = (torch.arange(1, self.settings.steps + 1) / RAMP_STEPS).clamp(max=1)
        return first + (ramp[:, None, None] * moved).to(first) * (level.to(first) - first)

    def samples_at(self, arena: Arena) -> Arena:
        """K copies of where `arena` stands, in the model. They last until the next call."""
        count = self.settings.samples
        if self.samples is None or self.samples.cases is not arena.cases:
            self.samples = Arena(
                self.task, self.plant, arena.cases, count, noisy=False, caution=self.caution
            )
            self.samples.cases = arena.cases
            for table in arena.cases.shared.values():  # a new reference must not recompile
                torch._dynamo.maybe_mark_dynamic(table, 0)
        samples = self.samples
        samples.memory = {key: value[self.copies] for key, value in arena.memory.items()}
        samples.readings = self.plant.readings = arena.readings[self.copies]
        self.plant.cache = self.cache.select(self.copies)
        return samples

    def _values(self, arena: Arena, tried: Tensor) -> Tensor:
        """(K,): the reward of each plan."""
        samples, count = self.samples_at(arena), self.settings.samples
        value, alive = tried.new_zeros(count), tried.new_ones(count, dtype=torch.bool)
        for action in tried:
            value, alive = self.imagine(samples, action, value, alive)
        return value
