"""The model in FMI, CasADi and Gymnasium."""

import runpy
import warnings

import casadi
import fmpy
import numpy as np
import pytest
import torch
from fmpy.fmi1 import FMICallException
from fmpy.validation import validate_fmu
from gymnasium.utils.env_checker import check_env
from gymnasium.wrappers.vector import RecordEpisodeStatistics

from nrd.datamodules.store import EpisodeStore
from nrd.models import load_dynamics
from nrd.rl import load_policy, make_gym_env
from nrd.rl.loading import load_training


def test_the_fmus_drive_each_other_as_nrd_transfer_does_in_the_model(nrd, run, tmp_path):
    nrd("export", "--out", run, "--format=fmu")
    for name in "model", "policy":
        assert validate_fmu(str(run / f"export/{name}.fmu")) == []
    store = EpisodeStore.open(run / "transfer/ppo-default-test-0-surrogate")
    replay = store.read(store.select()[0])
    route = np.stack([replay["target_x"], replay["target_y"]], axis=1)

    Unit = runpy.run_path(str(run / "export/try_fmu.py"))["Unit"]
    model, policy = Unit("model.fmu", tmp_path), Unit("policy.fmu", tmp_path, route)
    model.fmu.reset()
    model.set({f"start.{name}": float(column[0]) for name, column in replay.items()})
    model.fmu.enterInitializationMode()
    model.fmu.exitInitializationMode()
    readings = model.outputs()
    for step in range(len(route) - 1):
        command = policy.step(step, readings)
        expected = {name: replay[name][step] for name in readings | command}
        assert readings | command == pytest.approx(expected, abs=2e-3)
        readings = model.step(step, command)


def test_the_model_fmu_has_units_and_keeps_its_period_at_any_step_size(exported):
    file, options = str(exported("m113", "fmu") / "model.fmu"), {"start_values": {"throttle": 0.5}}
    ends = [
        fmpy.simulate_fmu(file, stop_time=2, output_interval=size, **options)[-1]
        for size in (0.1, 0.025, 0.5)
    ]
    for name in "model", "policy":
        listed = fmpy.read_model_description(exported("m113", "fmu") / f"{name}.fmu").modelVariables
        assert {each.name: each.unit for each in listed}["yaw_rate"] == "rad/s"
    assert ends[0]["x"] > 1 and ends[0]["x"] == ends[1]["x"] == ends[2]["x"]
    far = fmpy.simulate_fmu(file, stop_time=2, start_values={"throttle": 0.5, "start.x": 5e6})[-1]
    assert far["x"] - 5e6 == pytest.approx(ends[0]["x"])


def test_the_policy_fmu_reads_a_route_as_people_save_it(nrd, run, tmp_path, capsys):
    nrd("export", "--out", run, "--format=fmu")

    def commands(text):
        (file := tmp_path / "route.csv").write_bytes(text.encode())
        values = {"reference.file": str(file)}
        return fmpy.simulate_fmu(
            str(run / "export/policy.fmu"), stop_time=0.2, start_values=values
        ).tolist()

    plain = commands("0,0\n0.1,0\n0.3,0.1\n0.6,0.2\n")
    assert commands('\ufeff"x", "y"\r\n0, 0\r\n1e-1,0\r\n\r\n0.3,0.1\r\n0.6,0.2') == plain
    for text, line in ("y,x\n0,0\n1,0\n", 1), ("0,0\n1;0\n", 2), ("0,0,0\n1,0,0\n", 1):
        with pytest.raises(FMICallException):
            commands(text)
        assert f"route.csv, line {line}, must hold x,y" in capsys.readouterr().out


@pytest.mark.parametrize("study", ["hmmwv", "arm"])
def test_the_derivatives_agree_with_finite_differences(exported, study):
    model, folder = load_dynamics(study), exported(study, "casadi")
    function, roles = casadi.Function.load(str(folder / "model.casadi")), model.abstraction
    row = load_training(study).episodes.table[100].double()
    states, readings = len(roles.state), len(roles.readings)

    def differences(following):
        steps = 1e-6 * torch.eye(len(row), dtype=torch.double)
        return np.stack([following(row + step) - following(row - step) for step in steps], 1) / 2e-6

    def in_casadi(values):
        once = function(values[:readings], values[readings:], 0)
        return function(once[0], values[readings:], once[1])[0]  # so that its memory counts

    symbol = casadi.MX.sym("row", len(row))
    slopes = casadi.Function("slopes", [symbol], [casadi.jacobian(in_casadi(symbol), symbol)])
    expected = differences(lambda values: in_casadi(values.numpy()).full()[:, 0])
    np.testing.assert_allclose(slopes(row.numpy()), expected, rtol=1e-4, atol=1e-5)

    a, b = model.linearise(row[:states].numpy(), row[readings:].tolist())
    held = model.architecture.history
    model.double()
    expected = differences(
        lambda values: model.rollout(
            values[:states].expand(1, held, -1), values[readings:].expand(1, held, -1)
        )[0, 0].numpy()
    )
    np.testing.assert_allclose(a, expected[:, :states], rtol=1e-3, atol=1e-3)
    np.testing.assert_allclose(b, expected[:, readings:], rtol=1e-3, atol=1e-3)
    with pytest.raises(ValueError, match="linearise takes"):
        model.linearise(row, row[readings:])


def test_the_casadi_script_runs(exported, capsys):
    runpy.run_path(str(exported("arm", "casadi") / "try_casadi.py"))
    assert "ee_z" in capsys.readouterr().out


def test_gymnasium_accepts_the_env_and_the_policy_succeeds_in_it():
    env, policy = make_gym_env("m113", compiled=False), load_policy("m113")
    with warnings.catch_warnings(action="error"):
        check_env(env, skip_render_check=True)
    (observation, _), terminated, truncated = env.reset(seed=1), False, False
    while not (terminated or truncated):
        observation, _, terminated, truncated, info = env.step(policy(torch.tensor(observation)))
    assert terminated and not info["failed"]


def test_the_vector_env_resets_in_place_of_the_next_step(slider_run):
    env = RecordEpisodeStatistics(make_gym_env(slider_run, num_envs=3))
    first, _ = env.reset(seed=0)
    assert first in env.observation_space and (first == env.reset(seed=0)[0]).all()
    ended, lengths = np.zeros(3, bool), []
    for _ in range(130):
        _, reward, terminated, truncated, info = env.step(np.zeros((3, 1)))
        assert not (reward[ended].any() or (terminated | truncated)[ended].any())
        ended = terminated | truncated
        lengths += list(info["episode"]["l"][ended]) if ended.any() else []
    assert len(lengths) >= 9 and max(lengths) == 40  # the task's 4 s
