"""The Lightning callbacks of every fit: rollout error, and the checkpoints that it selects."""

import math
from pathlib import Path
from typing import Any

from pytorch_lightning import Callback, LightningModule, Trainer
from pytorch_lightning.callbacks import ModelCheckpoint
from pytorch_lightning.plugins.io import TorchCheckpointIO

from ..core.errors import require
from .checkpoint import load_checkpoint, save_checkpoint
from .ridge import start_from_ridge
from .rollout import RolloutErrors, horizon_steps, rollout_errors, rollout_score, start_points

MONITOR = "validation/rollout_error"


class RidgeStart(Callback):
    """Fits the scales and the linear path before training. A checkpoint then overwrites them."""

    def __init__(self, horizon_s: float) -> None:
        self.horizon_s = horizon_s

    def setup(self, trainer: Any, module: Any, stage: str) -> None:
        if stage == "fit":
            train, validation = map(trainer.datamodule.episodes, ("train", "validation"))
            steps = horizon_steps(validation, self.horizon_s)
            start_from_ridge(module.dynamics, train, validation, steps)


class WarmStart(Callback):
    """Begins with the weights and scales of a checkpoint, and with a new optimiser and schedule."""

    def __init__(self, checkpoint: Path) -> None:
        self.checkpoint = checkpoint

    def setup(self, trainer: Trainer, module: LightningModule, stage: str) -> None:
        module.load_state_dict(load_checkpoint(self.checkpoint)["state_dict"])


class RolloutCallback(Callback):
    """Logs `<split>/rollout_error`, the mean over conditions of the open-loop error."""

    def __init__(self, horizon_s: float, rollouts: int) -> None:
        self.horizon_s, self.rollouts = horizon_s, rollouts
        self.history: list[dict[str, float | None]] = []

    def on_validation_epoch_end(self, trainer: Trainer, module: LightningModule) -> None:
        score = self._log(trainer, module, "validation", self.rollouts)
        if trainer.state.fn == "fit" and not trainer.sanity_checking:
            finite = score if math.isfinite(score) else None
            self.history.append({"step": trainer.global_step, "rollout_error": finite})

    def on_test_epoch_end(self, trainer: Trainer, module: LightningModule) -> None:
        self._log(trainer, module, "test", None)

    def on_fit_end(self, trainer: Trainer, module: LightningModule) -> None:
        require(
            not self.history or any(row["rollout_error"] is not None for row in self.history),
            "No validation rollout stayed finite. Lower model.learning_rate or record more data.",
        )

    def _log(self, trainer: Any, module: Any, split: str, at_most: int | None) -> float:
        scores = []
        for episodes in trainer.datamodule.episodes(split).by_condition().values():
            steps = horizon_steps(episodes, self.horizon_s)
            rows = start_points(episodes, steps, at_most)[trainer.global_rank :: trainer.world_size]
            sums = [*vars(rollout_errors(module.dynamics, episodes, rows, steps)).values()]
            if trainer.world_size > 1:
                sums = [trainer.strategy.reduce(s.to(module.device), reduce_op="sum") for s in sums]
            errors = RolloutErrors(*(s.cpu() for s in sums))
            scores.append(rollout_score(module.dynamics, errors, episodes.logged))
        score = sum(scores) / len(scores)
        module.log(f"{split}/rollout_error", score)
        return score

    def state_dict(self) -> dict[str, Any]:
        return {"history": self.history}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.history = state["history"]


class PortableCheckpoint(ModelCheckpoint):
    """Keeps one file, and stores no path, so that a moved run remembers its best score."""

    def __init__(self, folder: Path, name: str, monitor: str | None) -> None:
        super().__init__(folder, name, monitor, enable_version_counter=False)
        self.file = Path(str(self.dirpath), name + self.FILE_EXTENSION)

    @property
    def state_key(self) -> str:
        return f"PortableCheckpoint:{self.filename}"

    def state_dict(self) -> dict[str, Any]:
        return {"score": self.best_model_score}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        # The file's own score, not the resumed checkpoint's: a kill may have come between the two.
        if self.monitor and self.file.exists():
            score = load_checkpoint(self.file)["callbacks"][self.state_key]["score"]
            self.best_model_path = self.kth_best_model_path = str(self.file)
            self.best_model_score = self.kth_value = score
            self.best_k_models = {str(self.file): score}


def checkpoints(folder: Path, monitor: str | None = None) -> list[ModelCheckpoint]:
    """Two of them, because Lightning refreshes `last.ckpt` only when the score improves."""
    best = PortableCheckpoint(folder, "best", monitor or MONITOR)
    return [best, PortableCheckpoint(folder, "last", None)]


class AtomicCheckpointIO(TorchCheckpointIO):
    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, *_: Any, **__: Any) -> None:
        save_checkpoint(Path(path), checkpoint)

    def load_checkpoint(self, path: Any, *_: Any, **__: Any) -> dict[str, Any]:
        return load_checkpoint(Path(path))
