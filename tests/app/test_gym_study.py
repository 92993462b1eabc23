"""`--config gym`: an environment is learned in growing rounds, within a budget of steps."""

import json
import shutil

import gymnasium
import pytest
import yaml

from nrd.datamodules.store import EpisodeStore
from nrd.rl import load_controller

SMALL = "--data.steps_per_epoch=60", "--data.batch_size=128", "--ppo.num_envs=128", "--workers=1"
TINY = *SMALL, "--ppo.iterations=2", "--compile=false", "--data.steps_per_epoch=2"


def report_of(run):
    return json.loads((run / "report.json").read_text())


def test_a_users_unstable_environment_is_learned_and_every_step_counts(
    nrd, fixtures, tmp_path, monkeypatch
):
    monkeypatch.setenv("STEP_LOG", str(log := tmp_path / "steps"))
    env, run = f"--scene.init_args.env={fixtures}/environments.py:Broom-v0", tmp_path / "run"
    nrd("run", "--config=gym", env, "--refine.steps=1300", "--out", run, *SMALL)
    report = report_of(run)
    simulated = next(entry for entry in report["transfer"] if entry["plant"] == "simulator")
    assert simulated["failures"] == 0 and simulated["metrics"]["return_mean"] > 50

    tested = EpisodeStore.open(run / simulated["path"]).select()
    learned_from = log.stat().st_size - sum(episode.rows - 1 for episode in tested)
    assert 1000 < learned_from == report["refinement"]["rounds"][-1]["steps"] <= 1300
    assert "would run" not in nrd("run", "--out", run, "--dry-run")
    assert "Round" not in nrd("run", "--out", run)

    nrd("export", "--out", run, "--format=c")
    leaning = dict.fromkeys(["obs1", "reward", "failed", "reached_goal"], 0.0) | {"obs0": 0.1}
    assert load_controller(run).act(leaning)["action0"] < 0


def test_the_return_is_the_environments_own_and_a_kill_or_a_larger_budget_repeats_nothing(
    nrd, start_nrd, tmp_path
):
    run = tmp_path / "run"
    options = "refine", "--config=gym", "--out", run, *TINY
    replayed = run / "rounds/0/replays/train-default/default-00000.parquet"
    start_nrd(*options, "--refine.steps=900", until=(run / "rounds/1/data").exists).kill()
    written = replayed.stat().st_mtime_ns
    nrd(*options, "--refine.steps=900", "--transfer.episodes=1")
    before = report_of(run)["refinement"]["rounds"]
    nrd(*options, "--refine.steps=1500", "--transfer.episodes=1")
    rounds = report_of(run)["refinement"]["rounds"]
    assert replayed.stat().st_mtime_ns == written
    assert [e["steps"] for e in rounds[: len(before)]] == [e["steps"] for e in before]
    assert before[-1]["steps"] <= 900 < rounds[-1]["steps"] <= 1500

    nrd(*options, "--refine.steps=900", "--transfer.episodes=1")
    assert report_of(run)["refinement"]["rounds"][-1]["steps"] == before[-1]["steps"]

    # Another environment brings its own channels and lengths, and what the user set stays.
    other = "--scene.init_args.env=MountainCarContinuous-v0", "--rollout.horizons_s=[2]"
    config = yaml.safe_load(nrd("refine", "--out", run, *other, "--print_config"))
    assert config["abstraction"]["state"] == ["obs0", "obs1", "reward"]
    assert (config["rate"], config["rollout"]["horizons_s"]) == (30, [2])

    entry = next(e for e in report_of(run)["transfer"] if e["plant"] == "simulator")
    store, env = EpisodeStore.open(run / entry["path"]), gymnasium.make("Pendulum-v1")
    (episode,) = store.select()
    env.reset(seed=episode.seed)
    own = sum(env.step(action)[1] for action in store.read_array(episode, ["action0"])[:-1])
    assert episode.rows == 201 and entry["metrics"]["return_mean"] == pytest.approx(own, rel=1e-4)


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("--scene.init_args.env=CartPole-v1", "discrete"),
        ("--scene.init_args.env=Pendulm-v1", "Did you mean: `Pendulum`"),
        ("--scene.init_args.env=environments.py:Camera", "observes images"),
        ("--scene.init_args.env=environments:Nested", "FlattenObservation"),
        ("--scene.init_args.env=environments.py:Unbounded", "no bounds"),
        ("--refine.steps=300", "the first dataset may take 400"),
        ("--refine.steps=null", "Nothing would end the rounds"),
    ],
)
def test_what_cannot_be_learned_is_refused_before_any_work(
    nrd, fixtures, tmp_path, monkeypatch, option, message
):
    monkeypatch.chdir(tmp_path)
    shutil.copy(fixtures / "environments.py", tmp_path)
    assert message in nrd("refine", "--config=gym", option, "--out=run", status=2)
    assert not list(tmp_path.glob("run/[!.]*"))


@pytest.mark.parametrize("env", ["evil.py:Env", "evil:Env", "evil.py:x:Env"])
def test_an_environment_that_a_strangers_run_names_is_not_imported(nrd, tmp_path, monkeypatch, env):
    monkeypatch.chdir(tmp_path)
    (run := tmp_path / "run").mkdir()
    for folder in run, tmp_path:
        (folder / "evil.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    (run / "config.yaml").write_text(f"extends: gym\nscene: {{init_args: {{env: '{env}'}}}}\n")
    assert "--trust" in nrd("refine", "--out", run, status=2)
    assert not (tmp_path / "ran").exists()
