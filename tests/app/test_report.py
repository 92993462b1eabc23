"""What the page shows: plain names, signed errors, and what was not tested."""

import json
import re

import numpy as np
import pytest

from nrd.app.report.names import Metric
from nrd.app.report.replays import along_and_across
from nrd.datamodules.store import EpisodeStore

UTM = np.array([[512_345.0], [5_412_345.0]])


def on_a_circle(arc, radius):
    """Counter-clockwise, so that left is inwards. `arc` is measured at a radius of 20 m."""
    return UTM + radius * np.stack([np.cos(arc / 20), np.sin(arc / 20)])


@pytest.mark.parametrize(("ahead", "left"), [(0.03, -0.02), (-10, 0), (-10, 5), (2, -5)])
def test_signed_errors_keep_lag_and_offset_apart_on_laps_with_a_stop(ahead, left):
    arc = np.concatenate([np.arange(0, 100, 0.2), np.full(50, 100), np.arange(100, 300, 0.2)])
    along, across = along_and_across(on_a_circle(arc + ahead, 20 - left), on_a_circle(arc, 20))
    within = (arc > 11) & (arc < 297)
    np.testing.assert_allclose(along[within], ahead, atol=2e-3)
    np.testing.assert_allclose(across[within], left, atol=2e-3)


def test_before_the_start_the_line_goes_on_straight():
    target = np.stack([np.zeros(50), np.arange(50.0)])  # northwards, so west is left
    along, across = along_and_across(target + np.array([[-5], [-10]]), target)
    np.testing.assert_allclose([along, across], np.tile([[-10], [5]], 50), atol=1e-6)


@pytest.mark.parametrize(
    ("key", "label", "cell"),
    [
        ("rmse_median_m", "median position RMSE (m)", "0.25"),
        ("rmse_median_oil_flow", "median RMSE of oil_flow (l/s)", "0.25"),
        ("rate_limit_share_valve", "steps with valve at its rate limit (%)", "25"),
        ("settling_time_s", "settling time (s)", "0.25"),
    ],
)
def test_a_metric_has_a_plain_name_and_a_unit(key, label, cell):
    metric = Metric.of(key, {"oil_flow": "l/s"})
    assert (metric.label, metric.cell(0.25)) == (label, cell)


@pytest.mark.parametrize("study", ["cart_run", "slider_run"])
def test_the_page_shows_commands_and_no_raw_key(study, request):
    run = request.getfixturevalue(study)
    text = re.sub(r"<[^>]*>", "", (run / "report.html").read_text())
    entries = json.loads((run / "report.json").read_text())["transfer"]
    keys = {key for entry in entries for key in entry["metrics"] if "_" in key}
    assert keys and not [key for key in keys if key in text]
    assert "A typical episode" in text


def test_what_was_not_tested_follows_from_the_run(nrd, run):
    report = json.loads((run / "report.json").read_text())
    replays = EpisodeStore.open(run / report["transfer"][0]["path"])
    fastest = max(replays.read(episode)["vx"].max() for episode in replays.select())
    untested = report["not_tested"]
    assert untested["speeds"].startswith(f"Above {fastest:.3g} m/s") and "simulator" not in untested
    assert untested["command delay"].startswith("Any") and untested["starts"].startswith("Off")

    imperfect = "--conditions.rough={command_delay: 0.2, sensor_noise: {x: 0.05}}"
    options = "--transfer.conditions=[rough]", "--rollout.horizons_s=[0.3,0.5,1.0]"
    assert "0.3 s and 1 s ahead" in nrd("transfer", "--out", run, imperfect, *options)
    untested = json.loads((run / "report.json").read_text())["not_tested"]
    assert untested["command delay"] == "More than 0.2 s."
    assert "beyond 0.05 on x" in untested["sensor noise"] and "rough" in untested["conditions"]
