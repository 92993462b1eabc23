"""A real Ray cluster of two nodes, on loopback."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from nrd.chrono_bridge.cluster import LOOPBACK, Parcel, Station
from nrd.chrono_bridge.scene import Scene
from nrd.chrono_bridge.simulator import EpisodeFailed, Simulator
from nrd.datamodules.store import EpisodeStore

NODE = {"num_cpus": 1, "node_ip_address": LOOPBACK, "object_store_memory": 80 << 20}


@pytest.fixture
def cluster(monkeypatch):
    """It asks for a token, stays on this machine, and calls no other."""
    monkeypatch.setenv("RAY_AUTH_TOKEN", "0123456789abcdef")
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    monkeypatch.setattr("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False)
    # Even with no dashboard, this server would start and ask the clouds' metadata services.
    monkeypatch.setattr("ray._private.node.Node.start_api_server", lambda *_, **__: None)
    from ray.cluster_utils import Cluster

    quick = {"health_check_initial_delay_ms": 0, "health_check_period_ms": 500}
    cluster = Cluster()
    cluster.add_node(**NODE, include_dashboard=False, _system_config=quick)
    cluster.add_node(**NODE)
    yield cluster
    cluster.shutdown()


def fingerprints(run):
    stores = (EpisodeStore.open(index.parent) for index in run.rglob("dataset.json"))
    return {str(s.folder.relative_to(run)): s.fingerprint() for s in stores}


def test_two_nodes_give_the_local_episodes_although_one_is_killed(
    cluster, cart_run, fixtures, tmp_path, start_nrd, nrd
):
    (pids := tmp_path / "pids").mkdir()
    slow = "--scene.pause=0.01", f"--scene.pids={pids}", "--scene.forkable=false"
    arguments = "collect", "-c", fixtures / "cart.yaml", "--out", tmp_path / "cart", *slow
    # Once two simulators have begun an episode, each node has one.
    process = start_nrd(
        *arguments, "--ray", cluster.address, until=lambda: len([*pids.iterdir()]) == 2
    )
    cluster.remove_node(*cluster.worker_nodes, allow_graceful=False)
    assert process.wait(timeout=200) == 0, process.stderr.read()
    assert fingerprints(tmp_path / "cart")["data"] == fingerprints(cart_run)["data"]

    nrd("transfer", "--from", cart_run, "--out", tmp_path / "again", "--ray", cluster.address)
    assert fingerprints(tmp_path / "again") == fingerprints(cart_run)


def test_a_cluster_is_joined_only_with_its_token(cluster, fixtures, tmp_path):
    own = {key: value for key, value in os.environ.items() if not key.startswith("RAY_AUTH")}
    command = [sys.executable, "-m", "nrd.app.cli", "collect", "-c", fixtures / "slider.yaml"]
    command += ["--out", tmp_path / "run", "--ray", cluster.address]
    refused = subprocess.run(command, env=own | {"HOME": tmp_path}, capture_output=True, text=True)
    assert refused.returncode == 2 and "RAY_AUTH_TOKEN" in refused.stderr


def test_local_means_this_machines_own_workers(nrd, fixtures, slider_run, tmp_path):
    nrd("collect", "-c", fixtures / "slider.yaml", "--out", tmp_path, "--ray", "local")
    assert fingerprints(tmp_path)["data"] == fingerprints(slider_run)["data"]


def test_a_node_needs_none_of_the_users_files(fixtures, tmp_path):
    (own := tmp_path / "own").mkdir()
    shutil.copy(fixtures / "cart.py", own)
    (own / "engine.json").write_text(json.dumps({"power": 7.0}))
    (own / "tuned.py").write_text(
        "import json\nfrom cart import Cart\n"
        "class Tuned(Cart):\n"
        "    def __init__(self, engine): super().__init__(**json.load(open(engine)))\n"
    )
    (own / "private.py").write_text("# nothing imports this")
    scene = Scene(sys.executable, own / "tuned.py", "Tuned", {"engine": str(own / "engine.json")})
    parcel = Parcel.pack(scene, print)
    assert {file.name for file in parcel.files} == {"tuned.py", "cart.py", "engine.json"}
    shutil.rmtree(own)
    with Simulator(parcel.unpack(tmp_path / "node")) as simulator:
        simulator.reset(0)
        assert simulator.step({"throttle": 1, "braking": 0}, 0.1)["vx"] == pytest.approx(0.7)


def test_an_episode_is_repeated_if_its_simulator_is_ended_from_outside(fixtures):
    attempts = []

    def work(simulator, seed):
        attempts.append(simulator.reset(seed))
        if len(attempts) == 1:
            simulator._worker.process.terminate()
        try:
            return simulator.step({"throttle": 1}, 0.1)["vx"]
        except EpisodeFailed as failure:
            return str(failure)

    scene = Scene(sys.executable, fixtures / "cart.py", "Cart", {"forkable": False})
    with (station := Station()).exits:
        assert station.run("cart", lambda: Parcel.pack(scene, work), 0) == pytest.approx(0.4)


@pytest.mark.parametrize(
    "address, message", [("head", "HOST:PORT"), (f"{LOOPBACK}:99999", "Nothing answers")]
)
def test_a_wrong_address_is_named(nrd, tmp_path, address, message):
    assert message in nrd("collect", "-c", "demo", "--out", tmp_path, "--ray", address, status=2)
