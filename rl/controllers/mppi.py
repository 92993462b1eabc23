"""Model predictive path integral control: plan each step by trying many plans in the model.

Shapes: K samples, H steps of the horizon, C controls.
"""

import time
from dataclasses import dataclass
from typing import Annotated, Any

import torch
from pydantic import ConfigDict, Field, with_config
from torch import Tensor
from torch.nn import functional as F

from ...core.settings import Positive, parse_settings
from ...core.studies import defaults
from ...datamodules.episodes import Rows
from ..plant import LearnedPlant
from ..rollout import Rollout
from ..stepper import Stepper
from ..task.protocol import Steps
from ..task.state import Cases, State
from .base import Controller, Setup

FINEST_SPREAD = 0.1  # of `std`: small tries refine a plan while large ones look for another
FRESH_ONE_IN = 8
RAMP_STEPS = 3
ERROR_WEIGHT = 0.2


@with_config(ConfigDict(extra="forbid", allow_inf_nan=False))
@dataclass(frozen=True)
class MPPISettings:
    """The section `mppi`. `configs/parts/defaults.yaml` explains each."""

    samples: Annotated[int, Field(ge=3, le=65536)]
    steps: Steps
    knots: Steps
    std: Positive
    temperature: Positive


def imagine(samples: Rollout, action: Tensor) -> dict[str, Tensor]:
    """One step of every sample: its `reward`, whether it `ends` the episode, and a `charge`."""
    outcome, diverged = samples.step(action)
    steps, error = samples.memory["steps"], samples.task.objective.error
    return {
        "reward": outcome.reward.masked_fill(diverged, torch.nan),
        "ends": outcome.failed | outcome.succeeded | (steps <= 0),
        # It goes on after a failure, or failing would pay.
        "charge": ERROR_WEIGHT * (steps >= 0) * (error(samples.state) if error else 0.0),
    }


def sample_weights(values: Tensor, temperature: float) -> Tensor:
    """(K,), summing to 1, or all 0 if no value is finite.

    The temperature is a share of the gap from the best value to the median, so it suits any reward.
    """
    values = values.nan_to_num(torch.nan, torch.nan, torch.nan)
    lag = values.nan_to_num(-torch.inf).max() - values
    weights = (-lag / (temperature * lag.nanmedian() + 1e-9)).exp().nan_to_num(0.0)
    return weights / weights.sum().clamp(min=1.0)


class MPPI(Controller):
    """Its samples run the task's own code, so they meet its limits, shield and command delay.

    Its arguments are those of `MPPISettings`.
    """

    channels = {"plan_ms": "ms", "plan_failed": "1"}  # noqa: RUF012
    is_timed = True

    def __init__(self, setup: Setup, **settings: Any) -> None:
        super().__init__(setup)
        self.settings: MPPISettings = parse_settings(MPPISettings, defaults()["mppi"] | settings)
        self.model, self.task = setup.model, setup.optimised_task
        self.imagine = Stepper(imagine, setup.compiled).over
        self.copies = torch.zeros(self.settings.samples, dtype=torch.long, device=self.model.device)
        self.plant = LearnedPlant(self.model, self.settings.samples)
        self.samples: Rollout | None = None
        self.reset(torch.tensor([True]))

    def reset(self, mask: Tensor) -> None:
        self.generator, self.cache = torch.Generator().manual_seed(0), self.model.empty_cache(1)
        self.last_readings: Tensor | None = None
        self.plan: Tensor | None = None  # (H, C) actions
        self.last_step: dict[str, float] = {}

    @torch.no_grad()
    def recall(self, history: Tensor) -> None:
        past = Rows.split(history[None].to(self.model.device), self.model.abstraction)
        _, self.cache = self.model(past.state, past.action, past.context)

    @torch.no_grad()
    def act(self, state: State) -> Tensor:
        started, controls = time.perf_counter(), state.memory["controls"]
        if self.last_readings is not None:
            last = Rows.split(self.last_readings, self.model.abstraction)
            _, self.cache = self.model.step(last.state, state.command, last.context, self.cache)
        self.last_readings = state.readings
        hold = self.interface.controls.action_for(controls, controls)
        hold = hold.expand(self.settings.steps, -1)
        # The last plan, a step on, is where the search starts.
        plan = hold if self.plan is None else torch.cat([self.plan[1:], self.plan[-1:]])
        tried = (plan[:, None] + self._variations().to(plan)).clamp(-1, 1)  # (H, K, C)
        if fresh := self.settings.samples // FRESH_ONE_IN:
            tried[:, 1 : 1 + fresh] = self._fresh_plans(plan[0], fresh)
        weights = sample_weights(self.values(state, tried), self.settings.temperature)
        failed = not weights.any()
        self.plan = hold if failed else (tried * weights[:, None]).sum(1)
        spent_ms = 1000 * (time.perf_counter() - started)
        self.last_step = {"plan_ms": spent_ms, "plan_failed": float(failed)}
        return self.plan[:1]

    def diagnostics(self) -> dict[str, float]:
        return self.last_step

    def values(self, state: State, tried: Tensor) -> Tensor:
        """The reward (K,) of each of the plans (H, K, C)."""
        steps = self.imagine(self.samples_at(state), tried)
        running = steps["ends"].cumsum(0) == steps["ends"]  # up to and with the step that ends it
        return (steps["reward"].where(running, 0.0) - steps["charge"]).sum(0)

    def samples_at(self, state: State) -> Rollout:
        """K copies of `state` in the model. They last until the next call."""
        if self.samples is None:
            case = Cases(state.readings, state.memory, state.tables)
            self.samples = Rollout(self.task, self.plant, case, self.settings.samples, noisy=False)
        samples = self.samples
        samples.cases = Cases(samples.cases.start, samples.cases.memory, state.tables)
        for table in state.tables.values():  # on a GPU, a new reference must not recompile
            torch._dynamo.maybe_mark_dynamic(table, 0)
        memory = {key: value[self.copies] for key, value in state.memory.items()}
        samples.memory = samples.true_memory = memory
        samples.readings = self.plant.readings = state.readings[self.copies]
        samples.command = state.command[self.copies]
        self.plant.cache = self.cache.select(self.copies)
        return samples

    def _variations(self) -> Tensor:
        """Changes (H, K, C) to a plan: smooth, in opposite pairs, and 0 for the first sample."""
        settings, pairs = self.settings, self.settings.samples // 2
        shape = pairs, len(self.interface.controls), settings.knots
        spread = settings.std * FINEST_SPREAD ** torch.linspace(0, 1, pairs)[:, None, None]
        knots = spread * torch.randn(shape, generator=self.generator)
        knots = torch.cat([torch.zeros_like(knots[:1]), knots, -knots])[: settings.samples]
        smooth = F.interpolate(knots, settings.steps, mode="linear", align_corners=True)
        return smooth.permute(2, 0, 1).contiguous()

    def _fresh_plans(self, first: Tensor, count: int) -> Tensor:
        """Plans (H, count, C) in which one control goes to any level and stays there.

        They get past a dead zone, as from the brake to the throttle, where variations find nothing.
        """
        level = torch.rand(count, 1, generator=self.generator) * 2 - 1
        moved = F.one_hot(torch.arange(count) % len(first), len(first))
        ramp = (torch.arange(1, self.settings.steps + 1) / RAMP_STEPS).clamp(max=1)
        return first + (ramp[:, None, None] * moved).to(first) * (level.to(first) - first)
