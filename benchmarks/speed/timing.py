"""Timing in turns, so that a machine whose speed drifts is fair to every side."""

import os
import pickle
import resource
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

REPEATS, SECONDS = 5, 1.0
BASELINE, SLOW_REPEATS = "NRD_BENCH_BASELINE", "NRD_BENCH_REPEATS"  # how a group learns the options


class Figure(NamedTuple):
    name: str
    values: list[float]  # one for each repeat
    unit: str
    target: float | None = None  # the least that is good enough

    @property
    def missed(self) -> bool:
        return self.target is not None and not np.median(self.values) >= self.target


def figure(name: str, values: Any, unit: str, target: float | None = None) -> Figure:
    return Figure(name, np.atleast_1d(values).tolist(), unit, target)


def repeats(usual: int) -> int:
    """Of a measurement that takes minutes."""
    return int(os.environ.get(SLOW_REPEATS) or usual)


def in_turns(
    sides: Mapping[str, Callable[[], float]], repeats: int = REPEATS
) -> dict[str, np.ndarray]:
    rounds = [[measure() for measure in sides.values()] for _ in range(repeats)]
    return dict(zip(sides, np.transpose(rounds), strict=True))


def rate(
    call: Callable[[], Any], amount: float = 1, seconds: float = SECONDS
) -> Callable[[], float]:
    """Warms a call up, and gives what measures the `amount` that it gets done per second."""
    call()
    call()

    def measure() -> float:
        calls, started = 0, time.perf_counter()
        while (elapsed := time.perf_counter() - started) < seconds:
            call()
            calls += 1
        return amount * calls / elapsed

    return measure


def seconds_of(call: Callable[[], Any]) -> float:
    started = time.perf_counter()
    call()
    return time.perf_counter() - started


def peak_memory() -> float:
    """Of this process, in MB. Unlike `ru_maxrss`, it leaves out the parent's."""
    return status("VmHWM")


def status(key: str) -> float:
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(key)) / 1000


def afresh(function: Callable[..., Any], *arguments: Any, cap: int = 0, **environment: str) -> Any:
    """A call in a new process, which may allocate `cap` bytes. Mapped files do not count."""

    def limit() -> None:
        resource.setrlimit(resource.RLIMIT_DATA, (cap, cap))

    done = subprocess.run(
        [sys.executable, "-m", __name__],
        input=pickle.dumps((function, arguments)),
        stdout=subprocess.PIPE,
        env=os.environ | environment,
        preexec_fn=limit if cap else None,
        check=True,
    )
    return pickle.loads(done.stdout)


if __name__ == "__main__":
    from nrd.core.machine import keep_freed_memory

    keep_freed_memory()  # as the commands do
    with os.fdopen(os.dup(1), "wb") as answer:
        os.dup2(2, 1)
        function, arguments = pickle.load(sys.stdin.buffer)
        pickle.dump(function(*arguments), answer)
