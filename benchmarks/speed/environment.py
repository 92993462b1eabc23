"""The HMMWV environment: where a step goes, and small and large batches."""

import time
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import torch

from nrd.chrono_bridge.throughput import random_steps
from nrd.models import kernel
from nrd.rl import make_env

from .timing import Figure, figure, in_turns, peak_memory, rate

BATCH, STEPS = 2048, 100
BATCHES = [1, 16, 256, 2048, 16384, 65536]


def breakdown() -> Iterator[Figure]:
    """The network is timed alone, on as many rows. The rest of the native call is the task's."""
    env, spent = make_env("hmmwv", BATCH), Counter()
    step, plant = random_steps(env), env.running.plant
    step()
    model, program, cache = plant.model, env._both.scan.forward, plant.model.empty_cache(BATCH)
    tokens, rings = torch.zeros(BATCH, model.sizes.inputs), [cache.tokens, *cache.rings]
    clock, outputs = torch.arange(BATCH), torch.empty(BATCH, model.sizes.outputs)

    def timed(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
        def call(*arguments: Any) -> None:
            started = time.perf_counter()
            function(*arguments)
            spent[name] += time.perf_counter() - started

        return call

    program.scan, step = timed("native", program.scan), timed("step", step)
    network = partial(kernel._call, timed("network", kernel.library(model.sizes).step), BATCH)
    rounds = []
    for _ in range(9):
        spent.clear()
        for _ in range(STEPS):
            step()
        for _ in range(STEPS):
            network(model.frozen_network, tokens, clock, outputs, rings)
        rounds.append([1000 * spent[key] / STEPS for key in ("step", "native", "network")])
    whole, native, alone = np.transpose(rounds)
    yield figure(f"a step of {BATCH} copies", whole, "ms")
    yield figure("the network", alone, "ms")
    yield figure("pose, task and resets", native - alone, "ms")
    yield figure("Python, TorchRL and TensorDict", whole - native, "ms")
    yield figure("the network's share", 100 * alone / whole, "%", 66.7)


def batches() -> Iterator[Figure]:
    for batch in BATCHES:
        env = make_env("hmmwv", batch)
        speed = in_turns({"speed": rate(random_steps(env), batch * env.dt, seconds=0.5)})["speed"]
        yield figure(str(batch), speed, "simulated s per s")
        if batch == 1:
            yield figure("a step of one environment", 1000 * env.dt / speed, "ms")
    yield figure("peak memory", peak_memory(), "MB")
