"""Short training episodes that branch off the recorded ones, and end where the data does."""

from collections.abc import Sequence

import torch
from torch import Tensor

from ...datamodules.episodes import Episodes
from ..task.interface import Interface
from ..task.objective import Objective
from ..task.protocol import Statistics
from ..task.state import Cases, Replay, State
from .returns import ReturnProtocol

MARGIN = 0.25  # of a channel's range in the data


class BranchProtocol(ReturnProtocol):
    """For a model that is sound only for a little while, and near what was recorded.

    The score is the return alone: an episode that fails has lost what it would have earned.

    Args:
        branch: The most steps of a training episode. A learner's value stands for the rest.
    """

    def __init__(
        self, interface: Interface, objective: Objective, seconds: float, branch: int
    ) -> None:
        super().__init__(interface, objective, seconds)
        self.branch = branch

    def training_cases(self, episodes: Episodes, generator: torch.Generator) -> Cases:
        rows = self.random_rows(episodes, 0.0, generator)
        start, controls = self.starts_at(episodes, rows)
        size, longest = (len(start),), self.branch
        steps = torch.randint((longest + 1) // 2, longest + 1, size, generator=generator)
        readings = episodes.table[:, : start.shape[1]]
        low, high = readings.aminmax(dim=0)
        margin = (MARGIN * (high - low)).where(high > low, torch.inf)
        ranges = torch.stack([low - margin, high + margin], dim=-1)
        tables = {"ranges": ranges, "means": readings.mean(0)}
        cases = Cases(start, {"steps": steps, "controls": controls}, tables)
        return cases.on(episodes.maps, episodes.episode_of(rows))

    def statistics(self, replays: Sequence[Replay]) -> Statistics:
        scores = [self.episode_score(replay) for replay in replays]
        return {f"return_{kind}": (kind, scores) for kind in ("mean", "median")}

    def failure_cost(self, replay: Replay) -> float:
        return 0.0

    def _returns(self, replay: Replay) -> dict[str, float]:
        return super()._returns(replay._replace(failure=None))


def beyond_the_data(columns: list[int], state: State) -> Tensor:
    """A failure of training cases alone: one of these readings has left its range in the data."""
    if "ranges" not in state.tables:
        return torch.zeros_like(state.memory["steps"], dtype=torch.bool)
    low, high = state.tables["ranges"][columns].unbind(-1)
    readings = state.readings[:, columns]
    return ((readings < low) | (readings > high)).any(-1)
