"""Activity and chatter, on signals whose figures can be worked out by hand."""

import numpy as np
import pytest

from nrd.models import load_dynamics
from nrd.rl.activity import activity, chattering, rate_limit_share
from nrd.rl.task.state import Replay
from nrd.rl.tasks.tracking import PathTracking

TIME = np.arange(201) / 20
CONTROLS = {
    "steering": {"low": -1, "high": 1, "rate": 2},
    "throttle/braking": {"low": -0.5, "high": 1},
}


@pytest.fixture(scope="module")
def protocol():
    return PathTracking(load_dynamics("hmmwv"), CONTROLS).protocol


def replay_of(protocol, steering=0.0, pedal=0.0, rows=None):
    """Of 10 s at 20 Hz. With `rows`, it fails in the last of those, and is filled up."""
    kept = np.arange(len(TIME)).clip(max=(rows or len(TIME)) - 1)
    steering, pedal = ((TIME * 0 + each)[kept.clip(max=kept[-1] - 1)] for each in (steering, pedal))
    actions = {"steering": steering, "throttle": pedal.clip(0), "braking": (-pedal).clip(0)}
    columns = dict.fromkeys(protocol.abstraction.state, TIME[kept]) | actions
    return Replay({k: v.astype(np.float32) for k, v in columns.items()}, rows and "rolled over")


def wave(amplitude, hertz):
    return amplitude * np.sin(2 * np.pi * hertz * TIME)


def test_each_action_is_measured_against_its_own_range(protocol):
    # In a cycle, a sine travels four amplitudes, and each of its halves two.
    found = activity(protocol, replay_of(protocol, wave(0.3, 1), wave(0.4, 0.5)))
    assert found == pytest.approx({"steering": 0.6, "throttle": 0.4, "braking": 0.8}, rel=0.02)


def test_an_action_without_a_control_is_idle():
    protocol = PathTracking(load_dynamics("hmmwv"), {"throttle": {"low": 0, "high": 1}}).protocol
    found = activity(protocol, replay_of(protocol, pedal=(TIME > 5) * 1.0))
    assert found == pytest.approx({"steering": 0, "throttle": 0.1, "braking": 0})


def test_only_steps_at_the_rate_limit_count_as_such(protocol):
    steering = np.interp(TIME, [0, 0.5, 5, 6, 10], [0, 1, 1, -0.9, -0.9])  # at 2 and 1.9 per second
    found = rate_limit_share(protocol, replay_of(protocol, steering, wave(0.5, 5)))
    assert found == pytest.approx({"steering": 10 / 199})


def test_the_rows_that_fill_up_a_failure_do_not_dilute_the_figures(protocol):
    failed = replay_of(protocol, wave(0.1, 5), rows=41)
    assert activity(protocol, failed)["steering"] == pytest.approx(39 * 0.1 / 2 / 2)
    assert rate_limit_share(protocol, failed) == {"steering": 1.0}
    assert set(activity(protocol, replay_of(protocol, rows=2)).values()) == {0}


@pytest.mark.parametrize("hertz", [2, 4, 5])
def test_a_limit_cycle_reverses_twice_in_each_period(protocol, hertz):
    on_a_bend = wave(0.3, 0.05) + wave(0.08, hertz)
    found = chattering(protocol, replay_of(protocol, on_a_bend))
    assert found == pytest.approx({"steering": 2 * hertz}, abs=0.21)


def test_chatter_is_found_in_part_of_an_episode_and_across_opposed_pedals(protocol):
    found = chattering(protocol, replay_of(protocol, pedal=wave(0.04, 5) * (TIME > 7)))
    assert found == pytest.approx({"throttle/braking": 30 / 5}, abs=0.41)
    assert chattering(protocol, replay_of(protocol, wave(0.1, 5), rows=41)).keys() == {"steering"}


@pytest.mark.parametrize(
    "steering",
    [
        wave(0.3, 1),
        wave(0.3, 1) + wave(0.005, 7),
        np.interp(TIME, [0, 1, 1.5, 3, 4], [0, 0, 1, 1, -1]),
        wave(0.1, 5) * (abs(TIME - 3) < 0.5),
        wave(0.01, 5),
    ],
    ids=["slalom", "with a ripple", "full lock", "a brief correction", "too small to matter"],
)
def test_a_purposeful_move_is_no_chatter(protocol, steering):
    assert not chattering(protocol, replay_of(protocol, steering))


def test_swinging_between_the_rate_limits_is_chatter_however_small_a_step_is():
    controls = {"steering": {"low": -1, "high": 1, "rate": 0.2}}
    protocol = PathTracking(load_dynamics("hmmwv"), controls).protocol
    found = chattering(protocol, replay_of(protocol, 0.01 * (np.arange(len(TIME)) % 2)))
    assert found == {"steering": 20}
