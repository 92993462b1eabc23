"""The controller as C, against `load_controller`."""

import ctypes
import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
import torch

from nrd.models.rowwise.c99 import OPERATORS, strings
from nrd.rl import LearnedPlant, load_controller
from nrd.rl.deploy.step import FAULTS
from nrd.rl.loading import load_training

STUDIES = ["hmmwv", "hmmwv-terrain", "m113", "arm", "hexacopter", "hmmwv-adaptive", "hmmwv-hills"]
STUDIES += ["push-t"]
STRICT = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror"]
UTM = {"x": 512_345.678, "y": 5_412_345.678}
TIME = np.arange(241) * 0.05
# No vehicle keeps up with this start, so the policy falls behind and catches up.
PATH = 7 * np.stack([TIME, 0.5 * np.sin(TIME / 2) ** 2], axis=1)
REFERENCES = {"m113": np.array([-12.0, 18.0]), "arm": np.array([-1.0, 3.0, 1.5])}
REFERENCES["hmmwv-hills"] = np.column_stack([PATH, 300 + np.sin(TIME / 2)])
REFERENCES["push-t"] = np.array([0.05, -0.04, 1.0])
REFERENCES["hexacopter"] = np.sin(TIME / 4)[:, None] ** 4 * [1.0, -0.5, 0.3]
TERMS = """
import torch

def near(channels):
    return -channels["position"].square()

def bump(channels):
    heights = torch.tensor([0.0, 0.3, -0.2, 0.5])
    return heights[(2 * channels["position"]).abs().long().clamp(max=3)] * channels["force"].cos()

def in_numpy(channels):
    return torch.from_numpy(channels["position"].numpy() / 2)

def noise(channels):
    return torch.rand_like(channels["position"])
"""


def need(*programs):
    for program in programs:
        if not shutil.which(program):
            pytest.skip(f"{program} is not installed")


class CPolicy:
    def __init__(self, export):
        self.about = json.loads((export / "c/policy.json").read_text())
        if not (library := export / "policy.so").exists():
            build = ["gcc", *STRICT, "-O2", "-shared", "-fPIC", export / "c/policy.c"]
            subprocess.run([*build, "-o", library, "-lm"], check=True)
        self.library, self.memory = ctypes.CDLL(library), (ctypes.c_double * 512)(*[np.nan] * 512)
        self.library.nrd_policy_reset(self.memory)

    def step(self, state, reference, now):
        readings = np.array([state[name] for name in self.about["readings"]], float)
        rows, command = np.atleast_2d(reference), np.zeros(len(self.about["command"]))
        given = np.array(rows, float, order="C").ctypes if rows.size else None
        bits = self.library.nrd_policy_step(
            self.memory, readings.ctypes, given, len(rows), now, command.ctypes
        )
        return command, {name for name, bit in self.about["status"].items() if bits & bit}


def first_readings(source, live):
    row = load_training(source).episodes.table[:1, : len(live.readings)].clone()
    if live.task.position_is_relative:
        row[:, live.model.abstraction.indices(live.model.abstraction.recovered_channels[:3])] = 0
    return row


def drive(source, reference, steps):
    """Python's states and commands as it drives the model, and each action's range."""
    live, states, commands = load_controller(source), [], []
    live.set_reference(reference)
    plant = LearnedPlant(live.model, 1)
    readings = plant.reset(torch.tensor([True]), first_readings(source, live))
    for _ in range(steps):
        states.append(dict(zip(live.readings, readings[0].tolist(), strict=True)))
        commands.append(live.act(readings[0]))
        assert not live.faults
        readings, _ = plant.step(torch.from_numpy(commands[-1])[None])
    limits = live.interface.controls
    ranges = limits.to_command(torch.stack([limits.low, limits.high])).numpy()
    return states, np.array(commands), np.ptp(ranges, axis=0)


@pytest.mark.parametrize("study", STUDIES)
def test_c_gives_pythons_commands_over_a_whole_episode_and_in_utm_coordinates(exported, study):
    reference = REFERENCES.get(study, PATH)
    states, expected, ranges = drive(study, reference, len(PATH))
    for shift in [{"x": 0, "y": 0}, UTM][: 1 if study == "arm" else 2]:
        policy, moved = CPolicy(exported(study, "c")), reference.copy()
        moved[..., :2] += [shift["x"], shift["y"]]
        shifted = [
            {k: value + shift.get(k.removeprefix("object_"), 0) for k, value in each.items()}
            for each in states
        ]
        commands, faults = zip(
            *(policy.step(s, moved, i) for i, s in enumerate(shifted)), strict=True
        )
        assert not any(faults) and (abs(commands - expected) / ranges).max() < 1e-4


@pytest.mark.parametrize("study", STUDIES)
def test_clang_builds_it_with_no_heap_and_no_writable_globals(exported, study, tmp_path):
    need("clang")
    folder = exported(study, "c") / "c"
    subprocess.run(
        ["clang", *STRICT, "-c", folder / "policy.c", folder / "main.c"], cwd=tmp_path, check=True
    )
    listed = subprocess.check_output(["nm", "-P", tmp_path / "policy.o"], text=True).splitlines()
    kinds = dict(line.split()[:2] for line in listed)
    assert set(kinds.values()) <= set("TtRrU")
    libm = ctypes.CDLL("libm.so.6")
    called = {name for name, kind in kinds.items() if kind == "U"} - {"memcpy", "memset"}
    assert all(
        hasattr(libm, name) and not hasattr(ctypes.CDLL("libc.so.6"), name) for name in called
    )


@pytest.mark.parametrize("study", STUDIES)
def test_it_runs_on_a_cortex_m4_with_16_kb_of_ram(exported, study):
    need("arm-none-eabi-gcc", "qemu-system-arm")
    script = Path(__file__).parents[2] / "examples/cortex-m4/run.sh"
    flash = "192" if study == "hmmwv-adaptive" else "128"  # kB; that policy has twice the weights
    command = [script, exported(study, "c") / "c", flash]
    printed = subprocess.check_output(command, text=True, timeout=300)
    assert "# 0 differences from Python" in printed


def test_a_step_reads_only_the_rows_near_the_vehicle_and_its_target(exported):
    states, expected, _ = drive("hmmwv", PATH, 100)
    policy, start = CPolicy(exported("hmmwv", "c")), 50_000
    route = np.full((100_000, 2), np.nan)
    route[start - 4 : start + 140] = [*-PATH[4:0:-1], *PATH[:140]]
    commands, faults = zip(
        *(policy.step(s, route, start + i) for i, s in enumerate(states)), strict=True
    )
    assert not any(faults) and abs(commands - expected)[60:].max() < 0.01


@pytest.mark.parametrize(
    ("change", "row", "fault"),
    [
        ({"vy": np.nan}, 5, "bad_reading"),
        ({"x": np.inf}, 5, "bad_reading"),
        ({"vx": 1e39}, 5, "bad_reading"),
        ({"vx": -80.0}, 5, "far_outside_data"),
        ({"y": 500.0}, 5, "lost"),
        ({}, 20, "reference_ended"),
    ],
)
def test_a_fault_is_named_and_lets_go_of_the_throttle_alike_in_both(exported, change, row, fault):
    live, policy, reference = (
        load_controller("hmmwv"),
        CPolicy(exported("hmmwv", "c")),
        3 * PATH[:20],
    )
    live.set_reference(reference)
    state = dict(zip(live.readings, first_readings("hmmwv", live)[0].tolist(), strict=True))
    state = {name: state[name] for name in live.used}
    for now in range(21):
        given = state | (change if now == row else {})
        (command, faults), expected = policy.step(given, reference, now), live.act(given)
        assert command == pytest.approx(list(expected.values()), abs=1e-4)
        assert faults == {name for name in FAULTS if live.status[name]}
        if now == row:
            assert faults == {fault} and expected["throttle"] == 0 and FAULTS[fault] in live.faults
        elif 1 < now < 20:
            assert not faults and expected["throttle"] > 0.3


@pytest.mark.parametrize(
    ("reference", "now"),
    [
        (np.zeros((0, 2)), 0),
        (PATH[:1], 0),
        (PATH, -1),
        (np.r_[PATH[:9], [[np.nan, 0]], PATH[10:]], 0),
    ],
)
def test_a_reference_that_cannot_be_followed_is_a_fault_and_then_passes(exported, reference, now):
    (
        policy,
        (state,),
    ) = CPolicy(exported("hmmwv", "c")), drive("hmmwv", PATH, 1)[0]
    command, faults = policy.step(state, reference, now)
    assert faults == {"bad_reference"} and not command.any()
    command, faults = policy.step(state, PATH, 0)
    assert not faults and command[1] > 0.3


@pytest.mark.parametrize("trouble", ["no fix at first", "a skipped tick", "a bad row"])
def test_a_vehicle_that_is_late_goes_on_when_a_trouble_has_passed(exported, trouble):
    policy, route = CPolicy(exported("hmmwv", "c")), PATH.copy()
    state = dict.fromkeys(policy.about["readings"], 0.0)
    route[100] = np.nan if trouble == "a bad row" else route[100]
    for now in range(150):
        if trouble == "no fix at first" and now < 90:
            command, faults = policy.step(
                state | {"x": np.nan, "vx": 5, "yaw_rate": 0.8}, route, now
            )
            assert faults == {"bad_reading"} and not command.any()
        elif not (trouble == "a skipped tick" and now == 100):
            command, faults = policy.step(state, route, now)
    assert not faults and command[1] > 0.3


def test_a_users_terms_are_exported_and_only_the_readings_that_they_use(nrd, slider_run, tmp_path):
    (tmp_path / "terms.py").write_text(TERMS)

    def export(feature, status=0):
        arguments = {
            "controls": {"force": {"low": -3, "high": 3, "rate": 15}},
            "observe": ["position"],
            "reward": {"near": {"function": "terms.py:near"}},
            "features": {"mine": {"function": f"terms.py:{feature}"}},
        }
        task = {"class_path": "nrd.rl.tasks.custom.CustomTask", "init_args": arguments}
        (study := tmp_path / "mine.yaml").write_text(json.dumps({"task": task}))
        nrd("train-policy", "--from", slider_run, "--config", study, "--out", tmp_path / feature)
        return nrd("export", "--out", tmp_path / feature, "--format=c", status=status)

    export("bump")
    policy, live = CPolicy(tmp_path / "bump/export"), load_controller(tmp_path / "bump")
    assert policy.about["readings"] == live.used == ["position"]
    for now, position in enumerate(2 * np.sin(np.arange(60) / 7)):
        command, _ = policy.step({"position": position}, np.zeros((0, 0)), now)
        assert command[0] == pytest.approx(live.act({"position": position})["force"], abs=1e-6)
    assert "since it reads a value in Python" in export("in_numpy", status=2)
    assert load_controller(tmp_path / "in_numpy").used == ["position", "speed"]
    assert "since it draws random numbers" in export("noise", status=2)
    assert not (tmp_path / "noise/export/c").exists()


def test_a_named_task_is_exported_with_its_options(nrd, tmp_path):
    nrd("export", "--from=m113", "--out", tmp_path, "--format=c", "--task=stop")
    rushing, goal = {"vx": 3.0, "vy": 0, "yaw_rate": 0, "x": 0, "y": 0, "yaw": 0}, [1.5, 0.0]
    command, _ = CPolicy(tmp_path / "export").step(rushing, goal, 0)
    for task, brakes in ("stop", True), (None, False):
        (live := load_controller("m113", task=task)).set_reference(goal)
        assert (live.act(rushing)["braking"] > 0) == brakes
    assert command[2] > 0


def test_names_stay_text(tmp_path):
    names = ['a"); exit(1); ("', "*/ ??/", "back\\", "new\nline", "größe7", "%s%n"]
    (tmp_path / "names.c").write_text(f"const char *names[] = {{{strings(names)}}};\n")
    build = ["gcc", *STRICT, "-shared", "-fPIC", "names.c", "-o", "names.so"]
    subprocess.run(build, cwd=tmp_path, check=True)
    found = (ctypes.c_char_p * len(names)).in_dll(ctypes.CDLL(tmp_path / "names.so"), "names")
    assert [name.decode() for name in found] == names


def test_an_export_that_differs_from_python_is_not_written(nrd, run, monkeypatch):
    monkeypatch.setitem(OPERATORS, "subtract", "{} + {}")
    assert "differs from Python" in nrd("export", "--out", run, "--format=c", status=2)
    assert not (run / "export/c").exists()
    assert "Did you mean 'fmu'" in nrd("export", "--out", run, "--format=c,fmi", status=2)
