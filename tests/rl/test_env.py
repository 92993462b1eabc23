import math
import pickle
import runpy
import shutil
from copy import deepcopy
from pathlib import Path

import pytest
import torch
import yaml
from torchrl.envs import EnvBase
from torchrl.envs.utils import check_env_specs

from nrd.core import native
from nrd.core.runs import ASSETS
from nrd.datamodules.abstraction import Abstraction
from nrd.models import kernel, load_dynamics
from nrd.rl import load_policy, make_env
from nrd.rl.learners.ppo import PPO
from nrd.rl.loading import load_training
from nrd.rl.stepper import Stepper
from nrd.rl.task.controls import Controls

SHIPPED = sorted(path.parent.parent.name for path in ASSETS.glob("*/policy/best.pt"))


def drive(env, steps, state=None):
    state, seen = env.reset() if state is None else state, []
    for step in range(steps):
        action = torch.full(env.action_spec.shape, 0.6 * math.cos(step))
        result, state = env.step_and_maybe_reset(state.set("action", action))
        seen.append(result["next"].clone())
    return torch.stack(seen, 1), state


def seeded_env(source, **options):
    env = make_env(source, **options)
    env.set_seed(1)
    return env


@pytest.mark.parametrize("study", SHIPPED)
def test_each_shipped_environment_meets_its_specs_and_takes_its_policy(study):
    env = make_env(study, num_envs=5, compiled=False)
    check_env_specs(env)
    rollout = env.rollout(5, load_policy(study), break_when_any_done=False)
    assert rollout["action"].abs().max() <= 1 and rollout["next", "reward"].isfinite().all()
    assert env.dt == {"m113": 0.1, "push-t": 0.1, "arm": 0.02}.get(study, 0.05)


def test_a_partial_reset_is_a_fresh_start_and_leaves_the_other_rows(cart_run):
    partly, untouched, fresh = envs = [seeded_env(cart_run, num_envs=4) for _ in range(3)]
    for env in envs:
        env.in_order = True
    mask = torch.tensor([[False], [True], [False], [False]])
    after = drive(partly, 6, partly.reset(drive(partly, 5)[1].set("_reset", mask)))[0]
    expected = drive(untouched, 6, drive(untouched, 5)[1])[0]["observation"]
    expected[1] = drive(fresh, 6)[0]["observation"][1]
    torch.testing.assert_close(after["observation"], expected)


def test_the_end_of_a_reference_truncates_and_a_lost_vehicle_terminates(cart_run):
    env = seeded_env(cart_run, num_envs=2)
    state = env.reset()
    env.running.memory["steps"][:] = torch.tensor([1, 9])
    env.running.plant.readings[1, env.running.task.interface.reference.pose[0]] += 100
    after = drive(env, 1, state)[0][:, 0]
    assert after["truncated"].flatten().tolist() == [True, False]
    assert after["terminated"].flatten().tolist() == [False, True]


def test_the_short_way_through_a_step_and_its_resets_equals_torchrls_own(cart_run):
    ours, general = envs = [make_env(cart_run, num_envs=8, compiled=True) for _ in range(2)]
    ours.in_order = general.in_order = True
    states, ended = [env.reset() for env in envs], 0
    for action in ours.action_spec.rand([40]):
        taken, states[0] = ours.step_and_maybe_reset(states[0].set("action", action))
        wanted, states[1] = EnvBase.step_and_maybe_reset(general, states[1].set("action", action))
        for got, right in (taken, wanted), [state.exclude("action") for state in states]:
            torch.testing.assert_close(got.to_dict(), right.to_dict(), atol=2e-3, rtol=1e-3)
        ended += taken["next", "done"].sum()
    assert ended > 0


def step_and_restart(rollout, action, case):
    results = rollout.advance(action)
    return results | {"following": rollout.restart(results["done"][:, 0], case)}


def assert_compiles_alike(training):
    """Over several steps in one call, in which every episode ends."""
    plain = training.env(19).running
    plain.restart(torch.ones(19, dtype=torch.bool), torch.randint(len(plain.cases), [19]))
    plain.memory["steps"][:] = torch.arange(19) % 6 + 1
    actions = torch.rand(8, *plain.memory["controls"].shape) * 2 - 1
    inputs, fused = (actions, torch.randint(len(plain.cases), [8, 19])), deepcopy(plain)
    steps = Stepper(step_and_restart, compiled=True)
    ours = steps.over(fused, *inputs), fused.carry(), fused.rings()
    theirs = (
        Stepper(step_and_restart, compiled=False).over(plain, *inputs),
        plain.carry(),
        plain.rings(),
    )
    assert steps.scan and ours[0]["done"].any(0).all()
    torch.testing.assert_close(ours, theirs, atol=2e-3, rtol=1e-3)


@pytest.mark.parametrize("study", SHIPPED)
def test_the_compiled_steps_equal_the_plain_ones(study):
    assert_compiles_alike(load_training(study, compiled=True))


def test_they_do_under_noise_delay_and_a_novelty_penalty_too(run):
    shutil.rmtree(run / "policy")
    config = yaml.safe_load((run / "config.yaml").read_text())
    config["plant"] = {"sensor_noise": {"vx": 0.1}, "command_delay": 0.2}
    config["uncertainty"] |= {"penalty": 1.0, "cut_off": 3.0}
    (run / "config.yaml").write_text(yaml.safe_dump(config))
    training = load_training(run, compiled=True)
    assert training.setup.novelty and training.setup.task.imperfections.noisy
    assert_compiles_alike(training)


def test_a_compiled_environment_follows_its_models_new_weights_and_can_be_copied(cart_run):
    envs = [make_env(cart_run, num_envs=4, compiled=compiled) for compiled in (False, True)]
    drive(envs[1], 1)
    envs[1] = pickle.loads(pickle.dumps(envs[1]))
    drive(envs[1], 1)
    for env in envs:
        env.in_order, model = True, env.running.plant.model
        weights = model.state_dict()
        model.load_state_dict(weights | {"increment_scale.mean": weights["increment_scale.std"]})
    plain, compiled = (drive(env, 5)[0]["observation"] for env in envs)
    torch.testing.assert_close(compiled, plain, atol=2e-3, rtol=1e-3)


def test_a_step_that_reads_a_tables_length_stays_right_when_that_changes(cart_run):
    rollout = load_training(cart_run, compiled=True).env(2).running
    steps = Stepper(lambda r, x: {"rows": x + len(r.cases.tables["paths"])}, compiled=True)
    for rows in 70, 80:
        rollout.cases.tables["paths"] = torch.zeros(rows, 6)
        assert steps.once(rollout, torch.zeros(2))["rows"].tolist() == [rows, rows]


def test_it_follows_a_change_of_the_actions_type_of_a_reward_and_of_the_cases(cart_run):
    found = []
    for compiled in False, True:
        env = make_env(cart_run, num_envs=4, compiled=compiled)
        env.in_order, running = True, env.running
        _, state = env.step_and_maybe_reset(env.reset().set("action", torch.zeros(4, 2).long()))
        running.task.objective.rewards["added"] = running.task.interface.controls.change, 9.0
        running.cases = running.cases.select([5, 6, 7, 8])
        running.memory["steps"][:] = 2
        found.append(drive(env, 4, state)[0].to_dict())
    assert env._both.scan
    torch.testing.assert_close(*found, atol=2e-3, rtol=1e-3)


def test_a_cache_of_another_batch_is_refused(cart_run):
    env = make_env(cart_run, num_envs=4, compiled=True)
    state = drive(env, 1)[1]
    env.running.plant.cache = env.running.plant.model.empty_cache(1)
    with pytest.raises(ValueError, match="for 4 rows"):
        drive(env, 1, state)


def test_a_step_that_cannot_be_traced_runs_plainly_after_one_notice(cart_run, capsys):
    rollout = load_training(cart_run, compiled=True).env(3).running
    steps = Stepper(lambda r, x: {"sum": torch.from_numpy(x.numpy().cumsum())}, compiled=True)
    assert [steps.once(rollout, torch.ones(3))["sum"].tolist() for _ in "ab"] == [[1, 2, 3]] * 2
    assert capsys.readouterr().err.count("runs uncompiled") == 1


@torch.no_grad()
def test_a_fused_model_steps_with_the_weights_that_it_was_last_given():
    fused, plain = (load_dynamics("m113", fused=fused) for fused in (True, False))
    plain.linear.bias += 1.0
    fused.load_state_dict(plain.state_dict())
    inputs = torch.ones(4, 3), torch.ones(4, 3), torch.ones(4, 0)
    torch.testing.assert_close(*(m.step(*inputs, m.empty_cache(4))[0] for m in (fused, plain)))


def test_without_a_compiler_there_is_one_notice(cart_run, tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("CXX", str(tmp_path / "no-compiler"))
    monkeypatch.setattr(kernel, "library", kernel.library.__wrapped__)
    native.fall_back.cache_clear()
    ppo = PPO(load_training(cart_run, compiled=True), num_envs=8)
    assert math.isfinite(ppo.iterate()["reward"])
    assert capsys.readouterr().err.count("slower") == 1


def test_the_collectors_example_runs():
    example = Path(__file__).parents[2] / "examples" / "collectors.py"
    rewards = runpy.run_path(str(example))["main"](num_envs=8, steps=20)
    assert set(rewards) == {"Collector", "MultiSyncCollector"}
    assert min(rewards.values()) > 0.5  # the shipped policy stays within its 0.3 m tolerance


def test_controls_keep_their_bounds_and_rate_whatever_the_action():
    limits = {"steer": {"low": -1, "high": 1, "rate": 2}, "go/stop": {"low": -0.6, "high": 1}}
    controls = Controls(limits, Abstraction(["v"], ["go", "steer", "stop", "idle"]), dt=0.05)
    last = torch.tensor([[0.2, 0.5]]).expand(3, -1)
    action = torch.tensor([[-5.0, 1.0], [math.inf, -math.inf], [math.nan, math.nan]])
    expected = torch.tensor([[0.0, 0.6, 0.6, 0.0], [1.0, 0.4, 0.0, 0.0], [0.2, 0.5, 0.0, 0.0]])
    torch.testing.assert_close(controls.to_command(controls.limited(action, last)), expected)
