"""The application's end of a scene that runs in a worker process."""

import contextlib
import json
import math
import os
import select
import signal
import subprocess
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from ..core.errors import UserError, check_known

WORKER = Path(__file__).with_name("worker.py")
START_TIMEOUT_S = 600.0
EPISODES_PER_PROCESS = 50  # simulators leak memory
HUNG = "the simulator gave no answer for"
KILLED = [code for s in (signal.SIGKILL, signal.SIGTERM) for code in (-s, 128 + s)]
LARGEST_FLOAT32 = 3.4e38


class EpisodeFailed(Exception):
    """The episode cannot go on: the robot failed, or its simulator crashed or hung."""


@dataclass(frozen=True)
class Scene:
    """All that a worker needs to run a scene under one condition."""

    python: str
    file: Path
    name: str
    settings: dict[str, Any] = field(default_factory=dict)
    timeout_s: float = 120.0
    """The longest wait for one reset or step."""


@dataclass(frozen=True)
class Description:
    """What a scene says about itself."""

    channels: dict[str, str]
    """The unit of each measured channel."""
    actions: dict[str, tuple[str, float, float]]
    """The unit, lowest and highest value of each action."""
    simulator: str
    forkable: bool

    @property
    def units(self) -> dict[str, str]:
        return self.channels | {name: unit for name, (unit, _, _) in self.actions.items()}


class Worker:
    """A worker process and its pipes. On Linux it dies with the thread that starts it."""

    def __init__(self, python: str) -> None:
        request_read, request_write = os.pipe()
        reply_read, reply_write = os.pipe()
        self.requests = os.fdopen(request_write, "wb", buffering=0)
        self.replies = os.fdopen(reply_read, "rb")
        self.output = tempfile.TemporaryFile()  # noqa: SIM115
        try:
            self.process = subprocess.Popen(
                [python, "-I", "-B", WORKER, str(request_read), str(reply_write), str(os.getpid())],
                pass_fds=(request_read, reply_write),
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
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
        with contextlib.suppress(BrokenPipeError):  # the missing reply says why
            self.requests.write(json.dumps(request).encode() + b"\n")
        if not select.select([self.replies], [], [], timeout_s)[0]:
            raise EpisodeFailed(f"{HUNG} {timeout_s:g} s")
        line = self.replies.readline()
        if not line.endswith(b"\n"):
            raise EpisodeFailed(self._cause_of_death())
        reply = json.loads(line)
        if "error" in reply:
            raise EpisodeFailed(reply["error"])
        return reply

    def _cause_of_death(self) -> str:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(timeout=5)
        self.output.seek(0)
        last_words = self.output.read().decode(errors="replace").strip().rpartition("\n")[2]
        return f"the simulator died with status {self.process.returncode} {last_words}".strip()

    def kill(self) -> None:
        if self.process.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)

    def close(self) -> None:
        self.kill()
        self.process.wait()
        for file in (self.requests, self.replies, self.output):
            file.close()


class Simulator:
    """Runs episodes of a scene, and replaces the worker whenever it dies, hangs or grows old."""

    def __init__(self, scene: Scene) -> None:
        self.scene = scene
        self.physics_seconds = 0.0
        """Wall time spent inside the scene's `step`."""
        self.kills = 0
        """How often a worker was ended from outside."""
        self._worker: Worker | None = None
        self._episodes = 0
        self._cancelled = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def describe(self) -> Description:
        if self._worker is None:
            self._start()
        return self._description

    def check_settings(self) -> None:
        """Refuse settings that the scene does not take, without the cost of building it."""
        self._start(build=False)
        self.close()

    def reset(self, seed: int) -> dict[str, float]:
        """Begin an episode, and return its first readings."""
        if self._worker is not None and self._episodes:
            with contextlib.suppress(EpisodeFailed):
                self._ask(end=True)
            if self._episodes >= EPISODES_PER_PROCESS and not self._description.forkable:
                self.close()
        self.describe()
        self._episodes += 1
        return self._readings(self._ask(seed=seed))

    def step(self, action: Mapping[str, float], dt: float) -> dict[str, float]:
        """Hold the action, clipped to the scene's bounds, for `dt` seconds."""
        clipped = {}
        for name, (_, low, high) in self._description.actions.items():
            value = float(action.get(name, 0.0))
            if not math.isfinite(value):
                raise EpisodeFailed(f"the command '{name}' was not finite")
            clipped[name] = min(max(value, low), high)
        return self._readings(self._ask(action=clipped, dt=dt))

    def cancel(self) -> None:
        """Stop for good. Unlike `close`, this may be called from another thread."""
        self._cancelled = True
        if worker := self._worker:
            worker.kill()

    def close(self) -> None:
        if self._worker is not None:
            self._worker.close()
        self._worker, self._episodes = None, 0

    def _start(self, build: bool = True) -> None:
        scene = self.scene
        self._worker = Worker(scene.python)
        try:
            accepted = self._ask(START_TIMEOUT_S, file=str(scene.file), name=scene.name)["settings"]
            if accepted is not None:
                check_known("setting", scene.settings, accepted, f"the scene {scene.name}")
            if build:
                self._description = Description(
                    **self._ask(START_TIMEOUT_S, settings=scene.settings)
                )
        except EpisodeFailed as failure:
            raise UserError(
                f"The scene {scene.name} in {scene.file} did not start under {scene.python}: "
                f"{failure}. Check the scene and its settings; `nrd doctor` checks Chrono."
            ) from None

    def _ask(self, timeout_s: float | None = None, **request: Any) -> dict[str, Any]:
        assert self._worker is not None, "reset the simulator first"
        if self._cancelled:
            raise InterruptedError
        try:
            return self._worker.ask(timeout_s or self.scene.timeout_s, **request)
        except EpisodeFailed:
            self.kills += self._worker.process.returncode in KILLED
            self.close()
            if self._cancelled:
                raise InterruptedError from None
            raise

    def _readings(self, reply: dict[str, Any]) -> dict[str, float]:
        self.physics_seconds += reply["seconds"]
        if reply["failure"]:
            raise EpisodeFailed(reply["failure"])
        readings = reply["readings"]
        for name in self._description.channels:
            if not isinstance(readings.get(name), int | float):
                raise UserError(
                    f"The scene {self.scene.name} in {self.scene.file} lists the channel '{name}', "
                    "but observe() gives no number for it. Return it, or take it off the list."
                )
            if not abs(readings[name]) < LARGEST_FLOAT32:
                raise EpisodeFailed(f"the channel '{name}' was not finite")
        return readings
