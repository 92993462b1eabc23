"""How rounds spend the simulator's steps, and when they stop."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import Field

from ..core.errors import require
from ..core.settings import NotNegative, Positive

LEAST_GAIN = 0.05
LEAST_STEPS = (100, 250)  # that a growing round adds: within these, a quarter of an episode
SMALLEST_ROUND, LARGEST_ROUND = 1 / 200, 1 / 40  # of the budget
CHECKED_SHARE = 1 / 3  # of the steps, at most, while rounds grow
ONE_CHECKING = 0.2  # of the budget, at most

Entry = dict[str, Any]
"""A round's figures. Its `simulator`, `surrogate` and `gap` are none if it was not checked."""
EpisodeCount = Annotated[int, Field(gt=0, le=10_000)]


@dataclass(frozen=True)
class RefineSettings:
    """The section `refine`. `configs/parts/defaults.yaml` explains each."""

    always: bool
    rounds: Annotated[int, Field(ge=0)] | None
    steps: Annotated[int, Field(gt=0)] | None
    simulator_seconds: Positive | None
    patience: Annotated[int, Field(gt=0)] | None
    episodes: EpisodeCount
    growth: Annotated[float, Field(gt=0, le=10)] | None
    noise: NotNegative | None
    checks: EpisodeCount
    effort: Positive
    source: Literal["policy", "manoeuvres"]

    def __post_init__(self) -> None:
        require(
            self.rounds is not None or self.steps or self.simulator_seconds or self.patience,
            "Nothing would end the rounds. Set refine.steps or refine.rounds.",
        )
        require(
            self.source == "policy" or not self.growth,
            "refine.growth takes the policy's replays. Set it to null, or refine.source to policy.",
        )


class Checks(NamedTuple):
    """How many replays judge a round, and the most steps of each."""

    episodes: int
    steps: int


@dataclass(frozen=True)
class Budget:
    """It reckons with episodes of full length, so that no limit is ever passed.

    Args:
        rate: Of the steps, in Hz.
        episode: The most steps of a replay.
        conditions: How many share each set of replays evenly.
    """

    settings: RefineSettings
    rate: float
    episode: int
    conditions: int

    @property
    def steps(self) -> float:
        """The most in all."""
        seconds = self.settings.simulator_seconds or math.inf
        return min(self.settings.steps or math.inf, seconds * self.rate + 1e-6)

    @property
    def checks(self) -> Checks:
        """Those that judge a round. Growing rounds make do with less on a small budget."""
        if not self.settings.growth:
            return Checks(self.settings.checks, self.episode)
        steps = min(self.settings.checks * self.episode, ONE_CHECKING * self.steps)
        return Checks(int(max(1, steps / self.episode)), int(max(1, min(steps, self.episode))))

    def cost(self, episodes: int, steps: int) -> int:
        """The most that a set of replays takes, each of so many steps."""
        return math.ceil(episodes / self.conditions) * self.conditions * steps

    def check(self, first_data: int) -> None:
        """Refuse a `refine.steps` that the first dataset and one set of checks may exceed."""
        checks, steps = self.cost(*self.checks), self.settings.steps
        require(
            not steps or first_data + checks <= steps,
            f"refine.steps is {steps}, but the first dataset may take {first_data} and its checks "
            f"{checks}. Raise it, or lower collect.episodes.",
        )

    def allows_checks(self, entries: Sequence[Entry], spent: int) -> bool:
        """Whether to check the round after `entries`, whose data took `spent` steps.

        The last round is always checked.
        """
        cost = self.cost(*self.checks)
        if not self.settings.growth or self._why_last(len(entries), spent):
            return True
        on_checks = sum(entry["check_steps"] for entry in entries) + cost
        return on_checks <= CHECKED_SHARE * (spent + cost) and not self._is_used_up(spent + cost)

    def allowance(self, spent: int) -> int:
        """The steps that a growing round adds, once `spent` have been taken."""
        grown = (self.settings.growth or 0) * spent
        if self.steps < math.inf:
            grown = min(max(grown, SMALLEST_ROUND * self.steps), LARGEST_ROUND * self.steps)
        wanted = max(self._least_steps, grown)
        return int(min(wanted, self.steps - spent - self.cost(*self.checks)))

    def is_exceeded(self, entry: Entry) -> bool:
        """Whether a later round, which an earlier command made, lies beyond the present limits."""
        rounds = math.inf if self.settings.rounds is None else self.settings.rounds
        return entry["round"] > 0 and (entry["round"] > rounds or entry["steps"] > self.steps)

    def checks_after(self, entries: Sequence[Entry]) -> Checks:
        """Those of the earlier rounds, so that all compare, unless they were cut short."""
        earlier = [entry["checks"] for entry in entries if entry["checks"]]
        is_whole = earlier and earlier[-1].steps == self.episode
        return min(earlier[-1], self.checks) if is_whole else self.checks

    def why_stop(self, entries: Sequence[Entry]) -> str | None:
        """Why the last of `entries` is the final round; none if it is not."""
        if entries[-1]["gap"] is None:
            return None
        if patience := self.settings.patience:
            gaps = [entry["gap"] for entry in entries if entry["gap"] is not None]
            recent, earlier = gaps[-patience:], gaps[:-patience]
            if earlier and min(recent) > (1 - LEAST_GAIN) * min(earlier):
                return "the gap between the model and the simulator has stopped shrinking"
        return self._why_last(len(entries) - 1, entries[-1]["steps"])

    def _why_last(self, number: int, spent: int) -> str | None:
        if self.settings.rounds is not None and number >= self.settings.rounds:
            return f"refine.rounds is {self.settings.rounds}"
        if self._is_used_up(spent):
            return f"another round would simulate more than {self._limit} in all"
        return None

    def _is_used_up(self, spent: int) -> bool:
        added = (
            self._least_steps
            if self.settings.growth
            else self.cost(self.settings.episodes, self.episode)
        )
        return spent + added + self.cost(*self.checks) > self.steps

    @property
    def _least_steps(self) -> int:
        return min(max(self.episode // 4, LEAST_STEPS[0]), LEAST_STEPS[1])

    @property
    def _limit(self) -> str:
        is_steps = self.steps == self.settings.steps
        return f"{self.steps:,} steps" if is_steps else f"{self.steps / self.rate:g} s"
