"""The Lightning callbacks of a fit: rollout error, and the best and the last checkpoint."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import deepcopy
from pathlib import Path
from typing import Any

import torch
from pytorch_lightning import Callback, Trainer
from pytorch_lightning.callbacks import ModelCheckpoint

from ..datamodules.episodes import Episodes
from .checkpoint import load_checkpoint
from .dynamics import Dynamics
from .rollout import (
    RolloutErrors,
    held_out_errors,
    horizon_steps,
    rollout_errors,
    rollout_score,
    start_points,
)

MONITOR = "validation/rollout_error"


class RolloutCallback(Callback):
    """Logs `<split>/rollout_error`, the mean over conditions of the open-loop error."""

    def __init__(self, horizon_s: float, validation_rollouts: int) -> None:
        self.horizon_s, self.validation_rollouts = horizon_s, validation_rollouts
        self.history: list[dict[str, Any]] = []

    def on_validation_epoch_end(self, trainer: Trainer, module: Any) -> None:
        module.log(MONITOR, self.validate(trainer, module))

    def on_test_epoch_end(self, trainer: Any, module: Any) -> None:
        test = trainer.datamodule.episodes("test")
        module.log("test/rollout_error", self._score(module.dynamics, test, held_out_errors))

    def validate(self, trainer: Trainer, module: Any) -> float:
        """The validation error, which joins the history once for each step."""
        error = self.validation_error(trainer, module)
        row = {"step": trainer.global_step, "rollout_error": error if error < math.inf else None}
        self.history = [*(old for old in self.history if old["step"] != row["step"]), row]
        return error

    def validation_error(self, trainer: Any, module: Any) -> float:
        """The error of the present weights. The ranks of a fit share out its rollouts."""

        def errors_of(model: Dynamics, episodes: Episodes, steps: int) -> RolloutErrors:
            rows = start_points(episodes, steps, self.validation_rollouts)
            own_rows = rows[trainer.global_rank :: trainer.world_size]
            errors = rollout_errors(model, episodes, own_rows, steps)
            if trainer.world_size == 1:
                return errors
            sums = (part.to(model.device) for part in vars(errors).values())
            return RolloutErrors(*(trainer.strategy.reduce(s, reduce_op="sum").cpu() for s in sums))

        return self._score(module.dynamics, trainer.datamodule.episodes("validation"), errors_of)

    def _score(
        self, model: Dynamics, episodes: Episodes, errors_of: Callable[..., RolloutErrors]
    ) -> float:
        scores = []
        for each in episodes.by_condition().values():
            errors = errors_of(model, each, horizon_steps(each, self.horizon_s))
            scores.append(rollout_score(model, errors, each.logged))
        return sum(scores) / len(scores)

    def state_dict(self) -> dict[str, Any]:
        return {"history": self.history}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.history = state["history"]


class BestCheckpoint(Callback):
    """Keeps the weights with the lowest `monitor`, be they those of a validation, those that the
    fit starts from or those that it ends with."""

    def __init__(self, file: Path, monitor: str, rollouts: RolloutCallback) -> None:
        self.file, self.monitor, self.rollouts = file, monitor, rollouts
        self.best, self.judged_step = math.inf, -1

    def on_train_start(self, trainer: Trainer, module: Any) -> None:
        if not trainer.strategy.broadcast(self.file.exists()):
            self._validate(trainer, module)
            return
        # Scored again, since the data or the horizon may have changed since it was kept.
        present = deepcopy(module.state_dict())
        module.load_state_dict(load_checkpoint(self.file)["state_dict"])
        with _evaluating(module):
            error = self.rollouts.validation_error(trainer, module)
            self.best = self._score(trainer, module, error)
        module.load_state_dict(present)

    def on_validation_end(self, trainer: Trainer, module: Any) -> None:
        if not trainer.sanity_checking:
            self._keep_if_best(trainer, float(trainer.callback_metrics[self.monitor]))

    def on_train_end(self, trainer: Trainer, module: Any) -> None:
        if self.judged_step != trainer.global_step:
            self._validate(trainer, module)

    def _validate(self, trainer: Trainer, module: Any) -> None:
        with _evaluating(module):
            score = self._score(trainer, module, self.rollouts.validate(trainer, module))
        self._keep_if_best(trainer, score)

    def _score(self, trainer: Any, module: Any, rollout_error: float) -> float:
        if self.monitor == MONITOR:
            return float(torch.tensor(rollout_error))  # rounded as a logged one is
        batches = trainer.datamodule.val_dataloader()
        return float(
            torch.stack([module.one_step_loss(b.to(module.device)) for b in batches]).mean()
        )

    def _keep_if_best(self, trainer: Trainer, score: float) -> None:
        self.judged_step = trainer.global_step
        if trainer.strategy.broadcast(score < self.best):
            self.best = score
            trainer.save_checkpoint(self.file, weights_only=False)


class LastCheckpoint(Callback):
    """Saves between two epochs, so that a fit which resumes from `file` equals an unbroken one."""

    def __init__(self, file: Path) -> None:
        self.file = file

    def on_train_epoch_start(self, trainer: Trainer, _: Any) -> None:
        self._save(trainer)

    def on_train_end(self, trainer: Trainer, _: Any) -> None:
        self._save(trainer)

    def on_save_checkpoint(self, trainer: Any, _: Any, checkpoint: dict[str, Any]) -> None:
        for callback in trainer.callbacks:
            if isinstance(callback, ModelCheckpoint):  # a user's own, whose state is absolute paths
                checkpoint["callbacks"].pop(callback.state_key, None)

    def on_load_checkpoint(self, trainer: Trainer, _: Any, checkpoint: dict[str, Any]) -> None:
        """Go on with a new epoch. Left to itself under `max_steps`, Lightning would first finish
        the stored one again, and count it twice."""
        stored, loop = checkpoint.pop("loops")["fit_loop"], trainer.fit_loop.epoch_loop
        trainer.fit_loop.epoch_progress.increment_by(stored["epoch_progress"]["current"]["started"])
        loop.batch_progress.increment_by(stored["epoch_loop.batch_progress"]["total"]["completed"])
        loop.automatic_optimization.optim_progress.load_state_dict(
            stored["epoch_loop.automatic_optimization.optim_progress"]
        )
        loop.on_load_checkpoint(stored["epoch_loop.state_dict"])

    def _save(self, trainer: Trainer) -> None:
        if trainer.global_step:
            trainer.save_checkpoint(self.file, weights_only=False)


@contextmanager
def _evaluating(module: torch.nn.Module) -> Iterator[None]:
    module.eval()
    with torch.no_grad():
        yield
    module.train()
