import sys

import numpy as np
import pytest

from nrd.chrono_bridge import simulator as simulators
from nrd.chrono_bridge.collect import CollectSettings, Recorder, plan_episodes, record_missing
from nrd.chrono_bridge.dataset import check_scenes, record_dataset
from nrd.chrono_bridge.manoeuvres import Manoeuvres
from nrd.chrono_bridge.scene import Scene
from nrd.chrono_bridge.simulator import EpisodeFailed, Simulator
from nrd.core.errors import UserError
from nrd.core.remembered import read_study
from nrd.core.studies import find_study
from nrd.datamodules.abstraction import Abstraction
from nrd.datamodules.store import EpisodeStore

MANOEUVRES = Manoeuvres(**read_study(find_study("hmmwv"))["collect"]["manoeuvres"])
BOUNDS = {"steering": ("1", -1, 1), "throttle": ("1", 0, 1), "braking": ("1", 0, 1)}


@pytest.fixture
def cart(fixtures):
    def scene(timeout_s=60.0, **settings):
        return Scene(sys.executable, fixtures / "cart.py", "Cart", settings, timeout_s)

    return scene


def collect(folder, scene, count=7, workers=1):
    with Simulator(scene) as simulator:
        store = EpisodeStore(folder, 10.0, simulator.describe().units)
    episodes = plan_episodes(count, "flat", 0, MANOEUVRES)
    record_missing(store, scene, episodes, Recorder(MANOEUVRES, 3.0, 10.0), workers, "")
    return EpisodeStore.open(folder)


def test_the_data_does_not_depend_on_the_workers(tmp_path, cart):
    stores = [
        collect(tmp_path / "a", cart(), workers=1),
        collect(tmp_path / "b", cart(), workers=3),
        collect(tmp_path / "c", cart(forkable=False), workers=2),
    ]
    assert len({store.fingerprint() for store in stores}) == 1
    assert len({episode.checksum for episode in stores[0].select()}) == 7


def test_a_dataset_can_grow_and_nearby_seeds_share_nothing():
    small, large, other = (
        plan_episodes(n, "flat", s, MANOEUVRES) for n, s in [(20, 0), (200, 0), (200, 1)]
    )
    assert small == large[:20]
    assert len({episode.seed for episode in large + other}) == 400
    assert len({(episode.family, episode.split) for episode in large}) == 7 * 3


def with_training_families(episodes, **families):
    return CollectSettings(episodes, 1.0, 0, ["flat"], MANOEUVRES, families)


def test_training_families_add_to_the_data_and_leave_the_test_episodes_alone():
    plain = with_training_families(210).planned()
    small, large = (with_training_families(n, park={}, idle={}).planned() for n in (70, 210))
    added = large[210:]
    assert large[:210] == plain and all(episode in large for episode in small)
    assert [episode.family for episode in added] == ["idle", "park"] * 30
    assert {(e.condition, e.split) for e in added} == {("flat", "train"), ("flat", "validation")}
    assert len({e.id for e in large}) == len({e.seed for e in large}) == 270


def test_a_training_family_is_driven(tmp_path, cart):
    settings = with_training_families(7, park={"braking": {"steps": {"level": 0.5, "hold": 9}}})
    store = record_dataset(tmp_path, settings, 10.0, {"flat": cart()}, 1)
    (parked,) = (episode for episode in store.select() if episode.family == "park")
    assert store.read(parked)["braking"].tolist() == [0.5] * 11


def test_a_bad_training_family_is_named(cart):
    with pytest.raises(UserError, match=r"training_families\.turn is also"):
        with_training_families(7, turn={})
    settings = with_training_families(7, park={"handbrake": {}})
    with pytest.raises(UserError, match=r"collect\.training_families\.park"):
        check_scenes({"flat": cart()}, settings, Abstraction(["vx"], ["throttle"]))


def test_an_action_stands_beside_the_state_that_it_acts_on(tmp_path, cart):
    store = collect(tmp_path, cart(), count=3)
    columns = store.read(store.episodes["flat-00002"])
    pedal = columns["throttle"] - columns["braking"]
    assert pedal.std() > 0.05
    np.testing.assert_allclose(np.diff(columns["pedal_sum"]), pedal[:-1], atol=1e-5)


def test_manoeuvres_keep_their_limits_and_use_every_action():
    drawn = [MANOEUVRES.commands(MANOEUVRES.family(i), i, 321, 20.0, BOUNDS) for i in range(70)]
    steering, throttle, braking = (np.stack([d[name] for d in drawn]) for name in BOUNDS)
    assert np.abs(np.diff(steering, prepend=0)).max() <= 0.1 + 1e-6
    assert not (throttle * braking).any() and min(throttle.min(), braking.min()) == 0
    assert steering.min() < -0.7 and min(steering.max(), throttle.max(), braking.max()) > 0.7


@pytest.mark.parametrize("forkable", [True, False])
@pytest.mark.parametrize(
    ("fault", "reason"),
    [("crash", "died"), ("hang", "no answer"), ("nan", "'flag' was not finite"), ("error", "axle")],
)
def test_a_fault_costs_one_episode(tmp_path, cart, fault, reason, forkable):
    seed = plan_episodes(2, "flat", 0, MANOEUVRES)[1].seed
    scene = cart(2.0 if fault == "hang" else 60.0, fault=fault, fault_seed=seed, forkable=forkable)
    episodes = collect(tmp_path, scene, count=4).select()
    assert [episode.rows for episode in episodes] == [31, 5, 31, 31]
    assert [bool(episode.failure) for episode in episodes] == [False, True, False, False]
    assert reason in episodes[1].failure


def test_a_process_that_cannot_fork_is_replaced_before_it_grows_old(tmp_path, cart, monkeypatch):
    monkeypatch.setattr(simulators, "EPISODES_PER_PROCESS", 3)
    (tmp_path / "pids").mkdir()
    collect(tmp_path / "data", cart(forkable=False, pids=str(tmp_path / "pids")), count=7)
    assert len(list((tmp_path / "pids").iterdir())) == 3


def test_the_scene_gets_only_finite_commands_within_its_bounds(cart):
    with Simulator(cart()) as simulator:
        simulator.reset(0)
        assert simulator.step({"throttle": np.float32(1 + 1e-7)}, 0.1)["pedal_sum"] == 1
        with pytest.raises(UserError, match="'throttle' from 0 to 1, and was sent 7"):
            simulator.step({"throttle": 7}, 0.1)
        with pytest.raises(EpisodeFailed, match="'steering' was not finite"):
            simulator.step({"steering": np.nan}, 0.1)


def test_a_misspelt_scene_setting_gets_a_suggestion(cart):
    with Simulator(cart(powr=3)) as simulator, pytest.raises(UserError, match="mean 'power'"):
        simulator.describe()
