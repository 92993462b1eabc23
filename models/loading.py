"""Loads a run's model and its uncertainty, from their own folders alone."""

from dataclasses import asdict, dataclass
from os import PathLike
from pathlib import Path

from ..core.errors import require
from ..core.files import digest, read_json, write_json
from ..core.runs import command_for, find_run
from ..core.stamps import Stored
from ..datamodules.abstraction import Abstraction, Recovered
from ..datamodules.store import EpisodeStore
from .checkpoint import BEST, load_checkpoint, read_model
from .dynamics import Dynamics
from .uncertainty import ESTIMATE, Uncertainty

CHANNELS = "channels.json"


def load_dynamics(source: str | PathLike, fused: bool = False, trust: bool = False) -> Dynamics:
    """The frozen model of a run folder or a shipped study. Its `abstraction` names the channels.

    Args:
        fused: Several times faster on a CPU, but it cannot be exported.
        trust: Allows a recovery rule that the run names, and that you have never run.
    """
    return open_model(find_run(source) / "model", fused, trust)


def load_uncertainty(source: str | PathLike, model: Dynamics) -> Uncertainty:
    """The uncertainty of a run folder or a shipped study, for its `model`."""
    return open_uncertainty(find_run(source) / "uncertainty", model)


def open_model(folder: Path, fused: bool = False, trust: bool = False) -> Dynamics:
    """The finished model in `folder`, with the recovery rule as it was at the fit."""
    recovered = Stored.open(folder, "fit").settings("abstraction", trust)["recovered"]
    return read_model(folder / BEST, Recovered(**recovered) if recovered else None, fused)


def open_uncertainty(folder: Path, model: Dynamics) -> Uncertainty:
    """The estimate in `folder`, on the model's device."""
    stored = load_checkpoint(built_on_model(folder, "report").folder / ESTIMATE)["tensors"]
    return Uncertainty(model, **{name: value.to(model.device) for name, value in stored.items()})


def built_on_model(folder: Path, command: str) -> Stored:
    """The finished result in `folder`, which must have been made from its run's present model."""
    stored = Stored.open(folder, command)
    checksum = checksum_of(Stored.open(stored.run / "model", "fit").folder / BEST)
    require(
        stored.stamp.needs.get("model") == checksum,
        f"{folder} was made from another model than the run has now. "
        f"Run `{command_for(command, stored.run)}`.",
    )
    return stored


def checksum_of(checkpoint: Path) -> str:
    """Of a checkpoint that proves whole. A damaged one must not pass for a changed one."""
    load_checkpoint(checkpoint)
    return digest(checkpoint.read_bytes())


@dataclass(frozen=True)
class Channels:
    """What a model's numbers mean.

    Args:
        units: Of each channel.
        origin: What the import took off a channel, since float32 would have lost its detail.
    """

    units: dict[str, str]
    origin: dict[str, float]

    @classmethod
    def in_store(cls, store: EpisodeStore, abstraction: Abstraction) -> "Channels":
        units = {name: store.channels.get(name, "") for name in abstraction.channels}
        return cls(units, {k: v for k, v in store.source.origin.items() if k in units})

    @classmethod
    def of(cls, folder: Path, abstraction: Abstraction) -> "Channels":
        """Those of the model in `folder`. Format 1 has them only in the run's dataset."""
        if (folder / CHANNELS).exists():
            return cls(**read_json(folder / CHANNELS))
        if EpisodeStore.exists(folder.parent / "data"):
            return cls.in_store(EpisodeStore.open(folder.parent / "data"), abstraction)
        return cls(dict.fromkeys(abstraction.channels, ""), {})

    def write(self, folder: Path) -> None:
        write_json(folder / CHANNELS, asdict(self))
