"""Open-loop error: how far a predictor drifts from recorded episodes."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional as F

from ..datamodules.episodes import Episodes, Rows
from .dynamics import Dynamics
from .kinematics import wrap

LEAD_IN = 7
"""Rows before the first start point, so that every predictor has its history."""
MOST_ROLLOUTS = 8192
"""Of each condition, for the test error."""
CHUNK = 1024
FEW_EPISODES = 5

Predictor = Callable[[Tensor, int], Tensor]
"""Works like `Dynamics.predict`."""


@dataclass(frozen=True)
class RolloutErrors:
    """Sums over each block of rollouts at each step: (blocks, steps, ...)."""

    count: Tensor  # (blocks,)
    squared: Tensor  # (blocks, steps, state and recovered channels)
    squared_position: Tensor  # (blocks, steps)
    distance: Tensor  # (blocks, steps), along the true path

    def select(self, chosen: Tensor) -> "RolloutErrors":
        """Those of the chosen blocks, which may repeat."""
        return RolloutErrors(*(part[chosen] for part in vars(self).values()))

    def rmse(self) -> Tensor:
        """The RMSE (steps, channels) at each step ahead."""
        return (self.squared.sum(0) / self.count.sum()).sqrt()

    def error_over_distance(self) -> Tensor:
        """(steps,): position RMSE pooled up to each horizon, over the mean true path length."""
        steps = torch.arange(1, self.distance.shape[1] + 1)
        pooled = self.squared_position.sum(0).cumsum(0) / (steps * self.count.sum())
        return pooled.sqrt() / (self.distance.sum(0) / self.count.sum())


def usual_steps(episodes: Episodes) -> int:
    """The steps that the episodes with half of the rows reach."""
    return episodes.length_of(0.5) - 1


def lead_in(episodes: Episodes, rows: int = LEAD_IN) -> int:
    """The `rows` of history to wait for, but at most a quarter of a usual episode."""
    return min(rows, usual_steps(episodes) // 4)


def horizon_steps(episodes: Episodes, seconds: float) -> int:
    """The steps in `seconds`, or as many as a usual episode allows."""
    return max(1, min(round(seconds * episodes.rate), usual_steps(episodes) - lead_in(episodes)))


def start_points(episodes: Episodes, steps: int, at_most: int | None = None) -> Tensor:
    """The rows from which `steps` can be rolled out, evenly spread if they are too many."""
    before = min(lead_in(episodes), int(episodes.lengths.max()) - 1 - steps)
    return episodes.starts(before, steps).spread(at_most)


def openings(episodes: Episodes, steps: int) -> Tensor:
    """The first start point of each episode."""
    rows = start_points(episodes, steps)
    return rows[~torch.isin(rows - 1, rows)]


def blocks(episodes: Episodes, rows: Tensor, steps: int) -> Tensor:
    """Each row's block, the unit of the bootstrap: its episode or, if those are few, a stretch of
    two horizons. Neighbouring rollouts overlap, so they must be drawn together."""
    episode = episodes.episode_of(rows)
    return episode if len(episodes) >= FEW_EPISODES else rows // (2 * steps) + episode


@torch.no_grad()
def rollout_errors(
    model: Dynamics, episodes: Episodes, rows: Tensor, steps: int, predict: Predictor | None = None
) -> RolloutErrors:
    """Roll out from each of `rows` on the recorded actions. Sums are kept per block."""
    roles, past = model.abstraction, model.architecture.history
    names = [*roles.state, *roles.recovered_channels]
    angles = torch.tensor([name in roles.angles for name in names])
    position = slice(len(roles.state), len(roles.state) + model.recovery.position_size)
    count = int(blocks(episodes, torch.tensor([len(episodes.table) - 1]), steps)) + 1
    shapes = (), (steps, len(names)), (steps,), (steps,)
    sums = [torch.zeros(count, *shape, dtype=torch.float64) for shape in shapes]
    for chunk in rows.split(CHUNK) if len(rows) else ():
        windows = episodes.windows(chunk, past - 1, steps)
        own = partial(model.predict, ground=episodes.ground(chunk))
        predicted = (predict or own)(windows.to(model.token_scale.mean), past).cpu()
        error = predicted - windows[:, past:, : len(names)]
        squared = torch.where(angles, wrap(error), error).double().square()
        distance = windows[:, past - 1 :, position].diff(dim=1).norm(dim=-1).cumsum(1)
        parts = torch.ones(len(chunk)), squared, squared[..., position].sum(-1), distance
        for total, part in zip(sums, parts, strict=True):
            total.index_add_(0, blocks(episodes, chunk, steps), part.double())
    return RolloutErrors(*sums)


def held_out_errors(
    model: Dynamics, episodes: Episodes, steps: int, predict: Predictor | None = None
) -> RolloutErrors:
    """The errors behind every test figure: of rollouts from all along the episodes."""
    rows = start_points(episodes, steps, MOST_ROLLOUTS)
    return rollout_errors(model, episodes, rows, steps, predict)


def step_errors(model: Dynamics, episodes: Episodes) -> Tensor:
    """The RMSE (readings,) of one step ahead. It is 0 for all but the state."""
    roles = model.abstraction
    rmse = held_out_errors(model, episodes, 1).rmse()[0, : len(roles.state)].float()
    return F.pad(rmse, (0, len(roles.readings) - len(rmse)))


def rollout_score(model: Dynamics, errors: RolloutErrors, logged: bool = False) -> float:
    """Error over distance where there is a position, or else the geometric mean of the channels'
    RMSE in units of their mean step. Lower is better, and not finite is worst.

    A `logged` position does not count: its sensor's own error would hide that of the model.
    """
    if model.recovery.position_size and not logged:
        score = errors.error_over_distance()[-1]
    else:
        rmse = errors.rmse()[-1, : len(model.abstraction.state)] / model.increment_scale.std.cpu()
        varies = ~model.increment_scale.never_varied.cpu()  # or one exact 0 would decide it
        score = rmse[varies | ~varies.any()].clamp(min=1e-3).log().mean().exp()
    return float(score.nan_to_num(nan=torch.inf, posinf=torch.inf))


def hold_last_value(model: Dynamics) -> Predictor:
    """The baseline that keeps the state as it is, and recovers the rest from that."""

    def predict(windows: Tensor, past: int) -> Tensor:
        now = Rows.split(windows[:, past - 1], model.abstraction)
        states = now.state[:, None].expand(-1, windows.shape[1] - past + 1, -1)
        return torch.cat([states[:, 1:], model.recover(now.recovered, states)], dim=-1)

    return predict
