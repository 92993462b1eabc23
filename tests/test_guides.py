"""Each guide's files, commands and code, in order, with the budgets cut."""

import glob
import json
import re
import runpy
import shlex
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
QUICK = shlex.split(
    "--trainer.max_epochs=1 --data.steps_per_epoch=2 --ppo.iterations=1 --ppo.num_envs=16 "
    "--compile=false --transfer.episodes=1 --mppi.samples=8 --mppi.steps=2 --classical.rounds=0 "
    "--gradient.iterations=1 --gradient.num_envs=16 --workers=1 --wandb.mode=disabled"
)


@pytest.fixture
def follow(nrd, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def command(program, *words, options):
        words = [found for word in words for found in sorted(glob.glob(word)) or [word]]  # noqa: PTH207
        if program == "python":
            monkeypatch.setattr(sys, "argv", words)
            runpy.run_path(str(ROOT / words[0]), run_name="__main__")
        else:
            nrd(*words, *options.get(words[0], []))

    def follow(guide, until, **options):
        text = (ROOT / "docs" / guide).read_text().partition(until)[0]
        for kind, block in re.findall(r"```(\w+)\n(.*?)```", text, re.DOTALL):
            if named := re.match(r"# (\S+\.\w+)\n", block):
                Path(named[1]).write_text(block)
            elif kind == "python":
                exec(block, {})
            elif kind == "sh":
                for line in block.replace("\\\n", " ").splitlines():
                    command(*shlex.split(line), options=options)
        return {f.parent.name: json.loads(f.read_text()) for f in Path().glob("runs/*/report.json")}

    return follow


def test_from_logs_to_a_controller(follow, capsys):
    reports = follow("control.md", until="\0", run=QUICK)
    assert "no simulator has checked" in reports["car"]["verdict"]["headline"]
    assert reports["car"]["trusted_horizon_s"] > 0
    assert reports["car"]["pose_floor"]["position_rmse_m"] < 0.02
    assert {(e["controller"], e["task"]) for e in reports["circle"]["transfer"]} == {
        ("mppi", "set point")
    }
    assert capsys.readouterr().out.count("{'steer': ") == 1
    follow("deploy.md", until="## Worked examples")
    assert {"policy.onnx", "c", "model.fmu"} <= {f.name for f in Path("runs/car/export").iterdir()}


def test_write_a_task(follow):
    report = follow("tasks.md", until="\0", run=QUICK)["cruise"]
    returns = {e["controller"]: e["metrics"]["return_mean"] for e in report["transfer"]}
    assert returns.keys() == {"ppo", "mppi", "mine"} and min(returns.values()) > 0
    assert Path("runs/cruise/export/policy.onnx").exists()


def test_the_readme_has_the_shipped_reports_figures():
    script = runpy.run_path(str(ROOT / "benchmarks/headline.py"))
    assert script["TABLE"].search((ROOT / "README.md").read_text("utf-8"))[0] == script["table"]()


def test_every_link_between_the_docs_leads_to_a_heading():
    def anchors(file):
        headings = re.findall(r"^#+ (.*)", file.read_text("utf-8"), re.MULTILINE)
        return {"", *(re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings)}

    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]:
        for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
            target = page.parent / name if name else page
            assert target.exists() and (not anchor or anchor in anchors(target)), (
                page,
                name,
                anchor,
            )


def test_your_own_simulator(follow):
    report = follow("simulators.md", until="## Two worked examples", run=QUICK)["slider"]
    assert {entry["condition"] for entry in report["transfer"]} == {"default", "heavy"}
    errors = {entry["predictor"]: entry["rmse"]["position"] for entry in report["rollout"]}
    assert errors["linear"] < 1e-3 * errors["hold"]  # the slider is linear


@pytest.mark.chrono
def test_your_own_vehicle(follow):
    short = "--collect.episodes=4 --collect.seconds=2 --task.seconds=1 --task.min_distance=0"
    report = follow("vehicles.md", until="## Files", run=[*QUICK, *short.split()])["my-car"]
    assert [entry["failures"] for entry in report["transfer"] if entry["plant"] == "simulator"] == [
        0,
        0,
    ]


@pytest.mark.chrono
def test_your_own_paths(follow):
    quick = ["--transfer.controllers=[gradient]", QUICK[-1]]
    report = follow("paths.md", until="Two paths ship", transfer=quick)["bend"]
    assert report["transfer"][0]["plant"] == "simulator"
    assert report["transfer"][0]["metrics"]["cross_track_rmse_max_m"] < 0.2
