"""The validation cases that choose controllers, and the classical one that they tune."""

from copy import deepcopy

from ...core.classes import load_class
from ...core.files import read_json, write_json
from ...core.seeds import derive_seed
from ...datamodules.datamodule import ENOUGH_ROWS, load_split
from ...models.devices import choose_device
from ...models.dynamics import Dynamics
from ...rl.classical import Classical, tune
from ...rl.task import Cases, Task, build_task
from ..run import Run
from ..settings import DEFAULT


def validation_cases(run: Run, model: Dynamics, count: int) -> list[tuple[Task, Cases]]:
    """For the task and each of its named options, under each recorded condition."""
    episodes = load_split(run.need_dataset(), model.abstraction, "validation", ENOUGH_ROWS)
    pairs = []
    for option in [DEFAULT, *run.study.tasks]:
        for condition, recorded in episodes.with_mirror_images().by_condition().items():
            task = build_task(run.study.task_spec(option, condition), model)
            pairs.append((task, task.evaluation_cases(recorded, count, derive_seed("selection"))))
    return pairs


def tuned_classical(run: Run, model: Dynamics) -> Classical:
    settings, file = run.study.classical, run.folder / "classical" / "gains.json"
    law = load_class(str(settings.class_path))
    if not run.is_complete("classical"):
        with run.working_on("classical"):
            device = choose_device(run.study.device)
            validation = validation_cases(run, model, settings.cases)
            validation = [(task.to(device), cases.to(device)) for task, cases in validation]
            gains = tune(
                law, deepcopy(model).to(device), validation, settings.rounds, settings.candidates
            )
            write_json(file, {"gains": gains})
    return law(read_json(file)["gains"])
