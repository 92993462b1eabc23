"""A worker process, and the pipes to it."""

import contextlib
import json
import os
import select
import signal
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from ..core.errors import UserError
from .install import python_command

WORKER = Path(__file__).with_name("worker.py")
HUNG = "the simulator gave no answer for"
LARGEST_OUTPUT = 1 << 20  # bytes


class Crash(Exception):
    """The scene raised an error, or its process died or hung."""


class Worker:
    """Runs `worker.py`. On Linux it dies with the thread that starts it."""

    def __init__(self, python: str) -> None:
        request_read, request_write = os.pipe()
        reply_read, reply_write = os.pipe()
        self.requests = os.fdopen(request_write, "wb", buffering=0)
        self.replies = os.fdopen(reply_read, "rb")
        self.output = tempfile.TemporaryFile("a+b", buffering=0)  # noqa: SIM115
        arguments = map(str, (WORKER, request_read, reply_write, os.getpid()))
        try:
            self.process = subprocess.Popen(
                [*python_command(python), "-B", "-u", *arguments],
                pass_fds=(request_read, reply_write),
                stdin=subprocess.DEVNULL,
                stdout=self.output,
                stderr=self.output,
                env=os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"},
                process_group=0,  # if Ctrl-C reached it, its episode would count as failed
            )
        except OSError as error:
            raise UserError(f"Cannot run {python}: {error.strerror}. Check scene.python.") from None
        finally:
            os.close(request_read)
            os.close(reply_write)

    def ask(self, timeout_s: float, **request: Any) -> dict[str, Any]:
        printed = self.output.seek(0, os.SEEK_END)
        if printed > LARGEST_OUTPUT:
            printed = self.output.truncate(LARGEST_OUTPUT)
        with contextlib.suppress(BrokenPipeError):  # the missing reply says why
            self.requests.write(json.dumps(request).encode() + b"\n")
        if not select.select([self.replies], [], [], timeout_s)[0]:
            raise Crash(f"{HUNG} {timeout_s:g} s")
        line = self.replies.readline()
        if not line.endswith(b"\n"):
            raise Crash(self._cause_of_death(since=printed))
        reply = json.loads(line)
        if "error" in reply:
            raise Crash(reply["error"])
        return reply

    def take_output(self) -> bytes:
        """What the scene has printed since the last call, up to `LARGEST_OUTPUT`."""
        self.output.seek(0)
        printed = self.output.read(LARGEST_OUTPUT)
        self.output.truncate(0)
        return printed

    def _cause_of_death(self, since: int) -> str:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(timeout=5)
        self.output.seek(max(since, self.output.seek(0, os.SEEK_END) - 1000))
        last_words = self.output.read().decode(errors="replace").strip().rpartition("\n")[2]
        return f"the simulator died with status {self.process.returncode} {last_words}".strip()

    @property
    def was_killed(self) -> bool:
        """Whether it, or the fork that ran its episode, was ended from outside."""
        signals = signal.SIGKILL, signal.SIGTERM
        return any(self.process.returncode in (-number, 128 + number) for number in signals)

    def kill(self) -> None:
        if self.process.returncode is None:
            # For a worker that has exited, macOS raises PermissionError.
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self.process.pid, signal.SIGKILL)

    def close(self) -> bytes:
        """End it, and return the last that it printed."""
        self.kill()
        self.process.wait()
        printed = self.take_output()
        for file in (self.requests, self.replies, self.output):
            file.close()
        return printed
