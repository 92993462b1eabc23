"""Reads and checks the sections of a study that are Lightning's own."""

from collections.abc import Sequence
from pathlib import Path

import torch
import yaml

from ..core.errors import check_known, require
from ..core.files import Config
from ..core.studies import escaped, resolve
from ..core.trust import LIGHTNING_KEYS
from ..models.trainer import lightning_parser, make_trainer, user_errors

HARDWARE_OPTIONS = ("accelerator", "devices", "strategy", "precision")
FORKING_STRATEGIES = ("spawn", "fork", "notebook")


def with_lightning_overrides(
    config: Config, overrides: Sequence[tuple[str, str]] = (), with_defaults: bool = False
) -> Config:
    """Check Lightning's sections, and apply overrides such as `--trainer.callbacks+=Timer`."""
    parser = lightning_parser()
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
        given = parser.parse_object(
            {key: resolved[key] for key in LIGHTNING_KEYS if resolved.get(key)}
        )
        parsed = yaml.safe_load(parser.dump(parser.parse_args(arguments, namespace=given)))
    parsed = escaped(parsed)
    trainer = parsed["trainer"]
    trainer = trainer if with_defaults else {name: trainer.get(name) for name in names}
    return config | {k: parsed.get(k) for k in LIGHTNING_KEYS if k in config} | {"trainer": trainer}


def check_trainer(config: Config) -> None:
    """Refuse a `trainer` that this machine cannot run, or whose fit would never end."""
    trainer = with_lightning_overrides(escaped(config))["trainer"]
    hardware = {
        k: v for k, v in trainer.items() if k in HARDWARE_OPTIONS and not isinstance(v, dict)
    }
    require(
        not any(word in str(trainer.get("strategy")) for word in FORKING_STRATEGIES),
        "nrd starts the processes of a fit itself. Use --trainer.strategy=ddp.",
    )
    with user_errors():
        make_trainer({"accelerator": "auto"} | hardware, torch.device("cpu"), Path())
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
