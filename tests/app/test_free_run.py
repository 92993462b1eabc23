"""Logs without an action, with a pose in space, or with a position alone; and their free runs."""

import json

import numpy as np
import pytest
from scipy.io import savemat
from scipy.signal import lfilter
from scipy.spatial.transform import Rotation

from nrd.datamodules.store import EpisodeStore

POSE, MOTION = "x,y,z,qw,qx,qy,qz", "vx,vy,vz,wx,wy,wz"
QUICK = "--trainer.max_steps=1", "--compile=false", "--wandb.mode=disabled"


@pytest.fixture
def tosses(tmp_path):
    """A ball in free flight, whose velocity is in the world's frame and its spin in its own."""
    rng, time, parts = np.random.default_rng(0), np.arange(40)[:, None] / 100, []
    for toss in range(20):
        velocity, spin, fall = rng.normal(0, 2, 3), rng.normal(0, 1, 3), np.array([0, 0, -9.81])
        attitude = Rotation.random(random_state=toss) * Rotation.from_rotvec(spin * time)
        place = rng.normal(size=3) + velocity * time + fall * time**2 / 2
        pose = np.c_[place, attitude.as_quat(scalar_first=True)]
        motion = velocity + fall * (time - 0.005), spin + 0 * time  # means over the last step
        parts.append(np.c_[toss + 0 * time, time, pose, *motion])
    header = f"episode,time,{POSE},{MOTION}"
    np.savetxt(log := tmp_path / "a.csv", np.vstack(parts), "%.9g", ",", header=header, comments="")
    return log


def test_a_free_flight_is_predicted_from_its_first_row(nrd, tosses, tmp_path):
    run = tmp_path / "run"
    nrd("import", tosses, "--state", MOTION, "--pose", POSE, "--horizon=0.1", "--out", run)
    output = nrd("run", "--out", run, "--rollout.free_run=1", "--model.lags=1", *QUICK)
    assert "mean attitude error" in output
    entries = json.loads((run / "report.json").read_text())["free_run"]
    found = {entry["predictor"]: entry for entry in entries if entry["split"] == "test"}
    assert found["model"]["position_error_m"] < 0.01 < 0.1 < found["hold"]["position_error_m"]
    assert found["model"]["attitude_error_deg"] < 0.1

    nrd("predict", "--out", run)
    predicted, data = (EpisodeStore.open(run / name) for name in ("predictions", "data"))
    errors = [
        np.subtract(*(s.read_array(episode, ["x", "y", "z"])[1:] for s in (predicted, data)))
        for episode in predicted.select()
    ]
    mean = np.mean([np.linalg.norm(error, axis=1).mean() for error in errors])
    assert found["model"]["position_error_m"] == pytest.approx(mean, rel=0.01)
    assert "Lower rollout.free_run" in nrd("run", "--out", run, "--rollout.free_run=40", status=2)


@pytest.mark.parametrize(
    ("pose", "state", "message"),
    [
        ("x,y,z,qx,qy,qz,qw", MOTION, "do not give the logged attitude"),
        (POSE, "vy,vx,vz,wx,wy,wz", "do not give the logged position"),
        (POSE, "vx,vy,vz", "must begin with vx,vy,vz,wx,wy,wz"),
    ],
)
def test_a_pose_in_space_that_the_state_does_not_give(nrd, tosses, tmp_path, pose, state, message):
    roles = "--state", state, "--pose", pose
    assert message in nrd("import", tosses, *roles, "--out", tmp_path / "run", status=2)


def test_a_stage_is_learned_by_its_rate_from_a_matlab_file(nrd, tmp_path):
    force = np.random.default_rng(0).normal(size=(2, 800))
    position = lfilter([0.1], [1, -0.9], force).cumsum(1) / 100  # the force acts in its own row
    log = {"rig": {"f": force[0], "x": position[0]}, "check": np.array([force[1], position[1]])}
    savemat(file := tmp_path / "a.mat", log | {"gain": 3.0, "note": "by hand"})
    roles = "--state=x", "--action=f", "--differences=x", "--feedthrough", "--rate=100"
    held_out = "--test", file, "--test-columns=f=check_0,x=check_1"
    nrd("import", file, *roles, *held_out, "--horizon=0.2", "--out", run := tmp_path / "run")
    store = EpisodeStore.open(run / "data")
    (test,) = (store.read(episode) for episode in store.select("test"))
    np.testing.assert_allclose(test["x"], position[1, 1:], atol=1e-6)
    np.testing.assert_allclose(test["f"][:-1], force[1, 2:], atol=1e-6)

    nrd("run", "--out", run, "--rollout.free_run=20", "--task.class_path=null", *QUICK)
    entries = json.loads((run / "report.json").read_text())["free_run"]
    errors = {e["predictor"]: e["rmse"]["x"] for e in entries if e["split"] == "test"}
    assert errors["model"] < 1e-3 * errors["hold"]

    savemat(more := tmp_path / "b.mat", {"f": force[0, ::-1], "x": position[0, ::-1]})
    nrd("import", more, *roles[:3], roles[4], "--out", other := tmp_path / "other")
    assert "--feedthrough" in nrd("fit", "--out", run, f"--data.extra=[{other}]", status=2)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM".ljust(400), "'-v7'"),
        (b"MATLAB 5.0 MAT-file".ljust(124) + b"\x00\x01IM\x0e\0\0\0\xff", "Cannot read"),
        (b"", "Cannot read"),
    ],
)
def test_a_matlab_file_that_cannot_be_read(nrd, tmp_path, content, message):
    (file := tmp_path / "a.mat").write_bytes(content)
    assert message in nrd("import", file, "--state=x", "--out", tmp_path / "run", status=2)


def test_episodes_too_short_for_a_free_run_are_counted_and_not_predicted(nrd, tmp_path):
    logs, rng = [], np.random.default_rng(0)
    for number, rows in enumerate([400, 50, 50, 300]):
        u = rng.normal(size=rows)
        table = np.c_[np.arange(rows) / 10, u, lfilter([0, 1], [1, -0.8], u)]
        logs.append(tmp_path / f"{number}.csv")
        np.savetxt(logs[-1], table, delimiter=",", header="time,u,y", comments="")
    splits, run = (logs[0], "--validation", logs[1], "--test", *logs[2:]), tmp_path / "run"
    nrd("import", *splits, "--state=y", "--action=u", "--out", run)
    output = nrd("run", "--out", run, "--rollout.free_run=100", "--task.class_path=null", *QUICK)
    assert "leave out 1 test episodes" in output
    nrd("predict", "--out", run)
    assert [episode.rows for episode in EpisodeStore.open(run / "predictions").select()] == [300]
