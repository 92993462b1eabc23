import math
import runpy
import subprocess
import sys
from copy import deepcopy
from pathlib import Path

import pytest
import torch
from torchrl.envs import EnvBase
from torchrl.envs.utils import check_env_specs

from nrd.core.runs import ASSETS
from nrd.datamodules.abstraction import Abstraction
from nrd.models import load_dynamics
from nrd.models.compiled import Compiled
from nrd.rl import load_policy, make_env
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
    env = make_env(study, num_envs=5)
    check_env_specs(env)
    rollout = env.rollout(5, load_policy(study), break_when_any_done=False)
    assert rollout["action"].abs().max() <= 1 and rollout["next", "reward"].isfinite().all()
    assert env.dt == {"hmmwv": 0.05, "hmmwv-terrain": 0.05, "m113": 0.1, "arm": 0.02}[study]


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


def test_the_compiled_step_equals_the_eager_one(cart_run):
    eager, compiled = (
        drive(seeded_env(cart_run, num_envs=8, compiled=c), 30)[0] for c in (False, True)
    )
    assert Compiled.available and eager["done"].any()
    torch.testing.assert_close(compiled.to_dict(), eager.to_dict(), atol=2e-3, rtol=1e-3)


def test_the_short_way_through_a_step_and_its_resets_equals_torchrls_own(cart_run):
    ours, general = envs = [seeded_env(cart_run, num_envs=8) for _ in range(2)]
    states, ended = [env.reset() for env in envs], 0
    for action in ours.action_spec.rand([40]):
        taken, states[0] = ours.step_and_maybe_reset(states[0].set("action", action))
        wanted, states[1] = EnvBase.step_and_maybe_reset(general, states[1].set("action", action))
        for got, right in (taken, wanted), [state.exclude("action") for state in states]:
            torch.testing.assert_close(got.to_dict(), right.to_dict(), atol=0, rtol=0)
        ended += taken["next", "done"].sum()
    assert ended > 0


@pytest.mark.parametrize("study", SHIPPED)
@torch.no_grad()
def test_restarting_some_rows_equals_restarting_under_a_mask(study):
    masked = make_env(study, num_envs=5).running
    observation = masked.advance(torch.rand_like(masked.memory["controls"]))["observation"]
    sparse, rows, case = deepcopy(masked), torch.tensor([1, 4]), torch.arange(5) + 7
    mask = torch.isin(torch.arange(5), rows)
    restarted = sparse.restart_rows(mask, rows, case, observation), masked.restart(mask, case)
    torch.testing.assert_close(*restarted)
    torch.testing.assert_close(sparse.tensors(), masked.tensors())


@torch.no_grad()
def test_a_fused_model_steps_with_the_weights_that_it_was_last_given():
    fused, plain = (load_dynamics("m113", fused=fused) for fused in (True, False))
    plain.linear.bias += 1.0
    fused.load_state_dict(plain.state_dict())
    inputs = torch.ones(4, 3), torch.ones(4, 3), torch.ones(4, 0)
    torch.testing.assert_close(*(m.step(*inputs, m.empty_cache(4))[0] for m in (fused, plain)))


def test_without_a_compiler_there_is_one_notice_and_the_right_result(tmp_path, monkeypatch):
    monkeypatch.setenv("CXX", str(tmp_path / "no-compiler"))
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path))
    code = (
        "import torch; from nrd.models.compiled import Compiled\n"
        "add, x = Compiled(lambda x: x.add_(1)), torch.zeros(2); add(x); add(x); print(x.tolist())"
    )
    result = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    assert result.stdout == "[2.0, 2.0]\n"
    assert result.stderr.count("Running without torch.compile") == 1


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
