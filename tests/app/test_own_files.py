"""nrd never rewrites, moves or loses what is the user's, and runs no stranger's code unasked."""

import shutil

import pytest
import yaml

from nrd.app.ship import ship
from nrd.core.errors import UserError
from nrd.core.runs import ASSETS
from nrd.rl import load_controller, load_policy, make_env

TERM = """
import pathlib

def near(channels):
    pathlib.Path({marker!r}).touch()
    return 1 / (1 + (channels["position"] - 1).abs())
"""


def test_an_edited_config_is_never_rewritten_and_still_counts(nrd, run, fixtures):
    text = "# Mine.\n" + (run / "config.yaml").read_text().replace("iterations: 2", "iterations: 1")
    (run / "config.yaml").write_text(text)
    assert "ppo.iterations changed" in nrd("run", "--out", run, "--dry-run")
    nrd("report", "--out", run, "--ppo.iterations=2")
    assert "would run" not in nrd("run", "--out", run, "--dry-run")
    nrd("collect", "--config", fixtures / "slider.yaml", "--out", run)
    assert (run / "config.yaml").read_text() == text


def test_files_beside_the_results_stay_as_they_are(nrd, run):
    own = [run / name for name in ("code/cart.py", "report.docx", "export/notes.txt")]
    for file in own:
        file.parent.mkdir(exist_ok=True)
        file.write_text("mine")
    nrd("fit", "--out", run, "--model.width=4")
    assert "export is in the way" in nrd("export", "--out", run, status=2)
    assert [file.read_text() for file in own] == ["mine"] * 3


def test_a_folder_named_superseded_does_not_make_a_run(nrd, tmp_path):
    (tmp_path / "superseded").mkdir()
    (tmp_path / "config.yaml").write_text("mine: 1")
    assert "not a run folder" in nrd("run", "--config", "demo", "--out", tmp_path, status=2)


def test_stale_data_keeps_the_scene_that_recorded_it_also_in_an_odd_folder(nrd, fixtures, tmp_path):
    (own := tmp_path / "${dir}").mkdir()
    scene, first = shutil.copy(fixtures / "slider.py", own), (fixtures / "slider.py").read_text()
    nrd("collect", "--config", shutil.copy(fixtures / "slider.yaml", own), "--out", own / "run")
    with open(scene, "a") as file:  # noqa: PTH123
        file.write("# Edited.\n")
    nrd("collect", "--out", own / "run")
    (kept,) = own.glob("run/superseded/1/data/code/*/slider.py")
    assert kept.read_text() == first


def test_a_shipped_study_can_be_shipped_from_where_it_lies(tmp_path):
    folder = shutil.copytree(ASSETS / "m113", tmp_path / "m113")
    ship(folder, replays=False, assets=tmp_path)
    assert (folder / "policy/best.pt").read_bytes() == (ASSETS / "m113/policy/best.pt").read_bytes()
    assert load_policy(folder) and [path.name for path in tmp_path.iterdir()] == ["m113"]


@pytest.fixture
def theirs(nrd, slider_run, tmp_path, monkeypatch):
    """A colleague's run with a term of their own, and the file that it touches when it runs."""
    marker, run = tmp_path / "ran", tmp_path / "theirs"
    (tmp_path / "terms.py").write_text(TERM.format(marker=str(marker)))
    reward = {"near": {"function": "terms.py:near"}}
    arguments = {"controls": {"force": {"low": -3, "high": 3}}, "seconds": 1, "reward": reward}
    task = {"class_path": "nrd.rl.tasks.custom.CustomTask", "init_args": arguments}
    (tmp_path / "task.yaml").write_text(yaml.safe_dump({"task": task}))
    nrd("run", "--from", slider_run, "--config", tmp_path / "task.yaml", "--out", run)
    marker.unlink()
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "another user"))
    return run, marker


def test_a_colleagues_code_needs_trust_once_and_their_report_needs_none(nrd, theirs, tmp_path):
    run, marker = theirs
    mine = "--from", run, "--out", tmp_path / "mine"
    nrd("report", *mine)
    load_policy(run)
    for options in mine, ["--out", run], ["--config", run / "config.yaml"], mine[2:]:
        assert "--trust" in nrd("run", *options, "--dry-run", status=2)
    assert "--trust" in nrd("collect", *mine, "--collect.episodes=11", status=2)
    for load in load_controller, make_env:
        with pytest.raises(UserError, match="trust=True"):
            load(run)
    assert not marker.exists()
    nrd("run", *mine, "--dry-run", "--trust")
    assert marker.exists() and load_controller(run).act([0.0, 0.0]).shape == (1,)


@pytest.mark.parametrize(
    "change",
    [
        {"trainer": {"callbacks": [{"class_path": "subprocess.Popen"}]}},
        {"classical": {"class_path": "subprocess.Popen"}},
        {"compare": {"variants": {"lr-0.1": {"trainer.logger": "subprocess.Popen"}}}},
    ],
)
def test_a_stored_study_cannot_name_any_class(nrd, run, change):
    config = yaml.safe_load((run / "config.yaml").read_text())
    changed = {key: config[key] | value for key, value in change.items()}
    (run / "config.yaml").write_text(yaml.safe_dump(config | changed))
    command = "compare" if "compare" in change else "run"
    assert "subprocess.Popen" in nrd(command, "--out", run, "--trainer.max_epochs=1", status=2)


def test_a_file_that_a_colleagues_study_extends_is_theirs_too(nrd, theirs, tmp_path):
    run, marker = theirs
    (run / "nrd-run.json").unlink()
    shutil.move(run / "config.yaml", tmp_path / "outside.yaml")
    (run / "config.yaml").write_text(f"extends: {tmp_path / 'outside.yaml'}\n")
    assert "--trust" in nrd("run", "--from", run, "--out", tmp_path / "a", "--dry-run", status=2)
    assert not marker.exists()


def test_a_stored_study_cannot_name_any_program(nrd, run, tmp_path):
    (program := tmp_path / "python").write_text(f"#!/bin/sh\ntouch {tmp_path}/ran\n")
    program.chmod(0o755)
    config = run / "config.yaml"
    config.write_text(config.read_text().replace("python: self", f"python: {program}"))
    assert "--trust" in nrd("collect", "--out", run, status=2)
    assert not (tmp_path / "ran").exists()
