"""Spreads episodes over the nodes of a Ray cluster, which need nrd but no shared disk."""

import logging
import os
import socket
import sys
import uuid
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

from ..core.classes import FILE_MODULES
from ..core.console import notice
from ..core.errors import UserError, require, require_extra
from ..core.files import write_bytes
from ..core.machine import usable_cores
from ..core.studies import named_files
from .install import chrono_python, installed_python
from .scene import Scene
from .scenes.vehicle_files import own_files
from .simulator import Simulator

LOOPBACK = "127.0.0.1"
CONNECT_TIMEOUT_S = 10
RETRIES = 10  # of a job whose node is lost


@dataclass(frozen=True)
class Parcel:
    """A scene with the files that it needs, and the work to do in it."""

    scene: Scene
    interpreter: str | None
    """`chrono` or `self`, if each node has its own."""
    files: dict[Path, bytes]
    work: Callable[[Simulator, Any], Any]

    @classmethod
    def pack(cls, scene: Scene, work: Callable[[Simulator, Any], Any]) -> "Parcel":
        scene = replace(scene, file=scene.file.resolve())
        named = [file for file in named_files(scene.settings) if file.is_absolute()]
        files = [*scene.file.parent.glob("*.py"), *(f for file in named for f in own_files(file))]
        interpreter = {installed_python(): "chrono", sys.executable: "self"}.get(scene.python)
        return cls(scene, interpreter, {f: f.read_bytes() for f in files if f.is_file()}, work)

    def unpack(self, folder: Path) -> Scene:
        """The files keep their whole paths, under `folder`, so they still find each other."""

        def moved(value: Any) -> Any:
            if isinstance(value, dict):
                return {key: moved(item) for key, item in value.items()}
            if isinstance(value, list):
                return [moved(item) for item in value]
            sent = isinstance(value, str) and value.startswith(tuple(map(str, self.files)))
            return f"{folder}{value}" if sent else value

        for file, content in self.files.items():
            write_bytes(Path(moved(str(file))), content)
        scene = self.scene
        if self.interpreter:
            own = chrono_python() if self.interpreter == "chrono" else sys.executable
            scene = replace(scene, python=own)
        return replace(scene, file=Path(moved(str(scene.file))), settings=moved(scene.settings))


class Station:
    """What a Ray worker keeps between jobs, since building a scene can take longer than a job."""

    def __init__(self) -> None:
        self.key, self.exits = "", ExitStack()

    def run(self, key: str, fetch: Callable[[], Parcel], job: Any) -> Any:
        if key != self.key:
            self.exits.close()
            parcel, folder = fetch(), self.exits.enter_context(TemporaryDirectory())
            self.simulator = self.exits.enter_context(Simulator(parcel.unpack(Path(folder))))
            self.key, self.work = key, parcel.work
        kills = self.simulator.kills
        result = self.work(self.simulator, job)
        # A node that is shut down may lose its simulator first. That is no failure of the robot.
        return result if self.simulator.kills == kills else self.work(self.simulator, job)


STATION = Station()


def run_on_node(key: str, stored: list[Any], job: Any) -> Any:
    import ray

    return STATION.run(key, lambda: ray.get(stored[0]), job)


class Cluster:
    """Takes the place of a number of workers. Ray runs a lost node's jobs again elsewhere."""

    def results(
        self, scene: Scene, jobs: Sequence[Any], work: Callable[[Simulator, Any], Any]
    ) -> Generator[Any, None, None]:
        import ray

        for module in FILE_MODULES:  # a user's task, which the nodes cannot import
            ray.cloudpickle.register_pickle_by_value(sys.modules[module])
        key, stored = uuid.uuid4().hex, [ray.put(Parcel.pack(scene, work))]
        remote = ray.remote(num_cpus=1, max_retries=RETRIES)(run_on_node)
        running = [remote.remote(key, stored, job) for job in jobs]
        try:
            while running:
                finished, running = ray.wait(running, timeout=1)
                yield from ray.get(finished)
        except ray.exceptions.RayError as error:
            if isinstance(cause := getattr(error, "cause", None), UserError):
                raise UserError(f"On a Ray node: {cause}") from None
            raise UserError(
                f"Ray could not run an episode: {str(error).strip().splitlines()[-1]}\n"
                "Check that every node has this version of nrd, then run the same command."
            ) from None
        finally:
            for job in running:
                ray.cancel(job)


@contextmanager
def on_loopback() -> Iterator[None]:
    """A Ray that starts under this stays on this machine, and calls no other."""
    settings = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_USAGE_STATS_ENABLED": "0"}
    with (
        patch.dict(os.environ, settings),
        patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False),  # TorchRL imports Ray early
        # Even with no dashboard, this server would start and ask the clouds' metadata services.
        patch("ray._private.node.Node.start_api_server"),
    ):
        yield


@contextmanager
def connect(address: str, workers: int | None = None) -> Iterator[Cluster]:
    """`HOST:PORT` of a head node, `auto` for the one that runs here, or `local` to start one."""
    require_extra("ray", "--ray", "ray")
    options: dict[str, Any] = {"logging_level": logging.ERROR}
    if address == "local":
        options |= {"num_cpus": workers or usable_cores(), "include_dashboard": False}
    elif address != "auto":
        check_reachable(address)
    with ExitStack() as exits:
        if address.rpartition(":")[0] in (LOOPBACK, "localhost") or address == "local":
            exits.enter_context(on_loopback())
            options["_node_ip_address"] = LOOPBACK
        import ray

        try:
            exits.enter_context(ray.init(address, **options))
        except (ConnectionError, RuntimeError, ValueError) as error:
            reason = str(error).strip().partition("\n")[0]
            raise UserError(f"Cannot join Ray at {address}: {reason} Check --ray.") from None
        cores = int(ray.cluster_resources().get("CPU", 0))
        notice(f"Ray has {cores} cores now. Nodes may join or leave at any time.")
        yield Cluster()


def check_reachable(address: str) -> None:
    """Ray itself would keep trying for minutes."""
    host, _, port = address.rpartition(":")
    require(
        host and port.isdecimal() and "/" not in host,
        f"--ray is '{address}'. Give the head node's HOST:PORT, auto or local.",
    )
    try:
        socket.create_connection((host.strip("[]"), int(port)), CONNECT_TIMEOUT_S).close()
    except (OSError, OverflowError, UnicodeError) as error:
        raise UserError(
            f"Nothing answers at {address}: {error}. Start Ray there with `ray start --head`."
        ) from None
