"""One task at one size: its reference, its matched designs, and their scores."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from pytorch_lightning import Callback

from ...core.console import notice, progress
from ...core.errors import require
from ...core.files import digest, plain, read_json, write_json
from ...core.runs import SUPERSEDED, UNKNOWN, Stamp, copy_result, supersede, working_on
from ...core.seeds import derive_seed
from ...core.studies import Config
from ...core.tracking import Tracker
from ...models.callbacks import PortableCheckpoint
from ...models.checkpoint import load_checkpoint
from ...models.devices import choose_device
from ...reservoir.bodies import Layout
from ...reservoir.designs import Designs
from ...reservoir.evaluation import evaluate
from ...reservoir.loop import ClosedLoop
from ...reservoir.matching import (
    QUICK_SAMPLES,
    Matching,
    acceleration_rmse,
    additive_floor,
    draw_samples,
)
from ...reservoir.oscillators import Oscillators
from ...reservoir.tasks import Task
from ..lightning import TrackerLogger, make_trainer, user_errors
from ..stages.fit import EpochProgress
from .settings import GENERATED, ReservoirStudy

STAGES = ("reference", "matching", "evaluation")
VARIANTS = ("as-is", "partial", "full")
SHOWN_SAMPLES = 400
SERIES_KEYS = ("columns", "lag", "washout")
DATA_KEYS: dict[str, tuple[str, ...]] = {
    "smnist": ("training_images", "test_images"),
    "adiac": (),
    "mackey-glass": (),
    "lorenz96": ("trajectories",),
}


@dataclass
class Cell:
    """Without its `task`, it can only tell what is current."""

    run: Path
    study: ReservoirStudy
    label: str
    size: int
    task: Task | None = None

    @property
    def folder(self) -> Path:
        return self.run / "cells" / f"{self.label}-{self.size}"

    @property
    def layout(self) -> Layout:
        return Layout.of(self.size, self.study.body.segments)

    @cached_property
    def inputs(self) -> dict[str, Config]:
        """What decides each stage's result."""
        study = self.study
        reference = {
            "checksum": self._data_checksum(),
            "data": {key: vars(study.data)[key] for key in DATA_KEYS.get(self.label, SERIES_KEYS)},
            "reference": asdict(study.reference.get(self.label, study.reference["series"])),
            **{"task": self.label, "size": self.size, "draws": study.draws, "seed": study.seed},
        }
        matching = reference | {"starts": study.starts, "trainer": study.trainer}
        matching |= {"body": asdict(study.body), "matching": asdict(study.matching)}
        evaluation = matching | {"evaluation": asdict(study.evaluation)}
        return dict(zip(STAGES, (reference, matching, evaluation), strict=True))

    def _data_checksum(self) -> str:
        """Generated series need none, and chaos would make theirs differ between machines."""
        if self.task is None or self.label in GENERATED:
            return UNKNOWN
        parts = self.task.inputs.float().numpy(), self.task.targets, *self.task.test
        return digest([digest(part.tobytes()) for part in parts])

    def is_complete(self, stage: str) -> bool:
        stamp = Stamp.read(self.folder / stage)
        return bool(stamp and stamp.complete and not stamp.changes(self.inputs[stage]))

    def complete(self, tracker: Tracker, source: Path | None) -> None:
        works: list[Callable[[Path], None]] = [
            self.choose_reference,
            lambda folder: self.match(folder, tracker),
            self.evaluate,
        ]
        for stage, work in zip(STAGES, works, strict=True):
            self._refresh(stage, source)
            if not self.is_complete(stage):
                with working_on(self.folder / stage, self.inputs[stage]):
                    work(self.folder / stage)

    def _refresh(self, stage: str, source: Path | None) -> None:
        """Set a stale result aside, and bring in a current one that lies elsewhere."""
        folder = self.folder / stage
        if (stamp := Stamp.read(folder)) and (changes := stamp.changes(self.inputs[stage])):
            notice(
                f"{stage} is stale ({changes[0]} changed): moved to {supersede(self.run, folder)}"
            )
        for run in [*([source] if source else []), *(self.run / SUPERSEDED).glob("*")]:
            if not folder.exists() and (other := replace(self, run=run)).is_complete(stage):
                copy_result(other.folder / stage, folder)

    def seed(self, *purpose: str | int) -> int:
        return derive_seed(self.study.seed, self.label, self.size, *purpose) % 2**32

    def choose_reference(self, folder: Path) -> None:
        task, study = self._task, self.study
        settings = study.reference.get(self.label, study.reference["series"])
        drawn, scores = [], []
        with progress("Choosing the reference", study.draws) as advance:
            for draw in range(study.draws):
                seed, inputs = self.seed("reference", draw), task.inputs.shape[-1]
                drawn.append(Oscillators.draw(settings, self.size, inputs, seed))
                features = drawn[-1].positions(task.inputs, task.first)
                scores.append(
                    task.validation_score(features) if features.abs().max() < 1e6 else np.nan
                )
                advance()
        require(
            np.isfinite(scores).any(),
            f"Every reference for {self.label} diverges. Lower its dt, under `reference`.",
        )
        best = drawn[(np.nanargmax if task.classifies else np.nanargmin)(scores)]
        scored = {
            "reference": task.score(best.positions(task.inputs, task.first)),
            "trivial": task.trivial_score(),
        }
        if not task.classifies:
            scored["input alone"] = task.score(task.inputs[:, task.first :])
        content = {
            "oscillators": {k: np.asarray(v).tolist() for k, v in vars(best).items()},
            "box": best.box(task.training_inputs).tolist(),
            "metric": task.metric,
            "scores": scored,
            "validation_scores": plain(scores),
            "trajectory": plain(best.positions(task.inputs[-1:, :SHOWN_SAMPLES])[0]),
        }
        write_json(folder / "reference.json", content)

    def match(self, folder: Path, tracker: Tracker) -> None:
        study, (reference, designs) = self.study, self._untrained()
        samples = draw_samples(reference, self._box, study.matching.samples, self.seed("samples"))
        module = Matching(designs, samples, study.matching, self.seed("batches"))
        last = folder / "last.ckpt"
        with ExitStack() as exits, user_errors():
            callbacks: list[Callback] = [PortableCheckpoint(folder, "last", None)]
            callbacks.append(EpochProgress(exits, "Matching", "full_rmse"))
            trainer = make_trainer(
                {"max_epochs": study.matching.epochs} | study.trainer,
                choose_device(study.device),
                folder,
                callbacks,
                TrackerLogger(tracker, self.folder.name),
            )
            trainer.fit(module, ckpt_path=last if last.exists() else None)
        require(last.exists(), "The matching took no step. Check `trainer`.")
        loop = self._trained().closed_loop()
        figures = {
            "validation_rmse": acceleration_rmse(loop, samples[1][:QUICK_SAMPLES]),
            "rmse": acceleration_rmse(loop, samples[2]),
            "floor": additive_floor(reference, samples[2]),
            "history": module.history,
        }
        write_json(folder / "matching.json", plain(figures))

    def evaluate(self, folder: Path) -> None:
        task, study, matched = self._task, self.study, self._trained().closed_loop()
        dt, starts = self._reference["oscillators"]["dt"], range(study.starts)
        loops = [
            ClosedLoop.as_is(self.layout, task.inputs.shape[-1], self.seed("as-is", i))
            for i in starts
        ]
        loops += [matched.start(index) for index in range(2 * study.starts)]
        files = [folder / f"{variant}-{start}.json" for variant in VARIANTS for start in starts]
        missing = [
            (file, loop) for file, loop in zip(files, loops, strict=True) if not file.exists()
        ]
        with progress("Simulating the robots", len(files), len(files) - len(missing)) as advance:
            for file, loop in missing:
                result = evaluate(loop, task, dt, study.evaluation, study.compile)
                design = loop.to_dict() | {"sample_period": dt, "input_scaling": task.input_scaling}
                design["readout"] = result.pop("readout", None)
                if (q := result.pop("states", None)) is not None:
                    result["trajectory"] = loop.features(q[:SHOWN_SAMPLES])
                write_json(file, plain(result) | {"design": design})
                advance(f"{file.stem}: {result['score']:.3g}")

    @property
    def _task(self) -> Task:
        assert self.task is not None
        return self.task

    @property
    def _reference(self) -> dict[str, Any]:
        return read_json(self.folder / "reference" / "reference.json")

    @property
    def _box(self) -> torch.Tensor:
        return torch.tensor(self._reference["box"], dtype=torch.double)

    def _untrained(self) -> tuple[Oscillators, Designs]:
        stored, body = self._reference["oscillators"], self.study.body
        tensors = {k: torch.tensor(v, dtype=torch.double) for k, v in stored.items() if k != "dt"}
        torch.manual_seed(self.seed("designs"))
        free = [False] * self.study.starts + [True] * self.study.starts
        designs = Designs(
            self.layout, self._box, free, body.bounds, body.amplitude, body.rest_strain
        )
        return Oscillators(**tensors, dt=stored["dt"]), designs

    def _trained(self) -> Designs:
        weights = load_checkpoint(self.folder / "matching" / "last.ckpt")["state_dict"]
        _, designs = self._untrained()
        designs.load_state_dict({key.removeprefix("designs."): v for key, v in weights.items()})
        return designs.requires_grad_(False)
