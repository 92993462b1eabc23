"""The HMMWV environment: where a step goes, small and large batches, and compiling."""

import contextlib
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import torch

from nrd.app.cli import main as nrd
from nrd.chrono_bridge.throughput import random_steps
from nrd.models import kernel
from nrd.rl import make_env

from .timing import Figure, afresh, figure, in_turns, peak_memory, rate, seconds_of

BATCH, STEPS = 2048, 200
BATCHES = [1, 16, 256, 2048, 16384, 65536]


def breakdown() -> Iterator[Figure]:
    env, spent = make_env("hmmwv", BATCH), Counter()

    def timed(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
        def call(*arguments: Any) -> Any:
            started, result = time.perf_counter(), function(*arguments)
            spent[name] += time.perf_counter() - started
            return result

        return call

    env._advance, env._begin = timed("advance", env._advance), timed("restart", env._begin)
    kernel._call, step = timed("kernel", kernel._call), timed("step", random_steps(env))
    rounds = []
    for _ in range(6):
        spent.clear()
        for _ in range(STEPS):
            step()
        rounds.append(
            [1000 * spent[key] / STEPS for key in ("step", "advance", "restart", "kernel")]
        )
    whole, advance, restart, network = np.transpose(rounds[1:])  # the first one compiles
    yield figure(f"a step of {BATCH} copies", whole, "ms")
    yield figure("the network", network, "ms")
    yield figure("kinematics, reward and observation", advance - network, "ms")
    yield figure("resets", restart, "ms")
    yield figure("TorchRL and TensorDict", whole - advance - restart, "ms")


def batches() -> Iterator[Figure]:
    torch._dynamo.config.recompile_limit = len(BATCHES)
    for batch in BATCHES:
        env = make_env("hmmwv", batch, compiled=True)
        (step := random_steps(env))()
        env.reset()
        speed = in_turns({"speed": rate(step, batch * env.dt, seconds=0.5)})["speed"]
        yield figure(str(batch), speed, "simulated s per s")
        if batch == 1:
            yield figure("a step of one environment", 1000 * env.dt / speed, "ms")
    yield figure("peak memory", peak_memory(), "MB")


def exported_policy() -> Iterator[Figure]:
    """With its observation, on a reference of 181 rows, in ONNX Runtime on one thread."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(None):
        nrd(["export", "--from=hmmwv", f"--out={folder}", "--wandb.mode=disabled"])
        session = onnxruntime.InferenceSession(Path(folder, "export/policy.onnx"), options)
    sizes = {"batch": 1, "steps": 181}
    inputs = {
        entry.name: np.zeros([sizes.get(size, size) for size in entry.shape], np.float32)
        for entry in session.get_inputs()
    }
    calls = in_turns({"calls": rate(lambda: session.run(None, inputs))})["calls"]
    yield figure("a step of the exported policy", 1000 / calls, "ms")


def first_step() -> float:
    return seconds_of(lambda: random_steps(make_env("hmmwv", BATCH))())


def compiling() -> Iterator[Figure]:
    """From `make_env` to the end of the first step, in a new process."""
    with tempfile.TemporaryDirectory() as cache:
        place = {"NRD_CACHE": cache, "TORCHINDUCTOR_CACHE_DIR": cache, "TMPDIR": cache}
        cold, *warm = (afresh(first_step, **place) for _ in range(4))
    yield figure("with an empty cache", cold, "s")
    yield figure("with a warm cache", warm, "s")
