"""With NRD_CHRONO_PYTHON, the first also runs under PyChrono 10."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch

from nrd.chrono_bridge import scenes
from nrd.chrono_bridge.scene import Scene
from nrd.chrono_bridge.simulator import Simulator
from nrd.datamodules.store import EpisodeStore
from nrd.models import load_dynamics

pytestmark = pytest.mark.chrono

FILE = Path(scenes.__file__).with_name("push_t.py")
BOXES = np.array([[[0.00893, -0.05], [0.03393, 0.05]], [[-0.06607, -0.0125], [0.00893, 0.0125]]])


def test_the_pusher_never_enters_the_block_and_the_rule_gives_both_their_places(chrono):
    model = load_dynamics("push-t")
    with Simulator(Scene(chrono, FILE, "PushT")) as simulator:
        for seed in range(12):
            rows = [simulator.reset(seed)]
            for _ in range(12):  # at the centre of mass
                push = {f"push_{axis}": -1.6 * rows[-1][f"pusher_{axis}"] for axis in "xy"}
                rows.append(simulator.step(push, 0.1))
            table = torch.tensor(
                [[row[name] for name in model.abstraction.readings] for row in rows]
            )
            motion, pusher, pose = table.split([3, 2, 3], dim=1)
            away = pusher.numpy()[:, None] - pusher.numpy()[:, None].clip(BOXES[:, 0], BOXES[:, 1])
            assert np.linalg.norm(away, axis=2).min() == pytest.approx(0.01, abs=3e-4)
            assert pose[-1, :2].norm() > 0.02
            found = model.recovery(pose[:1], motion[None], 0.1)[0]
            torch.testing.assert_close(found, pose[1:], atol=1e-5, rtol=0)
            steps = torch.stack([motion[:-1], motion[1:]], dim=1)
            found = model.recovery.implied(pusher[:-1], steps, -1.6 * pusher[:-1], 0.1)
            torch.testing.assert_close(found, pusher[1:], atol=1e-5, rtol=0)


def test_the_shipped_policy_brings_the_block_to_its_goals(nrd, tmp_path):
    options = ["--transfer.episodes=6", "--transfer.seed=3", "--workers=1"]
    nrd("transfer", "--from=push-t", "--out", tmp_path, *options)
    entries = json.loads((tmp_path / "report.json").read_text())["transfer"]
    (entry,) = (e for e in entries if e["plant"] == "simulator")
    store, arrived = EpisodeStore.open(tmp_path / entry["path"]), 0
    for episode in store.select():
        rows = store.read(episode)
        x, y, yaw = (rows[f"target_{name}"] - rows[f"object_{name}"] for name in ("x", "y", "yaw"))
        assert 0.03 <= np.hypot(x[0], y[0]) <= 0.1 and abs(yaw[0]) <= np.pi / 2
        arrived += np.hypot(x[-1], y[-1]) <= 0.01 and abs(yaw[-1]) <= np.radians(3)
    assert arrived == entry["metrics"]["successes"] >= 5
