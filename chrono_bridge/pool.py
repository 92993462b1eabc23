"""Spreads episodes over worker processes."""

import queue
import threading
from collections.abc import Callable, Sequence
from typing import TypeVar

from .simulator import Scene, Simulator

Job = TypeVar("Job")
Result = TypeVar("Result")


def run_jobs(
    scene: Scene,
    jobs: Sequence[Job],
    work: Callable[[Simulator, Job], Result],
    keep: Callable[[Result], None],
    workers: int,
) -> None:
    """Call `work` for each job, on a thread per worker, and `keep` each result on this thread."""
    waiting = iter(list(jobs))
    finished: queue.SimpleQueue[Result | BaseException] = queue.SimpleQueue()

    def serve(simulator: Simulator) -> None:
        with simulator:
            try:
                for job in waiting:
                    finished.put(work(simulator, job))
            except BaseException as error:
                finished.put(error)

    simulators = [Simulator(scene) for _ in range(min(workers, len(jobs)))]
    threads = [threading.Thread(target=serve, args=[s], daemon=True) for s in simulators]
    for thread in threads:
        thread.start()
    try:
        for _ in jobs:
            result = finished.get()
            if isinstance(result, BaseException):
                raise result
            keep(result)
    finally:
        for simulator in simulators:
            simulator.cancel()
        for thread in threads:
            thread.join()
