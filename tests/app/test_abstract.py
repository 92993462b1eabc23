import json
import shlex

import numpy as np
import pytest
from scipy.signal import lfilter

from nrd.core.remembered import read_study

QUICK = shlex.split(
    "--abstract.steps=8 --abstract.seeds=2 --abstract.windows=[1] --model.lags=1 --model.width=8 "
    "--model.learning_rate=0.001 --data.batch_size=8 --compile=false --wandb.mode=disabled"
)


@pytest.fixture
def imported(nrd, tmp_path):
    """A speed that two hidden forces drive, logged with columns that tell nothing new."""
    rng = np.random.default_rng(0)
    push, left, right, hum, u = lfilter([1], [1, -0.95], rng.normal(size=(5, 3000)))
    speed = lfilter([0, 1], [1, -0.7], u + push + left - right)
    columns = {
        **{"time": np.arange(3000) / 10, "speed": speed, "u": u, "hum": hum, "push": push},
        **{"gust_left": left, "gust_right": right, "dead": 0 * u},
        "push_twin": push + rng.normal(size=3000),
        "speed_later": np.roll(speed, -3),
        "speed_smooth": np.convolve(speed, np.ones(7) / 7, "same"),
        "speed_earlier": np.roll(speed, 2),
    }
    log, folder = tmp_path / "log.csv", tmp_path / "run"
    table = np.stack(list(columns.values()), 1)[5:-5]
    np.savetxt(log, table, delimiter=",", header=",".join(columns), comments="")
    nrd("import", log, "--out", folder, "--state=speed", "--action=u", "--horizon=0.3")
    return folder


def test_it_finds_the_needed_channels_and_no_others(nrd, imported, tmp_path):
    output = nrd("abstract", "--out", imported, "--need", "speed", "--workers=2", *QUICK)
    report = json.loads((imported / "report.json").read_text())
    found, search = report["suggested_abstraction"], report["abstraction_search"]
    assert set(found["state"]) == {"speed", "push", "gust_left", "gust_right"}
    assert found["window"] == 1
    worth = {group["group"]: group for group in search["groups"]}
    assert worth.keys() == {"hum", "push", "gust", "push_twin", "speed_earlier"}
    assert worth["gust"]["change_in_suggested"] < -0.3 < -0.05 < worth["hum"]["change_alone"]
    assert [line.split("'")[1] for line in search["warnings"]] == ["speed_later", "speed_smooth"]
    assert "'speed_later' gives away the future" in output

    file, small = imported / found["study_file"], tmp_path / "small"
    assert read_study(file)["model"]["window"] == 1
    nrd("fit", "--config", file, "--from", imported, "--out", small, "--trainer.max_steps=1")
    assert read_study(small / "config.yaml")["abstraction"]["state"] == found["state"]


def test_more_minutes_let_a_search_go_on(nrd, imported):
    def fits_after(minutes):
        only = "--abstract.exclude=[hum,push_twin,speed_earlier]", "--workers=1"
        output = nrd("abstract", "--out", imported, f"--abstract.minutes={minutes}", *only, *QUICK)
        return json.loads((imported / "abstractions/fits.json").read_text())["fits"], output

    (few, hurried), (all_fits, unhurried) = fits_after(1e-6), fits_after(10)
    assert "time ran out" in hurried and "time ran out" not in unhurried
    assert len(few) == 4 < len(all_fits)
    assert all(all_fits[key] == fit for key, fit in few.items())


def test_mistakes_in_what_is_needed(nrd, imported):
    assert "Did you mean 'speed'" in nrd("abstract", "--out", imported, "--need=sped", status=2)
    assert "a command" in nrd("abstract", "--out", imported, "--need=u", status=2)
