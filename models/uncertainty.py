"""How far the model may be off, judged by the training data near each state and command.

The data is divided into regions, each of which knows the model's one-step error there. That costs
one small matrix product a step and no further fit.

Shapes: B rollouts, H steps, K regions, S state channels.
"""

import warnings
from dataclasses import dataclass, replace
from os import PathLike
from typing import Self

import torch
from scipy.cluster.vq import kmeans2
from torch import Tensor

from ..core.runs import find_result
from ..datamodules.episodes import Episodes, Rows
from .checkpoint import load_checkpoint
from .dynamics import Dynamics
from .rollout import CHUNK, start_points

FILE = "uncertainty/estimate.pt"
LEVEL = 0.9
"""The share of rollouts that a band is to hold."""
POSITION = "the position"  # no channel has a space in its name
REGIONS = 256
ROWS_PER_REGION = 64
CALIBRATION_ROLLOUTS = 1024
USUAL = 0.995
"""The share of validation steps that count as inside the data."""
RANGE_MARGIN = 0.25
TINY = 1e-6


@dataclass(frozen=True)
class Uncertainty:
    """Positions are in the model's own standardised tokens."""

    model: Dynamics
    centres: Tensor  # (K, token size)
    reach: Tensor  # (), the distance from the nearest centre at which the data ends
    limits: Tensor  # (2, token size), the middle and half width of each input's widened range
    step_errors: Tensor  # (K, S)
    factors: Tensor  # (H, banded channels), from calibration

    @classmethod
    @torch.no_grad()
    def fit(cls, model: Dynamics, train: Episodes, validation: Episodes, steps: int) -> Self:
        """The bands then reach `steps` ahead."""
        rows = train.starts(0, 1).spread(REGIONS * ROWS_PER_REGION)
        tokens = _tokens(model, train.table[rows])
        with warnings.catch_warnings(action="ignore"):  # an empty region does no harm
            count = max(1, min(REGIONS, len(rows) // 8))
            centres, region = map(torch.from_numpy, kmeans2(tokens, count, minit="points", seed=0))
        misses = _one_step_errors(model, train, rows).square()
        # One row's worth of the overall mean steadies the small regions.
        sums = misses.mean(0).repeat(count, 1).index_add_(0, region, misses)
        step_errors = (sums / (1 + region.bincount(minlength=count))[:, None]).sqrt() + TINY
        low, high = _tokens(model, train.table).aminmax(dim=0)
        limits = torch.stack([(low + high) / 2, (high - low) * (0.5 + RANGE_MARGIN) + 0.01])
        rough = cls(model, centres, torch.tensor(1.0), limits, step_errors, torch.ones(steps, 1))
        held_out = validation.table[validation.starts(0, 0).spread(REGIONS * ROWS_PER_REGION)]
        distances, _ = rough._nearest(_tokens(model, held_out))
        rough = replace(rough, reach=distances.quantile(USUAL) + TINY)
        errors, scales = rough.errors_and_bands(validation, steps, CALIBRATION_ROLLOUTS)
        return replace(rough, factors=calibrated(errors, scales))

    @property
    def names(self) -> list[str]:
        """What has a band."""
        return self.model.abstraction.state + [POSITION] * bool(self.model.recovery.position_size)

    @property
    def tensors(self) -> dict[str, Tensor]:
        return {name: value for name, value in vars(self).items() if name != "model"}

    def beside(self, model: Dynamics) -> Self:
        """For a copy of its model, on that copy's device."""
        return type(self)(model, **{k: v.to(model.device) for k, v in self.tensors.items()})

    def novelty(self, rows: Tensor) -> Tensor:
        """(...) for rows (..., abstraction.channels). Above 1 is outside the data."""
        return self._located(rows)[0]

    @torch.no_grad()
    def predict(self, windows: Tensor, past: int) -> tuple[Tensor, Tensor]:
        """What `Dynamics.predict` gives, and the half width (B, H, `names`) of its bands."""
        model, states = self.model, len(self.model.abstraction.state)
        predicted, rows = model.predict(windows, past), windows[:, past - 1 :].clone()
        rows[:, 1:, : predicted.shape[-1]] = predicted
        novelty, region = self._located(rows[:, :-1])
        local = self.step_errors[region] * (1 + novelty[..., None].square())
        so_far = local.cumsum(1) / torch.arange(1, local.shape[1] + 1).to(local)[:, None]
        scales = [(so_far * (so_far + local)).sqrt()]
        if size := model.recovery.position_size:
            # How far the position moves if one of its inputs is off by that much.
            start, moved = Rows.split(rows[:, 0], model.abstraction).recovered, []
            for index in model.recovery_inputs:
                shifted = rows[..., :states].clone()
                shifted[:, 1:, index] += scales[0][..., index]
                moved.append((model.recover(start, shifted) - predicted[..., states:])[..., :size])
            scales.append(torch.cat(moved, -1).norm(dim=-1, keepdim=True).cummax(1).values + TINY)
        return predicted, torch.cat(scales, -1) * self.factors[: predicted.shape[1]]

    def errors_and_bands(
        self, episodes: Episodes, steps: int, at_most: int
    ) -> tuple[Tensor, Tensor]:
        """Both (B, H, `names`), for rollouts from all along the episodes."""
        past, rows = self.model.architecture.history, start_points(episodes, steps, at_most)
        errors, bands = [], []
        for chunk in rows.split(CHUNK // 8):
            windows = episodes.windows(chunk, past - 1, steps)
            predicted, band = self.predict(windows, past)
            errors.append(banded_errors(self.model, predicted, windows[:, past:]))
            bands.append(band)
        return torch.cat(errors), torch.cat(bands)

    def _nearest(self, tokens: Tensor) -> tuple[Tensor, Tensor]:
        squared, region = (self.centres.square().sum(-1) - 2 * tokens @ self.centres.T).min(-1)
        return (squared + tokens.square().sum(-1)).clamp(min=0).sqrt(), region

    def _located(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        tokens = _tokens(self.model, rows)
        distance, region = self._nearest(tokens)
        # Among many inputs, one that has left its range would hardly add to the distance.
        beyond = ((tokens - self.limits[0]).abs() / self.limits[1]).amax(-1)
        return torch.maximum(distance / self.reach, beyond * (beyond > 1)), region


def banded_errors(model: Dynamics, predicted: Tensor, true: Tensor) -> Tensor:
    """The size of the error in each state channel and, if there is one, in the position."""
    states, size = len(model.abstraction.state), model.recovery.position_size
    error = predicted - true[..., : predicted.shape[-1]]
    position = [error[..., states : states + size].norm(dim=-1, keepdim=True)] * bool(size)
    return torch.cat([error[..., :states].abs(), *position], -1)


def calibrated(errors: Tensor, scales: Tensor) -> Tensor:
    """(H, channels): the factors on `scales` that hold `LEVEL` of the `errors` (B, H, channels)."""
    ratios = (errors / scales).nan_to_num(1 / TINY, 1 / TINY)
    return ratios.kthvalue(min(len(ratios), int(LEVEL * (len(ratios) + 1)) + 1), dim=0).values


def load_uncertainty(source: str | PathLike, model: Dynamics) -> Uncertainty:
    """That of a run folder, for its `model`."""
    stored = load_checkpoint(find_result(source, FILE, "nrd report"))
    return Uncertainty(model, **stored["tensors"]).beside(model)


def _tokens(model: Dynamics, rows: Tensor) -> Tensor:
    parts = Rows.split(rows, model.abstraction)
    return model.token_scale(model.features(parts.state, parts.action, parts.context))


def _one_step_errors(model: Dynamics, episodes: Episodes, rows: Tensor) -> Tensor:
    past, states = model.architecture.history, len(model.abstraction.state)
    windows = (episodes.windows(chunk, past - 1, 1) for chunk in rows.split(CHUNK))
    return torch.cat([model.predict(w, past)[:, 0, :states] - w[:, -1, :states] for w in windows])
