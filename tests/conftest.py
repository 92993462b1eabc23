import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

os.environ.update(OMP_NUM_THREADS="1", WANDB_ERROR_REPORTING="false", WANDB_MODE="offline")

import pytest
import torch

from nrd.app.cli import main
from nrd.chrono_bridge import throughput
from nrd.chrono_bridge.install import chrono_python, why_unavailable
from nrd.rl import Controller

FIXTURES = Path(__file__).parent / "fixtures"

throughput.TIMING_SECONDS = 0.05


def pytest_runtest_setup(item):
    if item.get_closest_marker("chrono") and (reason := why_unavailable()):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


@pytest.fixture(scope="session", autouse=True)
def own_trust(tmp_path_factory):
    """What the tests trust is kept apart from what the user does."""
    os.environ["XDG_STATE_HOME"] = str(tmp_path_factory.mktemp("state"))


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture(scope="session")
def fixtures():
    return FIXTURES


@pytest.fixture(scope="session")
def chrono():
    return chrono_python()


@pytest.fixture
def nrd(capsys):
    """Runs a command in this process, checks its exit status, and returns all that it printed."""

    def run(*arguments, status=0):
        capsys.readouterr()
        code = main([str(argument) for argument in arguments])
        output = "".join(capsys.readouterr())
        assert code == status, output
        return output

    return run


@pytest.fixture
def scripted():
    """Makes a controller of a function from the state to actions."""

    class Scripted(Controller):
        def __init__(self, function):
            self.function = function

        def act(self, state):
            return self.function(state)

    return Scripted


@pytest.fixture
def start_nrd():
    """Starts a command in a process of its own, and returns once `until` holds."""
    processes = []

    def start(*arguments, until):
        command = [sys.executable, "-m", "nrd.app.cli", *map(str, arguments)]
        processes.append(process := subprocess.Popen(command, stderr=subprocess.PIPE, text=True))
        deadline = time.monotonic() + 300
        while not until():
            assert process.poll() is None, process.stderr.read()
            assert time.monotonic() < deadline
            time.sleep(0.02)
        return process

    yield start
    for process in processes:
        process.kill()
        process.communicate()


def finished_run(study, tmp_path_factory):
    folder = tmp_path_factory.mktemp(study) / "run"
    assert main(["run", "--config", str(FIXTURES / f"{study}.yaml"), "--out", str(folder)]) == 0
    return folder


@pytest.fixture(scope="session")
def cart_run(tmp_path_factory):
    """A finished run of the cart study. Tests that change it take `run` instead."""
    return finished_run("cart", tmp_path_factory)


@pytest.fixture(scope="session")
def slider_run(tmp_path_factory):
    return finished_run("slider", tmp_path_factory)


@pytest.fixture
def run(cart_run, tmp_path):
    return shutil.copytree(cart_run, tmp_path / "a moved run")
