"""Spreads episodes over the nodes of a Ray cluster, which need nrd but no shared disk."""

import logging
import os
import socket
import sys
import uuid
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from ..core.classes import FILE_MODULES
from ..core.code import ROOT, files_of, map_files, named_files
from ..core.console import notice
from ..core.errors import UserError, require, require_extra
from ..core.files import write_bytes
from .install import chrono_python, installed_python
from .scene import Scene
from .simulator import Simulator

LOOPBACK = "127.0.0.1"
CONNECT_TIMEOUT_S = 10
RETRIES = 10  # of a job whose node is lost
IN_FLIGHT = 4  # jobs per core. Ray's wait costs time for every job that it is given.
SHIPPED_SCENES = ROOT.resolve() / "chrono_bridge" / "scenes"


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
        """The scene's file and those that its settings name, each with what it imports."""
        scene = replace(scene, file=scene.file.resolve())
        named = filter(Path.is_file, [scene.file, *named_files(scene.settings)])
        files = {file: file.read_bytes() for each in named for file in files_of(each)}
        interpreter = {installed_python(): "chrono", sys.executable: "self"}.get(scene.python)
        if scene.file.parent == SHIPPED_SCENES:  # every node has its own
            scene = replace(scene, file=Path(scene.file.name))
            files = {
                file: content for file, content in files.items() if file.parent != SHIPPED_SCENES
            }
        return cls(scene, interpreter, files, work)

    def unpack(self, folder: Path) -> Scene:
        """Write the files under `folder`. They keep their whole paths, to still find each other."""

        def moved(file: Path) -> Path:
            return folder / file.relative_to(file.anchor) if file in self.files else file

        for file, content in self.files.items():
            write_bytes(moved(file), content)
        scene = self.scene
        if self.interpreter:
            own = chrono_python() if self.interpreter == "chrono" else sys.executable
            scene = replace(scene, python=own)
        file = moved(scene.file) if scene.file.is_absolute() else SHIPPED_SCENES / scene.file
        return replace(scene, file=file, settings=map_files(scene.settings, moved))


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
        waiting = iter(jobs)
        running: list[Any] = []
        try:
            while True:
                room = IN_FLIGHT * max(cluster_cores(), 16) - len(running)
                running += [
                    remote.remote(key, stored, job) for job in islice(waiting, max(room, 0))
                ]
                if not running:
                    return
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


def cluster_cores() -> int:
    import ray

    return int(ray.cluster_resources().get("CPU", 0))


@contextmanager
def connect(address: str) -> Iterator[Cluster | None]:
    """Join the head node at `HOST:PORT`, or with `auto` the Ray that runs here.

    `local` yields no cluster, so that this machine's own workers serve. Enter this before
    importing TorchRL, which imports Ray, which then reads its environment for good.
    """
    if address == "local":
        yield None
        return
    require_extra("ray", "--ray", "ray")
    options: dict[str, Any] = {"logging_level": logging.ERROR}
    os.environ.setdefault("RAY_AUTH_MODE", "token")
    if address != "auto":
        check_reachable(address)
    if address.rpartition(":")[0] in (LOOPBACK, "localhost"):
        os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"  # or Ray takes the outward address
        options["_node_ip_address"] = LOOPBACK
    import ray

    try:
        session = ray.init(address, **options)
    except ray.exceptions.AuthenticationError:
        raise UserError(
            f"Cannot join Ray at {address} without its token. Start every node and this command "
            "with RAY_AUTH_MODE=token and the same RAY_AUTH_TOKEN, as docs/scaling.md shows."
        ) from None
    except (ConnectionError, RuntimeError, ValueError) as error:
        reason = str(error).strip().partition("\n")[0]
        raise UserError(f"Cannot join Ray at {address}: {reason} Check --ray.") from None
    with session:
        notice(f"Ray has {cluster_cores()} cores now. Nodes may join or leave at any time.")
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
