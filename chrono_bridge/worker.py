"""Runs one scene for the application, under the simulator's own Python (3.10 or newer).

Started as `python -I worker.py REQUEST_FD REPLY_FD PARENT_PID`. Requests and replies are lines of
JSON on pipes of their own, because simulators print to stdout. `docs/concepts.md` describes the
scene's side.
"""

import ctypes
import importlib
import inspect
import json
import os
import signal
import sys
import time
import traceback
import types
from pathlib import Path
from typing import Any

PR_SET_PDEATHSIG = 1


class Pipes:
    def __init__(self, request_fd: int, reply_fd: int) -> None:
        self.requests = os.fdopen(request_fd)
        self.replies = os.fdopen(reply_fd, "w", buffering=1)

    def receive(self) -> dict[str, Any]:
        line = self.requests.readline()
        if not line:
            os._exit(0)  # skips destructors: Chrono's can crash
        return json.loads(line)

    def send(self, **reply: Any) -> None:
        self.replies.write(json.dumps(reply, default=float) + "\n")


def die_with(parent: int) -> None:
    """Have the kernel kill this process with its parent, even if it hangs in native code."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
        if os.getppid() != parent:
            os._exit(1)


def load_class(file: Path, name: str) -> Any:
    """Import a scene so that it can reach its neighbours by a relative or a plain import."""
    package = types.ModuleType("scene_folder")
    package.__path__ = [str(file.parent)]
    sys.modules[package.__name__] = package
    sys.path.append(str(file.parent))
    return getattr(importlib.import_module(f"{package.__name__}.{file.stem}"), name)


def serve_episode(scene: Any, pipes: Pipes, seed: int) -> None:
    scene.reset(seed)
    seconds = 0.0
    while True:
        failure = scene.failure() if hasattr(scene, "failure") else None
        pipes.send(readings=scene.observe(), failure=failure, seconds=seconds)
        request = pipes.receive()
        if "action" not in request:
            return
        started = time.perf_counter()
        scene.step(request["action"], request["dt"])
        seconds = time.perf_counter() - started


def serve_in_copy(scene: Any, pipes: Pipes, seed: int) -> None:
    """Run the episode in a fork, which saves building and settling the scene again."""
    parent = os.getpid()
    child = os.fork()
    if child == 0:
        die_with(parent)
        serve_episode(scene, pipes, seed)
        os._exit(0)
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    if code != 0:
        os._exit(code if code > 0 else 128 - code)


def serve(pipes: Pipes) -> None:
    request = pipes.receive()
    scene_class = load_class(Path(request["file"]), request["name"])
    accepted = inspect.signature(scene_class).parameters
    takes_any = any(p.kind is p.VAR_KEYWORD for p in accepted.values())
    pipes.send(settings=None if takes_any else list(accepted))

    scene = scene_class(**pipes.receive()["settings"])
    forkable = getattr(scene, "forkable", False) and hasattr(os, "fork")
    simulator = getattr(scene, "simulator", scene_class.__name__)
    pipes.send(
        channels=scene.channels, actions=scene.actions, simulator=simulator, forkable=forkable
    )
    while True:
        (serve_in_copy if forkable else serve_episode)(scene, pipes, pipes.receive()["seed"])
        pipes.send(ended=True)


def main() -> None:
    request_fd, reply_fd, parent = map(int, sys.argv[1:])
    die_with(parent)
    pipes = Pipes(request_fd, reply_fd)
    try:
        serve(pipes)
    except Exception as error:
        frame = traceback.extract_tb(error.__traceback__)[-1]
        place = f"{Path(frame.filename).name}, line {frame.lineno}"
        pipes.send(error=f"{type(error).__name__}: {error} ({place})")
        os._exit(1)


if __name__ == "__main__":
    main()
