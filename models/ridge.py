"""The ridge fit that every model starts from, and that is the linear baseline."""

import torch

from ..datamodules.datamodule import ENOUGH_ROWS
from ..datamodules.episodes import Episodes, Rows
from .dynamics import Architecture, Dynamics
from .rollout import CHUNK, lead_in, rollout_errors, rollout_score, start_points

PENALTIES = [10.0**power for power in range(-8, 3)]
SELECTION_ROLLOUTS = 128


@torch.no_grad()
def start_from_ridge(model: Dynamics, train: Episodes, validation: Episodes, steps: int) -> None:
    """Set the scales and the linear path, with the penalty that rolls out best on validation."""
    rows = Rows.split(train.table[train.starts(0, 0).spread(ENOUGH_ROWS)], model.abstraction)
    model.token_scale.fit(model.features(rows.state, rows.action, rows.context))
    pairs = train.starts(0, 1).spread(ENOUGH_ROWS)
    now, following = (Rows.split(train.table[pairs + k], model.abstraction) for k in (0, 1))
    if model.prior:
        model.prior.fit(model.told(now.state), now.action, following.state)
    parts = zip(now.state.split(8 * CHUNK), now.action.split(8 * CHUNK), strict=True)
    model.increment_scale.fit(following.state - torch.cat([model.carried(*part) for part in parts]))

    lags, size = model.architecture.lags, model.linear.in_features + 1
    starts = train.starts(lead_in(train, lags - 1), 1).spread(ENOUGH_ROWS)
    gram = torch.zeros(size, size, dtype=torch.float64)
    moment = torch.zeros(size, model.linear.out_features, dtype=torch.float64)
    for chunk in starts.split(8 * CHUNK):
        windows = train.windows(chunk, lags - 1, after=1)
        rows, tokens = Rows.split(windows, model.abstraction), model.tokens_of(windows)
        inputs = torch.cat([tokens[:, :-1].flip(1).flatten(1), torch.ones(len(chunk), 1)], dim=1)
        carried = model.carried(rows.state[:, -2], rows.action[:, -2])
        targets = model.increment_scale(rows.state[:, -1] - carried)
        gram += inputs.double().T @ inputs.double() / len(starts)
        moment += inputs.double().T @ targets.double() / len(starts)

    # The networks' output is still zero, so a model without them ranks the penalties.
    linear = linear_model(model, lags)
    linear.linear, linear.token_scale = model.linear, model.token_scale
    linear.increment_scale, linear.prior = model.increment_scale, model.prior
    points = start_points(validation, steps, SELECTION_ROLLOUTS)

    def apply(penalty: float) -> float:
        ridge = torch.full((size,), penalty, dtype=torch.float64)
        ridge[-1] = 0.0  # the intercept
        weights = torch.linalg.solve(gram + ridge.diag(), moment)
        model.linear.weight.copy_(weights[:-1].T)
        model.linear.bias.copy_(weights[-1])
        errors = rollout_errors(linear, validation, points, steps)
        return rollout_score(linear, errors, validation.logged)

    apply(min(PENALTIES, key=apply))


def linear_model(like: Dynamics, lags: int) -> Dynamics:
    """An ARX model of the same channels, not yet fitted."""
    return Dynamics(like.abstraction, 1 / like.dt, Architecture(1, 0, 1, 1, lags))
