from dataclasses import replace

import numpy as np
import pytest
import torch

from nrd.core.errors import UserError
from nrd.core.remembered import read_study
from nrd.core.runs import ASSETS
from nrd.core.studies import CONFIGS
from nrd.datamodules.abstraction import Abstraction, Mirror
from nrd.datamodules.datamodule import load_split
from nrd.datamodules.episodes import Episodes
from nrd.datamodules.store import Episode, EpisodeStore
from nrd.datamodules.symmetry import contradiction
from nrd.models import load_dynamics

STUDIES = ["hmmwv", "hmmwv-terrain", "m113", "arm"]
SIDE_FORCES = [f"tyre_fy_{wheel}" for wheel in ("fl", "fr", "rl", "rr")]


def shipped(study):
    roles = Abstraction.from_dict(read_study(CONFIGS / f"{study}.yaml")["abstraction"])
    return roles, EpisodeStore.open(ASSETS / study / "data")


@pytest.mark.parametrize("study", STUDIES)
def test_a_shipped_mirror_holds_for_all_recorded_channels_and_is_its_models(study):
    roles, store = shipped(study)
    others = [name for name in store.channels if name not in roles.channels and "world" not in name]
    everything = replace(roles, state=roles.state + others)
    assert everything.reflection()
    assert contradiction(load_split(store, everything, "train", 4000)) is None
    assert roles.trimmed() == load_dynamics(study).abstraction.trimmed()


def test_side_forces_that_join_the_state_are_mirrored_as_they_were_recorded():
    roles = Abstraction.from_dict(read_study(CONFIGS / "hmmwv-paper.yaml")["abstraction"])
    store = shipped("hmmwv")[1]
    # Skids and locked wheels hide a linear dependence, so the check misses it in the smaller state.
    store.episodes = {name: e for name, e in store.episodes.items() if "training" not in name}
    wider = replace(roles, state=roles.state + SIDE_FORCES)
    table = load_split(store, wider, "train").with_mirror_images().table
    for half in table[:, wider.indices(["yaw_rate", *SIDE_FORCES])].chunk(2):
        assert (half.T.corrcoef()[0] > 0.6).all()
    negate_none = replace(roles.mirror, negate=roles.trimmed().mirror.negate)
    for forgetful in (
        replace(wider, mirror=roles.trimmed().mirror),
        replace(roles, state=roles.recovered.inputs + SIDE_FORCES[:2], mirror=negate_none),
    ):
        assert "tyre_fy_" in contradiction(load_split(store, forgetful, "train"))


def test_data_from_one_side_does_not_contradict_a_true_mirror():
    """A car that only circles to the left. Its speed changes with the product of two odd states."""
    rng, rows = np.random.default_rng(0), [[1.0, 0.0, 1.0, 1.0]]
    for steering in rng.uniform(0.5, 1.5, 2000):
        speed, slide, turn, last = rows[-1]
        speed, slide = 0.9 * speed + 0.1 + 0.1 * slide * turn, 0.8 * slide + rng.normal(0, 0.3)
        rows.append([speed, slide, 0.8 * turn + 0.2 * speed * last, steering])
    mirror = Mirror(["slide", "turn", "steering"])
    roles = Abstraction(["speed", "slide", "turn"], ["steering"], mirror=mirror)
    episodes = Episodes(roles, 10.0, [Episode("a", "train", rows=2001)], torch.tensor(rows))
    assert contradiction(episodes) is None


def test_a_star_stands_for_the_same_text_on_both_sides():
    mirror = Mirror(["side_*", "q[0]"], [["*_l", "*_r"]])
    found = mirror.of(["side_l", "side_r", "load_r", "q[0]", "q0", "roll"])
    pairs = [["load_l", "load_r"], ["side_l", "side_r"]]
    assert found == Mirror(["q[0]", "side_l", "side_r"], pairs)


@pytest.mark.parametrize(
    ("negate", "swap", "message"),
    [
        (["lefft"], [], "Did you mean 'left'"),
        (["left"], [["left", "right"]], "Negate both or neither"),
        ([], [["left", "right"], ["left", "turn"]], "swaps 'left' twice"),
        ([], [["left"]], "List pairs"),
        ([], [["l*", "right"]], "in both or neither"),
    ],
)
def test_a_mirror_that_is_none_is_refused(negate, swap, message):
    with pytest.raises(UserError, match=message):
        roles = Abstraction(["left", "right"], ["turn"], mirror=Mirror(negate, swap))
        roles.check(roles.channels)
