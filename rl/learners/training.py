"""Runs any learner into a folder: it validates, keeps the best weights, and resumes."""

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import torch

from ...core.classes import instantiate
from ...core.console import notice, progress
from ...core.files import digest, plain, read_json, write_json
from ...core.seeds import derive_seed
from ...models.checkpoint import load_checkpoint, save_checkpoint
from ...models.dynamics import Dynamics
from ...models.loading import checksum_of
from ..controllers.base import Controller, Setup
from ..evaluation import Standing, run_in_model
from ..migrations import migrated_weights
from ..novelty import share_outside
from ..task.state import Cases
from .base import Learner, Training, Weights

LAST, HISTORY = "last.pt", "history.json"
WEIGHTS = ("best.pt", "gains.json")


def train(
    name: str,
    spec: Mapping[str, Any],
    training: Training,
    folder: Path,
    seed: int,
    log: Callable[[int, Mapping[str, float]], None],
    init_from: Path | None = None,
) -> None:
    """Train the learner that `spec` names, going on from the folder's last checkpoint.

    Args:
        init_from: The folder of a finished learner of the same kind, to start from.
    """
    read = partial(read_weights, model=training.setup.model)
    saved = read(folder / LAST) if (folder / LAST).exists() else {}
    history: list[dict[str, float]] = saved.get("history", [])
    torch.manual_seed(derive_seed(name, seed, len(history)))
    learner: Learner = instantiate(spec, f"controllers.{name}", training, kind=Learner)
    validation = training.validation_cases(learner.validation_cases)

    def standing_now() -> Standing:
        build = partial(learner.controller, weights=learner.weights(), **spec["init_args"])
        return validate(build, validation)

    score, note = training.setup.task.protocol.score, ""
    start: list[list[float]] = saved.get("start", [])
    if saved:
        learner.load_state_dict(saved)
    elif init_from:  # what it starts from is kept unless it does better
        last = read(init_from / LAST) if (init_from / LAST).exists() else {}
        learner.start_from(read(init_from / learner.file), last)
        start = [list(standing_now())] if validation else []
        write_weights(folder / learner.file, learner.weights())
    standings = [Standing(*each) for each in start] + [
        Standing(row.get("failure_cost", 0.0), score.loss(row["validation"]))
        for row in history
        if "validation" in row
    ]
    with progress(f"Training {name}", learner.iterations, len(history)) as advance:
        while len(history) < learner.iterations:
            history.append(metrics := learner.iterate())
            if len(history) % learner.validate_every == 0 or len(history) == learner.iterations:
                if validation:
                    standings.append(standing := standing_now())
                    metrics["failure_cost"] = standing.failure_cost
                    metrics["validation"] = score.loss(standing.loss)
                    note = f"validation {score.name} {metrics['validation']:.3f} {score.unit}"
                if not validation or standings[-1] <= min(standings):
                    write_weights(folder / learner.file, learner.weights())
                state = learner.state_dict() | {"history": history, "start": start}
                save_checkpoint(folder / LAST, state)
            log(len(history), metrics)
            advance(note)
    if not (standings or history):
        notice(f"{name} has no iterations, so it stays as it began.")
        write_weights(folder / learner.file, learner.weights())
    frames = history[0].get("frames") if history else None
    write_json(folder / HISTORY, plain({"frames": frames, "history": history}))


def validate(
    build: Callable[[Setup], Controller], validation: list[tuple[Setup, Cases]]
) -> Standing:
    """A controller's mean standing. Under a novelty penalty, time outside the data counts too."""
    standings = []
    for setup, cases in validation:
        for replay in run_in_model(setup.model, setup.task, cases, build(setup)):
            failure_cost, loss = Standing.of(setup.task.protocol, replay)
            outside = share_outside(setup.novelty.uncertainty, replay) if setup.novelty else 0.0
            standings.append(Standing(failure_cost, loss + abs(loss) * outside))
    return Standing.mean(standings)


def weights_in(folder: Path) -> list[Path]:
    """The file of a learner's best weights, if it has left one."""
    return [folder / name for name in WEIGHTS if (folder / name).exists()]


def weights_checksum(folder: Path) -> str | None:
    """Of those weights, once they prove whole."""
    for file in weights_in(folder):
        if file.suffix == ".json":
            read_json(file)
            return digest(file.read_bytes())
        return checksum_of(file)
    return None


def write_weights(file: Path, weights: Weights) -> None:
    """Write them as JSON or as a checkpoint, by the file's suffix."""
    (write_json if file.suffix == ".json" else save_checkpoint)(file, weights)


def read_weights(file: Path, model: Dynamics) -> Weights:
    """What a learner has stored for `model`, whichever release wrote it."""
    if file.suffix == ".json":
        return read_json(file)
    return migrated_weights(load_checkpoint(file), file.parent, model)
