"""`nrd adapt`, from the cart to one with half of its power."""

import json

import numpy as np
import pyarrow.csv
import pyarrow.parquet
import pytest
import torch

from nrd.app.cli import main
from nrd.core.remembered import stored_study
from nrd.datamodules.store import EpisodeStore
from nrd.models import load_dynamics
from nrd.rl import load_controller

QUICK = "--adapt.steps=150", "--wandb.mode=disabled"


@pytest.fixture(scope="module")
def weak(tmp_path_factory, fixtures):
    folder = tmp_path_factory.mktemp("weak") / "run"
    options = "--scene.power=2", "--collect.episodes=6", "--collect.seed=1"
    assert main(["collect", "-c", str(fixtures / "cart.yaml"), "--out", str(folder), *options]) == 0
    return folder


def gained(source, throttle, speed=1.0):
    """The speed after one step."""
    state, action = torch.tensor([[[speed, 0.0, 0.0]]]), torch.tensor([[[0.0, throttle, 0.0]]])
    return load_dynamics(source).rollout(state, action)[0, 0, 0].item()


def as_log(weak, file, without=()):
    store = EpisodeStore.open(weak / "data")
    files = [file.with_stem(f"{file.stem}{n}") for n in range(len(store.episodes))]
    for episode, log in zip(store.select(), files, strict=True):
        table = pyarrow.parquet.read_table(store.path(episode))
        pyarrow.csv.write_csv(table.drop_columns(["episode", "pedal_sum", *without]), log)
    return files


def test_it_learns_the_change_and_is_proved_on_the_new_robot(nrd, cart_run, weak, tmp_path):
    output = nrd("adapt", "--from", cart_run, weak, "--out", tmp_path, *QUICK)
    assert "nrd transfer" in output
    for speed in (1.0, 6.0):  # the weak cart was never that fast
        slope = gained(tmp_path, 0.8, speed) - gained(tmp_path, 0.3, speed)
        assert slope == pytest.approx(0.1 * 2 * 0.5, rel=0.2)
    found = json.loads((tmp_path / "report.json").read_text())["adaptation"]
    before, after = (entry["rmse"]["vx"] for entry in found["rollout"])
    assert found["kept"] == "after" and after < before / 4

    assert nrd("adapt", "--from", cart_run, weak, "--out", tmp_path, *QUICK).count("nothing") == 2
    nrd("transfer", "--out", tmp_path, "--transfer.episodes=1")
    store = EpisodeStore.open(tmp_path / "transfer/classical-default-test-0")
    rows = store.read(store.select()[0])
    pedal = rows["throttle"] - rows["braking"]
    expected = np.maximum(0, 0.98 * rows["vx"] + 0.1 * 2 * pedal)
    np.testing.assert_allclose(rows["vx"][1:], expected[:-1], atol=1e-5)
    assert load_controller(tmp_path).actions == ["steering", "throttle", "braking"]
    assert "give both to `nrd adapt`" in nrd("collect", "--out", tmp_path, status=2)


def test_the_old_model_is_kept_if_it_was_better(nrd, cart_run, weak, tmp_path, monkeypatch):
    monkeypatch.setattr("nrd.models.adaptation.GAIN_RATE", 30.0)
    nrd("adapt", "--from", cart_run, weak, "--out", tmp_path, "--adapt.steps=3", QUICK[1])
    assert "the old one is kept" in (tmp_path / "report.html").read_text()
    assert gained(tmp_path, 0.5) == gained(cart_run, 0.5)


def test_it_outlasts_its_source_and_takes_more_data_once(nrd, run, weak, cart_run, tmp_path):
    out, short = tmp_path / "adapted", ("--adapt.steps=2", QUICK[1])
    nrd("adapt", "--from", run, weak, "--out", out, *short)
    nrd("fit", "--out", run, "--seed=5")
    assert "stale" not in nrd("report", "--out", out)
    nrd("adapt", "--from", cart_run, out, weak, run, "--out", out, *short)
    assert len(EpisodeStore.open(out / "data").episodes) == 6 + 14
    assert stored_study(out)["scene"]["init_args"] == {"power": 2}


def test_logs_have_no_simulator_and_may_lack_a_channel(nrd, run, weak, tmp_path):
    nrd(
        "run",
        "--out",
        run,
        "--abstraction.state=[vx,vy,yaw_rate,pedal_sum]",
        "--task.observed=[pedal_sum]",
        "--transfer.at_most={simulator: 0, surrogate: 0}",
    )
    logs, out = as_log(weak, tmp_path / "log.csv"), tmp_path / "real"
    output = nrd("adapt", "--from", run, *logs, "--out", out, *QUICK)
    assert (
        "lacks pedal_sum" in output
        and "trained from nothing" in output
        and "nrd transfer" not in output
    )
    assert gained(out, 0.8) - gained(out, 0.3) == pytest.approx(0.1, rel=0.3)
    assert "no simulator" in nrd("collect", "--out", out, status=2)


def test_mistakes_are_named_and_nothing_is_lost(nrd, cart_run, run, weak, slider_run, tmp_path):
    def refused(*data, out=tmp_path / "out"):
        return nrd("adapt", "--from", cart_run, *data, "--out", out, status=2)

    assert "holds another run" in refused(weak, out=run)
    assert "holds another run" in refused(weak, out=weak)
    assert "gone.csv" in refused(tmp_path / "gone.csv")
    assert "steering" in refused(*as_log(weak, tmp_path / "log.csv", without=["steering"]))
    assert str(slider_run / "data") in refused(slider_run)
    assert "keeps the sizes" in refused(weak, "--model.width=32")
    assert "'pedal_sum'" in refused(weak, "--abstraction.state=[vx,vy,yaw_rate,pedal_sum]")
    assert "adapt.steps" in refused(weak, "--adapt.steps=0")
    assert "--from SOURCE" in nrd("adapt", weak, status=2)
    assert not list((tmp_path / "out").glob("[!.]*"))
