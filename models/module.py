"""Fitting the dynamics model: one step ahead at first, then on its own rollouts."""

import math
from dataclasses import asdict, dataclass, fields
from typing import Annotated, Any

import torch
from pydantic import Field
from pytorch_lightning import LightningModule
from pytorch_lightning.callbacks import Timer
from pytorch_lightning.cli import LightningCLI, instantiate_class
from torch import Tensor
from torch.nn import functional as F

from ..core.errors import UserError, require
from ..core.settings import NotNegative, Positive, Share
from ..datamodules.abstraction import Abstraction
from ..datamodules.episodes import Rows
from .dynamics import Architecture, Dynamics
from .kinematics import Integral
from .rigid_body import RigidBodySettings, describe
from .rollout import LEAD_IN, start_points
from .soap import Soap

MOST_WEIGHTS = 10**8
SEED_STRIDE = 0x9E3779B1  # between the noise of two seeds; torch's generator reads 32 bits
WARM_UP = 0.03
FINAL_RATE = 0.01
SHORTEST_UNROLL = 0.2
RECOVERY_WEIGHT = 4.0
LARGEST_JITTER = 0.25  # standard deviations
STEP_SAMPLES = 65536
GOLDEN_RATIO = (1 + 5**0.5) / 2  # its multiples' fractions spread evenly


class Diverged(UserError):
    """A fit's loss is no longer finite."""


Window = Annotated[int, Field(gt=0, le=256)]


@dataclass(frozen=True)
class ModelSettings:
    """The section `model`.

    Args:
        width: Of the transformer.
        layers: Of the transformer.
        heads: Of its attention.
        window: Tokens that each layer attends to.
        lags: Tokens that the linear path sees.
        learning_rate: The peak of a warm-up and cosine schedule.
        weight_decay: Decoupled, on the networks' matrices.
        input_noise: Added to past states, in units of each channel's typical step.
        unroll: The steps, growing to this many, that it runs on its own predictions later on.
        unroll_from: The share of the epochs after which that begins.
        linear_rate: The linear path's share of the learning rate; by default 1.
        cold_starts: The share of the training that goes to predictions with less history than
            `lags`, as after a reset. By default, whatever share of a crop they are.
        jitter: Noise on what the transformer sees, and the linear path does not, in units of each
            input's typical step. It keeps the network from learning a small dataset by heart.
        dropout: In the transformer.
        gates: The units of a gated path, for contacts and other sudden changes.
        hidden: States that no channel records, which that path keeps.
        linear_actions: Keeps the actions from that path's gates.
        prior: A URDF whose rigid bodies are a path of the model.
        init_from: A run or a shipped study whose model the fit starts from.
    """

    width: Annotated[int, Field(gt=0, le=2048)]
    layers: Annotated[int, Field(ge=0, le=64)]
    heads: Annotated[int, Field(gt=0, le=256)]
    window: Window
    lags: Annotated[int, Field(gt=0, le=1024)]
    learning_rate: Positive
    weight_decay: NotNegative
    input_noise: NotNegative
    unroll: Annotated[int, Field(gt=0, le=16384)]
    unroll_from: Share
    linear_rate: NotNegative | None
    cold_starts: Share | None
    jitter: NotNegative | None
    dropout: Share | None
    gates: Annotated[int, Field(gt=0, le=1024)] | None = None
    hidden: Annotated[int, Field(gt=0, le=64)] | None = None
    linear_actions: bool | None = None
    prior: RigidBodySettings | None = None
    init_from: str | None = None

    def __post_init__(self) -> None:
        require(
            self.weight_count <= MOST_WEIGHTS,
            f"The model would have {self.weight_count:,} weights, and the limit is "
            f"{MOST_WEIGHTS:,}. Lower model.width or model.layers.",
        )

    @property
    def weight_count(self) -> int:
        """The weights in the transformer's layers."""
        return 8 * self.layers * self.width**2

    @property
    def architecture(self) -> Architecture:
        sizes = {field.name: getattr(self, field.name) for field in fields(Architecture)}
        sizes["prior"] = self.prior and describe(self.prior)
        return Architecture(**sizes)


def with_noise(model: Dynamics, rows: Tensor, level: float) -> Tensor:
    """Table rows with noise on their state, in units of each channel's typical step."""
    if not level:
        return rows
    scale, noise = level * model.increment_scale.std, torch.randn(rows.shape, device=rows.device)
    return rows + noise * F.pad(scale, (0, rows.shape[-1] - len(scale)))


def rollout_loss(model: Dynamics, predicted: Tensor, true: Tensor, logged: bool) -> Tensor:
    """The weighted mean over channels of the log of some crops' mean RMSE.

    The log keeps any unit from dominating. Squares within a crop heed sudden jumps, such as gear
    changes, and the plain mean over crops keeps a rare spin from hiding small biases.
    """
    size, scale = predicted.shape[-1], model.increment_scale.std
    error = (predicted - true[..., :size]) / F.pad(scale, (0, size - len(scale)), value=1.0)
    rmse = (error.square().mean(1) + 1e-6).sqrt().mean(0)
    # Errors in the recovered channels and their inputs are the ones that add up over a rollout.
    # But a logged pose has errors of its own, which the state must not bend to.
    weights = F.pad(torch.ones_like(scale), (0, size - len(scale)))
    if not logged:
        weights[model.recovery_inputs] = weights[len(scale) :] = RECOVERY_WEIGHT
    return (rmse.log() * weights).sum() / weights.sum()


class DynamicsModule(LightningModule):
    """Trains a `Dynamics` model on the crops of an `EpisodeDataModule`.

    Args:
        rate: Of the data and the model, in Hz.
        seed: Of the training noise.
        optimizer: `{class_path, init_args}`, in place of SOAP with a cosine schedule.
        lr_scheduler: The same, for that optimizer.
    """

    def __init__(
        self,
        roles: Abstraction,
        rate: float,
        settings: ModelSettings,
        seed: int = 0,
        optimizer: dict[str, Any] | None = None,
        lr_scheduler: dict[str, Any] | None = None,
    ) -> None:
        super().__init__()
        self.rate, self.settings, self.seed = rate, settings, seed
        self.optimizer_spec, self.scheduler_spec = optimizer, lr_scheduler
        self.dynamics = Dynamics(roles, rate, settings.architecture)
        self.is_pose_noisy, self.known_rows = False, LEAD_IN + 1
        # An image's recovered channels are not mirrored, so its target is summed from its state.
        self.sums_its_own = bool(roles.symmetries)

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        """Add what `read_model` needs. No path goes in: a checkpoint may be passed on."""
        settings = asdict(self.settings) | asdict(self.dynamics.architecture)
        del settings["init_from"]
        checkpoint["hyper_parameters"] = settings | {
            "abstraction": self.dynamics.abstraction.portable(),
            "rate": self.rate,
            "optimizer": self.optimizer_spec,
            "lr_scheduler": self.scheduler_spec,
        }

    def on_train_start(self) -> None:
        trainer: Any = self.trainer
        episodes, model, jitter = trainer.datamodule.episodes("train"), self.dynamics, None
        is_exact = isinstance(model.recovery, Integral) and model.recovery.differences
        self.is_pose_noisy = episodes.logged and not is_exact
        if self.settings.jitter:
            pairs = episodes.windows(start_points(episodes, 1, STEP_SAMPLES), 0, 1).to(self.device)
            tokens = model.tokens_of(pairs)
            typical_step = (tokens[:, 1] - tokens[:, 0]).std(0, correction=0)
            jitter = (self.settings.jitter * typical_step).clamp(max=LARGEST_JITTER)
        model.transformer.regularise(jitter, self.settings.dropout or 0.0)

    def training_step(self, crops: Tensor, _: int) -> Tensor:
        # Seeded at each step, so that a resumed fit is the same as an unbroken one.
        # `torch.manual_seed` takes milliseconds for the GPUs, also where there are none.
        seed = torch.default_generator.manual_seed if crops.is_cpu else torch.manual_seed
        seed((self.seed * SEED_STRIDE + self.global_step) % 2**32)
        progress, start = self._progress(self.global_step), self.settings.unroll_from
        if progress < start or start == 1:
            loss = self.one_step_loss(crops)
        else:  # long rollouts cost the most, so they come last
            share = max(SHORTEST_UNROLL, ((progress - start) / (1 - start)) ** 2)
            loss = self.unrolled_loss(crops, math.ceil(share * self.settings.unroll))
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

    def predict_step(self, episode: tuple[str, Tensor], index: int) -> Tensor:
        """The episode's rows, with state and recovered channels predicted after the known ones."""
        rows = episode[1].clone()
        past = min(self.known_rows, len(rows) - 1)
        trainer: Any = self.trainer
        test = trainer.datamodule.episodes("test")
        predicted = self.dynamics.predict(rows[None], past, test.ground(test.first_rows[[index]]))[
            0
        ]
        rows[past:, : predicted.shape[1]] = predicted
        return rows

    def one_step_loss(self, crops: Tensor) -> Tensor:
        """The loss of predicting each row of the crops (B, T, channels) from those before it."""
        rows = Rows.split(self._with_noise(crops[:, :-1]), self.dynamics.abstraction)
        predicted = self.dynamics.one_step(rows.state, rows.action, rows.context)
        share, cold = self.settings.cold_starts, self.settings.lags - 1
        if share is None or not 0 < cold < predicted.shape[1]:
            return self._loss(predicted, crops[:, 1:])
        warm_loss = self._loss(predicted[:, cold:], crops[:, 1 + cold :])
        return warm_loss.lerp(self._loss(predicted[:, :cold], crops[:, 1 : 1 + cold]), share)

    def unrolled_loss(self, crops: Tensor, steps: int) -> Tensor:
        """The loss of a rollout of `steps` within each crop, on the model's own predictions."""
        steps = min(steps, crops.shape[1] - 1)
        # From one past state, as after a reset, up to as many as the crop holds.
        most_past = crops.shape[1] - steps
        past = 1 + self.global_step % most_past
        share = self.settings.cold_starts
        if share is not None and self.global_step * GOLDEN_RATIO % 1 >= share:
            past = most_past
        # Two steps take the crop's beginning, and the next two its end.
        start = 0 if self.global_step % 4 < 2 else most_past - past
        known, future = crops[:, start : start + past + steps].split([past, steps], dim=1)
        windows = torch.cat([self._with_noise(known), future], dim=1)
        if self.sums_its_own:
            rows = Rows.split(torch.cat([known[:, -1:], future], dim=1), self.dynamics.abstraction)
            path = self.dynamics.recover(rows.recovered[:, 0], rows.state)
            future = torch.cat([rows.state[:, 1:], path], dim=-1)
        return self._loss(self.dynamics.predict(windows, past), future)

    def _progress(self, step: int) -> float:
        """The share of the fit that is over, by steps or by `max_time`, whichever ends first."""
        trainer: Any = self.trainer
        steps = trainer.estimated_stepping_batches  # infinite or -1 if only time ends the fit
        shares = [step / steps if steps > 0 else 0.0]
        for timer in (c for c in trainer.callbacks if isinstance(c, Timer)):
            if (left := timer.time_remaining()) is not None:
                shares.append(timer.time_elapsed() / (timer.time_elapsed() + left))
        return min(max(shares), 1.0)

    def _with_noise(self, rows: Tensor) -> Tensor:
        return with_noise(self.dynamics, rows, self.training * self.settings.input_noise)

    def _loss(self, predicted: Tensor, true: Tensor) -> Tensor:
        return rollout_loss(self.dynamics, predicted, true, self.is_pose_noisy)

    def configure_optimizers(self) -> Any:
        """The user's optimiser, or else SOAP, whose rates `on_train_batch_start` sets."""
        if self.optimizer_spec:
            optimizer = instantiate_class(self.parameters(), self.optimizer_spec)
            scheduler = self.scheduler_spec and instantiate_class(optimizer, self.scheduler_spec)
            return LightningCLI.configure_optimizers(self, optimizer, scheduler or None)
        model = self.dynamics
        networks = [
            *model.transformer.named_parameters(),
            *(model.gated.named_parameters() if model.gated else ()),
        ]
        decayed = [p for name, p in networks if name.endswith("weight")]
        slowed = [] if self.settings.linear_rate is None else list(model.linear.parameters())
        others = [p for p in model.parameters() if not any(p is q for q in decayed + slowed)]
        groups = [{"params": decayed}, {"params": others}]
        if slowed:
            groups.append({"params": slowed})
        return Soap(groups, self.settings.learning_rate)

    def on_train_batch_start(self, *_: Any) -> None:
        """Set the rate from this call's settings, which a resumed optimiser would overwrite."""
        if self.optimizer_spec:
            return
        progress = self._progress(self.global_step + 1)
        cosine = FINAL_RATE + (1 - FINAL_RATE) * (1 + math.cos(math.pi * progress)) / 2
        decayed, others, *slowed = self.trainer.optimizers[0].param_groups
        rate = self.settings.learning_rate * min(progress / WARM_UP, cosine)
        decayed.update(lr=rate, weight_decay=self.settings.weight_decay)
        others.update(lr=rate)
        for group in slowed:
            group.update(lr=rate * (self.settings.linear_rate or 0.0))
