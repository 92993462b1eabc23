import importlib
import json
import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml

from nrd.datamodules.abstraction import Abstraction, Mirror
from nrd.datamodules.episodes import Episodes
from nrd.datamodules.store import Episode
from nrd.models.search.greedy import Candidate, Search
from nrd.models.search.run import search_abstractions
from nrd.models.search.screen import Screen
from nrd.models.search.space import AbstractSettings, grouped

SETTINGS = AbstractSettings(["angle"], {}, [], [3], seeds=1, steps=2, minutes=10)


@pytest.mark.parametrize("negate", [["angle", "push", "speed"], ["angle", "push"]])
def test_the_search_keeps_a_mirror_only_if_it_holds_for_every_candidate(fit_with, tmp_path, negate):
    fit = fit_with(abstraction=Abstraction(["angle"], ["push"], mirror=Mirror(negate)))
    search_abstractions(SETTINGS, fit, [], tmp_path, 1, {"study": "smaller"})
    suggested = yaml.safe_load((tmp_path / "suggested.yaml").read_text())["abstraction"]
    warnings = json.loads((tmp_path / "search.json").read_text())["abstraction_search"]["warnings"]
    if "speed" in negate:
        assert (suggested["mirror"]["negate"], warnings) == (negate, [])
    else:
        assert suggested["mirror"] is None and "'speed'" in warnings[0]


def test_a_search_that_ran_out_of_time_goes_on(fit_with, tmp_path):
    def fits_after(minutes):
        settings = replace(SETTINGS, minutes=minutes, windows=[1, 3])
        search_abstractions(settings, fit_with(), [], tmp_path, 1, {})
        found = json.loads((tmp_path / "search.json").read_text())["abstraction_search"]
        return json.loads((tmp_path / "fits.json").read_text())["fits"], found["cut_short"]

    (few, hurried), (all_fits, unhurried) = fits_after(1e-9), fits_after(10)
    assert hurried and not unhurried
    assert few.items() < all_fits.items()


def test_groups_that_help_only_together_are_found_and_noise_buys_nothing():
    rng = np.random.default_rng(0)

    def measure(candidates, until):
        def error(groups, window):
            gain = 0.5 * ({"a", "b"} <= groups) + 0.3 * bool({"c", "large c"} & groups)
            return math.exp(0.4 * (window < 4) - gain)

        return {c: list(error(*c) * rng.lognormal(0, 0.01, 3)) for c in candidates}

    search = Search({"a": 1, "b": 1, "c": 1, "large c": 4, "d": 1, "e": 2}, measure)
    search.run(Candidate(frozenset("d"), 8), [1, 4, 8])
    assert search.suggested == Candidate(frozenset("abc"), 4)


def test_corners_and_mirrored_pairs_go_together():
    names = ["load_fl", "load_rr", "port", "starboard", "roll", "pitch", "all"]
    assert grouped(names, {"tilt": ["roll", "pitch"]}, [["port", "starboard"]]) == {
        "load": ["load_fl", "load_rr"],
        "port": ["port", "starboard"],
        "tilt": ["roll", "pitch"],
        "all": ["all"],
    }


def test_groups_take_turns_at_being_dropped():
    def measure(candidates, until):
        return {c: [1.0 if set("abc") <= c.groups else 2.0] for c in candidates}

    search = Search(dict.fromkeys("abcuvwxyz", 1), measure)
    search.run(Candidate(frozenset(), 1), [1])
    assert search.suggested.groups == set("abc")
    # Trying a, b and c again after each drop would take 15 more.
    assert sum(len(each.groups) > 1 for each in search.errors) == 1 + 9 + 3


@pytest.mark.parametrize("system", [30, 31, 32])
def test_the_screen_finds_exactly_the_planted_channels(system, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    planted = importlib.import_module("planted").write_log(system, log := tmp_path / "log.csv")
    table, spare = np.loadtxt(log, delimiter=",", skiprows=1), [f"spare{i}" for i in range(6)]
    rows, entries = (
        torch.tensor(np.c_[table[:, 2:], table[:, 1]]).float(),
        [Episode("a", "train", rows=len(table))],
    )
    episodes = Episodes(Abstraction(["x", "v", *spare], ["u"]), 20, entries, rows)
    assert Screen(episodes, ["x", "v"], {name: [name] for name in spare}, 20).chosen() == planted
