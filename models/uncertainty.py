"""How far the model may be off, and where its training data ends. Neither takes a further fit.

Shapes: B rollouts, H steps, N banded channels.
"""

import warnings
from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor

from ..datamodules.episodes import Episodes, Ground, Rows
from .dynamics import Dynamics
from .rollout import start_points

ESTIMATE = "estimate.pt"
LEVEL = 0.9
"""The share of rollouts that a band is to hold."""
POSITION = "the position"  # no channel has a space in its name
REGIONS = 256
MOST_ROWS = 16384
USUAL = 0.995
"""The share of validation steps that count as inside the data."""
RANGE_MARGIN = 0.25
ROLLOUTS = 1024
FITTED_STEPS = 40
RIDGE = 0.01
LARGEST_TOKEN = 6.0
TINY = 1e-6


@dataclass(frozen=True)
class Uncertainty:
    """A model's error bands, and the novelty of its inputs.

    Distances are measured between the model's own standardised tokens.
    """

    model: Dynamics
    centres: Tensor  # (regions, token size)
    reach: Tensor  # (), the distance from the nearest centre at which the data ends
    limits: Tensor  # (2, token size), the middle and half width of each input's widened range
    weights: Tensor  # (features, N), of the error's logarithm
    contexts: Tensor  # (calibrations, context channels)
    factors: Tensor  # (calibrations, H, N)

    @classmethod
    @torch.no_grad()
    def fit(cls, model: Dynamics, train: Episodes, validation: Episodes, steps: int) -> Self:
        """The estimate for a model, with bands that reach `steps` ahead."""
        from scipy.cluster.vq import kmeans2  # loading a model need not wait for it

        tokens, held_out = (
            model.tokens_of(each.table[each.starts(0, 0).spread(MOST_ROWS)])
            for each in (train, validation)
        )
        with warnings.catch_warnings(action="ignore"):  # an empty region does no harm
            count = max(1, min(REGIONS, len(tokens) // 8))
            centres = torch.from_numpy(kmeans2(tokens, count, minit="points", seed=0)[0])
        reach = _distance(centres, held_out).quantile(USUAL) + TINY
        low, high = model.tokens_of(train.table).aminmax(dim=0)
        limits = torch.stack([(low + high) / 2, (high - low) * (0.5 + RANGE_MARGIN) + 0.01])
        unset = torch.empty(0)
        estimate = cls(model, centres, reach, limits, unset, unset, unset)
        return estimate._with_weights(train, steps)._calibrated(validation, steps)

    @property
    def names(self) -> list[str]:
        """What has a band: each state channel and, if there is one, the position."""
        state = self.model.abstraction.state
        return [*state, POSITION] if self.model.recovery.position_size else state

    @property
    def tensors(self) -> dict[str, Tensor]:
        """All that has to be stored, by the names of the fields."""
        return {name: value for name, value in vars(self).items() if name != "model"}

    def novelty(self, rows: Tensor) -> Tensor:
        """How far each row (..., abstraction.channels) lies from the data. Above 1 is outside."""
        tokens = self.model.tokens_of(rows)
        # Among many inputs, one that has left its range would hardly add to the distance.
        beyond = ((tokens - self.limits[0]).abs() / self.limits[1]).amax(-1)
        return torch.maximum(_distance(self.centres, tokens) / self.reach, beyond * (beyond > 1))

    @torch.no_grad()
    def predict(
        self, windows: Tensor, past: int, ground: Ground | None = None
    ) -> tuple[Tensor, Tensor]:
        """What `Dynamics.predict` gives, and the half width (B, H, N) of its bands."""
        if windows.shape[1] - past > (steps := self.factors.shape[1]):
            raise ValueError(f"The bands reach {steps} steps ahead. Raise rollout.horizons_s.")
        predicted, rows = _imagined(self.model, windows, past, ground)
        context = Rows.split(rows[:, :1], self.model.abstraction).context
        nearest = (context - self.contexts).square().sum(-1).argmin(-1)
        return predicted, self._scales(rows) * self.factors[nearest, : rows.shape[1]]

    def errors_and_bands(self, episodes: Episodes, steps: int) -> tuple[Tensor, Tensor]:
        """Errors and half widths, both (B, H, N), of rollouts from all along the episodes."""
        windows, past, ground = _windows(self.model, episodes, steps)
        predicted, bands = self.predict(windows, past, ground)
        return _errors(self.model, predicted, windows[:, past:]), bands

    def _features(self, rows: Tensor) -> Tensor:
        """Of a rollout up to each step: where it has been, how far out, and how novel that was."""
        tokens = self.model.tokens_of(rows).nan_to_num().clamp(-LARGEST_TOKEN, LARGEST_TOKEN)
        # One at a time, since all their distances at once would take much memory.
        novelty = torch.stack([self.novelty(rollout) for rollout in rows])[..., None]
        so_far = torch.cat([tokens, tokens.abs(), novelty.nan_to_num(1 / TINY).clamp(max=10)], -1)
        so_far = so_far.cumsum(1) / torch.arange(1, rows.shape[1] + 1).to(rows)[:, None]
        return torch.cat([tokens.abs(), so_far], -1)

    def _scales(self, rows: Tensor) -> Tensor:
        features = self._features(rows)
        # The weights know nothing of errors outside the data.
        return (features @ self.weights).exp() * features[..., -1:].clamp(min=1)

    def _with_weights(self, train: Episodes, steps: int) -> Self:
        """A ridge fit of which rollouts miss by more than others do at the same step."""
        errors, rows = _tried(self.model, train, steps)
        targets = (errors + errors.median(0).values / 10 + TINY).log()
        x, y = (part[:, :: 1 + steps // FITTED_STEPS] for part in (self._features(rows), targets))
        x, y = ((part - part.mean(0)).flatten(0, 1).double() for part in (x, y))
        gram = x.T @ x + RIDGE * len(x) * torch.eye(x.shape[1])
        return replace(self, weights=torch.linalg.solve(gram, x.T @ y).float())

    def _calibrated(self, validation: Episodes, steps: int) -> Self:
        """Scales the bands to the `LEVEL`: for each condition, if the context tells them apart."""
        roles, contexts, factors = self.model.abstraction, [], []
        for episodes in validation.by_condition().values() if roles.context else [validation]:
            errors, rows = _tried(self.model, episodes, steps)
            factors.append(conformal(errors / self._scales(rows)))
            contexts.append(Rows.split(episodes.table, roles).context.mean(0))
        return replace(self, contexts=torch.stack(contexts), factors=torch.stack(factors))


def conformal(ratios: Tensor) -> Tensor:
    """The least value along the first axis that a new one stays within, at the `LEVEL`."""
    return ratios.kthvalue(min(len(ratios), int(LEVEL * (len(ratios) + 1)) + 1), dim=0).values


def _distance(centres: Tensor, tokens: Tensor) -> Tensor:
    squared = (centres.square().sum(-1) - 2 * tokens @ centres.T).amin(-1)
    return (squared + tokens.square().sum(-1)).clamp(min=0).sqrt()


def _windows(model: Dynamics, episodes: Episodes, steps: int) -> tuple[Tensor, int, Ground | None]:
    past, rows = model.architecture.history, start_points(episodes, steps, ROLLOUTS)
    return episodes.windows(rows, past - 1, steps), past, episodes.ground(rows)


def _imagined(
    model: Dynamics, windows: Tensor, past: int, ground: Ground | None
) -> tuple[Tensor, Tensor]:
    """The prediction, and the rows (B, H, channels) that its steps began from."""
    predicted, rows = model.predict(windows, past, ground), windows[:, past - 1 : -1].clone()
    rows[:, 1:, : predicted.shape[-1]] = predicted[:, :-1]
    return predicted, rows


def _tried(model: Dynamics, episodes: Episodes, steps: int) -> tuple[Tensor, Tensor]:
    """The errors of rollouts from all along the episodes, and the rows that they went through."""
    windows, past, ground = _windows(model, episodes, steps)
    predicted, rows = _imagined(model, windows, past, ground)
    return _errors(model, predicted, windows[:, past:]), rows


def _errors(model: Dynamics, predicted: Tensor, true: Tensor) -> Tensor:
    """The size of the error (B, H, N) in each state channel and in the position, if any."""
    states, size = len(model.abstraction.state), model.recovery.position_size
    error = predicted - true[..., : predicted.shape[-1]]
    position = [error[..., states : states + size].norm(dim=-1, keepdim=True)] if size else []
    errors = torch.cat([error[..., :states].abs(), *position], -1)
    return errors.nan_to_num(1 / TINY).clamp(max=1 / TINY)
