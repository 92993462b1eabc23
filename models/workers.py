"""Further processes, for the ranks of a fit and the fits of a search."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from multiprocessing.connection import Connection, wait
from typing import Any

from ..core.errors import UserError
from ..core.machine import keep_freed_memory


@contextmanager
def process_map(count: int) -> Iterator[Callable[..., Iterator[Any]]]:
    """Works like `map`, in `count` further processes or, with none, in this one.

    The workers leave Ctrl-C to this process, and end with it even if it is killed.
    """
    if not count:
        yield map
        return
    context = multiprocessing.get_context("spawn")
    lifeline, held = context.Pipe(duplex=False)
    pool = ProcessPoolExecutor(count, context, _begin_worker, (lifeline,))
    try:
        yield pool.map
        pool.shutdown()
    except BrokenProcessPool:
        raise UserError(
            "A worker process was killed, perhaps for lack of memory. Use fewer, and run again."
        ) from None
    finally:
        held.close()  # ends the workers that are still busy
        pool.shutdown(cancel_futures=True)


def _begin_worker(lifeline: Connection) -> None:
    def follow_parent() -> None:
        wait([lifeline])
        os._exit(1)

    keep_freed_memory()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=follow_parent, daemon=True).start()
