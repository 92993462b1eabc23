"""What every command does to the run folder that it works in."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from ..core.machine import keep_freed_memory
from ..core.remembered import remember
from ..core.runs import ASSETS, CONFIG, hold
from ..core.tracking import Tracker
from ..core.trust import claim, is_own, untrusted
from .folders import check_folder
from .request import Resolved


@contextmanager
def opened(
    request: Resolved, tracker: Tracker, names: Iterable[str], for_reservoirs: bool = False
) -> Iterator[None]:
    """Hold the folder, in which the command may write `names`. End its W&B run afterwards."""
    keep_freed_memory()
    check_folder(request.folder, names, for_reservoirs)
    exit_code = 1
    with hold(request.folder):
        try:
            yield
            exit_code = 0
        finally:
            tracker.finish(exit_code)


def save_settings(request: Resolved) -> None:
    """Have the folder remember its settings. A new one that names no stranger's code is ours."""
    source = request.source
    is_ours = source is None or source.parent == ASSETS or is_own(source)
    if is_ours and not (request.folder / CONFIG).exists() and not untrusted(request.lasting):
        claim(request.folder)
    remember(request.folder, request.remembered, source)
