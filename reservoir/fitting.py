"""What the two methods of design share: a fit of all starts at once, which resumes."""

import math
from collections.abc import Sequence
from typing import Any

from pytorch_lightning import LightningModule
from torch.utils.data import DataLoader

WARM_UP = 0.02
FINAL_RATE = 0.003


class Fit(LightningModule):
    """A subclass draws each step's batch from `seed` and the step's number alone, so that a
    resumed fit is the same as an unbroken one."""

    title: str
    shown_metric: str

    def __init__(self, steps: int, steps_per_epoch: int, seed: int) -> None:
        super().__init__()
        self.steps_per_epoch, self.seed = steps_per_epoch, seed
        self.epochs = math.ceil(steps / steps_per_epoch)
        self.history: list[dict[str, Any]] = []

    def train_dataloader(self) -> DataLoader:
        steps: Any = range(self.steps_per_epoch)
        return DataLoader(steps, batch_size=None)

    def set_rates(self, rates: Sequence[float]) -> None:
        for group, rate in zip(self.trainer.optimizers[0].param_groups, rates, strict=True):
            group["lr"] = rate

    def on_before_optimizer_step(self, _: Any) -> None:
        for parameter in self.parameters():  # one start's bad batch must not end the fit
            if parameter.grad is not None:
                parameter.grad.nan_to_num_(0.0, 0.0, 0.0)

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["history"] = self.history

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self.history = checkpoint["history"]


def schedule(progress: float) -> float:
    cosine = (1 + math.cos(math.pi * min(progress, 1))) / 2
    return min(progress / WARM_UP, FINAL_RATE + (1 - FINAL_RATE) * cosine)
