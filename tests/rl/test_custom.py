"""A user's own terms, controllers and learners."""

import json
import shutil

import numpy as np
import onnxruntime
import pytest
import torch
import yaml

from nrd.core.errors import UserError
from nrd.datamodules.store import EpisodeStore
from nrd.models import load_dynamics
from nrd.rl import load_controller, make_env
from nrd.rl.task.state import Replay
from nrd.rl.task.task import build_task

CODE = """
import torch
from nrd.rl import Controller, Learner
from nrd.rl.tasks.channels import SetPoint
from rail import END

def near(channels):
    return -(channels["position"] - 1).square()

def effort(channels):
    return channels["force"].square()

def off_the_rail(channels):
    return channels["position"].abs() > END

def typo(channels):
    return channels["postion"]

def total(channels):
    return channels["speed"].sum()

def branch(channels):
    return channels["speed"] if channels["speed"] > 0 else 0

def in_place(channels):
    return channels["speed"].sub_(1)

class Old(SetPoint):
    def observe(self, memory, shared, readings): ...

class PI(Controller):
    channels = {"integral": "m s"}

    def __init__(self, setup, stiffness: float = 6.0):
        super().__init__(setup)
        self.stiffness = stiffness

    def reset(self, mask):
        self.integral = torch.zeros(len(mask))

    def act(self, state):
        now = self.interface.channels(state)
        error = now["target_position"] - now["position"]
        self.integral = self.integral + self.interface.dt * error
        force = self.stiffness * error + 0.01 * self.integral - 3.5 * now["speed"]
        return self.interface.action_for(state, {"force": force})

    def diagnostics(self):
        return {"integral": self.integral}

class Stiffening(Learner):
    iterations, validation_cases = 3, 4

    def __init__(self, training):
        self.tried = 0

    def iterate(self):
        self.tried += 1
        return {}

    def weights(self):
        return {"stiffness": [0.1, 6.0, 0.2][self.tried - 1]}

    @classmethod
    def controller(cls, setup, weights):
        return PI(setup, weights["stiffness"])

    def state_dict(self):
        return {"tried": self.tried}

    def load_state_dict(self, state):
        self.tried = state["tried"]
"""


@pytest.fixture
def code(tmp_path):
    (tmp_path / "rail.py").write_text("END = 2.0\n")
    (tmp_path / "mine.py").write_text(CODE)
    return tmp_path / "mine.py"


def custom(code, **changes):
    arguments = {
        "controls": {"force": {"low": -3, "high": 3}},
        "seconds": 3,
        "reward": {
            "near": {"function": f"{code}:near", "weight": 1.0},
            "effort": {"function": f"{code}:effort", "weight": -0.01},
        },
        "failure": {"off_the_rail": {"function": f"{code}:off_the_rail"}},
    }
    return {"class_path": "nrd.rl.tasks.custom.CustomTask", "init_args": arguments | changes}


def entries_of(run):
    entries = json.loads((run / "report.json").read_text())["transfer"]
    return {e["controller"]: e for e in entries if e["plant"] == "simulator"}


def test_a_task_of_plain_functions_is_learned_planned_replayed_and_exported(
    nrd, slider_run, code, tmp_path
):
    ppo = {"iterations": 40, "num_envs": 256, "steps": 16, "epochs": 3, "minibatches": 8}
    (study := tmp_path / "task.yaml").write_text(yaml.safe_dump({"task": custom(code), "ppo": ppo}))
    nrd("run", "--from", slider_run, "--config", study, "--out", run := tmp_path / "run")
    for entry in entries_of(run).values():
        store = EpisodeStore.open(run / entry["path"])
        rows = store.read(store.select()[0])
        total = -((rows["position"][1:] - 1) ** 2).sum() - 0.01 * (rows["force"][:-1] ** 2).sum()
        assert entry["metrics"]["return_mean"] == pytest.approx(total, rel=1e-4)
        assert entry["failures"] == 0 and total > -10  # standing still gives -30
    # The slider always starts at rest, so its replays are copies of one, and prove little.
    assert "only 1 of 10" in str(json.loads((run / "report.json").read_text())["verdict"])
    history = json.loads((run / "policy/history.json").read_text())["history"]
    assert {"reward/near", "reward/effort"} <= history[0].keys()

    nrd("export", "--out", run)
    policy, live = onnxruntime.InferenceSession(run / "export/policy.onnx"), load_controller(run)
    inputs = {each.name: np.zeros((1, each.shape[1]), np.float32) for each in policy.get_inputs()}
    for readings in np.float32([[0, 0], [0.1, 0.5], [0.9, 0.2]]):
        inputs["last_command"], inputs["memory"] = policy.run(
            None, inputs | {"readings": readings[None]}
        )
        np.testing.assert_allclose(inputs["last_command"][0], live.act(readings), atol=1e-5)
    live.act([2.5, 0.0])
    assert live.status["failed"] == 1

    steps = []
    for compiled in False, True:
        (env := make_env(run, 4, compiled=compiled)).set_seed(0)
        steps.append(env.step(env.reset().set("action", torch.ones(4, 1)))["next"].to_dict())
    assert env._stepping.scan
    torch.testing.assert_close(*steps, atol=1e-4, rtol=1e-4)


def test_under_negative_rewards_failing_sooner_scores_worse(slider_run, code):
    protocol = build_task(custom(code), load_dynamics(slider_run)).protocol

    def score(steps, failure):
        columns = dict.fromkeys(["position", "speed", "force"], np.zeros(steps + 1, np.float32))
        columns["position"] = np.float32([*[0] * steps, -2 if failure else 0])
        return protocol.episode_score(Replay(columns, failure))

    assert score(3, "fell") < score(20, "fell") < score(30, None) == -30


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("typo", "Did you mean 'position'"),
        ("total", r"one value for each row"),
        ("branch", "torch.where"),
        ("in_place", "in place"),
        ("naer", "Did you mean 'near'"),
    ],
)
def test_a_faulty_term_is_refused_by_name(slider_run, code, name, message):
    with pytest.raises(UserError, match=message):
        build_task(
            custom(code, reward={"a": {"function": f"{code}:{name}"}}), load_dynamics(slider_run)
        )


def test_the_order_of_features_in_a_study_changes_nothing(slider_run, code):
    model, seen = load_dynamics(slider_run), []
    for names in ("near", "effort"), ("effort", "near"):
        features = {name: {"function": f"{code}:{name}"} for name in names}
        interface = build_task(custom(code, features=features), model).interface
        case = interface.reference.cases(None, torch.zeros(1, 2), torch.ones(1, 1))
        seen.append(interface.observe(interface.begin(case, case.start)))
    assert torch.equal(*seen)


def test_a_failure_must_be_boolean_and_old_hooks_are_not_ignored(slider_run, code):
    model = load_dynamics(slider_run)
    with pytest.raises(UserError, match=r"failure\.a .* booleans"):
        build_task(custom(code, failure={"a": {"function": f"{code}:near"}}), model)
    with pytest.raises(UserError, match="defines observe"):
        build_task({"class_path": f"{code}:Old"}, model)


def test_a_users_controller_and_learner_are_replayed_and_judged_like_ours(
    nrd, slider_run, code, tmp_path
):
    run = shutil.copytree(slider_run, tmp_path / "run")
    own = f"--controllers.pi.class_path={code}:PI", f"--controllers.s.class_path={code}:Stiffening"
    nrd("run", "--out", run, *own, "--transfer.controllers=[pi,s]", "--workers=2")
    entries = entries_of(run)
    assert entries["pi"]["metrics"] == entries["s"]["metrics"]  # the learner's best was kept
    assert entries["pi"]["metrics"]["successes"] == 2
    assert json.loads((run / "report.json").read_text())["verdict"]["controller"] == "pi"

    store, live = EpisodeStore.open(run / entries["pi"]["path"]), load_controller(run, "pi")
    rows = store.read(store.select()[1])
    live.set_reference([rows["target_position"][0]])
    forces = [live.act(row)[0] for row in zip(rows["position"], rows["speed"], strict=True)]
    np.testing.assert_allclose(forces[:-1], rows["force"][:-1], atol=1e-5)
    assert rows["integral"][-1] == pytest.approx(live.status["integral"], abs=0.01)

    softer = nrd("run", "--out", run, "--controllers.pi.init_args.stiffness=1")
    assert "pi-default-test-0 is stale" in softer and "/s-default-test-0 is stale" not in softer
    assert "Did you mean 'stiffness'" in nrd(
        "run", "--out", run, "--controllers.pi.init_args.stifness=1", status=2
    )
