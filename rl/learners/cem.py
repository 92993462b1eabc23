"""Tunes a classical controller's gains, which makes it a fair baseline."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from ...core.classes import instantiate
from ..activity import activity, chattering
from ..controllers.base import Setup
from ..controllers.classical import Classical
from ..evaluation import Standing, run_in_model
from ..task.controls import TRAVEL
from ..task.state import Replay
from ..task.task import Task
from .base import Learner, Training, Weights

ELITE_SHARE = 0.2
FIRST_SPREAD = 0.5  # in log space


def calm_standing(task: Task, replay: Replay) -> Standing:
    """Its loss grows with chatter, and with activity as far as the task minds that."""
    failure_cost, loss = Standing.of(task.protocol, replay)
    _, weight = task.objective.rewards.get(TRAVEL, (None, 0.0))
    surcharge = -weight * sum(activity(task.protocol, replay).values())
    surcharge += len(chattering(task.protocol, replay))
    return Standing(failure_cost, loss + abs(loss) * surcharge)


class CEM(Learner):
    """The cross-entropy method on the gains' logarithms, scored on validation cases in the model.

    Args:
        class_path: Of a `Classical` law, which takes `init_args`.
        rounds: Of tuning.
        candidates: Sets of gains that each round tries.
        cases: For each variant of the task.
    """

    file = "gains.json"

    def __init__(
        self,
        training: Training,
        class_path: str,
        rounds: int,
        candidates: int,
        cases: int,
        init_args: Mapping[str, Any] | None = None,
    ) -> None:
        self.law, self.candidates = {"class_path": class_path, "init_args": init_args}, candidates
        self.gains = self.controller(training.setup, {"gains": {}}, **self.law).gains
        self.iterations = rounds if self.gains else 0
        self.validate_every, self.validation_cases = max(1, rounds), cases
        self.validation = training.validation_cases(cases)
        self.generator = torch.Generator().manual_seed(0)
        self.best = self.mean = torch.tensor(list(self.gains.values())).log()
        self.spread = torch.full_like(self.mean, FIRST_SPREAD)

    @classmethod
    def check(cls, setup: Setup, **init_args: Any) -> None:
        super().check(setup, **init_args)
        cls.controller(setup, {"gains": {}}, **init_args)

    def iterate(self) -> dict[str, float]:
        noise = torch.randn(self.candidates, len(self.mean), generator=self.generator)
        draws = torch.cat([self.best[None], self.mean[None], self.mean + self.spread * noise])
        standings = self._standings(draws.exp())
        ranked = sorted(range(len(draws)), key=standings.__getitem__)
        elite = draws[ranked[: max(2, round(ELITE_SHARE * len(draws)))]]
        # Spread is measured from the old mean, so the search keeps moving down a slope.
        self.spread = self.spread.lerp((elite - self.mean).square().mean(0).sqrt(), 0.5)
        self.best, self.mean = elite[0], elite.mean(0)
        return {"loss": min(standings).loss}

    def weights(self) -> Weights:
        return {"gains": dict(zip(self.gains, self.best.exp().tolist(), strict=True))}

    @classmethod
    def controller(cls, setup: Setup, weights: Weights, **init_args: Any) -> Classical:
        law: Classical = instantiate(init_args, "classical", setup, kind=Classical)
        return law.with_gains({**law.gains, **weights["gains"]})

    def state_dict(self) -> Weights:
        search = {"best": self.best, "mean": self.mean, "spread": self.spread}
        return {"search": search, "generator": self.generator.get_state()}

    def load_state_dict(self, state: Weights) -> None:
        self.best, self.mean, self.spread = (state["search"][k] for k in ("best", "mean", "spread"))
        self.generator.set_state(state["generator"])

    def _standings(self, gains: Tensor) -> list[Standing]:
        """Of each row of gains. All of them run in one batch."""
        found: list[list[Standing]] = [[] for _ in gains]
        for setup, cases in self.validation:
            per_row = gains.repeat_interleave(len(cases), dim=0).to(setup.model.device)
            tried = dict(zip(self.gains, per_row.T, strict=True))
            law = self.controller(setup, {"gains": tried}, **self.law)
            replays = run_in_model(setup.model, setup.task, cases, law, repeats=len(gains))
            for row, replay in enumerate(replays):
                found[row // len(cases)].append(calm_standing(setup.task, replay))
        return [Standing.mean(each) for each in found]
