"""Users' own paths, conditions, simulators and comparisons."""

import json
import shlex
from pathlib import Path

import numpy as np
import pytest

from nrd.datamodules.store import EpisodeStore
from nrd.rl import make_env

ROOT = Path(__file__).parents[2]
QUICK = shlex.split(
    "--trainer.max_epochs=1 --data.steps_per_epoch=4 --ppo.iterations=1 --ppo.num_envs=16 "
    "--compile=false --transfer.episodes=1 --mppi.samples=48 --workers=1 --wandb.mode=disabled"
)


def report_of(folder, name="report"):
    return json.loads((folder / f"{name}.json").read_text())


def simulated(folder, controller):
    entries = report_of(folder)["transfer"]
    return [e for e in entries if (e["controller"], e["plant"]) == (controller, "simulator")]


@pytest.mark.chrono
def test_the_crane_example_swings_as_a_pendulum_and_is_brought_to_rest(nrd, tmp_path):
    study = ROOT / "examples/crane.yaml"
    nrd("run", "--config", study, "--out", tmp_path, "--collect.episodes=10", *QUICK)
    data = EpisodeStore.open(tmp_path / "data")
    rows = data.read(data.select()[0])
    # The momentum of trolley and load changes by the drive's force, less its damping.
    momentum = 15 * rows["speed"] + 5 * rows["swing_rate"] * np.cos(rows["swing"])
    impulse = 0.1 * rows["force"][:-1].cumsum() - 15 * rows["position"][1:]
    np.testing.assert_allclose(momentum[1:], impulse, atol=0.3)
    assert simulated(tmp_path, "mppi")[0]["metrics"]["rmse_median_position"] < 0.1


def test_the_gymnasium_example_brings_a_mujoco_arm_to_its_set_point(nrd, tmp_path):
    study = ROOT / "examples/reacher.yaml"
    nrd("run", "--config", study, "--out", tmp_path, "--collect.episodes=10", *QUICK)
    assert report_of(tmp_path)["provenance"]["simulator"].startswith("Reacher-v5")
    assert simulated(tmp_path, "mppi")[0]["metrics"]["rmse_median_shoulder"] < 0.1


@pytest.mark.chrono
def test_the_shipped_policy_changes_lanes_in_chrono(nrd, tmp_path):
    options = "--transfer.references=[paths/double-lane-change.csv]", "--transfer.controllers=[ppo]"
    output = nrd("transfer", "--from", "hmmwv", "--out", tmp_path, *options, QUICK[-1])
    (entry,) = simulated(tmp_path, "ppo")
    store = EpisodeStore.open(tmp_path / entry["path"])
    rows = store.read(store.select()[0])
    assert np.ptp(rows["y"]) == pytest.approx(3.5, abs=0.3) and np.ptp(rows["x"]) > 120
    assert entry["metrics"]["cross_track_rmse_median_m"] < 0.2 and "beyond" not in output


def test_a_path_beyond_the_data_is_warned_of_and_an_edit_is_replayed(nrd, run, tmp_path):
    file = tmp_path / "my <fast> path.csv"
    options = f"--transfer.references=['{file}']", "--transfer.controllers=[classical]"
    for speed in (2, 30):
        file.write_text(f"x,y,speed\n0,0,0\n{speed},0,{speed}\n{2 * speed},0,{speed}\n")
        output = nrd("transfer", "--out", run, *options)
        assert ("its speed reaches" in output) == (speed == 30)
    (entry,) = (entry for entry in simulated(run, "classical") if "paths" in entry)
    assert entry["failures"] == 1 and list(run.glob("superseded/*/transfer/*-paths-*"))
    assert "<fast>" not in (run / "report.html").read_text()


def test_own_paths_make_up_half_of_the_training(nrd, run, tmp_path):
    (file := tmp_path / "north.csv").write_text("x,y,time\n0,0,0\n0,100,50\n0,200,100\n")
    nrd("train-policy", "--out", run, f"--task.paths=[{file}]", "--task.leash=null")
    env = make_env(run, num_envs=2)
    x, y, yaw = env.running.cases.start[:, env.running.task.interface.reference.pose].T
    on_it = (x.abs() < 0.5) & (y > 20) & ((yaw - np.pi / 2).abs() < 0.1)
    assert on_it.float().mean() == pytest.approx(0.5 * 0.9, abs=0.02)


def test_a_conditions_own_mark_heads_the_report(nrd, run):
    options = "--transfer.conditions=[strict]", "--transfer.controllers=[ppo]"
    nrd("transfer", "--out", run, "--conditions.strict={pass_score: 0.001}", *options)
    verdict = report_of(run)["verdict"]
    assert verdict["level"] == "bad" and "on strict" in verdict["headline"]


def test_a_sweep_changes_one_setting_on_the_same_references(nrd, run):
    nrd("transfer", "--out", run, "--robustness.over.power=[0.01]")
    base, weak = (EpisodeStore.open(run / e["path"]) for e in simulated(run, "classical"))
    base, weak = (store.read(store.select()[0]) for store in (base, weak))
    np.testing.assert_array_equal(base["target_x"], weak["target_x"])
    assert weak["x"][-1] < 0.1 * base["x"][-1]
    assert "one setting changed at a time" in (run / "report.html").read_text()


def test_variants_share_their_data_and_are_compared_in_pairs(nrd, run, tmp_path):
    variants = "--compare.variants={same: {}, smooth: {task.init_args.smoothness: 5}}"
    command = "compare", "--from", run, "--out", tmp_path / "c", "--transfer.controllers=[ppo]"
    output = nrd(*command, variants, "--compare.seeds=[0,1]")
    assert "Recording" not in output and output.count("fit: starting") == 1
    entries = report_of(tmp_path / "c", "comparison")["transfer"]
    same, smooth = (entry for entry in entries if entry["controller"] == "ppo")
    means = {
        name: np.mean([simulated(f, "ppo")[0]["metrics"]["rmse_mean_m"] for f in folders])
        for name in ("same", "smooth")
        for folders in [tmp_path.glob(f"c/variants/{name}-seed*")]
    }
    assert same["seeds"] == 2 and same["metrics"]["mean"] == pytest.approx(means["same"], abs=1e-4)
    assert smooth["metrics"]["difference"] == pytest.approx(
        means["smooth"] - means["same"], abs=1e-4
    )
    assert "starting" not in nrd("compare", "--out", tmp_path / "c")


def test_the_trusted_horizon_ends_where_the_error_passes_the_tolerance(nrd, run):
    nrd("report", "--out", run, "--rollout.horizons_s=[0.3,0.4,1.0]")
    rmse = [e["rmse"]["x"] for e in report_of(run)["rollout"] if e["predictor"] == "model"]
    nrd("report", "--out", run, f"--rollout.tolerances.x={(rmse[0] + rmse[1]) / 2}")
    assert report_of(run)["trusted_horizon_s"] == pytest.approx(0.3)
