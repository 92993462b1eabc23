import json
import platform
import shutil

import numpy as np
import pyarrow.parquet as pq
import pytest
import torch
import yaml

from nrd.app.report.sections.rollout import model_losses
from nrd.core.studies import flatten
from nrd.datamodules.store import EpisodeStore
from nrd.models import load_dynamics
from nrd.rl import load_controller, load_policy, make_env

TINY = [
    "--trainer.max_epochs=1",
    "--data.steps_per_epoch=4",
    "--rollout.horizons_s=[0.5]",
    "--gradient.iterations=1",
    "--gradient.num_envs=16",
    "--compile=false",
    "--classical.rounds=0",
    "--transfer.episodes=2",
    "--task.seconds=2",
    "--task.min_distance=1",
    "--wandb.mode=disabled",
]


def report_of(folder):
    return json.loads((folder / "report.json").read_text())


def files_of(folder, *parts):
    paths = [path for part in parts for path in (folder / part).rglob("*") if path.is_file()]
    return {path.relative_to(folder): path.read_bytes() for path in paths}


def recomputed_rmse(folder):
    tables = [pq.read_table(path).to_pydict() for path in sorted(folder.glob("*.parquet"))]
    errors = [
        np.hypot(np.subtract(t["x"], t["target_x"]), np.subtract(t["y"], t["target_y"]))
        for t in tables
    ]
    return [np.sqrt(np.mean(error**2)) for error in errors]


@pytest.mark.chrono
def test_the_whole_pipeline_runs_on_chrono(nrd, tmp_path):
    nrd(
        "run",
        "--config",
        "demo",
        "--out",
        tmp_path,
        "--collect.episodes=4",
        "--collect.seconds=2",
        *TINY,
    )
    report = report_of(tmp_path)
    assert report["provenance"]["simulator"] == "PyChrono 7.0.0"
    assert {entry["predictor"] for entry in report["rollout"]} == {"model", "hold", "linear"}
    assert len({(entry["controller"], entry["plant"]) for entry in report["transfer"]}) == 4
    assert min(report["throughput"][0][key] for key in ("simulator", "surrogate", "training")) > 0
    assert "gear" in EpisodeStore.open(tmp_path / "transfer/gradient-flat-test-0").channels


@pytest.mark.chrono
def test_the_shipped_policy_tracks_new_references_in_chrono(nrd, tmp_path):
    options = "--transfer.episodes=2", "--transfer.seed=7", "--transfer.controllers=[gradient]"
    nrd("transfer", "--from", "hmmwv", "--out", tmp_path, "--wandb.mode=disabled", *options)
    (entry,) = (e for e in report_of(tmp_path)["transfer"] if e["plant"] == "simulator")
    assert (entry["episodes"], entry["failures"]) == (2, 0)
    assert max(recomputed_rmse(tmp_path / entry["path"])) < 0.157
    replays = EpisodeStore.open(tmp_path / entry["path"])
    for episode in replays.select():
        target = replays.read_array(episode, ["target_x", "target_y"])
        assert len(target) == 181 and np.linalg.norm(np.diff(target, axis=0), axis=1).sum() >= 20


def test_without_chrono_the_demo_runs_on_the_shipped_data(nrd, tmp_path, monkeypatch):
    monkeypatch.setattr(platform, "machine", lambda: "arm64")
    monkeypatch.delenv("NRD_CHRONO_PYTHON", raising=False)
    assert "has no build" in nrd(
        "run", "--config", "demo", "--out", tmp_path, "--collect.episodes=8", *TINY
    )
    report = report_of(tmp_path)
    assert {entry["plant"] for entry in report["transfer"]} == {"surrogate"}
    assert report["verdict"]["level"] == "unchecked" and "simulator" not in report["throughput"][0]
    assert "NRD_CHRONO_PYTHON" in nrd("transfer", "--out", tmp_path, status=2)


def test_anyone_can_recompute_the_report(cart_run):
    for entry in report_of(cart_run)["transfer"]:
        rmse = recomputed_rmse(cart_run / entry["path"])
        assert entry["episodes"] == len(rmse) == 3
        assert entry["metrics"]["rmse_median_m"] == pytest.approx(np.median(rmse), rel=1e-4)
        assert "rmse_mean_m" not in entry["ci95"]  # too few episodes
        replays = EpisodeStore.open(cart_run / entry["path"])
        travel = [np.abs(np.diff(replays.read(e)["steering"])).sum() for e in replays.select()]
        expected = np.median(travel) / 2 / 2  # a range of 2, for 2 s
        assert entry["metrics"]["activity_steering"] == pytest.approx(expected, rel=1e-3)


def test_test_references_are_apart_from_the_dataset(cart_run):
    (references,) = (cart_run / "references").iterdir()
    seeds = [
        {e.seed for e in EpisodeStore.open(f).select()} for f in (references, cart_run / "data")
    ]
    assert len(seeds[0]) == 3 and not seeds[0] & seeds[1]


def test_a_moved_run_is_current_and_is_left_alone(nrd, run, fixtures):
    config = run / "config.yaml"
    config.write_text(config.read_text().replace(str(fixtures), "/on/another/machine"))
    before = files_of(run, "data", "model", "policy", "transfer")
    assert "would run" not in nrd("run", "--out", run, "--dry-run")
    nrd("run", "--out", run)
    assert files_of(run, "data", "model", "policy", "transfer") == before


def test_a_changed_setting_redoes_only_what_it_touches_and_can_be_undone(nrd, run):
    kept, policy = files_of(run, "data", "model", "classical"), files_of(run, "policy")
    assert "ppo.iterations changed" in nrd("run", "--out", run, "--ppo.iterations=1", "--dry-run")
    assert not (run / "superseded").exists()
    nrd("run", "--out", run, "--ppo.iterations=1")
    assert files_of(run, "data", "model", "classical") == kept
    assert files_of(run / "superseded/1", "policy") == policy != files_of(run, "policy")
    assert (run / "superseded/1/transfer/ppo-default-test-0").is_dir()
    nrd("train-policy", "--out", run, "--ppo.iterations=2")
    assert files_of(run, "policy") == policy


def test_a_new_model_outdates_all_that_was_built_on_the_old(nrd, run):
    nrd("fit", "--out", run, "--seed", "5")
    assert not any((run / name).exists() for name in ("policy", "classical", "report.json"))
    assert not list((run / "transfer").iterdir())
    nrd("report", "--out", run)
    assert "transfer" not in report_of(run)


def test_recorded_episodes_are_never_lost(nrd, run):
    def checksums(folder):
        return [episode.checksum for episode in EpisodeStore.open(folder / "data").select()]

    first = checksums(run)
    nrd("collect", "--out", run, "--collect.episodes=16")
    assert checksums(run)[:14] == first and len(checksums(run)) == 16
    assert not (run / "model").exists()
    nrd("collect", "--out", run, "--scene.power=2")
    assert checksums(run / "superseded/1")[:14] == first != checksums(run)[:14]


def test_an_edited_scene_file_outdates_its_data(nrd, run, fixtures, tmp_path):
    scene = shutil.copy(fixtures / "cart.py", tmp_path)
    plan = "run", "--out", run, "--dry-run", f"--scene.class_path={scene}:Cart"
    assert "would run" not in nrd(*plan)
    (tmp_path / "cart.py").write_text((fixtures / "cart.py").read_text().replace("/ 6", "/ 5"))
    assert "scene.class_path (cart.py or a file that it uses) changed" in nrd(*plan)


def test_from_reuses_what_stays_current_and_leaves_its_source(nrd, run, tmp_path):
    before = files_of(run, ".")
    nrd("run", "--from", run, "--out", tmp_path / "new", "--task.smoothness=0.1")
    assert files_of(tmp_path / "new", "data", "model") == files_of(run, "data", "model")
    assert files_of(tmp_path / "new", "policy") != files_of(run, "policy")
    assert files_of(run, ".") == before


def test_transfer_options_hold_for_one_call(nrd, run):
    options = "--transfer.split=validation", "--transfer.episodes=2", "--transfer.controllers=[ppo]"
    nrd("transfer", "--out", run, *options)
    entries = [e for e in report_of(run)["transfer"] if e["split"] == "validation"]
    assert [(e["controller"], e["episodes"]) for e in entries] == [("ppo", 2)] * 2
    assert yaml.safe_load((run / "config.yaml").read_text())["transfer"]["split"] == "test"


def test_a_crash_in_a_replay_counts_as_a_failure(nrd, run, monkeypatch):
    replays = run / "transfer/ppo-default-test-0"
    monkeypatch.setenv("CART_CRASHES_ON_SEED", str(EpisodeStore.open(replays).select()[1].seed))
    shutil.rmtree(replays)
    nrd("transfer", "--out", run)
    report, replay = report_of(run), pq.read_table(replays / "default-00001.parquet").to_pydict()
    assert (report["transfer"][0]["episodes"], report["transfer"][0]["failures"]) == (3, 1)
    assert len(replay["x"]) == 21 and len(set(replay["x"][4:])) == 1
    assert report["verdict"]["level"] == "bad"


def test_a_command_never_outdates_what_it_cannot_make_again(nrd, run):
    before = files_of(run, ".")
    assert "--transfer.seed" in nrd("transfer", "--out", run, "--seed", "1", status=2)
    assert "model.width changed" in nrd("train-policy", "--out", run, "--model.width=4", status=2)
    assert files_of(run, ".") == before


def test_another_horizon_is_evaluated_without_a_new_fit(nrd, run):
    assert "model is stale" not in nrd("report", "--out", run, "--rollout.horizons_s=[0.5,1.0]")
    assert {entry["horizon_s"] for entry in report_of(run)["rollout"]} == {0.5, 1.0}


def test_episodes_that_timed_out_are_retried_under_a_longer_limit(nrd, fixtures, tmp_path):
    study = "--config", fixtures / "cart.yaml", "--collect.episodes=3", "--collect.seconds=0.3"
    options = "--scene.pause=0.2", "--scene.timeout_s=0.1"
    assert "no answer" in nrd("collect", *study, "--out", tmp_path, *options, status=2)
    nrd("collect", "--out", tmp_path, "--scene.timeout_s=60")
    assert [episode.rows for episode in EpisodeStore.open(tmp_path / "data").select()] == [4] * 3


def test_names_from_users_stay_text_in_the_page(nrd, run):
    nrd("report", "--out", run, "--study=<script>alert(1)</script>")
    page = (run / "report.html").read_text()
    assert "<script>" not in page and "&lt;script&gt;" in page
    assert page.count("<img") == page.count('<img src="data:') >= 5


def test_every_checkpoint_loads_as_plain_weights(cart_run):
    paths = [*cart_run.glob("model/*.ckpt"), *cart_run.glob("policy/*.pt")]
    assert [torch.load(path, weights_only=True)["format"] for path in paths] == [1] * 4


def test_a_run_of_format_1_still_opens_whole(nrd, fixtures, tmp_path):
    folder = shutil.copytree(fixtures / "format-1", tmp_path / "run")
    stored = report_of(folder)
    assert "would run" not in nrd("run", "--out", folder, "--dry-run")
    nrd("report", "--out", folder)
    for key in ("rollout", "transfer"):
        for old, new in zip(stored[key], report_of(folder)[key], strict=True):
            # One episode has no interval, and the policy's error of 1.8 m is no success.
            figures = flatten(old | {"ci95": {}})
            assert (
                figures.pop("metrics.successes", 1) == 1 and figures.items() <= flatten(new).items()
            )
    replays = EpisodeStore.open(folder / "transfer/ppo-default-test-0-surrogate")
    model, episode = load_dynamics(folder), replays.select()[0]
    states, actions = (
        replays.read_array(episode, n)[None]
        for n in (model.abstraction.state, model.abstraction.action)
    )
    np.testing.assert_allclose(
        model.rollout(states[:, :1], actions[:, :-1]), states[:, 1:], atol=1e-4
    )
    assert make_env(folder, num_envs=2).rollout(2, load_policy(folder))["action"].shape == (2, 2, 2)


def test_a_run_of_format_2_still_opens_whole(nrd, fixtures, tmp_path):
    shutil.unpack_archive(fixtures / "format-2.zip", folder := tmp_path / "run")
    stored = report_of(folder)
    assert "would run" not in nrd("run", "--out", folder, "--dry-run", "--trust")
    shutil.rmtree(folder / "scores")
    nrd("report", "--out", folder)
    for now, then in zip(report_of(folder)["transfer"], stored["transfer"], strict=True):
        kept = {name: now["metrics"][name] for name in then["metrics"]}
        assert kept == pytest.approx(then["metrics"], rel=1e-4)
    for name in "ppo", "spring":
        replays = EpisodeStore.open(folder / f"transfer/{name}-default-test-0")
        rows, live = replays.read(replays.select()[0]), load_controller(folder, name)
        forces = [live.act(row)[0] for row in zip(rows["position"], rows["speed"], strict=True)]
        np.testing.assert_allclose(forces[:-1], rows["force"][:-1], atol=1e-5)


def test_a_baseline_wins_nothing_by_holding_a_constant():
    rmse = {"model": {"gear": 0.1, "speed": 2.0}, "hold": {"gear": 0.0, "speed": 1.0}}
    rollout = [{"condition": "a", "horizon_s": 1, "predictor": k, "rmse": rmse[k]} for k in rmse]
    (line,) = model_losses(rollout, ["gear", "speed"])
    assert "predicts speed better" in line
