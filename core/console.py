"""Notices and progress bars, all on stderr."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich import progress as columns
from rich.console import Console

# No markup: names and paths come from users and stay text.
console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)

LOG_LINE_SECONDS = 20.0


def notice(message: str) -> None:
    """Print a message to the user, as plain text."""
    console.print(message)


def duration(seconds: float) -> str:
    """In seconds, minutes or hours, whichever reads best."""
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.1f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


@contextmanager
def progress(label: str, total: int, done: int = 0) -> Iterator[Callable[..., None]]:
    """Yield `advance(note="")`, which moves a bar with the time left, or prints lines to a log."""
    bar = columns.Progress(
        columns.TextColumn("{task.description}", markup=False),
        columns.BarColumn(),
        columns.MofNCompleteColumn(),
        columns.TimeRemainingColumn(elapsed_when_finished=True),
        columns.TextColumn("{task.fields[note]}", markup=False),
        console=console,
        disable=not console.is_terminal,
        refresh_per_second=2,
        speed_estimate_period=600,
    )
    task = bar.add_task(label, total=total, completed=done, note="")
    first_done = printed = time.monotonic()
    count = done

    def advance(note: str = "") -> None:
        nonlocal count, first_done, printed
        count += 1
        bar.update(task, completed=count, note=note)
        now = time.monotonic()
        if count == done + 1:  # the first also paid for compiling and starting up
            first_done = now
        if not console.is_terminal and (now - printed > LOG_LINE_SECONDS or count == total):
            printed = now
            left = ""
            if done + 1 < count < total:
                each = (now - first_done) / (count - done - 1)
                left = f", {duration(each * (total - count))} left"
            notice(f"{label}: {count}/{total}{left}. {note}".rstrip())

    with bar:
        yield advance
