"""Spreads episodes over worker processes, here or on a cluster."""

import queue
import threading
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from typing import TypeVar

from .cluster import Cluster
from .scene import Scene
from .simulator import Simulator

Pool = int | Cluster
"""A number of workers on this machine, or a Ray cluster."""
Job = TypeVar("Job")
Result = TypeVar("Result")


def run_jobs(
    scene: Scene,
    jobs: Sequence[Job],
    work: Callable[[Simulator, Job], Result],
    keep: Callable[[Result], None],
    workers: Pool,
) -> None:
    """Call `work` for each job on some worker, and `keep` each result on this thread."""
    if isinstance(workers, Cluster):
        results = workers.results(scene, jobs, work)
    else:
        results = local_results(scene, jobs, work, workers)
    with closing(results):
        for result in results:
            keep(result)


def local_results(
    scene: Scene, jobs: Sequence[Job], work: Callable[[Simulator, Job], Result], workers: int
) -> Generator[Result, None, None]:
    """In the order in which they finish. Each worker process has a thread of its own."""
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
            yield result
    finally:
        for simulator in simulators:
            simulator.cancel()
        for thread in threads:
            thread.join()
