"""Fits the dynamics model into a folder: `best.ckpt`, `last.ckpt` and `history.json`."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import torch
from pytorch_lightning import Callback, Trainer, seed_everything

from ..core.console import notice
from ..core.errors import require
from ..core.files import damaged, read_json, share, write_bytes, write_json
from ..core.machine import usable_memory
from ..datamodules.abstraction import Abstraction
from ..datamodules.datamodule import ENOUGH_ROWS, DataSettings, EpisodeDataModule, load_split
from ..datamodules.episodes import Rows
from ..datamodules.store import EpisodeStore
from ..datamodules.symmetry import SURVEYED_ROWS, contradiction
from .callbacks import MONITOR, BestCheckpoint, LastCheckpoint, RolloutCallback
from .checkpoint import BEST, load_checkpoint, load_model_checkpoint
from .devices import choose_device
from .loading import Channels
from .module import DynamicsModule, ModelSettings
from .ridge import start_from_ridge
from .rollout import horizon_steps
from .trainer import EpochProgress, Log, Rank, make_trainer, parse_optimizer, user_errors
from .unrolled import CompiledRollouts
from .workers import process_map

LAST, HISTORY = "last.ckpt", "history.json"
PROCESS_BYTES = 300 * 10**6  # what the libraries alone take
ROLES = ("state", "action", "context", "angles", "outputs")


@dataclass(frozen=True)
class FitSettings:
    """All that decides a fit, beside its data. The last three come from the section `rollout`."""

    seed: int
    abstraction: Abstraction
    data: DataSettings
    model: ModelSettings
    trainer: dict[str, Any]
    optimizer: dict[str, Any] | None
    lr_scheduler: dict[str, Any] | None
    horizon_s: float
    validation_rollouts: int
    monitor: str | None

    def check_memory(self) -> None:
        """Refuse sizes that are each within bounds, but cannot be fitted together here."""
        model, rows = self.model, self.data.batch_size * self.data.crop
        linear = model.lags * len(self.abstraction.channels)
        attention = model.heads * (self.data.crop + model.window)
        floats = (
            12 * model.weight_count  # with their gradients and the optimiser's state
            + 2 * model.layers * model.window**3
            + rows * (linear + model.width + model.layers * (12 * model.width + attention))
            + 6 * linear**2  # the ridge fit
        )
        require(
            4 * floats <= usable_memory(),
            f"This fit needs at least {4 * floats / 1e9:.0f} GB, and this machine has "
            f"{usable_memory() / 1e9:.0f}. Lower data.batch_size or data.crop, or the model's "
            "width, layers, window or lags.",
        )


@dataclass(frozen=True)
class Fit:
    """A model's settings with its data, and where it is computed.

    Args:
        extra: Further stores, whose training and validation episodes join those of `store`.
        init_from: A checkpoint whose weights and scales the fit starts from, with a new optimiser
            and schedule. Without one it starts from a ridge fit.
        fused: Whether to use the fused kernel.
        free_run: The rows of an episode that `predict` is given, if not the usual ones.
    """

    settings: FitSettings
    store: EpisodeStore
    extra: Sequence[EpisodeStore] = ()
    init_from: Path | None = None
    device: str = "auto"
    fused: bool = True
    free_run: int | None = None

    def check(self) -> None:
        """Refuse a fit that is too large here, or whose start or mirror does not suit its data."""
        roles = self.settings.abstraction
        self.settings.check_memory()
        EpisodeDataModule([self.store, *self.extra], roles, self.settings.data, self.settings.seed)
        if self.init_from:
            read_matching(self.init_from, self.settings, self.store.rate)
            check_meanings(self.init_from, self.store, roles)
        if roles.mirrors:
            found = contradiction(load_split(self.store, roles, "train", SURVEYED_ROWS))
            where = "One of abstraction.symmetries" if roles.symmetries else "abstraction.mirror"
            require(
                not found,
                f"{where} is not a symmetry of this robot. {found} Negate or swap each "
                "channel that has a side, or set it to null.",
            )

    def run(self, folder: Path, log: Log | None = None, resume: Mapping[str, bytes] = {}) -> None:
        """Fit, going on from the folder's last checkpoint, or from what `read_to_resume` gave."""
        self.check()
        for name, content in resume.items():
            write_bytes(folder / name, content)
        first = Rank()
        with user_errors():
            ranks = self._trainer(folder).num_devices
        require(
            ranks * PROCESS_BYTES <= usable_memory(),
            f"This machine has too little memory for {ranks} processes. Lower trainer.devices.",
        )
        with process_map(ranks - 1) as map:
            others = map(partial(self._train, folder), [first.sibling(i) for i in range(1, ranks)])
            counts = self._train(folder, first, log)
            list(others)  # waits for them, and raises their errors
        require((folder / LAST).exists(), "The fit took no step. Check `trainer`.")
        history = load_checkpoint(folder / LAST)["callbacks"]["RolloutCallback"]["history"]
        require(
            any(row["rollout_error"] is not None for row in history),
            "No validation rollout stayed finite. Lower model.learning_rate or record more data.",
        )
        if self.settings.monitor == "last" or not (folder / BEST).exists():
            share(folder / LAST, folder / BEST)
        elif not load_checkpoint(folder / BEST)["global_step"]:
            start = "the model that it started from" if self.init_from else "its linear start"
            notice(f"The fit did not beat {start} on validation, so that is what is kept.")
        Channels.in_store(self.store, self.settings.abstraction).write(folder)
        write_json(folder / HISTORY, {"history": history, "episodes": counts})

    def try_out(self, folder: Path, log: Log | None = None) -> None:
        """Run `trainer.fast_dev_run`, which writes no checkpoint."""
        module, data = self.started()
        with user_errors():
            self._on_one_device()._trainer(folder, [self._rollouts()], log).fit(module, data)

    def score(self, command: str, checkpoint: Path, folder: Path, log: Log | None = None) -> Any:
        """Run Lightning's `validate`, `test` or `predict` on a checkpoint, and give its result."""
        module, data = replace(self, init_from=checkpoint).started()
        module.known_rows = self.free_run or module.known_rows
        with user_errors():
            trainer = self._on_one_device()._trainer(folder, [self._rollouts()], log)
            return getattr(trainer, command)(module, datamodule=data)

    def started(self) -> tuple[DynamicsModule, EpisodeDataModule]:
        """The module with its first weights, and its data."""
        settings, roles = self.settings, self.settings.abstraction
        seed_everything(settings.seed, verbose=False)
        optimizer = parse_optimizer(settings.optimizer, settings.lr_scheduler)
        module = DynamicsModule(roles, self.store.rate, settings.model, settings.seed, **optimizer)
        data = EpisodeDataModule([self.store, *self.extra], roles, settings.data, settings.seed)
        if self.init_from:
            checkpoint = read_matching(self.init_from, settings, self.store.rate)
            module.load_state_dict(checkpoint["state_dict"])
        else:
            train, validation = data.episodes("train"), data.episodes("validation")
            steps = horizon_steps(validation, settings.horizon_s)
            start_from_ridge(module.dynamics, train, validation, steps)
        module.dynamics.fuse(self.fused)
        module.dynamics.unrolled = CompiledRollouts(module.dynamics) if self.fused else None
        return module, data

    def _train(self, folder: Path, rank: Rank, log: Log | None = None) -> dict[str, int]:
        """The part of a fit that every rank runs. Gives the counts of its episodes."""
        module, data = self.started()
        model, train = module.dynamics, data.episodes("train")
        rows = Rows.split(train.table[train.starts(0, 0).spread(ENOUGH_ROWS)], model.abstraction)
        model.recovery.fit(rows.state[:, model.recovery_inputs], rows.recovered)
        counts, rollouts, last = data.counts(), self._rollouts(), folder / LAST
        if rank.index == 0:
            _announce(counts, self.settings.data.crop)
        callbacks = [rollouts, EpochProgress("Fitting", MONITOR), LastCheckpoint(last)]
        if (monitor := self.settings.monitor or MONITOR) != "last":
            callbacks.insert(2, BestCheckpoint(folder / BEST, monitor, rollouts))
        with user_errors():
            try:
                trainer = self._trainer(folder, callbacks, log, rank)
                trainer.fit(module, data, ckpt_path=last if last.exists() else None)
            finally:
                if torch.distributed.is_initialized():  # the next fit has ranks of its own
                    torch.distributed.destroy_process_group()
        return counts

    def _trainer(
        self,
        folder: Path,
        callbacks: Sequence[Callback] = (),
        log: Log | None = None,
        rank: Rank | None = None,
    ) -> Trainer:
        device = choose_device(self.device)
        return make_trainer(self.settings.trainer, device, folder, callbacks, log, rank)

    def _on_one_device(self) -> "Fit":
        given = self.settings.trainer.items()
        trainer = {key: value for key, value in given if key not in ("devices", "strategy")}
        return replace(self, settings=replace(self.settings, trainer=trainer))

    def _rollouts(self) -> RolloutCallback:
        return RolloutCallback(self.settings.horizon_s, self.settings.validation_rollouts)


def best_error(folder: Path) -> float | None:
    """The lowest validation rollout error of the fit in a folder; none if it has no history."""
    if not (file := folder / HISTORY).exists():
        return None
    try:
        errors = [row["rollout_error"] for row in read_json(file)["history"]]
        return min((float(error) for error in errors if error is not None), default=None)
    except (KeyError, TypeError, ValueError) as error:
        raise damaged(file, f"bad or missing field {error}") from None


def read_matching(file: Path, settings: FitSettings, rate: float) -> dict[str, Any]:
    """A checkpoint's content. It must have the channels, rate and architecture of `settings`."""
    checkpoint = load_model_checkpoint(file)
    stored = checkpoint["hyper_parameters"]
    pairs = {"rate": (stored.get("rate"), rate)}
    for key, value in asdict(settings.model.architecture).items():
        pairs[f"model.{key}"] = stored.get(key), value
    for role in ROLES:
        wanted = getattr(settings.abstraction, role)
        pairs[f"abstraction.{role}"] = stored["abstraction"].get(role, []), wanted
    differences = [
        f"another {key}" if isinstance(old or new, dict) else f"{key} {old} (here {new})"
        for key, (old, new) in pairs.items()
        if old != new
    ]
    require(
        not differences,
        f"{file} was fitted with {', '.join(differences)}. Keep those, or fit afresh.",
    )
    return checkpoint


def read_to_resume(file: Path, settings: FitSettings, rate: float) -> dict[str, bytes]:
    """The files of a model folder that goes on from `file`, with the best checkpoint beside it."""
    checkpoint = read_matching(file, settings, rate)
    stored = checkpoint["hyper_parameters"]
    require(
        "optimizer_states" in checkpoint,
        f"{file} holds weights alone, so no fit can resume. Name its run as model.init_from.",
    )
    # The checkpoint holds the state of these two, which would overwrite typed values.
    for key, wanted in parse_optimizer(settings.optimizer, settings.lr_scheduler).items():
        require(
            stored.get(key, wanted) == wanted,
            f"{file} was fitted with another {key}. Keep that, or name its run as model.init_from.",
        )
    files, best = {LAST: file.read_bytes()}, file.with_name(BEST)
    if best.is_file():
        read_matching(best, settings, rate)
        files[BEST] = best.read_bytes()
    return files


def check_meanings(file: Path, store: EpisodeStore, roles: Abstraction) -> None:
    """Refuse a model to start from whose numbers mean something else than the data's."""
    theirs, ours = Channels.of(file.parent, roles), Channels.in_store(store, roles)
    for name in [*roles.state, *roles.context, *roles.action]:
        old, new = theirs.units[name], ours.units[name]
        require(
            old == new or not old or not new,
            f"{file} has '{name}' in {old}, and this data in {new}. Use one unit, or fit afresh.",
        )
        origins = [each.origin.get(name, 0.0) for each in (theirs, ours)]
        require(
            origins[0] == origins[1],
            f"{file} counts '{name}' from {origins[0]:g}, and this data from {origins[1]:g}. "
            "Import all the logs together, or fit afresh.",
        )


def _announce(counts: dict[str, int], crop: int) -> None:
    if counts["crop"] < crop:
        notice(f"The episodes are short, so data.crop is {counts['crop']} rows in place of {crop}.")
    if counts["too_short"]:
        notice(
            f"Fitting on {counts['train']} episodes. Another {counts['too_short']} have fewer than "
            f"the {counts['rows_needed']} rows that a training window needs."
        )
