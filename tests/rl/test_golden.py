"""What the first release gave through the documented API. Its file must never be written again."""

import shutil
from itertools import product
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml

from nrd.core.runs import find_run
from nrd.rl import load_controller, load_policy, make_env

FIXTURES = Path(__file__).parents[1] / "fixtures"
GOLDEN = np.load(FIXTURES / "golden-format-1.npz")
TIME = np.arange(41) * 0.05
CURVE = np.stack([0.6 * TIME**2, 0.02 * TIME**4], axis=1)
RUNS = {
    "m113": ("m113", np.array([20.0, 8.0])),
    "arm": ("arm", np.array([4.0, 2.0, 2.5])),
    "format-1": (FIXTURES / "format-1", CURVE),
}
CHANNEL_TASKS = {
    "ChannelTracking": {"tolerances": {"vx": 0.2, "yaw": 0.1}},
    "SetPoint": {"tolerances": {"vx": 0.2, "yaw_rate": 0.05}, "set_points": {"vx": [1, 3]}},
}


def with_task(folder, name):
    """The M113's data and model under a task over channels."""
    shipped = find_run("m113")
    for result in "data", "model":
        shutil.copytree(shipped / result, folder / result)
    config = yaml.safe_load((shipped / "config.yaml").read_text())
    arguments = CHANNEL_TASKS[name] | {"controls": config["task"]["init_args"]["controls"]}
    arguments["calmness"] = 0
    config["task"] = {"class_path": f"nrd.rl.tasks.channels.{name}", "init_args": arguments}
    (folder / "config.yaml").write_text(yaml.safe_dump(config | {"tasks": {}}))
    return folder


@pytest.mark.parametrize("name", [*RUNS, *CHANNEL_TASKS])
def test_each_task_observes_and_rewards_as_it_did(name, tmp_path):
    env = make_env(RUNS[name][0] if name in RUNS else with_task(tmp_path, name), num_envs=6)
    env.set_seed(0)
    state = env.reset()
    for step in range(8):
        phases = torch.arange(env.action_spec.shape.numel()).view(env.action_spec.shape)
        result, state = env.step_and_maybe_reset(state.set("action", (phases + 0.4 * step).sin()))
        for key in "observation", "reward", "done":
            expected = GOLDEN[f"{name}/{key}"][step]
            np.testing.assert_allclose(result["next", key], expected, atol=2e-3, rtol=1e-4)


@pytest.mark.parametrize("name", RUNS)
def test_a_stored_policy_gives_the_same_actions(name):
    observations = torch.from_numpy(GOLDEN[f"{name}/observation"]).flatten(0, 1)
    actions = load_policy(RUNS[name][0], name="ppo").module(observations)
    np.testing.assert_allclose(actions, GOLDEN[f"{name}/action"], atol=1e-5)


@pytest.mark.parametrize(
    "key",
    [key for key in map("/".join, product(RUNS, ["ppo", "classical", "mppi"])) if key in GOLDEN],
)
def test_a_stored_controller_gives_the_same_commands(key):
    name, controller = key.split("/")
    (source, reference), readings = RUNS[name], GOLDEN[f"{name}/readings"][: len(GOLDEN[key])]
    live = load_controller(source, controller)
    live.reset([[*readings[0], *np.zeros(len(live.actions))]])
    live.set_reference(reference)
    tolerance = 1e-3 if controller == "mppi" else 1e-5  # its weights magnify rounding
    np.testing.assert_allclose([live.act(row) for row in readings], GOLDEN[key], atol=tolerance)
