"""Runs one scene for the application, under the simulator's own Python (3.10 or newer).

Started as `python worker.py REQUEST_FD REPLY_FD PARENT_PID`. Requests and replies are lines of
JSON on pipes of their own, because simulators print to stdout. `docs/simulators.md` describes the
scene's side.
"""

import ctypes
import hashlib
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
HERE = Path(__file__).resolve().parent


def plain(value: Any) -> Any:
    """A NumPy or a simulator's number as a float. Anything else is named, for the error."""
    try:
        return float(value)
    except (TypeError, ValueError):
        return f"a {type(value).__name__}"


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
        self.replies.write(json.dumps(reply, default=plain) + "\n")


def die_with(parent: int) -> None:
    """Have the kernel kill this process with its parent, even if it hangs in native code."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
        if os.getppid() != parent:
            os._exit(1)


def provide_nrd() -> Any:
    """Let files import `nrd.chrono_bridge.scenes` under any Python, and return its `user_files`."""
    sys.path[:] = [entry for entry in sys.path if Path(entry).resolve() != HERE]
    sys.modules["nrd"] = types.ModuleType("nrd")
    sys.modules["nrd"].__path__ = [str(HERE.parent)]
    return importlib.import_module("nrd.chrono_bridge.scenes.user_files")


def versions(known_before: set[str], user_folders: list[Path]) -> dict[str, str]:
    """Of Python, and of each package that the scene has imported, apart from the user's files."""
    found = {"python": "{}.{}".format(*sys.version_info)}
    for name in sys.modules.keys() - known_before - sys.stdlib_module_names:
        members = getattr(sys.modules[name], "__dict__", {})
        if "." in name or name.startswith("_") or not members.get("__file__"):
            continue
        file = Path(members["__file__"])
        is_package = "__path__" in members
        if (file.parent.parent if is_package else file.parent) in user_folders:
            continue
        if isinstance(members.get("__version__"), str):
            found[name] = members["__version__"]
        else:  # as with PyChrono. Its builds differ in the sizes of their files.
            files = filter(Path.is_file, file.parent.iterdir() if is_package else [file])
            sizes = repr(sorted((each.name, each.stat().st_size) for each in files))
            found[name] = f"build {hashlib.sha256(sizes.encode()).hexdigest()[:8]}"
    return found


def reason(scene: Any, method: str) -> str | None:
    """What the scene's optional `failure()` or `ended()` says, as text."""
    ask = getattr(scene, method, None)
    answer = ask() if callable(ask) else None
    if not answer:
        return None
    return answer if isinstance(answer, str) else f"{method}() returned {answer}"


def serve_episode(scene: Any, pipes: Pipes, seed: int) -> None:
    scene.reset(seed)
    # The first reply has the maps, and each later one the time that its step took.
    extra: Any = {"maps": scene.maps() if callable(getattr(scene, "maps", None)) else {}}
    while True:
        failure, ended = reason(scene, "failure"), reason(scene, "ended")
        pipes.send(readings=scene.observe(), failure=failure, ended=ended, **extra)
        request = pipes.receive()
        if "action" not in request:
            return
        started = time.perf_counter()
        scene.step(request["action"], request["dt"])
        extra = {"seconds": time.perf_counter() - started}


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
    user_files = provide_nrd()
    known_before = set(sys.modules)
    scene_class = user_files.import_class(Path(request["file"]), request["name"])
    for method in ("reset", "step", "observe"):
        if not hasattr(scene_class, method):
            raise TypeError(f"a scene needs the method {method}()")
    signature = inspect.signature(scene_class)
    takes_any = any(p.kind is p.VAR_KEYWORD for p in signature.parameters.values())
    defaults = {
        name: parameter.default if isinstance(parameter.default, int | float) else None
        for name, parameter in signature.parameters.items()
    }
    pipes.send(defaults=defaults, takes_any=takes_any)

    scene = scene_class(**pipes.receive()["settings"])
    forkable = bool(getattr(scene, "forkable", False))
    pipes.send(
        channels=getattr(scene, "channels", None),
        actions=getattr(scene, "actions", None),
        simulator=getattr(scene, "simulator", scene_class.__name__),
        forkable=forkable,
        study=study if isinstance(study := getattr(scene, "study", None), dict) else {},
        versions=versions(known_before, user_files.FOLDERS),
    )
    while True:
        (serve_in_copy if forkable else serve_episode)(scene, pipes, pipes.receive()["seed"])
        pipes.send()


def main() -> None:
    request_fd, reply_fd, parent = map(int, sys.argv[1:])
    die_with(parent)
    pipes = Pipes(request_fd, reply_fd)
    try:
        serve(pipes)
    except Exception as error:
        frame = traceback.extract_tb(error.__traceback__)[-1]
        place = f" ({Path(frame.filename).name}, line {frame.lineno})"
        traceback.print_exc()  # for the scene's log
        is_ours = Path(frame.filename).is_relative_to(HERE)
        pipes.send(error=f"{type(error).__name__}: {error}{'' if is_ours else place}")
        os._exit(1)


if __name__ == "__main__":
    main()
