"""What both this version and the last release are timed on, each in a process of its own.

`python -m benchmarks.speed.sides NAME ARGUMENT...` answers each line of input with a measurement.
"""

import os
import sys
from collections.abc import Callable
from itertools import cycle
from statistics import median

import numpy as np

from nrd.core.machine import keep_freed_memory
from nrd.rl import load_controller, make_env

from .timing import rate, seconds_of

BATCH, PLANS, SPEED = 2048, 100, 6.0


def stepping(run: str) -> Callable[[], None]:
    env = make_env(run, BATCH)
    actions, state = cycle([env.action_spec.rand() for _ in range(16)]), env.reset()

    def step() -> None:
        nonlocal state
        _, state = env.step_and_maybe_reset(state.set("action", next(actions)))

    return step


def environment(run: str) -> Callable[[], float]:
    """Steps of all copies per second, once episodes have begun to end."""
    step = stepping(run)
    for _ in range(100):
        step()
    return rate(step)


def first_step(run: str) -> Callable[[], float]:
    """Seconds from `make_env` to the end of it."""
    return lambda: seconds_of(lambda: stepping(run)())


def mppi(run: str) -> Callable[[], float]:
    """The median ms that it plans for, beside a straight path."""
    controller = load_controller(run, "mppi")
    x = SPEED * controller.dt * np.arange(2 * PLANS)

    def measure() -> float:
        controller.reset()
        controller.set_reference({"x": x, "y": 0 * x})
        spent = []
        for place in x[:PLANS]:
            readings = dict.fromkeys(controller.readings, 0.0)
            controller.act(readings | {"x": place, "y": 0.1, "vx": SPEED})
            spent.append(controller.status["plan_ms"])
        return median(spent)

    return measure


if __name__ == "__main__":
    keep_freed_memory()  # as the commands do
    with os.fdopen(os.dup(1), "w", buffering=1) as answers:
        os.dup2(2, 1)
        measure = globals()[sys.argv[1]](*sys.argv[2:])
        print("ready", file=answers)
        for _ in sys.stdin:
            print(measure(), file=answers)
