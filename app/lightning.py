"""LightningCLI, driven by a study's resolved settings."""

import logging
import traceback
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
import yaml
from jsonargparse import ArgumentError
from pytorch_lightning import Callback, Trainer
from pytorch_lightning.cli import LightningArgumentParser, LightningCLI, LRSchedulerTypeTuple
from pytorch_lightning.loggers import Logger
from pytorch_lightning.utilities import rank_zero_only
from pytorch_lightning.utilities.exceptions import MisconfigurationException
from torch.optim import Optimizer

from ..core.errors import UserError, check_known, require
from ..core.studies import Config, resolve
from ..core.tracking import Tracker
from ..datamodules.datamodule import EpisodeDataModule
from ..models.callbacks import AtomicCheckpointIO
from ..models.module import DynamicsModule
from .request import LIGHTNING_KEYS

LIGHTNING_PACKAGES = ("pytorch_lightning", "lightning_fabric", "jsonargparse")
HARDWARE_OPTIONS = ("accelerator", "devices", "strategy", "precision")
NEEDLESS_WARNINGS = (
    "LightningCLI's args parameter",
    ".*does not have many workers",
    "Be aware that when using `ckpt_path`",
    "(?s).*(JsonargparseDeprecationWarning|``instantiate_classes`` was deprecated)",
    "Checkpoint directory .* exists",
    ".*isinstance.treespec, LeafSpec",
    ".*smaller than the logging interval",
    ".*It is recommended to use `self.log",
    "`DynamicsModule.configure_optimizers` will be overridden",
)


@contextmanager
def user_errors() -> Iterator[None]:
    """Lightning's complaints about settings, as ours, and without its chatter."""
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


def _parser() -> LightningArgumentParser:
    parser = LightningArgumentParser(prog="nrd fit", exit_on_error=False, default_env=False)
    parser.add_lightning_class_args(Trainer, "trainer")
    parser.add_optimizer_args((Optimizer,))
    parser.add_lr_scheduler_args(LRSchedulerTypeTuple)
    return parser


def with_lightning_overrides(
    config: Config, overrides: Sequence[tuple[str, str]] = (), with_defaults: bool = False
) -> Config:
    """Check Lightning's sections, and apply overrides such as `--trainer.callbacks+=Timer`."""
    parser = _parser()
    if ("trainer.help", "") in overrides:
        parser.print_help()
        parser.exit()
    known = [f"trainer.{name}" for name in vars(parser.get_defaults().trainer)]
    typed = [key.split(".")[1].rstrip("+") for key, _ in overrides if key.startswith("trainer.")]
    names = [*config["trainer"], *typed]
    check_known("setting", [f"trainer.{name}" for name in names], known)
    resolved = resolve(config)
    arguments = [f"--{key}={_filled(value, resolved)}".rstrip("=") for key, value in overrides]
    with user_errors():
        given = parser.parse_object({key: resolved[key] for key in LIGHTNING_KEYS if resolved[key]})
        parsed = yaml.safe_load(parser.dump(parser.parse_args(arguments, namespace=given)))
    trainer = parsed["trainer"]
    trainer = trainer if with_defaults else {name: trainer.get(name) for name in names}
    return config | {key: parsed.get(key) for key in LIGHTNING_KEYS} | {"trainer": trainer}


def check_trainer(config: Config) -> None:
    trainer = with_lightning_overrides(config)["trainer"]
    hardware = {
        k: v for k, v in trainer.items() if k in HARDWARE_OPTIONS and not isinstance(v, dict)
    }
    with user_errors():
        Trainer(**{"devices": 1, **hardware}, logger=False)
    ends = trainer.get("max_epochs") not in (None, -1) or trainer.get("max_steps", -1) > 0
    require(
        ends or trainer.get("max_time"),
        "The fit's schedule needs an end. Set trainer.max_epochs, max_steps or max_time.",
    )
    require(
        config["optimizer"] or not config["lr_scheduler"],
        "lr_scheduler works only with an optimizer. Name one, as in --optimizer=AdamW.",
    )


def _filled(value: str, config: Config) -> str:
    return str(resolve(config | {"value": value})["value"]) if "${" in value else value


class TrackerLogger(Logger):
    """Sends a stage's metrics to the command's W&B run."""

    name, version = "wandb", 0

    def __init__(self, tracker: Tracker, stage: str) -> None:
        super().__init__()
        self.tracker, self.stage = tracker, stage

    @rank_zero_only
    def log_metrics(self, metrics: dict[str, float], step: int | None = None) -> None:
        self.tracker.log(self.stage, step or 0, metrics)

    def log_hyperparams(self, *_: Any, **__: Any) -> None:
        """The run has the whole study as its config."""


def trainer_settings(given: Config, device: torch.device, folder: Path) -> Config:
    return {
        "accelerator": device.type,
        "devices": 1 if device.index is None else [device.index],
        "default_root_dir": str(folder),
        "enable_progress_bar": "ProgressBar" in str(given.get("callbacks")),
        "enable_model_summary": False,
        "num_sanity_val_steps": 0,
    } | given


def make_trainer(
    given: Config, device: torch.device, folder: Path, callbacks: list[Callback], logger: Logger
) -> Trainer:
    """For a fit that has no subcommands, and so no use for LightningCLI."""
    parser = _parser()
    settings = parser.parse_object({"trainer": trainer_settings(given, device, folder)})
    settings = parser.instantiate_classes(settings).trainer
    return Trainer(**vars(settings) | _with_ours(settings, callbacks, logger))


class StudyCLI(LightningCLI):
    """Runs a subcommand with callbacks and a logger that the user's own add to, never replace."""

    def __init__(
        self, subcommand: str, config: Config, callbacks: list[Callback], logger: Logger
    ) -> None:
        self.forced_callbacks, self.forced_logger = callbacks, logger
        self.result: Any = None
        with user_errors():
            super().__init__(
                DynamicsModule,
                EpisodeDataModule,
                save_config_callback=None,
                parser_kwargs={"exit_on_error": False, subcommand: {"exit_on_error": False}},
                args={"subcommand": subcommand, subcommand: config},
                load_from_checkpoint_support=False,
            )

    def _parse_ckpt_path(self) -> None:
        """Typed settings win over those that a checkpoint stores."""

    def _run_subcommand(self, subcommand: str) -> None:
        self.result = getattr(self.trainer, subcommand)(
            **self._prepare_subcommand_kwargs(subcommand)
        )

    def instantiate_trainer(self, **kwargs: Any) -> Trainer:
        given = self._get(self.config_init, "trainer")
        ours = _with_ours(given, self.forced_callbacks, self.forced_logger)
        return super().instantiate_trainer(**ours)


def _with_ours(given: Any, callbacks: list[Callback], logger: Logger) -> Config:
    return {
        "callbacks": [*_as_list(given.callbacks), *callbacks],
        "logger": [*_as_list(given.logger), logger],
        "plugins": [*_as_list(given.plugins), AtomicCheckpointIO()],
    }


def _as_list(value: Any) -> list[Any]:
    if value is None or isinstance(value, bool):
        return []
    return list(value) if isinstance(value, list) else [value]
