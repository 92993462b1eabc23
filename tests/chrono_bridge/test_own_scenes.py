"""What `nrd collect` makes of a user's scene that fails, ends, prints or changes."""

import shutil
import textwrap

import numpy as np
import pytest

from nrd.chrono_bridge.process import LARGEST_OUTPUT
from nrd.datamodules.store import EpisodeStore


@pytest.fixture
def collect(nrd, fixtures, tmp_path):
    """Records the slider study, with `members` added to its scene."""
    for name in "slider.py", "slider.yaml":
        shutil.copy(fixtures / name, tmp_path)

    def run(members, *options, status=0, imports=""):
        body = textwrap.indent(textwrap.dedent(members), "    ")
        source = f"{imports}\nfrom slider import Slider\nclass Own(Slider):\n{body}"
        (tmp_path / "own.py").write_text(source)
        study = "--config", tmp_path / "slider.yaml", f"--scene.class_path={tmp_path}/own.py:Own"
        return nrd("collect", *study, "--out", tmp_path / "run", *options, status=status)

    return run


@pytest.fixture
def data(tmp_path):
    return lambda: EpisodeStore.open(tmp_path / "run/data")


def test_a_scene_that_always_raises_is_refused_with_its_error(collect):
    output = collect("def step(self, action, dt): action['torque']", status=2)
    assert "KeyError: 'torque' (own.py, line 4)" in output


def test_many_crashes_get_one_summary(collect, data):
    members = """
    def step(self, action, dt):
        assert self.lucky, "the rail broke"
        super().step(action, dt)
    def reset(self, seed):
        super().reset(seed)
        self.lucky = seed % 3 == 0
    """
    output = collect(members)
    crashed = [episode for episode in data().select() if episode.seed % 3]
    assert len(crashed) > 3 and all(episode.crashed for episode in crashed)
    assert f"{len(crashed)} of 10 episodes failed" in output and "Mend the scene" in output
    assert output.count("the rail broke") == 1


@pytest.mark.parametrize("method", ["failure", "ended"])
def test_the_row_that_ends_an_episode_is_kept(collect, data, method):
    collect(f"def {method}(self): return abs(self.position) > 0.5 and 'at the end of the rail'")
    store = data()
    short = [episode for episode in store.select() if episode.rows < 61]
    assert len(short) > 3
    for episode in short:
        beyond = np.abs(store.read(episode)["position"]) > 0.5
        assert beyond[-1] and not beyond[:-1].any()
        assert bool(episode.failure) == (method == "failure") and not episode.crashed


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ("channels = Slider.channels | {'time': 's'}", "'time', which nrd adds itself"),
        ("channels = Slider.channels | {'episode': '1'}", "'episode', which nrd adds itself"),
        ("channels = Slider.channels | {'force': 'N'}", "as a channel and as an action"),
        ("channels = ['position', 'speed']", "a dict of names and units"),
        ("channels = {'position', 'speed'}", "a dict of names and units"),
        ("actions = {'force': (-5, 5)}", "its unit, lowest and highest"),
        ("actions = {'force': ('N', 5, -5)}", "its unit, lowest and highest"),
    ],
)
def test_a_wrong_description_is_refused_before_any_episode(collect, tmp_path, members, message):
    assert message in collect(members, status=2)
    assert not list(tmp_path.rglob("*.parquet"))


@pytest.mark.parametrize("option", ["episodes=1000000000", "seconds=1e9", "seconds=0.001"])
def test_an_absurd_size_is_refused(collect, option):
    assert f"collect.{option.partition('=')[0]}" in collect("pass", f"--collect.{option}", status=2)


def test_what_a_scene_prints_is_kept_up_to_a_cap(collect, tmp_path):
    collect("def reset(self, seed): print('no convergence', 'x' * 300_000); super().reset(seed)")
    log = (tmp_path / "run/data/scene.log").read_text()
    assert log.startswith("--- default-00000\nno convergence") and "The log is full" in log
    assert len(log) < LARGEST_OUTPUT + 100


def test_two_versions_of_a_simulator_never_share_a_dataset(nrd, collect, tmp_path, monkeypatch):
    (packages := tmp_path / "packages").mkdir()
    monkeypatch.setenv("PYTHONPATH", str(packages))
    (packages / "engine.py").write_text("__version__ = '1.0'")
    collect("pass", "--collect.episodes=3", imports="import engine")
    (packages / "engine.py").write_text("__version__ = '2.0'")
    output = collect("pass", "--collect.episodes=4", imports="import engine", status=2)
    assert "engine 1.0 is now 2.0" in output
