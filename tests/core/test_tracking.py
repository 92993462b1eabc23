import os
import subprocess
import sys

import pytest

from nrd.core.tracking import Tracker, WandbSettings

STORE_A_KEY = """
import wandb
from wandb.sdk.lib import wbauth
from nrd.core.tracking import has_api_key

print(has_api_key())
wbauth.write_netrc_auth(host=wandb.sdk.wandb_setup.singleton().settings.base_url, api_key="a" * 40)
print(has_api_key())
"""


def tracked(folder, artifacts):
    """All that an offline run in `folder` leaves, by path."""
    (model := folder / "model").mkdir(parents=True)
    (model / "best.ckpt").write_text(f"the weights of {folder.name}")
    config = {"study": "cart", "scene": {"class_path": f"{folder}/cart.py:Cart"}}
    tracker = Tracker(folder, WandbSettings("offline", "nrd", None, None, artifacts), config)
    tracker.log("fit", 0, {"loss": 1.0})
    tracker.log_artifact("model", model)
    tracker.finish(0)
    assert tracker.mode == "offline"
    return {path: path.read_bytes() for path in folder.glob("wandb/**/*") if path.is_file()}


def test_by_default_a_run_holds_no_model_and_nothing_of_the_machine(tmp_path, monkeypatch):
    monkeypatch.setattr("socket.gethostname", lambda: "lab-server")
    everything = b"".join(tracked(tmp_path, artifacts=False).values())
    assert b"loss" in everything and b"cart.py:Cart" in everything
    for private in "the weights", str(tmp_path), sys.prefix, "lab-server", "torch==":
        assert private.encode() not in everything


def test_offline_artifacts_lie_in_their_own_run_and_move_with_it(tmp_path):
    for name in "first", "second":
        files = tracked(tmp_path / name, artifacts=True)
        (copy,) = {path.resolve() for path in files if path.name == "best.ckpt"}
        assert copy.is_relative_to(tmp_path / name) and name in copy.read_text()
        assert not any(str(tmp_path).encode() in content for content in files.values())


@pytest.mark.parametrize("settings", ["", "base_url = http://127.0.0.1:9"])
def test_a_key_is_found_wherever_wandb_stores_it(tmp_path, settings):
    (tmp_path / "settings").write_text(f"[default]\n{settings}")
    own = {key: value for key, value in os.environ.items() if not key.startswith("WANDB_")}
    own |= {"NETRC": tmp_path / "netrc", "WANDB_CONFIG_DIR": tmp_path}
    own |= {"WANDB_MODE": "offline", "WANDB_ERROR_REPORTING": "false"}
    found = subprocess.run([sys.executable, "-c", STORE_A_KEY], env=own, capture_output=True)
    assert found.stdout.split() == [b"False", b"True"], found.stderr
