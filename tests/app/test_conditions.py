"""Context that is drawn, hidden or looked up, through a whole study of the cart on dunes."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch

from nrd.app.cli import main
from nrd.core.errors import UserError
from nrd.core.studies import merge
from nrd.datamodules.datamodule import load_split
from nrd.datamodules.store import EpisodeStore
from nrd.models import load_dynamics
from nrd.rl import load_controller, make_env
from nrd.rl.evaluation import run_in_model
from nrd.rl.learners.base import Training
from nrd.rl.loading import load_training, stored_recipe


def height(x, y, seed):
    return 0.5 * np.sin(0.4 * x + seed % 7) + 0.3 * np.sin(0.3 * y + seed % 5)


def rise(rows, seed):
    step = np.exp(1j * rows["yaw"])
    ahead, behind = (rows["x"] + 1j * rows["y"] + side * step for side in (1, -1))
    return height(ahead.real, ahead.imag, seed) - height(behind.real, behind.imag, seed)


@pytest.fixture(scope="module")
def dunes(tmp_path_factory, fixtures):
    folder = tmp_path_factory.mktemp("dunes") / "run"
    assert main(["run", "--config", str(fixtures / "dunes.yaml"), "--out", str(folder)]) == 0
    return folder


@pytest.fixture
def copy(dunes, tmp_path):
    return shutil.copytree(dunes, tmp_path / "run")


def episodes_of(folder):
    store = EpisodeStore.open(folder)
    return [(episode, store.read(episode)) for episode in store.select()]


def test_each_episode_draws_a_setting_and_records_the_one_that_acted(dunes):
    powers = []
    for episode, rows in episodes_of(dunes / "data"):
        powers.append(power := rows["power"][0])
        before = rows["vx"][:-1] - 0.15 * rise(rows, episode.seed)[:-1]
        pedal = (rows["throttle"] - rows["braking"])[:-1]
        expected = np.maximum(0, before + 0.1 * (power * pedal - 0.2 * before))
        np.testing.assert_allclose(rows["vx"][1:], expected, atol=1e-4)
    assert len(set(powers)) == 14 and 3 <= min(powers) < 4 < 5 < max(powers) <= 6


def test_a_replay_meets_its_references_settings_and_a_fixed_condition_its_default(dunes):
    def powers(folder):
        return [rows["power"][0] for _, rows in episodes_of(folder)]

    (references,) = dunes.glob("references/drawn-*")
    for name in ("ppo-drawn-test-0", "classical-drawn-test-0", "ppo-drawn-test-0-surrogate"):
        assert powers(dunes / "transfer" / name) == powers(references)
    assert powers(dunes / "transfer/ppo-usual-test-0") == [4, 4, 4]


@pytest.mark.parametrize("plant", ["", "-surrogate"])
def test_the_ground_is_looked_up_where_the_robot_is_on_either_plant(dunes, plant):
    for episode, rows in episodes_of(dunes / f"transfer/classical-drawn-test-0{plant}"):
        np.testing.assert_allclose(rows["rise"], rise(rows, episode.seed), atol=0.01)


def test_a_mirror_image_lies_on_the_mirrored_map(dunes):
    roles = load_dynamics(dunes).abstraction
    both = load_split(EpisodeStore.open(dunes / "data"), roles, "train").with_mirror_images()
    again = both.ground(torch.arange(len(both.table)))(both.table)
    assert both.table[:, roles.channels.index("bank")].abs().max() > 0.1
    torch.testing.assert_close(again, both.table, atol=1e-5, rtol=0)


def test_a_test_rollout_does_not_see_the_ground_of_the_true_path(dunes):
    model = load_dynamics(dunes)
    test = load_split(EpisodeStore.open(dunes / "data"), model.abstraction, "test")
    windows, ground = test.windows(test.first_rows, 0, 20), test.ground(test.first_rows)
    blanked = windows.clone()
    blanked[:, 1:, model.abstraction.indices(["rise", "bank"])] = 0
    assert torch.equal(model.predict(windows, 1, ground), model.predict(blanked, 1, ground))
    assert not torch.allclose(model.predict(windows, 1), model.predict(blanked, 1))


def test_the_policy_sees_the_grade_of_its_path(dunes):
    training = load_training(dunes)
    task, episodes = training.setup.task, training.episodes
    cases = task.protocol.evaluation_cases(episodes, 5, 0)
    for cursor, end, number in zip(*map(cases.memory.get, ("cursor", "end", "map")), strict=True):
        x, y, *_, z = cases.tables["paths"][cursor : end + 1].numpy().T
        assert any(np.allclose(z, height(x, y, e.seed), atol=0.01) for e in episodes.entries), (
            number
        )

    def first_command(grade):
        live, along = load_controller(dunes, "classical"), np.arange(30) * 0.3
        live.set_reference({"x": along, "y": 0 * along, "z": 100 + grade * along})
        return live.act(dict.fromkeys(live.used, 0.0) | {"vx": 3.0})

    assert first_command(0.2)["throttle"] > first_command(0.0)["throttle"] + 0.02


@pytest.mark.parametrize("name", ["ppo", "mppi"])
def test_no_controller_needs_or_sees_a_hidden_channel(dunes, name):
    assert not {"power", "bank"} & set(load_controller(dunes, name).used)
    env = make_env(dunes, 64)
    env.rollout(3, break_when_any_done=False)
    known, true = env.running.readings, env.running.true_readings
    power, seen = env.running.task.abstraction.indices(["power", "rise"])
    assert len(known[:, power].unique()) == 1 < len(true[:, power].unique())
    assert torch.equal(known[:, seen], true[:, seen])


def test_a_controller_is_not_shown_its_delay_and_recalls_without_hidden_channels(dunes, scripted):
    training, seen = load_training(dunes), []
    task = training.setup.task
    cases = task.protocol.evaluation_cases(training.episodes, 8, 0)
    full_throttle = scripted(lambda s: seen.append(s) or torch.tensor([[0.0, 1.0]]).expand(8, 2))
    replays = run_in_model(training.setup.model, task, cases, full_throttle)
    assert len({replay.columns["throttle"].argmax() for replay in replays}) > 1
    assert not {"command_delay", "noise_scale"} & seen[0].memory.keys()
    assert all(len(state.command.unique(dim=0)) == 1 for state in seen)

    live = load_controller(dunes, "mppi")
    live.reset({name: [0.0, 0.0] for name in live.used + live.actions})


def test_a_search_keeps_what_is_looked_up_or_hidden(nrd, copy):
    short = "--abstract.steps=2", "--abstract.seeds=1", "--abstract.windows=[2]", "--workers=1"
    nrd("abstract", "--out", copy, *short, "--abstract.exclude=[pedal_sum]")
    suggested = json.loads((copy / "report.json").read_text())["suggested_abstraction"]
    assert suggested["context"] == ["power", "rise", "bank"]


def test_a_condition_that_fixes_the_delay_does_so_for_its_training_cases(dunes):
    training = load_training(dunes)
    entries = [replace(e, condition="ab"[i % 2]) for i, e in enumerate(training.episodes.entries)]
    episodes, spec = replace(training.episodes, entries=entries), stored_recipe(dunes / "policy")
    prompt = merge(spec["task"], {"plant": {"command_delay": 0.1}}), episodes.by_condition()["b"]
    memory = Training(training.setup, episodes, [prompt]).env(2).running.cases.memory
    is_b = memory["map"] % len(entries) % 2 == 1
    assert memory["command_delay"][is_b].unique().tolist() == pytest.approx([0.1])
    assert len(memory["command_delay"][~is_b].unique()) == 3


def test_the_compiled_step_equals_the_plain_one(dunes):
    def rollout(compiled):
        env = make_env(dunes, 8, compiled=compiled)
        env.in_order = True
        torch.manual_seed(0)
        steps = env.rollout(25, break_when_any_done=False)
        assert (env._both.scan is not None) == compiled
        return steps["next", "observation"]

    torch.testing.assert_close(rollout(True), rollout(False), atol=5e-3, rtol=0)


def test_the_report_has_the_score_against_each_drawn_setting(dunes):
    report = json.loads((dunes / "report.json").read_text())
    found = {(e["controller"], e["condition"], e["setting"]) for e in report["conditions"]}
    settings = [("drawn", "power"), ("drawn", "command_delay"), ("drawn", "noise_scale")]
    settings += [("usual", "noise_scale")]
    assert found == {(name, *each) for name in ("ppo", "classical") for each in settings}
    plotted = {
        round(e["value"], 3): e["median"]
        for e in report["conditions"]
        if (e["controller"], e["setting"]) == ("ppo", "power")
    }
    for _, rows in episodes_of(dunes / "transfer/ppo-drawn-test-0"):
        error = np.hypot(rows["x"] - rows["target_x"], rows["y"] - rows["target_y"])
        rmse = np.sqrt(np.mean(error**2))
        assert plotted[round(float(rows["power"][0]), 3)] == pytest.approx(rmse, rel=1e-4)


def test_own_paths_lie_on_the_scenes_map_and_rounds_keep_the_maps(nrd, copy, tmp_path):
    (path := tmp_path / "line.csv").write_text("time,x,y\n0,0,0\n1,0.5,0\n2,2,0\n3,4,0\n")
    options = f"--transfer.references=[{path}]", "--transfer.conditions=[usual]"
    nrd("transfer", "--out", copy, *options, "--transfer.controllers=[classical]")
    for folder in copy.glob("transfer/*paths*"):
        ((episode, rows),) = episodes_of(folder)
        np.testing.assert_allclose(rows["rise"], rise(rows, episode.seed), atol=0.01)
    assert len(list(copy.glob("transfer/*paths*"))) == 2

    small = "--refine.rounds=1", "--refine.episodes=1", "--refine.checks=1"
    nrd("refine", "--out", copy, *small, "--transfer.at_most={simulator: 0, surrogate: 0}")
    store = EpisodeStore.open(copy / "rounds/1/data")
    added = store.select()[-1]
    assert added.id.startswith("refined")
    corner = store.read_maps(added)["height"].values[0][0]
    assert corner == pytest.approx(height(-20, -20, added.seed))


def test_a_told_policy_sees_more_and_is_not_for_a_robot(nrd, copy):
    size = make_env(copy, 1).observation_spec["observation"].shape[-1]
    nrd("train-policy", "--out", copy, "--plant.told=true", "--transfer.controllers=[ppo]")
    assert make_env(copy, 1).observation_spec["observation"].shape[-1] == size + 4
    with pytest.raises(UserError, match="no robot reports"):
        load_controller(copy)


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("--conditions.drawn.vary.powr=[1,2]", "powr"),
        ("--conditions.drawn.vary.power=[]", "conditions.drawn.vary.power"),
        ("--plant.hidden=[vx]", "plant.hidden"),
        ("--plant.command_delay=[0,0.15]", "multiple of the step"),
        ("--abstraction.looked_up.rise.at=[1]", "[ahead, left]"),
        ("--abstraction.looked_up.bank.map=soil", "needs the map 'soil'"),
        ("--task.heights=soil", "task.init_args.heights"),
    ],
)
def test_mistakes_are_named(nrd, copy, option, message):
    assert message in nrd("run", "--out", copy, option, status=2)
    assert not (copy / "superseded").exists()
