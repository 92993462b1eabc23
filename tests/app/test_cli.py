import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from wandb.proto.wandb_internal_pb2 import Record

from nrd.core.studies import shipped_studies
from nrd.models import load_dynamics


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        ("--modle.width=8", "Did you mean 'model'"),
        ("--model.widht=8", "Did you mean 'model.width'"),
        ("--iterations=8", "Did you mean 'ppo.iterations'"),
        ("--trainer.max_epoch=8", "Did you mean 'trainer.max_epochs'"),
        ("--trainer.max_epochs=many", "max_epochs"),
        ("--trainer.strategy=foo", "strategy"),
        ("--trainer.max_epochs=-1", "needs an end"),
        ("--abstraction.recovered.inputs=[vx,vy]", "wrong number of channels or inputs"),
        ("--scene.class_path=nofile.py:Cart", "does not exist"),
        ("--trainer.precision=17", "precision"),
        ("--abstraction.state=[vx,vy,yaw_rate,pedal_summ]", "Did you mean 'pedal_sum'"),
        ("--abstraction.state=[vx,vy,yawrate]", "Did you mean 'yaw_rate'"),
        ("--abstraction.state=[vx,vy]", "needs 'yaw_rate'"),
        ("--abstraction.action=[steering,throttle,braking,flag]", "Unknown action 'flag'"),
        ("--abstraction.mirror.negat=[y]", "Did you mean 'negate'"),
        ("--task.secnds=3", "Did you mean 'seconds'"),
        ("--task.smoothness=high", "smoothness"),
        ("--task.class_path=nowhere.Task", "Cannot find"),
        ("--scene.powr=3", "Did you mean 'power'"),
        ("--collect.manoeuvres.families.turn.steering.steps.hld=1", "Did you mean 'hold'"),
        ("--collect.episodes=-3", "collect.episodes is -3"),
        ("--collect.episodes=2", "collect.episodes is 2"),
        ("--model.learning_rate=.nan", "model.learning_rate"),
        ("--model.heads=3", "multiple of model.heads"),
        ("--model.width=${model.nothing}", "Cannot resolve model.width"),
        ("--transfer.controllers=[po]", "Did you mean 'ppo'"),
        ("--transfer.conditions=[ice]", "Unknown condition 'ice'"),
        ("--abstraction.state=[vx,", "Write a list as"),
        ("--ppo.num_envs=1000000000", "ppo.num_envs"),
        ("--mppi.samples=1000000000", "mppi.samples"),
        ("--transfer.episodes=1000000000", "transfer.episodes"),
        ("--model.width=3000000", "model.width"),
        ("--task.seconds=1e7", "100,000 steps"),
        ("--task.controls.steering.high=2", "the scene's bounds are -1 to 1"),
        ("--task.controls.steering.hihg=2", "Did you mean 'high'"),
        ("--classical.class_path=nrd.rl.tasks.goal.GoalSeeker", "cannot do the tracking task"),
        ("--model.init_from=nowhere", "nowhere"),
        ("--study=${oc.env:HOME}", "calls a resolver"),
        ("--scene.class_path=no/such/folder/cart.py:Cart", "does not exist"),
        ("--scene.power=.inf", "finite"),
        ("--device=abacus", "Cannot use the device"),
        ("--from=hmwv", "Did you mean 'hmmwv'"),
        ("--config=demmo", "Did you mean 'demo'"),
        ("--ppo.iterations", "needs a value"),
        ("demo", "Name a study with --config"),
    ],
)
def test_a_mistake_is_explained_and_changes_nothing(nrd, run, mistake, message):
    before = {path: path.stat().st_mtime_ns for path in run.rglob("[!.]*")}
    assert message in nrd("run", "--out", run, mistake, status=2)
    assert {path: path.stat().st_mtime_ns for path in run.rglob("[!.]*")} == before


@pytest.mark.parametrize("study", shipped_studies())
def test_each_shipped_study_is_valid_and_a_dry_run_writes_nothing(nrd, study, tmp_path):
    assert "nothing is recorded" in nrd(
        "run", "--config", study, "--out", tmp_path / "a", "--dry-run"
    )
    assert not (tmp_path / "a").exists()


@pytest.mark.parametrize("name", ["data", "config.yaml", "report.html"])
def test_a_folder_of_the_users_own_is_not_taken_over(nrd, tmp_path, name):
    (tmp_path / name).write_text("mine: 1")
    assert "not a run folder" in nrd("run", "--config", "demo", "--out", tmp_path, status=2)


def test_input_past_a_limit_is_refused_under_a_cap_on_memory_and_time(fixtures, tmp_path):
    (deep := tmp_path / "deep.yaml").write_text("a: " + "[" * 3000 + "]" * 3000)
    (large := tmp_path / "large.yaml").write_text("#" * 2_000_000)
    (path := tmp_path / "path.csv").write_text("x,y,time\n0,0,0\n1e8,0,1e8\n")
    mistakes = [f"--config={deep}", f"--config={large}", f"--transfer.references=[{path}]"]
    sizes = "ppo.num_envs mppi.samples collect.episodes collect.seconds model.width task.seconds"
    mistakes += [f"--{key}=1000000000" for key in (*sizes.split(), "task.history", "data.crop")]
    code = (
        "import resource, sys\n"
        "resource.setrlimit(resource.RLIMIT_DATA, (3 << 30, 3 << 30))\n"
        "resource.setrlimit(resource.RLIMIT_CPU, (90, 90))\n"
        "from nrd.app.cli import main\n"
        "print({main(['run', *sys.argv[1:3], mistake]) for mistake in sys.argv[3:]})"
    )
    study = f"--config={fixtures / 'cart.yaml'}", f"--out={tmp_path / 'run'}"
    command = [sys.executable, "-c", code, *study, *mistakes]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert result.stdout == "{2}\n", result.stderr


def test_inspect_gives_ranges_and_problems(nrd, run):
    (run / "data/default-00003.parquet").write_bytes(b"")
    output = nrd("inspect", run)
    assert "14 episodes, 56 s at 10 Hz" in output
    assert "never vary: vy, flag" in output and "default-00003.parquet" in output


@pytest.mark.parametrize(
    ("module", "message"),
    [
        (None, "has no pychrono"),
        ("import _core_for_another_python", "another Python"),
        ("raise ImportError('undefined symbol')", "another Python"),
        ("Clock = 1", "unrelated"),
        ("ChSystemSMC = ChVectorD = 1", "no vehicle module"),
        ("ChSystemSMC = ChVector3d = 1", "version 9 or later"),
        (
            "import sys; ChSystemSMC = ChVectorD = vehicle = sys.modules['pychrono.vehicle'] = sys",
            "version 8",
        ),
    ],
)
def test_doctor_says_what_is_wrong_with_a_chrono(nrd, tmp_path, monkeypatch, module, message):
    if module:
        (tmp_path / "pychrono").mkdir()
        (tmp_path / "pychrono/__init__.py").write_text(module)
    python = tmp_path / "python"
    python.write_text(f'#!/bin/sh\nshift\nPYTHONPATH="{tmp_path}" exec "{sys.executable}" "$@"\n')
    python.chmod(0o755)
    monkeypatch.setenv("NRD_CHRONO_PYTHON", str(python))
    output = nrd("doctor", status=1)
    assert message in output and "Unset NRD_CHRONO_PYTHON" in output


def wandb_records(path):
    """W&B's log is LevelDB's: 32 kB blocks of chunks, each after a 7-byte header."""
    data, position, record = path.read_bytes(), 7, b""
    while position + 7 <= len(data):
        if -position % 32768 < 7:
            position += -position % 32768
        length, kind = (
            int.from_bytes(data[position + 4 : position + 6], "little"),
            data[position + 6],
        )
        record += data[position + 7 : position + 7 + length]
        position += 7 + length
        if kind in (1, 4):  # a whole record, or its last chunk
            yield Record.FromString(record)
            record = b""


def test_wandb_without_a_key_logs_everything_offline(nrd, fixtures, tmp_path, monkeypatch):
    monkeypatch.delenv("WANDB_API_KEY", raising=False)
    monkeypatch.setenv("NETRC", str(tmp_path / "no-netrc"))
    monkeypatch.setenv("WANDB_BASE_URL", "http://127.0.0.1:9")
    study = "--config", fixtures / "cart.yaml", "--out", tmp_path
    assert "no API key" in nrd("run", *study, "--wandb.mode=online")
    (log,) = tmp_path.glob("wandb/offline-run-*/*.wandb")
    records = list(wandb_records(log))
    rows = [
        {"/".join(i.nested_key) or i.key: i.value_json for i in r.history.item} for r in records
    ]
    assert [json.loads(row["ppo/step"]) for row in rows if "ppo/reward" in row] == [1, 2]
    assert sum("fit/validation/rollout_error" in row for row in rows) == 2
    keys = " ".join(key for row in rows for key in row)
    assert "report/transfer_table" in keys and "report/learning-curves" in keys
    assert "ppo/reward/nearness" in keys
    assert not {"dataset", "model", "policy"} & {record.artifact.type for record in records}
    assert {"fit/step", "ppo/step"} <= {record.metric.step_metric for record in records}


def test_under_a_sweep_agent_a_run_joins_its_run_and_shares_the_data(cart_run, tmp_path):
    sweep = yaml.safe_load((Path(__file__).parents[2] / "sweep.yaml").read_text())
    chosen = {key: p.get("values", [p.get("min")])[0] for key, p in sweep["parameters"].items()}
    (params := tmp_path / "config-abc123.yaml").write_text(
        yaml.safe_dump({"wandb_version": 1} | {k: {"value": v} for k, v in chosen.items()})
    )
    agent = {"SWEEP_ID": "sweep1", "RUN_ID": "abc123", "SWEEP_PARAM_PATH": str(params)}
    agent |= {"PROJECT": "theirs", "ENTITY": "lab"}
    program, *arguments, _ = (str(cart_run) if w == "hmmwv" else w for w in sweep["command"])
    arguments += [*(f"--{key}={value}" for key, value in chosen.items()), "--wandb.mode=null"]
    subprocess.run(
        [Path(sys.executable).with_name(program), *arguments],
        cwd=tmp_path,
        env=os.environ | {f"WANDB_{key}": value for key, value in agent.items()},
        check=True,
    )
    folder = tmp_path / "runs/sweep/abc123"
    assert (folder / "data/stage.json").read_text() == (cart_run / "data/stage.json").read_text()
    assert load_dynamics(folder).architecture.width == chosen["model.width"]
    (log,) = folder.glob("wandb/offline-run-*/*.wandb")
    records = list(wandb_records(log))
    (run,) = {(r.run.run_id, r.run.sweep_id, r.run.project) for r in records if r.run.run_id}
    assert run == ("abc123", "sweep1", "theirs")
    logged = {
        "/".join(i.nested_key) or i.key: i.value_json for r in records for i in r.history.item
    }
    history = json.loads((folder / "model/history.json").read_text())["history"]
    assert json.loads(logged[sweep["metric"]["name"]]) == min(r["rollout_error"] for r in history)
