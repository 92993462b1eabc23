import errno
import json
import os
import signal
import time
from pathlib import Path

import pytest
import torch

from nrd.app.results import controllers
from nrd.datamodules.store import EpisodeStore
from nrd.models import load_dynamics
from nrd.models.module import DynamicsModule
from nrd.rl.learners.ppo import PPO


def is_running(pid):
    try:
        os.kill(pid, 0)
        status = Path(f"/proc/{pid}/stat")
        return not status.exists() or ") Z " not in status.read_text()
    except ProcessLookupError:
        return False


def signal_at_call(monkeypatch, owner, method, call, number):
    """Returns the list of calls, which goes on growing after the signal."""
    original, calls = getattr(owner, method), []

    def counted(*args):
        calls.append(args)
        if len(calls) == call:
            signal.raise_signal(number)
        return original(*args)

    monkeypatch.setattr(owner, method, counted)
    return calls


def test_kill_9_leaves_no_worker_and_no_lock_and_the_same_data(
    nrd, start_nrd, fixtures, cart_run, tmp_path
):
    (pids := tmp_path / "pids").mkdir()
    data = tmp_path / "run" / "data"
    command = "collect", "--config", fixtures / "cart.yaml", "--out", data.parent
    command += "--scene.pause=0.005", f"--scene.pids={pids}"
    process = start_nrd(*command, until=lambda: len(list(data.glob("*.parquet"))) >= 3)
    process.send_signal(signal.SIGSTOP)
    assert "Another nrd" in nrd(*command, status=2)
    process.kill()
    process.wait()
    deadline = time.monotonic() + 30
    while any(is_running(int(path.name)) for path in pids.iterdir()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    kept = {
        e.id: (data / f"{e.id}.parquet").stat().st_ino for e in EpisodeStore.open(data).select()
    }
    assert 2 <= len(kept) < 14
    nrd(*command)
    assert all((data / f"{id}.parquet").stat().st_ino == inode for id, inode in kept.items())
    assert (
        EpisodeStore.open(data).fingerprint() == EpisodeStore.open(cart_run / "data").fingerprint()
    )


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_stopped_fit_resumes_to_the_same_model(
    nrd, fixtures, cart_run, tmp_path, monkeypatch, number
):
    command = "fit", "--config", fixtures / "cart.yaml", "--out", tmp_path
    nrd("collect", *command[1:])
    calls = signal_at_call(monkeypatch, DynamicsModule, "_loss", 10, number)  # in the second epoch
    assert "stopped" in nrd(*command, status=128 + number)
    assert "interrupted" in nrd(*command)
    assert len(calls) == 10 + 8
    torch.testing.assert_close(
        load_dynamics(tmp_path).state_dict(), load_dynamics(cart_run).state_dict()
    )


def test_a_stopped_ppo_goes_on_from_its_checkpoint(nrd, run, monkeypatch):
    monkeypatch.setattr(controllers, "measure", lambda *_: [])
    calls = signal_at_call(monkeypatch, PPO, "iterate", 3, signal.SIGTERM)
    nrd("train-policy", "--out", run, "--ppo.iterations=4", status=143)
    assert "nrd train-policy" in nrd("transfer", "--out", run, status=2)
    nrd("train-policy", "--out", run)
    assert len(calls) == 3 + 2
    assert len(json.loads((run / "policy/history.json").read_text())["history"]) == 4


def test_a_disk_that_fills_up_at_any_stage_loses_nothing(
    nrd, fixtures, cart_run, tmp_path, monkeypatch
):
    """Each run gets a little further than the last before its disk is full."""
    stops = [
        "00005.parquet",
        "last.ckpt",
        "rollout.json",
        "last.pt",
        "ppo-default-test-0/",
        "report.html",
    ]
    replace, full = Path.replace, []

    def replace_unless_full(path, target):
        if full or (stops and stops[0] in str(target)):
            full.append(target)
            raise OSError(errno.ENOSPC, "No space left on device")
        return replace(path, target)

    monkeypatch.setattr(Path, "replace", replace_unless_full)
    command = "run", "--config", fixtures / "cart.yaml", "--out", tmp_path
    while stops:
        assert "Free some space" in nrd(*command, status=2)
        stops.pop(0)
        full.clear()
    nrd(*command)
    ours, undisturbed = (json.loads((f / "report.json").read_text()) for f in (tmp_path, cart_run))
    assert ours["rollout"] == undisturbed["rollout"] and ours["transfer"] == undisturbed["transfer"]
    assert not list(tmp_path.rglob("*.partial"))
