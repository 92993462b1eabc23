"""No outcome flatters: successes, scores after a failure, and each level of the verdict."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest

from nrd.datamodules.store import EpisodeStore
from nrd.models import load_dynamics
from nrd.rl.task.state import Replay
from nrd.rl.tasks.channels import SetPoint

CLASSICAL = "--transfer.controllers=[classical]"


def report_of(run):
    return json.loads((run / "report.json").read_text())


def rewrite(folder, change):
    """Apply `change(index, columns)` to each replay of a trial."""
    store = EpisodeStore.open(folder)
    for index, episode in enumerate(store.select()):
        store.add(replace(episode), change(index, store.read(episode)))


def test_each_level_of_the_verdict(nrd, run):
    def verdict(command, *options):
        nrd(command, "--out", run, *options)
        return report_of(run)["verdict"]

    marked = CLASSICAL, "--transfer.pass_score=0.5"
    assert "only 3 of 10 episodes" in verdict("report", *marked)["headline"]
    found = verdict("transfer", "--transfer.episodes=20")
    assert (found["level"], found["controller"]) == ("good", "classical")
    wet = "--conditions.wet.noise_scale=1", "--transfer.conditions=[default,wet]"
    assert "checked classical on wet" in verdict("report", *wet)["headline"]
    assert verdict("report", *wet, "--transfer.at_most.wet=0")["level"] == "good"
    assert "Unmarked" in verdict("report", "--transfer.pass_score=null")["headline"]
    assert verdict("report", "--transfer.pass_score=0.001")["level"] == "bad"

    # Ten metres beside the path is no success, though nothing ended the episode.
    for missed, level in (1, "caution"), (2, "bad"):
        folder = run / "transfer/classical-default-test-0"
        rewrite(folder, lambda i, rows, n=missed: rows | {"y": rows["y"] + 10 * (i == n)})
        assert verdict("report", *marked)["level"] == level
        entry = report_of(run)["transfer"][0]
        assert (entry["failures"], entry["metrics"]["successes"]) == (0, 20 - missed)

    shutil.rmtree(run / "transfer")
    assert verdict("report")["level"] == "unchecked"


def shaken(episodes):
    """For `rewrite`: the steering of the first few replays swings, and nothing else moves."""

    def change(index, rows):
        still = 0 * rows["steering"]
        swings = still + 0.2 * (np.arange(len(still)) % 2) * (index < episodes)
        return rows | {"steering": swings, "throttle": still, "braking": still}

    return change


def test_a_controller_that_chatters_is_not_good(nrd, run):
    marked = CLASSICAL, "--transfer.pass_score=0.5"
    nrd("transfer", "--out", run, *marked, "--transfer.episodes=12")
    for episodes, level in (3, "good"), (4, "caution"):
        rewrite(run / "transfer/classical-default-test-0", shaken(episodes))
        nrd("report", "--out", run, *marked)
        verdict, entry = report_of(run)["verdict"], report_of(run)["transfer"][0]
        assert (verdict["level"], entry["metrics"]["chattering_episodes"]) == (level, episodes)
    assert "classical chatters" in verdict["headline"]
    assert "4 of 12 episodes. It reverses steering 9.0 times" in " ".join(verdict["reasons"])


def test_chatter_on_one_of_many_own_paths_is_enough(nrd, run, tmp_path):
    files = [tmp_path / f"line{length}.csv" for length in range(4, 9)]
    for length, file in enumerate(files, start=4):
        file.write_text(f"x,y,speed\n0,0,0\n2,0,2\n{length},0,2\n")
    shutil.rmtree(run / "transfer")
    paths = f"--transfer.references=[{','.join(map(str, files))}]"
    nrd("transfer", "--out", run, CLASSICAL, "--transfer.pass_score=0.5", paths)
    assert report_of(run)["verdict"]["level"] == "good"
    rewrite(run / report_of(run)["transfer"][0]["path"], shaken(1))
    output = nrd("report", "--out", run)
    assert report_of(run)["verdict"]["level"] == "caution" and "chatters in 00-line4. " in output


def test_like_is_compared_with_like_and_a_loss_is_said(nrd, run):
    nrd("transfer", "--out", run, "--transfer.episodes=8", "--transfer.at_most.classical=6")
    reasons = " ".join(report_of(run)["verdict"]["reasons"])
    assert "loses to the classical controller on the same 6 episodes" in reasons
    assert "On the same 8 episodes, the model promised" in reasons


def test_a_planner_that_overruns_its_period_is_not_good(nrd, slider_run, tmp_path):
    run = shutil.copytree(slider_run, tmp_path / "run")
    slow = lambda _, rows: rows | {"plan_ms": rows["plan_ms"] + 150}  # noqa: E731
    rewrite(run / "transfer/mppi-default-test-0", slow)
    nrd("report", "--out", run, "--transfer.controllers=[mppi]", "--transfer.pass_score=1")
    report = report_of(run)
    assert report["verdict"]["headline"].startswith("Not in real time")
    shares = [
        e["share"] for e in report["uncertainty"]["outside_data"] if e["controller"] == "mppi"
    ]
    entries = [entry for entry in report["transfer"] if entry["controller"] == "mppi"]
    assert [entry["metrics"]["outside_data_share"] for entry in entries] == pytest.approx(
        shares, abs=1e-5
    )


def test_a_path_that_was_trained_on_proves_nothing(nrd, run, tmp_path):
    (file := tmp_path / "line.csv").write_text("x (m),y (m),time\n0,0,0\n0.1,0,1\n0.3,0,2\n")
    options = f"--task.paths=[{file}]", f"--transfer.references=[{file}]", "--transfer.pass_score=9"
    nrd("run", "--out", run, *options, "--task.success_error=9", "--transfer.controllers=[ppo]")
    assert "was trained on 00-line" in report_of(run)["verdict"]["headline"]


def test_another_vehicle_does_not_inherit_the_pass_mark(nrd):
    assert "pass_score: null" in nrd("run", "--config", "sedan", "--print_config")


def test_a_fall_at_the_set_point_scores_worse_the_sooner_it_comes(slider_run):
    controls = {"force": {"low": -3, "high": 3}}
    protocol = SetPoint(load_dynamics(slider_run), controls, {"position": 0.1}, seconds=4).protocol

    def replay(error, lived, failure):
        columns = {"position": np.full(41, error), "target_position": np.zeros(41)}
        return Replay(columns | {"speed": np.arange(41.0).clip(max=lived)}, failure)

    replays = (
        replay(0.05, 40, None),
        replay(0.95, 40, None),
        replay(0, 30, "fell"),
        replay(0, 5, "fell"),
    )
    scores = [protocol.episode_score(each) for each in replays]
    assert scores[:2] == pytest.approx([0.5, 9.5]) and scores == sorted(set(scores))
    assert [protocol.succeeded(each) for each in replays] == [True, False, False, False]


def test_a_distance_that_no_reference_covers_is_refused(nrd, run):
    output = nrd("train-policy", "--out", run, "--task.min_distance=500", status=2)
    assert "min_distance is 500 m" in output


def test_a_path_begins_where_the_robot_stands(nrd, run, fixtures, tmp_path):
    start = "        self.seed, self.steps"
    anywhere = f"        self.state.update(x=seed % 23, y=seed % 7, yaw=seed % 5 - 2)\n{start}"
    (scene := tmp_path / "cart.py").write_text(
        (fixtures / "cart.py").read_text().replace(start, anywhere)
    )
    (file := tmp_path / "line.csv").write_text("x,y,speed\n0,0,0\n2,0,2\n8,0,2\n")
    options = f"--scene.class_path={scene}:Cart", f"--transfer.references=[{file}]"
    nrd("run", "--out", run, *options, CLASSICAL)
    assert report_of(run)["transfer"][0]["metrics"]["rmse_max_m"] < 0.2


def test_no_controller_is_made_from_logs_of_a_feedback_loop(nrd, tmp_path):
    rng, x, rows = np.random.default_rng(0), 0.0, []
    for step in range(3000):
        rows.append([step / 20, x, u := -2 * x])
        x += 0.05 * (x + u) + rng.normal(scale=0.02)
    np.savetxt(log := tmp_path / "log.csv", rows, delimiter=",", header="time,x,u", comments="")
    nrd("import", log, "--out", run := tmp_path / "run", "--state=x", "--action=u")
    assert "excit" in nrd("run", "--out", run, status=2).lower()
    assert not (run / "model").exists()
