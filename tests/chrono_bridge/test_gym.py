"""`GymScene` keeps Gymnasium's meanings."""

import sys
from pathlib import Path

import pytest

from nrd.chrono_bridge.scene import Scene
from nrd.chrono_bridge.simulator import EpisodeEnded, EpisodeFailed, Simulator

FILE = Path(__file__).parents[2] / "chrono_bridge/scenes/environment.py"


def ending(dt, push, **settings):
    """The rows of an episode under `push(readings)`, and what ended it."""
    with Simulator(Scene(sys.executable, FILE, "GymScene", settings)) as simulator:
        rows = [simulator.reset(0)]
        with pytest.raises(EpisodeFailed) as ended:
            for _ in range(300):
                rows.append(simulator.step({"action0": push(rows[-1])}, dt))
    return rows, ended.value


def test_truncation_ends_an_episode_and_is_no_failure():
    rows, end = ending(0.05, lambda _: 0, env="Pendulum-v1", options={"max_episode_steps": 5})
    assert isinstance(end, EpisodeEnded) and len(rows) == 6


def test_a_reached_goal_is_no_failure():
    rows, end = ending(1 / 30, lambda r: 1 if r["obs1"] > 0 else -1, env="MountainCarContinuous-v0")
    assert isinstance(end, EpisodeEnded) and rows[-1]["obs0"] >= 0.45
    assert [row["reached_goal"] for row in rows[-2:]] == [0, 1] and rows[-1]["reward"] > 99


def test_a_fall_is_a_failure_with_its_last_row():
    rows, end = ending(0.04, lambda _: 1, env="InvertedPendulum-v5")
    assert not isinstance(end, EpisodeEnded)
    assert abs(rows[-1]["obs1"]) <= 0.2 < abs(end.readings["obs1"])
    assert (rows[-1]["failed"], end.readings["failed"]) == (0, 1)


def test_a_rate_must_fit_an_environment_that_has_no_dt():
    _, end = ending(0.05, lambda _: 0, env="MountainCarContinuous-v0")
    assert "Set `rate` to 30 Hz" in str(end)
