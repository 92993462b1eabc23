"""Whether PPO, at the settings whose loop is timed, reaches the shipped PPO policies' scores."""

import json
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from nrd.core.remembered import stored_study
from nrd.core.runs import find_run
from nrd.datamodules.datamodule import load_split
from nrd.datamodules.store import EpisodeStore
from nrd.rl import Training, load_controller
from nrd.rl.learners.training import HISTORY, train, validate
from nrd.rl.loading import load_training, stored_recipe

from .chrono import SCENES, ppo_settings
from .timing import Figure, figure

CASES = 64
LONGER = 2  # than the study's own training, since it has only the shipped episodes


def with_validation(run: Path, compiled: bool = False) -> Training:
    """The run's task, validated on the episodes that the run ships."""
    training = load_training(run, compiled=compiled)
    store, roles = EpisodeStore.open(run / "data"), training.episodes.abstraction
    episodes = load_split(store, roles, "validation").with_mirror_images()
    return replace(training, validation=[(stored_recipe(run / "policy")["task"], episodes)])


def shipped_score(run: Path, training: Training) -> float:
    policy = load_controller(run, "ppo").controller
    return validate(lambda _: policy, training.validation_cases(CASES)).loss


def ppo_scores() -> Iterator[Figure]:
    for study, *_ in SCENES.values():
        training = with_validation(run := find_run(study), compiled=True)
        settings = ppo_settings(study)
        settings["iterations"] *= LONGER
        spec = {"class_path": "nrd.rl.learners.ppo.PPO", "init_args": settings}
        with TemporaryDirectory() as folder:
            train("ppo", spec, training, Path(folder), stored_study(run)["seed"], lambda *_: None)
            history = json.loads(Path(folder, HISTORY).read_text())["history"]
        score = min(row["validation"] for row in history if "validation" in row)
        unit, level = training.setup.task.protocol.score.unit, shipped_score(run, training)
        yield figure(f"{study}: the shipped policy's score", level, unit)
        yield figure("that of a new one", score, unit)
        yield figure("its training", sum(row["seconds"] for row in history), "s")
        yield figure("the new one's is lower by", level / score, "x", 1)
