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
    """

    score = Score("return", "", higher_is_better=True)
    higher_is_better = ("return_median",)

    def __init__(self, interface: Interface, objective: Objective, seconds: float) -> None:
        super().__init__(interface, seconds)
        self.interface, self.objective = interface, objective
        self.time_out_fails = bool(objective.successes)

    def training_cases(self, episodes: Episodes, generator: torch.Generator) -> Cases:
        """Half begin further on in an episode, since a new policy seldom gets there.

        Their lengths differ, or all copies would be at the same moment of theirs in every batch.
        """
        cases = self._open_at(episodes, self.random_rows(episodes, FROM_REST, generator))
        shortest, size = (self.steps + 1) // 2, (len(cases),)
        cases.memory["steps"] = torch.randint(shortest, self.steps + 1, size, generator=generator)
        return cases

    def evaluation_cases(self, episodes: Episodes, count: int, seed: int) -> Cases:
        cases = self._open_at(episodes, episodes.stretches(self.steps)[0])
        order = torch.randperm(len(cases), generator=torch.Generator().manual_seed(seed))
        return cases.select(order[torch.arange(count) % len(cases)])

    def episode_score(self, replay: Replay) -> float:
        return sum(self._returns(replay).values())

    def statistics(self, replays: Sequence[Replay]) -> Statistics:
        returns = [self._returns(replay) for replay in replays]
        scores = [sum(each.values()) for each in returns]
        names = dict.fromkeys(name for each in returns for name in each)
        return {f"return_{kind}": (kind, scores) for kind in ("mean", "median")} | {
            f"return_mean_{name}": ("mean", [each.get(name, 0.0) for each in returns])
            for name in names
        }

    def _open_at(self, episodes: Episodes, rows: Tensor) -> Cases:
        """Cases from those of the recorded rows that have not failed already."""
        start, controls = self.starts_at(episodes, rows)
        cases = Cases(start, {"steps": filled(start, self.steps), "controls": controls}, {})
        cases = cases.on(episodes.maps, episodes.episode_of(rows))
        is_open = ~self.objective.failed(self.interface.begin(cases, start))
        require(is_open.any(), "Every recorded start fails at once. Check task.init_args.failure.")
        return cases.select(is_open)

    def _returns(self, replay: Replay) -> dict[str, float]:
        """Each weighted term's sum. A step is rewarded for its command and the readings after.

        Each step that a failure cuts off gets the episode's worst reward, unless that is above 0.
        """
        readings = torch.tensor(replay.table(self.abstraction.readings)[1:])
        state = State(readings, {}, {}, torch.tensor(replay.table(self.abstraction.action)[:-1]))
        rewards = {
            name: (weight * term(state)).nan_to_num(0.0, 0.0, 0.0)
            for name, (term, weight) in self.objective.rewards.items()
        }
        returns = {name: float(values.sum()) for name, values in rewards.items()}
        if replay.failure:
            worst = min(0.0, float(torch.stack(list(rewards.values())).sum(0).min()))
            returns["lost_steps"] = worst * (self.steps - len(readings))
        return returns
