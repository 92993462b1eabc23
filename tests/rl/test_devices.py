"""Tensors on the `meta` device have no values, so reading one on the host fails there."""

from copy import deepcopy

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from nrd.core.remembered import stored_study
from nrd.core.runs import ASSETS
from nrd.models import load_dynamics
from nrd.rl import LearnedPlant, Setup, make_env
from nrd.rl.controllers.mppi import MPPI
from nrd.rl.graphs import in_place, pin
from nrd.rl.loading import load_training
from nrd.rl.rollout import Rollout
from nrd.rl.task.task import build_task

SHIPPED = sorted(path.parent.parent.name for path in ASSETS.glob("*/policy/best.pt"))
IMPERFECT = {"sensor_noise": {"vx": 0.1}, "command_delay": 0.2}
needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")


class NothingOnTheHost(TorchDispatchMode):
    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        result = operation(*args, **(kwargs or {}))
        tensors = filter(torch.is_tensor, tree_leaves((args, kwargs, result)))
        assert all(tensor.is_meta or not tensor.ndim for tensor in tensors), operation
        return result


def rollout_on(device, source, batch=4, plant=None):
    model = load_dynamics(source)
    task = build_task(stored_study(source)["task"] | {"plant": plant or {}}, model)
    cases = task.protocol.evaluation_cases(load_training(source).episodes, 4, 0)
    return Rollout(task.to(device), LearnedPlant(model.to(device), batch), cases.to(device), batch)


def step_and_restart(rollout, action, case):
    results = rollout.advance(action)
    return results, rollout.restart(results["done"][:, 0], case)


@pytest.mark.parametrize(
    "source, plant", [*((name, None) for name in SHIPPED), ("hmmwv", IMPERFECT)]
)
@torch.no_grad()
def test_the_core_step_stays_on_its_device_and_is_one_graph(source, plant):
    rollout = rollout_on("meta", source, plant=plant)
    inputs = rollout.memory["controls"], rollout.memory["steps"]
    with NothingOnTheHost():
        step_and_restart(rollout, *inputs)
    torch._dynamo.reset()
    rollout = rollout_on("cpu", source, plant=plant)  # the compiler cannot trace `meta` tensors
    inputs = rollout.memory["controls"], torch.zeros(4, dtype=torch.long)
    torch.compile(step_and_restart, backend="eager", fullgraph=True)(rollout, *inputs)


@pytest.mark.parametrize("study", SHIPPED)
def test_moving_a_task_leaves_its_model_where_it_is(study):
    model = load_dynamics(study)
    build_task(stored_study(study)["task"], model).to("meta")
    assert all(buffer.is_cpu for buffer in model.buffers())


@torch.no_grad()
def test_mppi_tries_its_plans_on_the_models_device(cart_run):
    rollout = rollout_on("meta", cart_run, batch=1)
    mppi = MPPI(Setup(rollout.plant.model, rollout.task), samples=8, steps=3)
    tried = torch.empty(3, 8, 2, device="meta")
    with NothingOnTheHost():
        assert mppi.values(rollout.state, tried).shape == (8,)


@pytest.mark.parametrize("plant", [None, IMPERFECT])
@torch.no_grad()
def test_steps_in_place_equal_plain_ones_and_keep_their_addresses(cart_run, plant):
    plain = rollout_on("cpu", cart_run, plant=plant)
    pin(pinned := deepcopy(plain))
    addresses = [tensor.data_ptr() for tensor in tree_leaves((pinned.carry(), pinned.rings()))]
    for _ in range(25):
        inputs = 2 * torch.rand(4, 2) - 1, torch.randint(len(plain.cases), [4])
        results = in_place(step_and_restart, pinned, *inputs)
        torch.testing.assert_close(results, step_and_restart(plain, *inputs), atol=0, rtol=0)
    assert [
        tensor.data_ptr() for tensor in tree_leaves((pinned.carry(), pinned.rings()))
    ] == addresses


@needs_cuda
@pytest.mark.parametrize("study", SHIPPED)
def test_cuda_graphs_equal_the_eager_step(study):
    envs = [make_env(study, 64, "cuda", compiled) for compiled in (False, True)]
    actions, observations = 0.3 * envs[0].action_spec.rand([20]), []
    for env in envs:
        env.in_order = True
        state = env.reset()
        for action in actions:
            _, state = env.step_and_maybe_reset(state.set("action", action))
        observations.append(state["observation"])
    assert hasattr(envs[1]._both.on_gpu, "graph")
    torch.testing.assert_close(*observations, atol=2e-2, rtol=1e-2)


@needs_cuda
def test_every_stage_runs_on_cuda(nrd, fixtures, tmp_path):
    options = "--device=cuda", "--compile=true", "--transfer.controllers=[ppo,classical,mppi]"
    nrd("run", "--config", fixtures / "cart.yaml", "--out", tmp_path, *options)
    assert "would run" not in nrd("run", "--out", tmp_path, "--dry-run")
