"""Where Chrono comes from, and what differs on other systems."""

import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from nrd.chrono_bridge import install
from nrd.chrono_bridge.scene import Scene
from nrd.chrono_bridge.simulator import Simulator
from nrd.core.errors import UserError

WITHOUT_POSIX = """
import os, signal, sys
sys.modules["resource"] = None
del signal.SIGKILL, os.killpg, os.fork
from nrd.app.cli import main
sys.exit(main(["inspect", "hmmwv"]))
"""


def test_commands_start_without_what_windows_lacks():
    result = subprocess.run([sys.executable, "-c", WITHOUT_POSIX], capture_output=True, text=True)
    assert result.returncode == 0 and "episodes" in result.stdout, result.stderr


def test_a_worker_may_be_closed_where_killpg_is_denied(fixtures, monkeypatch):
    def as_on_macos(group, number):
        os.kill(group, number)
        raise PermissionError

    monkeypatch.setattr(os, "killpg", as_on_macos)
    with Simulator(Scene(sys.executable, fixtures / "slider.py", "Slider")) as simulator:
        first = simulator.reset(0)
        simulator.close()
        assert simulator.reset(0) == first


@pytest.mark.parametrize("data", ["share/chrono/data", "data"])
def test_a_self_built_chrono_is_found_through_pythonpath(nrd, tmp_path, monkeypatch, data):
    (package := tmp_path / "share/chrono/python/pychrono").mkdir(parents=True)
    (package / "__init__.py").write_text("ChSystemSMC = ChVectorD = None")
    (package / "vehicle.py").write_text("Inputs = None")
    monkeypatch.setenv("PYTHONPATH", str(package.parent))
    monkeypatch.setenv("NRD_CHRONO_PYTHON", sys.executable)
    assert "Set CHRONO_DATA_DIR" in nrd("doctor", status=1)
    (tmp_path / data / "vehicle/hmmwv").mkdir(parents=True)
    assert str(tmp_path / data / "vehicle") in nrd("doctor")


@pytest.mark.parametrize(
    "condarc",
    [
        "channel_alias: {mirror}",
        "channels: [{mirror}/conda-forge]",
        "custom_channels:\n  conda-forge: {mirror}",
        "mirrored_channels:\n  conda-forge: [{mirror}/conda-forge]",
    ],
)
def test_chrono_is_sought_on_the_users_mirror(tmp_path, monkeypatch, condarc):
    asked = []

    class EmptyMirror(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_error(404)

        do_HEAD = do_GET

    with HTTPServer(("127.0.0.1", 0), EmptyMirror) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        mirror = f"http://127.0.0.1:{server.server_port}"
        (tmp_path / ".condarc").write_text(condarc.format(mirror=mirror))
        for name in "HOME", "XDG_CACHE_HOME", "XDG_CONFIG_HOME":
            monkeypatch.setenv(name, str(tmp_path))
        for name in "CONDARC", "CONDA_CHANNEL_ALIAS", "CONDA_PREFIX":
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv("NRD_CACHE", str(tmp_path / "nrd"))
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        assert install.channel() == f"{mirror}/conda-forge"
        with pytest.raises(UserError, match="Could not install Chrono"):
            install.install()
        server.shutdown()
    assert asked and all(path.startswith("/conda-forge/") for path in asked)
    assert {path.name for path in tmp_path.iterdir()} <= {".condarc", "nrd"}
