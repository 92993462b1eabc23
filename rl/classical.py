"""Classical controllers, and the tuning that makes them a fair baseline."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence

import torch
from torch import Tensor

from ..core.console import progress
from ..models.dynamics import Dynamics
from .env import Arena
from .evaluation import run_in_model
from .task import Cases, Task

ELITE_SHARE = 0.2
FIRST_SPREAD = 0.5  # in log space


class Classical(ABC):
    """A hand-designed control law with positive gains. Each may be a number or one per row."""

    gains: dict[str, float]
    """Where tuning starts."""

    def __init__(self, gains: Mapping[str, float | Tensor] | None = None) -> None:
        self.tuned = {name: torch.as_tensor(value) for name, value in (gains or self.gains).items()}

    @abstractmethod
    def setting(self, arena: Arena, gain: dict[str, Tensor]) -> Tensor:
        """The wanted setting of the controls (B, controls). The task then applies its limits."""

    def __call__(self, arena: Arena, observation: Tensor) -> Tensor:
        gain = {name: v.to(observation).expand(len(observation)) for name, v in self.tuned.items()}
        return arena.task.controls.action_for(self.setting(arena, gain), arena.memory["setting"])


def tune(
    law: type[Classical],
    model: Dynamics,
    validation: Sequence[tuple[Task, Cases]],
    rounds: int,
    candidates: int,
) -> dict[str, float]:
    """The gains with the best mean score in the model, by the cross-entropy method in log space."""
    generator = torch.Generator().manual_seed(0)
    best = mean = torch.tensor(list(law.gains.values())).log()
    spread = torch.full_like(mean, FIRST_SPREAD)
    with progress("Tuning the classical controller", rounds) as advance:
        for _ in range(rounds):
            draws = mean + spread * torch.randn(candidates, len(mean), generator=generator)
            draws = torch.cat([best[None], mean[None], draws])
            scores = torch.cat([_scores(law, draws.exp(), model, *pair) for pair in validation], 1)
            scores = scores.mean(1)
            elite = draws[scores.argsort()[: max(2, round(ELITE_SHARE * len(draws)))]]
            # Spread is measured from the old mean, so the search keeps moving down a slope.
            spread = spread.lerp((elite - mean).square().mean(0).sqrt(), 0.5)
            best, mean = elite[0], elite.mean(0)
            advance(f"validation score {scores.min():.3f}")
    return dict(zip(law.gains, best.exp().tolist(), strict=True))


def _scores(
    law: type[Classical], gains: Tensor, model: Dynamics, task: Task, cases: Cases
) -> Tensor:
    """(candidates, cases), all run in one batch."""
    per_row = gains.repeat_interleave(len(cases), dim=0)
    controller = law(dict(zip(law.gains, per_row.T, strict=True)))
    replays = run_in_model(model, task, cases, controller, repeats=len(gains))
    return torch.tensor([task.episode_score(replay) for replay in replays]).view(len(gains), -1)
