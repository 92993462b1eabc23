"""The one way to build a Lightning Trainer from a study's `trainer` section."""

import logging
import re
import traceback
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from copy import deepcopy
from pathlib import Path
from typing import Any

import torch
import yaml
from jsonargparse import ArgumentError
from pytorch_lightning import Callback, Trainer
from pytorch_lightning.cli import LightningArgumentParser, LRSchedulerTypeTuple
from pytorch_lightning.loggers import Logger
from pytorch_lightning.plugins.environments import LightningEnvironment
from pytorch_lightning.plugins.io import TorchCheckpointIO
from pytorch_lightning.utilities import rank_zero_only
from pytorch_lightning.utilities.exceptions import MisconfigurationException
from torch.optim import Optimizer

from ..core.console import progress
from ..core.errors import UserError, require
from .checkpoint import load_checkpoint, save_checkpoint

Log = Callable[[int, Mapping[str, float]], None]
"""Takes a step and its metrics."""

LIGHTNING_PACKAGES = ("pytorch_lightning", "lightning_fabric", "jsonargparse")
NEEDLESS_WARNINGS = (
    ".*does not have many workers",
    "(?s).*(JsonargparseDeprecationWarning|``instantiate_classes`` was deprecated)",
    ".*isinstance.treespec, LeafSpec",
    ".*smaller than the logging interval",
    ".*It is recommended to use `self.log",
    "The `srun` command is available",
    "Be aware that when using `ckpt_path`",
)


class Rank(LightningEnvironment):
    """A process's place in a fit. With it Lightning neither starts the command line again for each
    device, nor takes its ranks from a scheduler's variables."""

    creates_processes_externally = True

    def __init__(self, index: int = 0) -> None:
        super().__init__()
        self.index = index

    def local_rank(self) -> int:
        return self.index

    def sibling(self, index: int) -> "Rank":
        """Another process of the same fit, which meets this one at its port."""
        other = Rank(index)
        other._main_port = self.main_port
        return other


def make_trainer(
    given: Mapping[str, Any],
    device: torch.device,
    folder: Path,
    callbacks: Sequence[Callback] = (),
    log: Log | None = None,
    rank: Rank | None = None,
) -> Trainer:
    """A Trainer with the `given` arguments. Their callbacks, loggers and plugins add to ours.

    Build and use it under `user_errors`.
    """
    require(
        str(given.get("num_nodes", 1)) == "1",
        "A fit runs on one machine. Leave trainer.num_nodes out.",
    )
    defaults = {
        "accelerator": device.type,
        "devices": 1 if device.index is None else [device.index],
        "default_root_dir": str(folder),
        "enable_checkpointing": "ModelCheckpoint" in str(given.get("callbacks")),
        "enable_progress_bar": "ProgressBar" in str(given.get("callbacks")),
        "enable_model_summary": False,
        "num_sanity_val_steps": 0,
    }
    rank = rank or Rank()
    rank.set_global_rank(rank.index)
    parser = lightning_parser()
    parsed = parser.instantiate_classes(
        parser.parse_object({"trainer": {**defaults, **deepcopy(given)}})
    )
    arguments = vars(parsed.trainer)
    ours: dict[str, Sequence[Any]] = {
        "callbacks": callbacks,
        "logger": [CallbackLogger(log)],
        "plugins": [AtomicCheckpointIO(), rank],
    }
    return Trainer(**arguments | {key: [*_as_list(arguments[key]), *ours[key]] for key in ours})


def parse_optimizer(optimizer: Any, lr_scheduler: Any) -> dict[str, Any]:
    """The two sections by their names, each with its full class path and all its arguments."""
    sections, parser = {"optimizer": optimizer, "lr_scheduler": lr_scheduler}, lightning_parser()
    with user_errors():
        given = parser.parse_object({key: spec for key, spec in sections.items() if spec})
        parsed = yaml.safe_load(parser.dump(given))
    return {key: parsed.get(key) for key in sections}


def lightning_parser() -> LightningArgumentParser:
    """Reads the sections `trainer`, `optimizer` and `lr_scheduler` as LightningCLI does."""
    parser = LightningArgumentParser(prog="nrd fit", exit_on_error=False, default_env=False)
    parser.add_lightning_class_args(Trainer, "trainer")
    parser.add_optimizer_args((Optimizer,))
    parser.add_lr_scheduler_args(LRSchedulerTypeTuple)
    return parser


@contextmanager
def user_errors() -> Iterator[None]:
    """Raise Lightning's complaints about settings as ours, and silence its chatter."""
    for name in LIGHTNING_PACKAGES:
        logging.getLogger(name).setLevel(logging.WARNING)
    with warnings.catch_warnings():
        for message in NEEDLESS_WARNINGS:
            warnings.filterwarnings("ignore", message)
        try:
            yield
        except (ArgumentError, MisconfigurationException, ValueError, RuntimeError) as error:
            origin = Path(traceback.extract_tb(error.__traceback__)[-1].filename).parts
            if not isinstance(error, ArgumentError) and not {*LIGHTNING_PACKAGES} & {*origin}:
                raise
            raise UserError(
                f"{error}\n`nrd fit --trainer.help` lists Lightning's options."
            ) from None


class EpochProgress(Callback):
    """Shows the same bar as the other commands, with a metric's latest value."""

    def __init__(self, label: str, metric: str) -> None:
        self.label, self.metric, self.bar = label, metric, ExitStack()

    @rank_zero_only
    def on_train_start(self, trainer: Trainer, _: Any) -> None:
        epochs = max(trainer.max_epochs or 0, 1)
        self.advance = self.bar.enter_context(progress(self.label, epochs, trainer.current_epoch))

    @rank_zero_only
    def on_train_epoch_end(self, trainer: Trainer, _: Any) -> None:
        value, name = trainer.callback_metrics.get(self.metric), re.sub("[/_]", " ", self.metric)
        self.advance("" if value is None else f"{name} {value:.4f}")

    def on_train_end(self, *_: Any) -> None:
        self.bar.close()

    def on_exception(self, *_: Any) -> None:
        self.bar.close()


class CallbackLogger(Logger):
    """Hands Lightning's metrics to a `Log`."""

    name, version = "nrd", 0

    def __init__(self, log: Log | None) -> None:
        super().__init__()
        self.log = log

    def log_metrics(self, metrics: dict[str, float], step: int | None = None) -> None:
        if self.log:
            self.log(step or 0, metrics)

    def log_hyperparams(self, *_: Any, **__: Any) -> None:
        """Does nothing: a tracked run has the whole study as its config."""


class AtomicCheckpointIO(TorchCheckpointIO):
    """Has Lightning write and read its checkpoints as all others here are."""

    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, *_: Any, **__: Any) -> None:
        save_checkpoint(Path(path), checkpoint)

    def load_checkpoint(self, path: Any, *_: Any, **__: Any) -> dict[str, Any]:
        return load_checkpoint(Path(path))


def _as_list(value: Any) -> list[Any]:
    if value is None or isinstance(value, bool):
        return []
    return value if isinstance(value, list) else [value]
