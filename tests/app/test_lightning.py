import csv
import json
import os
import subprocess
import sys

import numpy as np
import pytest
import torch
import yaml

from nrd.datamodules.store import EpisodeStore
from nrd.models import load_dynamics
from nrd.models.checkpoint import load_checkpoint


def history_of(run):
    return json.loads((run / "model/history.json").read_text())["history"]


def test_print_config_resolves_everything_and_reads_back(nrd, tmp_path):
    overrides = "--model.width=12", "--data.batch_size=${model.width}", "--trainer.max_epochs", "3"
    printed = nrd("fit", "--config", "demo", "--print_config", *overrides)
    config = yaml.safe_load(printed)
    assert (config["data"]["batch_size"], config["trainer"]["max_epochs"]) == (12, 3)
    assert "accumulate_grad_batches" in config["trainer"]
    (tmp_path / "again.yaml").write_text(printed)
    assert (
        yaml.safe_load(nrd("fit", "--config", tmp_path / "again.yaml", "--print_config")) == config
    )


def test_other_loggers_and_callbacks_add_to_the_monitored_checkpoint(nrd, run, tmp_path):
    nrd(
        *("fit", "--out", run, "--trainer.max_epochs=4", "--trainer.log_every_n_steps=1"),
        *("--trainer.logger=CSVLogger", f"--trainer.logger.save_dir={tmp_path}"),
        *("--trainer.callbacks+=LearningRateMonitor", "--trainer.callbacks.logging_interval=step"),
    )
    rows = list(csv.DictReader(next(tmp_path.glob("lightning_logs/*/metrics.csv")).open()))
    errors = [float(row[key]) for row in rows if row[key := "validation/rollout_error"]]
    assert len(errors) == 4 and any(key.startswith("lr-") for key in rows[0])
    start = history_of(run)[0]["rollout_error"]
    assert load_checkpoint(run / "model/best.ckpt")["global_step"] == 4 * np.argmin(
        [start, *errors]
    )
    assert "nothing to do" in nrd("fit", "--out", run)


def test_typed_settings_beat_those_of_a_resumed_checkpoint(nrd, run):
    resume = "fit", "--out", run, "--ckpt_path", run / "model/last.ckpt"
    assert "model.width" in nrd(*resume, "--model.width=16", status=2)
    assert "optimizer" in nrd(*resume, "--optimizer=Adam", status=2)
    nrd(*resume, "--trainer.max_epochs=3", "--model.learning_rate=1e-4")
    assert [row["step"] for row in history_of(run)] == [0, 4, 8, 12]
    (optimiser,) = load_checkpoint(run / "model/last.ckpt")["optimizer_states"]
    assert optimiser["param_groups"][0]["lr"] == pytest.approx(1e-4 * 0.01)  # the cosine's end


def test_another_optimiser_can_be_named(nrd, run):
    nrd("fit", "--out", run, "--optimizer=SGD", "--optimizer.lr=0.002")
    (optimiser,) = load_checkpoint(run / "model/last.ckpt")["optimizer_states"]
    assert (
        optimiser["param_groups"][0]["lr"] == 0.002 and "momentum" in optimiser["param_groups"][0]
    )


def test_validate_and_test_score_the_best_checkpoint(nrd, run):
    def score(command):
        line = next(x for x in nrd(command, "--out", run).splitlines() if "/rollout_error" in x)
        return float(line.replace("│", " ").split()[-1])

    assert score("validate") == pytest.approx(min(row["rollout_error"] for row in history_of(run)))
    entry = json.loads((run / "report.json").read_text())["rollout"][0]
    assert score("test") == pytest.approx(entry["error_over_distance"], rel=1e-4)


def test_predict_writes_open_loop_rollouts_as_a_store(nrd, run):
    nrd("predict", "--out", run)
    model, data, predicted = (
        load_dynamics(run),
        *(EpisodeStore.open(run / f) for f in ("data", "predictions")),
    )
    assert list(predicted.episodes) == [episode.id for episode in data.select("test")]
    episode, roles = data.select("test")[0], model.abstraction
    states, actions = (
        data.read_array(episode, names)[None] for names in (roles.state, roles.action)
    )
    expected = model.rollout(states[:, :8], actions[:, :-1])[0]
    torch.testing.assert_close(
        torch.tensor(predicted.read_array(episode, roles.state))[8:], expected
    )


def test_a_fast_dev_run_leaves_the_run_as_it_was(nrd, run):
    nrd("fit", "--out", run, "--trainer.fast_dev_run=true")
    assert "would run" not in nrd("run", "--out", run, "--dry-run")


def test_a_fit_bounded_by_time_alone_learns(nrd, run):
    nrd("fit", "--out", run, "--trainer.max_epochs=-1", "--trainer.max_time=00:00:00:02")
    assert load_checkpoint(run / "model/last.ckpt")["state_dict"][
        "dynamics.transformer.head.weight"
    ].any()


def test_resuming_keeps_the_best_checkpoint_until_it_is_beaten(nrd, run):
    best = load_checkpoint(run / "model/best.ckpt")["global_step"]
    nrd(
        "fit",
        "--out",
        run,
        "--ckpt_path=last",
        "--trainer.max_epochs=3",
        "--model.learning_rate=99",
    )
    assert load_checkpoint(run / "model/last.ckpt")["global_step"] == 12
    assert load_checkpoint(run / "model/best.ckpt")["global_step"] == best


def test_variants_fit_on_two_ranks_under_a_scheduler(run, tmp_path):
    slurm = {"NTASKS": "8", "PROCID": "0", "LOCALID": "0", "NODEID": "0", "JOB_NAME": "mine"}
    command = [
        sys.executable,
        "-m",
        "nrd.app.cli",
        "compare",
        "--from",
        run,
        "--out",
        tmp_path / "c",
    ]
    command += ["--compare.variants={wide: {model.width: 16}}", "--task.class_path=null"]
    command += ["--classical.class_path=null", "--trainer.devices=2", "--trainer.strategy=ddp"]
    variables = os.environ | {f"SLURM_{key}": value for key, value in slurm.items()}
    subprocess.run(command, env=variables, check=True, timeout=300)
    (variant,) = tmp_path.glob("c/variants/wide*")
    assert [row["step"] for row in history_of(variant)] == [0, 2, 4]  # each rank takes half


def test_the_report_counts_the_episodes_that_were_trained_on(run):
    report = json.loads((run / "report.json").read_text())
    assert report["data"]["fitted_on"] == len(EpisodeStore.open(run / "data").select("train"))


@pytest.mark.parametrize("command", ["run", "fit", "report"])
def test_a_history_without_its_key_is_named(nrd, run, command):
    (run / "model/history.json").write_text('{"format": 1}')
    assert "history.json" in nrd(command, "--out", run, status=2)
