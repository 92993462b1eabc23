"""Adapts a fitted model to a changed robot, from a little of that robot's data.

Another robot of the same kind differs mostly in scale: its steering is weaker, or it is heavier. So
each input and output of the model gets a gain and an offset. They are few enough to learn from a
minute, and they hold far from that minute too. The weights learn the rest, while they rehearse the
old robot's data without the gains, so that they do not forget it.
"""

from copy import deepcopy
from dataclasses import dataclass
from typing import Annotated, Any

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.func import functional_call

from ..core.console import progress
from ..core.errors import require
from ..datamodules.abstraction import Abstraction
from ..datamodules.datamodule import ENOUGH_ROWS, Crops
from ..datamodules.episodes import Episodes, Rows
from .dynamics import Dynamics
from .evaluation import measure
from .module import ModelSettings, rollout_loss, with_noise
from .rollout import Predictor, held_out_errors, horizon_steps, rollout_score, step_errors
from .soap import Soap

BATCH = 24
LONGEST_UNROLL, LONGEST_PAST = 24, 16
GAIN_RATE, WEIGHT_RATE = 0.03, 0.002
GAINS_ALONE = 0.25  # the share of the steps in which the weights wait
REHEARSAL = 0.4  # the weight of the old data
SPARSITY = 0.01  # the cost of a gain's size, so that a few of them explain the change


@dataclass(frozen=True)
class AdaptSettings:
    """The section `adapt`. `configs/parts/defaults.yaml` explains each."""

    base: str | None
    checksum: str | None
    steps: Annotated[int, Field(gt=0, le=10**6)]
    noise: Annotated[float, Field(ge=0, le=100)]
    effort: Annotated[float, Field(gt=0, le=10)]


def narrowed(model: Dynamics, roles: Abstraction) -> Dynamics:
    """A copy with only the channels of `roles`. It takes the others to be at their means."""
    kept = Dynamics(roles, 1 / model.dt, model.architecture)
    inputs = [_token_names(model).index(name) for name in _token_names(kept)]
    outputs = model.abstraction.indices(roles.state)
    require(
        not model.gated or inputs == list(range(model.sizes.inputs)),
        "A model with gates adapts only to data that has all of its channels. Log the others too.",
    )
    weights, lags = dict(model.state_dict()), model.architecture.lags
    weights["linear.weight"] = (
        weights["linear.weight"].unflatten(1, (lags, -1))[..., inputs].flatten(1)
    )
    weights["transformer.embed.weight"] = weights["transformer.embed.weight"][:, inputs]
    for name, value in weights.items():
        if name.startswith(("linear.", "increment_scale.", "transformer.head.")):
            weights[name] = value[outputs]
        elif name.startswith("token_scale."):
            weights[name] = value[inputs]
    kept.load_state_dict(weights)
    return kept.requires_grad_(False).eval().fuse(model.fused)


def _token_names(model: Dynamics) -> list[object]:
    roles = model.abstraction
    angles = [(part, roles.state[i]) for part in ("sin", "cos") for i in model.angles]
    return [*(roles.state[i] for i in model.others), *angles, *roles.action, *roles.context]


class Gained(nn.Module):
    """A model with a gain and an offset on each of its standardised inputs and outputs.

    A gated path and a prior have none, and adapt by their weights alone.
    """

    def __init__(self, model: Dynamics) -> None:
        super().__init__()
        self.model = model
        self.inputs = nn.Parameter(torch.zeros(2, model.sizes.inputs))
        self.outputs = nn.Parameter(torch.zeros(2, model.sizes.outputs))

    def forward(self, windows: Tensor, past: int) -> Tensor:
        """Without the gains."""
        return self.model.predict(windows, past)

    def predict(self, windows: Tensor, past: int) -> Tensor:
        weights = {f"model.{name}": value for name, value in self.folded().items()}
        return functional_call(self, weights, (windows, past))

    def folded(self) -> dict[str, Tensor]:
        """The weights that they change. The model's scales stay, since its policy reads them."""
        model = self.model
        linear, embed, head = model.linear, model.transformer.embed, model.transformer.head
        gain, offset, lags = self.inputs[0].exp(), self.inputs[1], model.architecture.lags
        scale, shift = self.outputs[0].exp(), self.outputs[1]
        return {
            "linear.weight": scale[:, None] * linear.weight * gain.repeat(lags),
            "linear.bias": scale * (linear.bias + linear.weight @ offset.repeat(lags)) + shift,
            "transformer.embed.weight": embed.weight * gain,
            "transformer.embed.bias": embed.bias + embed.weight @ offset,
            "transformer.head.weight": scale[:, None] * head.weight,
        }


def adapted(
    model: Dynamics,
    new: Episodes,
    old: Episodes | None,
    settings: ModelSettings,
    steps: int,
    seed: int,
) -> Dynamics:
    """A frozen copy, fitted to the `new` episodes while it rehearses the `old` ones."""
    torch.manual_seed(seed)
    gained = Gained(deepcopy(model).requires_grad_(True).fuse(model.fused))
    gains = [gained.inputs, gained.outputs]
    of_gains = torch.optim.Adam(gains, betas=(0.9, 0.99))
    of_weights = Soap(gained.model.parameters(), WEIGHT_RATE)
    unroll = min(settings.unroll, LONGEST_UNROLL)
    length = unroll + min(model.architecture.history, LONGEST_PAST)
    new_crops, *old_crops = (
        Crops(each.with_mirror_images(), length, BATCH, steps, lambda: [seed])
        for each in (new, old)
        if each
    )

    def loss_on(crops: Crops, predict: Predictor, step: int) -> Tensor:
        ahead = min(unroll, crops.length - 1, 4 + 3 * unroll * step // steps)
        past = 1 + step % max(1, crops.length - unroll)
        known, future = crops[step][:, : past + ahead].split([past, ahead], dim=1)
        windows = torch.cat([with_noise(model, known, settings.input_noise), future], dim=1)
        return rollout_loss(model, predict(windows, past), future, crops.episodes.logged)

    with progress("Adapting", steps) as advance:
        for step in range(steps):
            left, waited = 1 - step / steps, step / steps - GAINS_ALONE
            of_gains.param_groups[0]["lr"] = GAIN_RATE * left
            of_weights.param_groups[0]["lr"] = WEIGHT_RATE * min(
                20 * waited, left / (1 - GAINS_ALONE)
            )
            loss = loss_on(new_crops, gained.predict, step)
            loss += SPARSITY * sum(each.abs().sum() for each in gains)
            if old_crops and waited > 0:
                loss += REHEARSAL * loss_on(old_crops[0], gained, step)
            gained.zero_grad()
            loss.backward()
            if nn.utils.clip_grad_norm_(gained.parameters(), 1.0).isfinite():
                of_gains.step()
                if waited > 0:
                    of_weights.step()
            advance()
    weights, before = gained.folded(), model.state_dict()
    # A channel that has never moved has no scale, so the noise of these steps could be vast for it.
    state = Rows.split(new.table, model.abstraction).state
    is_still = model.increment_scale.never_varied & (state == state[0]).all(0)
    for name in ("linear.weight", "linear.bias", "transformer.head.weight"):
        weights[name][is_still] = before[name][is_still]
    if model.gated and gained.model.gated:
        rows = is_still.nonzero()[:, 0]
        gained.model.gated.head.weight.data[rows] = model.gated.head.weight[rows]
    gained.model.load_state_dict(weights, strict=False)
    return gained.model.requires_grad_(False).fuse(model.fused)


def unpredictable(model: Dynamics, episodes: Episodes) -> Tensor:
    """Each state's error (S,) in one step, times the share of its usual step that this is.

    It is large for a gear that the model never learned to change, and small for a speed.
    """
    errors = step_errors(model, episodes)[: len(model.abstraction.state)]
    pairs = episodes.windows(episodes.starts(0, 1).spread(ENOUGH_ROWS), 0, 1)
    usual = pairs[..., : len(errors)].diff(dim=1).square().mean((0, 1)).sqrt()
    return errors * (errors / usual).nan_to_num(0.0).clamp(max=1)


def compared(
    models: dict[str, Dynamics], validation: Episodes, test: Episodes, horizons_s: list[float]
) -> dict[str, Any]:
    """Which of some models is `kept`, by its error on validation, and each one's test figures."""
    steps = horizon_steps(validation, max(horizons_s))
    scores = {
        name: rollout_score(model, held_out_errors(model, validation, steps), validation.logged)
        for name, model in models.items()
    }
    entries = [
        {"model": name} | measure(model, None, test, steps)[0]
        for steps in sorted({horizon_steps(test, seconds) for seconds in horizons_s})
        for name, model in models.items()
    ]
    return {"kept": min(scores, key=scores.__getitem__), "validation": scores, "rollout": entries}
