"""The paper's method: fit designs so that, through their maps, they accelerate like a reference.

A sample is a row of y, y', u and the reference's y''. Shapes: Z starts, B samples, n coordinates.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from .designs import Designs
from .fitting import Fit, schedule
from .loop import ClosedLoop
from .oscillators import Oscillators, uniform
from .settings import MatchingSettings

SPLIT = (0.7, 0.1, 0.2)
CHUNK = 512
QUICK_SAMPLES = 2048
STEPS_PER_EPOCH = 250


def draw_samples(reference: Oscillators, box: Tensor, count: int, seed: int) -> list[Tensor]:
    """For training, validation and test: independent, and uniform in the box."""
    size, generator = len(reference.bias), torch.Generator().manual_seed(seed)
    points = box[0].lerp(box[1], uniform((0, 1), generator, count, box.shape[1]))
    labels = reference.acceleration(*points.tensor_split([size, 2 * size], dim=-1))
    ends = (np.cumsum(SPLIT[:2]) * count).round().astype(int).tolist()
    return list(torch.cat([points, labels], dim=-1).tensor_split(ends))


def mismatch(loop: ClosedLoop, samples: Tensor) -> Tensor:
    """(Z, B, n): the loop's y'' less the reference's."""
    size = loop.rest.shape[-1]
    y, yd, u, wanted = samples.tensor_split([size, 2 * size, -size], dim=-1)
    return loop.mapped_acceleration(y, yd, u) - wanted


@torch.no_grad()
def acceleration_rmse(loop: ClosedLoop, samples: Tensor) -> Tensor:
    """(Z,), with the squares summed over the n components, as the paper has it."""
    squares = sum(mismatch(loop, chunk).square().sum((-2, -1)) for chunk in samples.split(CHUNK))
    return torch.as_tensor(squares / len(samples)).sqrt()


def additive_floor(reference: Oscillators, samples: Tensor) -> float:
    """The RMSE of the best sum of a function of the state and one of the input.

    The controllers form such a sum, and the reference's tanh does not. A design does better only
    by what its body's own nonlinearity adds.
    """
    size = len(reference.bias)
    y, yd, u, _ = samples[:CHUNK].tensor_split([size, 2 * size, -size], dim=-1)
    table = reference.acceleration(y[:, None], yd[:, None], u)  # every state with every input
    table = table - table.mean(0)
    return float((table - table.mean(1, keepdim=True)).square().sum(-1).mean().sqrt())


class Matching(Fit):
    """First the bodies and maps take on all that they can. Then the controllers join in.

    Between the two, least squares gives the feedback's linear units their first weights. Adam alone
    would need millions of steps to cancel a stiff body, which would be unfair to the frozen ones.
    """

    title, shown_metric = "Matching", "full_rmse"

    def __init__(
        self, designs: Designs, samples: list[Tensor], settings: MatchingSettings, seed: int
    ) -> None:
        super().__init__(settings.shaping_steps + settings.steps, STEPS_PER_EPOCH, seed)
        self.designs, self.settings = designs, settings
        self.training_samples, self.validation_samples, _ = samples

    def training_step(self, *_: Any) -> Tensor:
        rng = np.random.default_rng([self.seed, self.global_step])
        rows = rng.integers(len(self.training_samples), size=self.settings.batch_size)
        error = mismatch(self.designs.closed_loop(), self.training_samples[rows].to(self.device))
        # The log leaves each start's minimum where it is, and keeps its gradient near 1.
        return error.square().sum(-1).mean(-1).log().sum()

    def on_train_batch_start(self, *_: Any) -> None:
        settings, step = self.settings, self.global_step
        if step < settings.shaping_steps:
            rates = settings.shaping_rate * schedule((step + 1) / settings.shaping_steps), 0.0
        else:
            share = schedule((step + 1 - settings.shaping_steps) / settings.steps)
            rates = settings.body_rate * share, settings.learning_rate * share
        self.set_rates(rates)
        if step == settings.shaping_steps:
            self.trainer.optimizers[0].state.clear()
            self.cancel_linear_mismatch()

    @torch.no_grad()
    def cancel_linear_mismatch(self) -> None:
        samples, designs = self.training_samples[:QUICK_SAMPLES].to(self.device), self.designs
        points = F.pad(designs.standardised(samples[:, : -designs.size]), (0, 1), value=1.0)
        for _ in range(2):  # the mass matrix varies a little over the box
            solution = torch.linalg.pinv(points) @ mismatch(designs.closed_loop(), samples)
            weights = solution[:, [*range(2 * designs.size), -1]]
            designs.linear_feedback.sub_(weights.nan_to_num(0, 0, 0))

    def on_train_epoch_end(self) -> None:
        samples = self.validation_samples[:QUICK_SAMPLES].to(self.device)
        rmse = acceleration_rmse(self.designs.closed_loop(), samples)
        self.history.append({"step": self.global_step, "rmse": rmse.tolist()})
        free = self.designs.free.flatten()
        self.log_dict({"full_rmse": rmse[free].mean(), "partial_rmse": rmse[~free].mean()})

    def configure_optimizers(self) -> Any:
        shaping = [self.designs.body_change, self.designs.map_factors, self.designs.rest]
        others = [p for p in self.parameters() if not any(p is q for q in shaping)]
        groups = [{"params": shaping}, {"params": others}]
        return torch.optim.Adam(groups, betas=(0.9, 0.99), fused=True)
