"""Fitting the dynamics model: one step ahead at first, then on its own rollouts."""

import math
from typing import Any

import torch
from pytorch_lightning import LightningModule
from pytorch_lightning.callbacks import Timer
from torch import Tensor
from torch.nn import functional as F

from ..core.errors import UserError, require, require_positive
from ..datamodules.abstraction import Abstraction
from ..datamodules.episodes import Rows
from .dynamics import Architecture, Dynamics
from .rollout import LEAD_IN, start_points
from .soap import Soap

WARM_UP = 0.03
FINAL_RATE = 0.01
SHORTEST_UNROLL = 0.2
RECOVERY_WEIGHT = 4.0
LARGEST_JITTER = 0.25  # standard deviations
STEP_SAMPLES = 65536
GOLDEN_RATIO = (1 + 5**0.5) / 2  # its multiples' fractions spread evenly


class Diverged(UserError):
    """A fit's loss is no longer finite."""


class DynamicsModule(LightningModule):
    """Trains a `Dynamics` model.

    Args:
        abstraction: The role of each channel.
        rate: Of the data and the model, in Hz.
        width: Of the transformer.
        layers: Of the transformer.
        heads: Of its attention.
        window: Tokens that each layer attends to.
        lags: Tokens that the linear path sees.
        learning_rate: The peak of a warm-up and cosine schedule.
        weight_decay: Decoupled, on the transformer's matrices.
        input_noise: Added to past states, in units of each channel's typical step.
        unroll: The steps, growing to this many, that it runs on its own predictions later on.
        unroll_from: The share of the epochs after which that begins.
        linear_rate: The linear path's share of the learning rate; by default 1.
        cold_starts: The share of the training that goes to predictions with less history than
            `lags`, as after a reset. By default, whatever share of a crop they are.
        jitter: Noise on what the transformer sees, and the linear path does not, in units of each
            input's typical step. It keeps the network from learning a small dataset by heart.
        dropout: In the transformer.
    """

    def __init__(
        self,
        abstraction: dict[str, Any],
        rate: float,
        width: int,
        layers: int,
        heads: int,
        window: int,
        lags: int,
        learning_rate: float,
        weight_decay: float,
        input_noise: float,
        unroll: int,
        unroll_from: float,
        linear_rate: float | None = None,
        cold_starts: float | None = None,
        jitter: float | None = None,
        dropout: float | None = None,
    ) -> None:
        super().__init__()
        self.save_hyperparameters()
        require_positive("model", learning_rate=learning_rate, unroll=unroll)
        require(weight_decay >= 0, f"model.weight_decay is {weight_decay}. Set it to 0 or more.")
        roles = Abstraction.from_dict(abstraction)
        self.dynamics = Dynamics(roles, rate, Architecture(width, layers, heads, window, lags))
        # Errors in the recovered channels and their inputs are the ones that add up over a rollout.
        weights = torch.ones(len(roles.state) + len(roles.recovered_channels))
        weights[self.dynamics.recovery_inputs] = weights[len(roles.state) :] = RECOVERY_WEIGHT
        self.weights: Tensor
        self.register_buffer("weights", weights, persistent=False)

    def on_train_start(self) -> None:
        trainer: Any = self.trainer
        if not hasattr(trainer.datamodule, "episodes"):  # the user's own crops
            return
        episodes, model, jitter = trainer.datamodule.episodes("train"), self.dynamics, None
        if episodes.logged:  # a logged pose has errors of its own, which the state must not bend to
            self.weights[:] = torch.arange(len(self.weights)) < len(model.abstraction.state)
        if self.hparams["jitter"]:
            pairs = episodes.windows(start_points(episodes, 1, STEP_SAMPLES), 0, 1).to(self.device)
            tokens = model.tokens_of(pairs)
            typical_step = (tokens[:, 1] - tokens[:, 0]).std(0, correction=0)
            jitter = (self.hparams["jitter"] * typical_step).clamp(max=LARGEST_JITTER)
        model.transformer.regularise(jitter, self.hparams["dropout"] or 0.0)

    def training_step(self, crops: Tensor, _: int) -> Tensor:
        torch.manual_seed(self.global_step)  # so that a resumed fit is the same as an unbroken one
        progress, start = self._progress(self.global_step), self.hparams["unroll_from"]
        if progress < start or start == 1:
            loss = self.one_step_loss(crops)
        else:  # long rollouts cost the most, so they come last
            share = max(SHORTEST_UNROLL, ((progress - start) / (1 - start)) ** 2)
            loss = self.unrolled_loss(crops, math.ceil(share * self.hparams["unroll"]))
        if not loss.isfinite():
            raise Diverged(
                f"The loss is not finite at step {self.global_step}. Lower model.learning_rate."
            )
        self.log("train/loss", loss)
        return loss

    def validation_step(self, crops: Tensor, _: int) -> None:
        self.log("validation/one_step_loss", self.one_step_loss(crops), sync_dist=True)

    def test_step(self, crops: Tensor, _: int) -> None:
        self.log("test/one_step_loss", self.one_step_loss(crops), sync_dist=True)

    def predict_step(self, episode: tuple[str, Tensor], _: int) -> Tensor:
        """The episode's rows, with state and recovered channels predicted after the lead-in."""
        rows = episode[1].clone()
        past = min(LEAD_IN + 1, len(rows) - 1)
        predicted = self.dynamics.predict(rows[None], past)[0]
        rows[past:, : predicted.shape[1]] = predicted
        return rows

    def one_step_loss(self, crops: Tensor) -> Tensor:
        rows = Rows.split(self._with_noise(crops[:, :-1]), self.dynamics.abstraction)
        predicted = self.dynamics.one_step(rows.state, rows.action, rows.context)
        share, cold = self.hparams["cold_starts"], self.hparams["lags"] - 1
        if share is None or not 0 < cold < predicted.shape[1]:
            return self._loss(predicted, crops[:, 1:])
        warm_loss = self._loss(predicted[:, cold:], crops[:, 1 + cold :])
        return warm_loss.lerp(self._loss(predicted[:, :cold], crops[:, 1 : 1 + cold]), share)

    def unrolled_loss(self, crops: Tensor, steps: int) -> Tensor:
        steps = min(steps, crops.shape[1] - 1)
        # From one past state, as after a reset, up to as many as the crop holds.
        past = 1 + self.global_step % (crops.shape[1] - steps)
        share = self.hparams["cold_starts"]
        if share is not None and self.global_step * GOLDEN_RATIO % 1 >= share:
            past = crops.shape[1] - steps
        start = self.global_step // 2 % 2 * (crops.shape[1] - steps - past)
        known, future = crops[:, start : start + past + steps].split([past, steps], dim=1)
        windows = torch.cat([self._with_noise(known), future], dim=1)
        return self._loss(self.dynamics.predict(windows, past), future)

    def _progress(self, step: int) -> float:
        """The share of the fit that is over, by steps or by `max_time`, whichever ends first."""
        trainer: Any = self.trainer
        steps = trainer.estimated_stepping_batches  # infinite or -1 if only time ends the fit
        shares = [step / steps if steps > 0 else 0.0]
        for timer in (c for c in trainer.callbacks if isinstance(c, Timer)):
            if (left := timer.time_remaining()) is not None:
                shares.append(timer.time_elapsed() / (timer.time_elapsed() + left))
        return max(shares)

    def _with_noise(self, rows: Tensor) -> Tensor:
        if not (self.training and self.hparams["input_noise"]):
            return rows
        scale = self.hparams["input_noise"] * self.dynamics.increment_scale.std
        noise = torch.randn(rows.shape, device=rows.device)
        return rows + noise * F.pad(scale, (0, rows.shape[-1] - len(scale)))

    def _loss(self, predicted: Tensor, true: Tensor) -> Tensor:
        """The weighted mean over channels of the log of the crops' mean RMSE.

        The log keeps any unit from dominating. Squares within a crop heed sudden jumps, such as
        gear changes, and the plain mean over crops keeps a rare spin from hiding small biases.
        """
        size, scale = predicted.shape[-1], self.dynamics.increment_scale.std
        error = (predicted - true[..., :size]) / F.pad(scale, (0, size - len(scale)), value=1.0)
        rmse = (error.square().mean(1) + 1e-6).sqrt().mean(0)
        return (rmse.log() * self.weights[:size]).sum() / self.weights[:size].sum()

    def configure_optimizers(self) -> Any:
        model = self.dynamics
        decayed = [p for name, p in model.transformer.named_parameters() if name.endswith("weight")]
        slowed = [] if self.hparams["linear_rate"] is None else list(model.linear.parameters())
        others = [p for p in model.parameters() if not any(p is q for q in decayed + slowed)]
        groups = [{"params": decayed}, {"params": others}] + [{"params": slowed}] * bool(slowed)
        return Soap(groups, self.hparams["learning_rate"])

    def on_train_batch_start(self, *_: Any) -> None:
        """Set the rate from this call's settings, which a resumed optimiser would overwrite."""
        if "configure_optimizers" in vars(self):  # the user gave --optimizer
            return
        progress = self._progress(self.global_step + 1)
        cosine = FINAL_RATE + (1 - FINAL_RATE) * (1 + math.cos(math.pi * min(progress, 1))) / 2
        decayed, others, *slowed = self.trainer.optimizers[0].param_groups
        rate = self.hparams["learning_rate"] * min(progress / WARM_UP, cosine)
        decayed.update(lr=rate, weight_decay=self.hparams["weight_decay"])
        others.update(lr=rate)
        for group in slowed:
            group.update(lr=rate * self.hparams["linear_rate"])
