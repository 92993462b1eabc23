import argparse
import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from nrd.app import importing
from nrd.app.inspection import inspect
from nrd.app.request import Request, resolve_request
from nrd.core.errors import UserError
from nrd.core.trust import is_own
from nrd.datamodules.abstraction import Abstraction
from nrd.datamodules.store import SPLITS, EpisodeStore

ROOT = Path(__file__).parents[2]
SAMPLE = runpy.run_path(str(ROOT / "examples/sample_logs.py"))
ROLES = ["--state", "vy,yaw_rate,vx", "--action", "steer,throttle", "--pose", "x,y,yaw"]
# From the sets' README: episodes, rate, steps, test start points, and the RMSE of holding.
FACTS = {
    "av21": ([1, 1, 1], 25, 25, 1753, {"vx": 1.23, "vy": 0.0775, "omega": 0.0479}),
    "two-link": ([4, 1, 2], 100, 50, 1885, {"pos1": 0.643, "pos2": 0.832, "vel2": 5.20}),
    "crazyflie": ([2, 1, 1], 50, 50, 922, {"vx": 0.532, "yaw": 0.0277, "wy_vicon": 0.588}),
    "f1tenth": ([25, 8, 8], 40, 40, 592, {"x": 0.324, "orientation": 0.119, "velocity": 0.0531}),
}


def nrd_import(*arguments):
    importing.add_arguments(parser := argparse.ArgumentParser())
    options = parser.parse_args(list(map(str, arguments)))
    assert importing.run(options) == 0
    config = resolve_request(Request(out=options.out)).config
    store = EpisodeStore.open(options.out / "data")
    Abstraction.from_dict(config["abstraction"]).check(store.channels)
    return store, config


def write_drive(path, change=lambda rows: rows, seed=0):
    np.savetxt(path, change(SAMPLE["drive"](seed)), "%.5f", ",", header=SAMPLE["HEADER"])
    return path


@pytest.mark.parametrize("name", FACTS)
def test_the_documented_commands_give_the_published_facts(name, tmp_path, monkeypatch):
    if not os.environ.get("NRD_REFERENCE_DATA"):
        pytest.skip("NRD_REFERENCE_DATA is not set")
    monkeypatch.chdir(Path(os.environ["NRD_REFERENCE_DATA"]) / "logs")
    command = re.search(rf"nrd import ({name}/(.*\\\n)*.*)", (ROOT / "docs/logs.md").read_text())[1]
    words = subprocess.check_output(["bash", "-c", rf"printf '%s\n' {command}"], text=True)
    store, config = nrd_import(*words.splitlines(), "--out", tmp_path)
    episodes, rate, steps, starts, hold = FACTS[name]
    assert [len(store.select(split)) for split in SPLITS] == episodes and store.rate == rate
    tests = [store.read_array(episode, list(hold)) for episode in store.select("test")]
    errors = np.concatenate([rows[7 + steps :] - rows[7:-steps] for rows in tests])
    assert len(errors) == starts
    assert np.sqrt((errors**2).mean(0)) == pytest.approx(list(hold.values()), rel=4e-3)
    assert bool(config["abstraction"]["recovered"]) == (name == "av21")
    if name == "av21":
        assert [episode.rows for episode in store.select()] == [8330, 1785, 1785]


def test_the_study_finds_the_velocities_and_the_limits(tmp_path):
    logs = [write_drive(tmp_path / f"{seed}.csv", seed=seed) for seed in range(4)]
    store, config = nrd_import(*logs, *ROLES, "--mirror", "vy,yaw_rate,steer", "--out", tmp_path)
    assert [episode.split for episode in store.select()] == ["train", *SPLITS]
    assert config["abstraction"]["recovered"]["inputs"] == ["vx", "vy", "yaw_rate"]
    assert config["abstraction"]["mirror"]["negate"] == ["vy", "yaw_rate", "steer", "y", "yaw"]
    assert store.source.pose_check["position_rmse_m"] < 0.02
    steer = np.stack([SAMPLE["drive"](seed)[:, 7] for seed in (0, 1)])
    limits = {"low": steer.min(), "high": steer.max(), "rate": 20 * abs(np.diff(steer)).max()}
    assert store.source.controls["steer"] == pytest.approx(limits, rel=1e-3)
    assert str(tmp_path) not in (tmp_path / "data/dataset.json").read_text()


def test_a_pose_that_the_state_does_not_give_is_learned(tmp_path):
    log = write_drive(tmp_path / "a.csv", lambda rows: rows * [1, 1, 1, 1, 3.6, 3.6, 1, 1, 1])
    _, config = nrd_import(log, *ROLES, "--out", tmp_path / "run")
    assert config["abstraction"]["state"][3:] == ["x", "y", "yaw"]


def test_map_coordinates_keep_their_precision(tmp_path):
    log = write_drive(tmp_path / "a.csv", lambda rows: rows + 5e6 * (np.arange(9) == 2))
    store, _ = nrd_import(log, *ROLES, "--out", tmp_path / "run")
    assert store.source.origin == {"y": 5e6}
    assert store.read(store.select()[0])["y"] == pytest.approx(
        SAMPLE["drive"](0)[:420, 2], abs=1e-4
    )


def test_earlier_work_is_never_lost(tmp_path):
    log, out = write_drive(tmp_path / "a.csv"), tmp_path / "run"
    nrd_import(log, *ROLES, "--out", out)
    with pytest.raises(UserError, match="--horizon"):
        nrd_import(log, *ROLES, "--out", out, "--horizon", 99)
    assert {path.name for path in out.glob("[!.]*")} == {"config.yaml", "data"}
    assert nrd_import(log, *ROLES, "--out", out, "--rate", 10)[0].rate == 10
    assert EpisodeStore.open(out / "superseded/1/data").rate == 20
    (tmp_path / "data").mkdir()
    with pytest.raises(UserError, match="not a run folder"):
        nrd_import(log, *ROLES, "--out", tmp_path)


def test_an_edited_study_stays_where_it_is(tmp_path):
    logs, out = [write_drive(tmp_path / f"{n}.csv", seed=n) for n in range(2)], tmp_path / "run"
    nrd_import(logs[0], *ROLES, "--out", out)
    edited = (out / "config.yaml").read_text() + "seed: 7  # mine\n"
    mine = {"config.yaml": edited, "report.docx": "my report", "notes.txt": "my notes"}
    for name, text in mine.items():
        (out / name).write_text(text)
    store, config = nrd_import(*logs, *ROLES, "--out", out)
    assert sum(episode.rows for episode in store.select()) == 1200 and config["seed"] == 7
    with pytest.raises(UserError, match="may hold your edits"):
        nrd_import(*logs, *ROLES, "--out", out, "--rate", 10)
    assert {name: (out / name).read_text() for name in mine} == mine
    assert EpisodeStore.open(out / "data").fingerprint() == store.fingerprint()


@pytest.mark.parametrize("name", ["data/mine.csv", "config.yaml"])
def test_a_folder_that_looks_like_a_run_keeps_the_users_files(tmp_path, name):
    (tmp_path / "superseded").mkdir()
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("mine: 1")
    with pytest.raises(UserError, match="another --out"):
        nrd_import(write_drive(tmp_path / "a.csv"), *ROLES, "--out", tmp_path)
    assert (tmp_path / name).read_text() == "mine: 1"


def test_a_new_run_is_the_users_own_and_keeps_controllers_to_the_data(tmp_path):
    _, config = nrd_import(write_drive(tmp_path / "a.csv"), *ROLES, "--out", tmp_path / "run")
    assert is_own(tmp_path / "run") and config["uncertainty"]["penalty"] == 1.0


def test_inspect_describes_a_log(tmp_path, capsys):
    inspect(str(write_drive(tmp_path / "a.csv", lambda rows: np.delete(rows, range(50, 90), 0))))
    output = capsys.readouterr().out
    assert "560 rows, 30 s at 20 Hz" in output and "1 gaps" in output and "rad/s" in output


def test_inspect_names_a_dropout_and_an_integer_that_wraps(tmp_path, capsys):
    def spoiled(rows):
        rows[300:340, 4], rows[:, 7] = 0, (500 * rows[:, 7]).round() % 2**16
        return rows

    inspect(str(write_drive(tmp_path / "a.csv", spoiled)))
    output = capsys.readouterr().out
    assert "drop out: vx from row 300" in output and "(see --bits): steer" in output


def test_neither_command_loads_torch():
    modules = "nrd.app.importing, nrd.app.inspection, nrd.datamodules.logs.importer"
    code = f"import sys, {modules}, nrd.datamodules.logs.pose, nrd.datamodules.logs.study"
    subprocess.run([sys.executable, "-c", f"{code}; assert 'torch' not in sys.modules"], check=True)
