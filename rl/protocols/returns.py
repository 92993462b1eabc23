"""Cases and scores for a task that has a reward, and no reference."""

from collections.abc import Sequence

import torch
from torch import Tensor

from ...core.errors import require
from ...datamodules.episodes import Episodes
from ..task.interface import Interface
from ..task.objective import Objective
from ..task.protocol import Protocol, Score, Statistics
from ..task.state import Cases, Replay, State, filled

FROM_REST = 0.5


class ReturnProtocol(Protocol):
    """Episodes start as recorded ones do, and the score is the sum of their rewards.

    Args:
        objective: Its reward terms must need nothing but the readings and the command.
        lost_step: The reward, 0 or less, of each step that a failure cuts off.
    """

    score = Score("return", "", higher_is_better=True)
    higher_is_better = ("return_median",)

    def __init__(
        self, interface: Interface, objective: Objective, seconds: float, lost_step: float
    ) -> None:
        super().__init__(interface, seconds)
        self.interface, self.objective, self.lost_step = interface, objective, lost_step
        self.time_out_fails = bool(objective.successes)

    def training_cases(self, episodes: Episodes, generator: torch.Generator) -> Cases:
        """Half begin further on in an episode, since a new policy seldom gets there."""
        cases = self._at(episodes, self.random_rows(episodes, FROM_REST, generator))
        is_open = ~self.objective.failed(self.interface.begin(cases, cases.start))
        require(is_open.any(), "Every recorded row fails at once. Check task.init_args.failure.")
        return cases.select(is_open)

    def evaluation_cases(self, episodes: Episodes, count: int, seed: int) -> Cases:
        rows, _ = episodes.stretches(self.steps)
        return self._at(episodes, rows[torch.arange(count) % len(rows)])

    def episode_score(self, replay: Replay) -> float:
        lost = self.steps - (replay.rows - 1) if replay.failure else 0
        return sum(self._returns(replay).values()) + self.lost_step * lost

    def statistics(self, replays: Sequence[Replay]) -> Statistics:
        scores = [self.episode_score(replay) for replay in replays]
        returns = [self._returns(replay) for replay in replays]
        return {f"return_{kind}": (kind, scores) for kind in ("mean", "median")} | {
            f"return_mean_{name}": ("mean", [each[name] for each in returns]) for name in returns[0]
        }

    def _at(self, episodes: Episodes, rows: Tensor) -> Cases:
        start, controls = self.starts_at(episodes, rows)
        return Cases(start, {"steps": filled(start, self.steps), "controls": controls}, {})

    def _returns(self, replay: Replay) -> dict[str, float]:
        """Each weighted term's sum. A step is rewarded for its command and the readings after."""
        readings = torch.tensor(replay.table(self.abstraction.readings)[1:])
        state = State(readings, {}, {}, torch.tensor(replay.table(self.abstraction.action)[:-1]))
        rewards = self.objective.rewards.items()
        return {name: weight * float(term(state).sum()) for name, (term, weight) in rewards}
