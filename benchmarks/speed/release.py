"""This version against the last release, which has a Python of its own. Both get its `hmmwv`."""

import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from nrd.core.errors import require
from nrd.core.machine import cache_folder
from nrd.datamodules.store import EpisodeStore

from .timing import BASELINE, Figure, afresh, figure, in_turns, repeats

PYTHONS = {"ours": [sys.executable], "the release": [os.environ.get(BASELINE, ""), "-E"]}
OFFLINE = {"WANDB_MODE": "offline", "WANDB_ERROR_REPORTING": "false"}
SHARED_REFERENCES = 12
SHORT_GRADIENT = (
    "--transfer.controllers=[gradient]",
    "--gradient.iterations=150",
    "--gradient.num_envs=64",
    "--gradient.steps=32",
    "--gradient.gamma=0.99",
    "--gradient.learning_rate=0.02",
    "--gradient.validate_every=30",
)


def its_run() -> Path:
    require(
        PYTHONS["the release"][0],
        "Name the release's Python with --baseline, as `make bench` does.",
    )
    code = "from nrd.core.runs import ASSETS; print(ASSETS)"
    return Path(
        subprocess.check_output([*PYTHONS["the release"], "-c", code], text=True).strip(), "hmmwv"
    )


@contextmanager
def side(name: str, what: str, **environment: str) -> Iterator[Callable[[], float]]:
    """Gives what takes one measurement of a function of `sides`."""
    command = [*PYTHONS[name], "-m", f"{__package__}.sides", what, str(its_run())]
    pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=os.environ | environment, **pipes) as process:

        def measure() -> float:
            print(file=process.stdin, flush=True)
            return float(process.stdout.readline())

        process.stdout.readline()
        yield measure


@contextmanager
def empty_caches() -> Iterator[dict[str, str]]:
    """An environment in which nothing has been compiled, but Chrono is installed."""
    with TemporaryDirectory() as folder:
        for chrono in cache_folder().glob("chrono*"):
            Path(folder, chrono.name).symlink_to(chrono)
        yield {"NRD_CACHE": folder, "TORCHINDUCTOR_CACHE_DIR": folder, "TMPDIR": folder}


def nrd(name: str, *arguments: object, **environment: str) -> tuple[float, float]:
    """Runs a command. Gives the time at which it began, and its largest process's peak in MB."""
    started = time.time()
    command = [*PYTHONS[name], "-m", "nrd.app.cli", *map(str, arguments)]
    process = subprocess.Popen(command, stdout=sys.stderr, env=os.environ | OFFLINE | environment)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise subprocess.CalledProcessError(status, command)
    return started, usage.ru_maxrss / 1000


def compared(what: str, values: dict, unit: str, target: float | None = None) -> Iterator[Figure]:
    """Of something of which less is better."""
    for name, each in values.items():
        yield figure(f"{what}, {name}", each, unit)
    yield figure(f"{what}, less by", np.divide(values["the release"], values["ours"]), "x", target)


def timed_in_turns(what: str) -> dict[str, np.ndarray]:
    with ExitStack() as stack:
        return in_turns({name: stack.enter_context(side(name, what)) for name in PYTHONS}, 9)


def environment() -> Iterator[Figure]:
    rates = timed_in_turns("environment")
    yield from compared("a step", {name: 1000 / each for name, each in rates.items()}, "ms", 2)


def mppi() -> Iterator[Figure]:
    yield from compared("an MPPI step", timed_in_turns("mppi"), "ms", 4)


def cold_start() -> Iterator[Figure]:
    def first_step(name: str) -> float:
        with empty_caches() as caches, side(name, "first_step", **caches) as measure:
            return measure()

    rounds = [{name: first_step(name) for name in PYTHONS} for _ in range(repeats(3))]
    yield from compared("to the first step", {n: [r[n] for r in rounds] for n in PYTHONS}, "s", 4)


def commands_in_turns(run: Callable[[str, Path], list[float]]) -> list[dict[str, np.ndarray]]:
    """Each of the figures that `run` gives for a version and an empty folder."""
    rounds: dict[str, list[list[float]]] = {name: [] for name in PYTHONS}
    for name in [*PYTHONS] * repeats(3):
        with TemporaryDirectory() as folder:
            rounds[name].append(run(name, Path(folder)))
    columns = zip(*map(np.transpose, rounds.values()), strict=True)
    return [dict(zip(PYTHONS, each, strict=True)) for each in columns]


def least(file: Path, key: str) -> float:
    return min(row[key] for row in json.loads(file.read_text())["history"] if row.get(key))


def its_policys_error() -> float:
    """On the validation cases of the episodes that it ships, where a new policy is validated."""
    from .scores import shipped_score, with_validation

    return shipped_score(run := its_run(), with_validation(run))


def policy() -> Iterator[Figure]:
    """From the command's start until its policy is written, with warm caches."""

    def train(name: str, folder: Path, *more: str) -> list[float]:
        run = shutil.copytree(its_run(), folder / "run", ignore=shutil.ignore_patterns("policy"))
        options, learner = (SHORT_GRADIENT, "gradient") if name == "ours" else ((), "policy")
        started, peak = nrd(name, "train-policy", f"--out={run}", *options, *more)
        history = run / learner / "history.json"
        return [history.stat().st_mtime - started, least(history, "validation"), peak]

    for name in PYTHONS:
        with TemporaryDirectory() as folder:
            train(name, Path(folder), "--ppo.iterations=2")
    seconds, errors, peaks = commands_in_turns(train)
    yield from compared("to the policy", seconds, "s", 8)
    yield figure(
        "validation error of the release's shipped policy", level := afresh(its_policys_error), "m"
    )
    yield figure("that of its new one", errors["the release"], "m")
    yield figure("that of ours", errors["ours"], "m")
    yield figure("ours is lower by", level / errors["ours"], "x", 1)
    yield from compared("peak memory", peaks, "MB", 1)


def fit() -> Iterator[Figure]:
    """The release's study on the episodes that it ships, until the model is written."""

    def train(name: str, folder: Path) -> list[float]:
        shutil.copytree(
            its_run() / "data", folder / "data", ignore=shutil.ignore_patterns("stage.*")
        )
        shutil.copy(its_run() / "config.yaml", folder)
        started, peak = nrd(name, "fit", f"--out={folder}", "--scene.class_path=null")
        history = folder / "model" / "history.json"
        return [history.stat().st_mtime - started, 100 * least(history, "rollout_error"), peak]

    seconds, errors, peaks = commands_in_turns(train)
    yield from compared("to the model", seconds, "s", 1.5)
    yield from compared("validation error", errors, "%", 1)
    yield from compared("peak memory", peaks, "MB", 1)


def demo() -> Iterator[Figure]:
    """Each version's own, with nothing compiled. The errors are on the same manoeuvres."""

    def run(name: str, folder: Path) -> list[float]:
        with empty_caches() as caches:
            started, peak = nrd(name, "run", "--config=demo", f"--out={folder}", **caches)
            seconds = time.time() - started
        lead = json.loads((folder / "report.json").read_text())["verdict"].get("controller", "ppo")
        store = EpisodeStore.open(folder / "transfer" / f"{lead}-flat-test-0")
        replays = map(store.read, store.select()[:SHARED_REFERENCES])
        misses = (np.hypot(r["x"] - r["target_x"], r["y"] - r["target_y"]) for r in replays)
        errors = [np.sqrt(np.mean(miss**2)) for miss in misses]
        return [seconds, np.median(errors), np.mean(errors), peak]

    seconds, medians, means, peaks = commands_in_turns(run)
    yield from compared("the demo", seconds, "s", 2.5)
    yield from compared("median RMSE in Chrono", medians, "m", 1)
    yield from compared("mean RMSE in Chrono", means, "m", 1)
    yield from compared("peak memory", peaks, "MB", 1)
