"""Tunes oscillator networks for a task, among those that robots can imitate as they are built.

Each step draws a body within the tolerances, runs its network on training series, and fits a
readout to noisy sensors in closed form. Shapes: Z candidates, E examples, n coordinates.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from .candidates import Candidates
from .fitting import Fit, schedule
from .settings import BuildSettings, TuningSettings
from .tasks import Task

STEPS_PER_EPOCH = 25
LEAD_IN, SPAN = 150, 100  # samples of a forecast's window: before the scored ones, and scored
GLIMPSES = 25  # samples of a run from which its swing and its forces are taken
EARLY_STEPS = 10
FROZEN_SHARE = 0.2  # of the steps; a body that changes sooner settles for a poor controller
HEADROOM, CHARGE = 0.85, 4.0  # feedback is charged for from this share of its bound on
RIDGE, SHRINKAGE = 1e-4, 0.02  # near what the task's own readouts have


class Tuning(Fit):
    title, shown_metric = "Tuning", "full_loss"

    def __init__(
        self,
        candidates: Candidates,
        task: Task,
        settings: TuningSettings,
        build: BuildSettings,
        seed: int,
        fused: bool = True,
    ) -> None:
        super().__init__(settings.steps, min(settings.steps, STEPS_PER_EPOCH), seed)
        self.candidates, self.task, self.settings, self.fused = candidates, task, settings, fused
        self.noise = settings.margin * build.sensor_noise
        self.tolerances = {name: settings.margin * off for name, off in build.tolerances.items()}
        self.losses: list[Tensor] = []

    def training_step(self, *_: Any) -> Tensor:
        rng = np.random.default_rng([self.seed, self.global_step])
        generator = torch.Generator().manual_seed(int(rng.integers(2**32)))
        inputs, targets = (part.to(self.device) for part in self.draw_batch(rng))
        networks, length = self.candidates.networks(self.tolerances, generator), inputs.shape[1]
        if self.task.classifies:
            samples = range(length)[:: -max(length // GLIMPSES, 1)][::-1]
            glimpsed = networks.states(inputs, samples, self.fused)
            scored = glimpsed[:, :, -1:]
        else:
            scored = networks.states(inputs, range(length - targets.shape[1], length), self.fused)
            glimpsed = scored[:, :, :: SPAN // GLIMPSES]
        states = glimpsed.flatten(1, 2)
        y = states.chunk(2, dim=-1)[0]
        noise = self.noise * (y.amax(1) - y.amin(1))
        features, noise = standardised(scored.flatten(1, 2).chunk(2, dim=-1)[0].double(), noise)
        if self.task.classifies:
            loss = classification_loss(features, noise, targets, generator)
        else:
            loss = forecast_loss(features, noise, targets.flatten(0, 1))
        excess = self.candidates.feedback_share(states) - HEADROOM * self.settings.feedback_bound
        self.losses.append(loss.detach())
        self.motion = y.detach()
        return loss.log().sum() + CHARGE * excess.relu().square().sum()

    def draw_batch(self, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
        """Series (B, T, U) with their classes, or windows with their last samples' targets."""
        task, rows = self.task, self.task.test[0]
        if task.classifies:
            rows = rng.permutation(rows)[: self.settings.series]
            return task.inputs[rows], torch.from_numpy(task.targets[rows])
        scored, span = task.inputs.shape[1] - task.first, min(SPAN, len(rows) // 2)
        length = span + min(LEAD_IN, task.first + len(rows) // 4)
        fits = rows % scored >= max(span, length - task.first) - 1
        ends = rng.choice(rows[fits], (self.settings.windows, 1))
        times = task.first + ends % scored + np.arange(1 - length, 1)
        targets = task.targets[ends + np.arange(1 - span, 1)]
        return task.inputs[ends // scored, times], torch.from_numpy(targets)

    def on_train_batch_start(self, *_: Any) -> None:
        progress = (self.global_step + 1) / self.settings.steps
        rate = self.settings.learning_rate * schedule(progress)
        size = self.candidates.offset.shape[-1]
        self.set_rates([rate * (progress > FROZEN_SHARE), rate / 2, rate, rate / size**0.5])

    def on_before_optimizer_step(self, optimizer: Any) -> None:
        """Each candidate's gradient gets length 1, since a recurrence's has cliffs."""
        super().on_before_optimizer_step(optimizer)
        gradients = [each.grad for each in self.parameters() if each.grad is not None]
        lengths = torch.cat([each.reshape(len(each), -1) for each in gradients], 1).norm(dim=1)
        for each in gradients:
            each.movedim(0, -1).div_(lengths + 1e-12)

    def on_train_batch_end(self, *_: Any) -> None:
        self.candidates.follow(self.motion, self.global_step <= EARLY_STEPS)

    def on_train_epoch_end(self) -> None:
        partial, full, _ = torch.stack(self.losses).mean(0).chunk(3)
        self.losses.clear()
        self.history.append({"step": self.global_step, "loss": [*partial.tolist(), *full.tolist()]})
        self.log_dict({"full_loss": full.mean(), "partial_loss": partial.mean()})

    def configure_optimizers(self) -> Any:
        own, drive, coupling = self.candidates, self.candidates.drive, self.candidates.coupling
        groups = (
            [own.body],
            [own.log_dt],
            [drive.weight, drive.bias, own.offset, coupling.bias],
            [drive.mixing, coupling.weight, coupling.mixing],  # n by n, so their steps add up
        )
        return torch.optim.Adam([{"params": group} for group in groups], betas=(0.9, 0.95))


def standardised(features: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
    """The features (Z, E, n) and their noise's standard deviation (Z, n), on a scale of 1."""
    scale = (features.var(1) + noise.square() + 1e-20).sqrt()
    return (features - features.mean(1, keepdim=True)) / scale[:, None], noise / scale


def forecast_loss(features: Tensor, noise: Tensor, targets: Tensor) -> Tensor:
    """(Z,): the RMSE, over the targets' (E, outputs) spread, that least squares would leave."""
    targets = targets - targets.mean(0)
    covariance = features.mT @ features / len(targets) + (noise.square() + RIDGE).diag_embed()
    shared = features.mT @ targets / len(targets)
    explained = (shared * torch.linalg.solve_ex(covariance, shared).result).sum((1, 2))
    return (1 - explained / targets.square().mean(0).sum()).sqrt()


def classification_loss(
    features: Tensor, noise: Tensor, classes: Tensor, generator: torch.Generator
) -> Tensor:
    """(Z,): the cross-entropy of a linear discriminant."""
    members = F.one_hot(classes.unique(return_inverse=True)[1]).to(features)
    means = members.T @ features / members.sum(0)[:, None]
    within = features - members @ means
    covariance = within.mT @ within / max(len(members) - members.shape[1], 1)
    weights = torch.linalg.solve_ex(
        covariance + (noise.square() + SHRINKAGE).diag_embed(), means.mT
    ).result
    sensed = features + noise[:, None] * torch.randn(features.shape, generator=generator).to(noise)
    logits = sensed @ weights - (means.mT * weights).sum(1, keepdim=True) / 2
    return -(logits.log_softmax(-1) * members).sum(-1).mean(1) + 1e-3  # its log stays finite
