"""A result is what its inputs say, and a loader reads nothing but the result."""

import json
import shutil

import numpy as np
import pytest
import torch
import yaml

from nrd.core.errors import UserError
from nrd.core.runs import ASSETS
from nrd.datamodules.store import EpisodeStore
from nrd.models import load_dynamics
from nrd.models.checkpoint import load_checkpoint
from nrd.rl import load_controller, load_policy, make_env

RULE = """
from nrd.models.kinematics import Recovery

class Odometer(Recovery):
    def forward(self, start, inputs, dt):
        return start[:, None] + {gain} * dt * inputs[:, 1:].cumsum(1)
"""


def edit_config(run, change):
    config = yaml.safe_load((run / "config.yaml").read_text())
    change(config)
    (run / "config.yaml").write_text(yaml.safe_dump(config))


@pytest.mark.parametrize("study", sorted(f.parent.name for f in ASSETS.glob("*/config.yaml")))
def test_each_shipped_run_is_current_under_its_own_settings_and_its_studys(nrd, tmp_path, study):
    for options in [], ["--config", study]:
        plan = nrd("run", "--from", study, "--out", tmp_path, "--dry-run", *options)
        assert plan.split()[:8] == [
            "collect",
            "current",
            "fit",
            "current",
            "evaluate",
            "current",
            "train-policy",
            "current",
        ]


def test_more_episodes_than_a_shipped_excerpt_stands_for_outdate_its_model(nrd, tmp_path):
    plan = nrd("run", "--from", "hmmwv", "--out", tmp_path, "--dry-run", "--collect.episodes=300")
    assert "fit          would run" in plan


def test_a_module_that_a_scene_imports_is_an_input_and_travels_with_the_run(
    nrd, fixtures, tmp_path
):
    (own := tmp_path / "own").mkdir()
    scene = (fixtures / "slider.py").read_text().replace("- self.speed)", "- DRAG * self.speed)")
    (own / "slider.py").write_text(f"from physics import DRAG\n{scene}")
    (own / "physics.py").write_text("DRAG = 1.0\n")
    run = tmp_path / "run"
    nrd("collect", "--config", shutil.copy(fixtures / "slider.yaml", own), "--out", run)
    (own / "physics.py").write_text("DRAG = 50.0\n")
    assert "collect      would run: scene.class_path" in nrd("run", "--out", run, "--dry-run")
    shutil.rmtree(own)
    nrd("collect", "--out", run, "--collect.episodes=11")
    store = EpisodeStore.open(run / "data")
    rows = store.read(store.select()[-1])
    np.testing.assert_allclose(
        np.diff(rows["speed"]), 0.1 * (rows["force"] - rows["speed"])[:-1], atol=1e-5
    )


def test_a_model_runs_the_code_that_made_it_even_beside_a_namesake(nrd, fixtures, tmp_path):
    for folder, text in ("sim", (fixtures / "slider.py").read_text()), ("ctl", RULE.format(gain=1)):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "robot.py").write_text(text)
    rule = (
        f"{{class_path: '{tmp_path}/ctl/robot.py:Odometer', channels: [position], inputs: [speed]}}"
    )
    run, options = (
        tmp_path / "run",
        ["--abstraction.state=[speed]", f"--abstraction.recovered={rule}"],
    )
    options += [f"--scene.class_path={tmp_path}/sim/robot.py:Slider"]
    nrd("collect", "--config", fixtures / "slider.yaml", "--out", run, *options)
    nrd("fit", "--out", run)
    assert len({file.read_text() for file in run.glob("code/*/robot.py")}) == 2
    (tmp_path / "ctl/robot.py").write_text(RULE.format(gain=2))
    moved = load_dynamics(run).recover(torch.zeros(1, 1), torch.ones(1, 11, 1))
    assert moved[0, -1].item() == pytest.approx(1.0)


def test_a_class_in_a_package_counts_by_its_code(nrd, run, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    code = "from nrd.rl.tasks.tracking import PathFollower\nclass Mine(PathFollower): ...\n"
    (tmp_path / "my_laws.py").write_text(code)
    nrd("run", "--out", run, "--classical.class_path=my_laws.Mine")
    assert "would run" not in nrd("run", "--out", run, "--dry-run")
    (tmp_path / "my_laws.py").write_text(f"{code}Mine.gains = Mine.gains | {{'speed': 9.0}}\n")
    assert "classical.code_version changed" in nrd("run", "--out", run, "--dry-run")


def test_predictions_go_with_their_model(nrd, run):
    nrd("predict", "--out", run)
    nrd("fit", "--out", run, "--model.width=4")
    assert not (run / "predictions").exists() and (run / "superseded/1/predictions").is_dir()


@pytest.mark.parametrize(
    ("file", "command"), [("model/best.ckpt", "fit"), ("policy/best.pt", "train-policy")]
)
def test_a_deleted_checkpoint_is_made_again_and_a_damaged_one_is_named(nrd, run, file, command):
    content = (run / file).read_bytes()
    (run / file).write_bytes(content[:900] + bytes(400) + content[1300:])
    assert file in nrd("transfer", "--out", run, status=2)
    (run / file).unlink()
    assert "nothing to do" not in nrd(command, "--out", run)
    assert (run / file).exists()


def test_a_policy_keeps_its_task_when_the_study_is_edited(slider_run, tmp_path):
    run = shutil.copytree(slider_run, tmp_path / "run")
    edit_config(
        run, lambda c: c["task"]["init_args"].update(controls={"force": {"low": 20, "high": 50}})
    )
    shutil.rmtree(run / "uncertainty")
    commands = []
    for source in slider_run, run:
        controller = load_controller(source)
        controller.set_reference([1.0])
        commands.append(controller.act([0.0, 0.0]))
        assert make_env(source, 2).running.task.interface.controls.high == 3
    assert commands[0] == commands[1]
    shutil.rmtree(run / "data")
    assert load_controller(run).units["force"] == "N"


def test_loaders_refuse_an_unfinished_policy_and_one_of_another_model(run, slider_run):
    stamp = json.loads(text := (run / "policy/stage.json").read_text())
    (run / "policy/stage.json").write_text(json.dumps(stamp | {"complete": False}))
    for load in load_policy, load_controller:
        with pytest.raises(UserError, match=r"unfinished.*nrd train-policy"):
            load(run)
    (run / "policy/stage.json").write_text(text)
    shutil.copy(slider_run / "model/best.ckpt", run / "model")
    with pytest.raises(UserError, match="another model"):
        load_policy(run)


def test_a_variant_acts_as_the_same_override_does(nrd, run, tmp_path):
    linked = "--data.crop=${model.unroll}", "--task.class_path=null"
    variants = "--compare.variants={long: {model.unroll: 6, trainer: {max_epochs: 1}}}"
    nrd("compare", "--from", run, "--out", tmp_path / "c", *linked, variants)
    config = yaml.safe_load((tmp_path / "c/variants/long-seed0/config.yaml").read_text())
    assert (config["data"]["crop"], config["trainer"]["max_epochs"]) == (6, 1)


def test_a_fit_and_a_policy_start_from_another_runs_with_further_data(nrd, run, tmp_path):
    more, new = tmp_path / "more", tmp_path / "new"
    nrd("collect", "--from", run, "--out", more, "--collect.seed=5")
    frozen = "--model.learning_rate=1e-12", "--ppo.learning_rate=1e-12", "--seed=3"
    starts = f"--model.init_from={run}", f"--ppo.init_from={run}", f"--data.extra=[{more}]"
    nrd("run", "--from", run, "--out", new, "--transfer.controllers=[ppo]", *frozen, *starts)
    torch.testing.assert_close(load_dynamics(new).state_dict(), load_dynamics(run).state_dict())
    torch.testing.assert_close(
        *(load_checkpoint(f / "policy/best.pt")["actor"] for f in (new, run))
    )
    own, joined = (
        json.loads((f / "model/history.json").read_text())["episodes"] for f in (run, new)
    )
    assert joined["train"] == 2 * own["train"]

    nrd("collect", "--out", more, "--collect.episodes=15")
    assert "data.extra[0] changed" in nrd("run", "--out", new, "--dry-run")
    shutil.rmtree(more)
    shutil.rmtree(run)
    assert "would run" not in nrd("run", "--out", new, "--dry-run")
    assert "itself" in nrd("fit", "--out", new, f"--model.init_from={new}", status=2)


def test_a_history_without_its_key_is_a_users_error(nrd, run):
    (run / "policy/history.json").write_text('{"format": 1}')
    assert "policy/history.json" in nrd("report", "--out", run, status=2)


def test_null_and_a_description_file_are_inputs_of_a_scene(nrd, run, tmp_path):
    assert "pids changed" in nrd("run", "--out", run, "--dry-run", "--scene.pids=null")
    (file := tmp_path / "robot.xml").write_text("<a/>")
    nrd("collect", "--out", run, f"--scene.fault_seed={file}")
    file.write_text("<b/>")
    assert "robot.xml" in nrd("run", "--out", run, "--dry-run")


def test_a_run_without_its_data_keeps_its_rate(nrd, run):
    shutil.rmtree(run / "data")
    assert "rate is 10 Hz" in nrd("transfer", "--out", run, "--rate=20", status=2)
