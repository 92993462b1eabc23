"""`nrd adapt` on a minute of three other cars, beside not adapting and starting from nothing.

    python benchmarks/adapt.py [heavy sedan av21] [--log Putnam_park2023_run4_2.csv] [--out DIR]

The first two are proved in Chrono. `av21` is a real car, and is judged by the model's error on the
test block of its log; docs/logs.md says where that comes from. The benchmark resumes.
"""

import argparse
import json
import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path

import torch
import yaml

from nrd.app.report.text import format_table, with_interval
from nrd.core.studies import CONFIGS, read_yaml
from nrd.datamodules.datamodule import load_split
from nrd.datamodules.store import EpisodeStore
from nrd.models import load_dynamics
from nrd.models.rollout import held_out_errors

A_MINUTE = {
    "extends": "hmmwv",
    "collect": {"episodes": 6, "seconds": 10, "training_families": None},
    "trainer": {"max_epochs": 15},  # from nothing, a longer fit only learns them by heart
    "transfer": {"episodes": 20, "controllers": ["gradient"]},
}
CARS = {
    "heavy": {"scene": {"init_args": {"payload": 1500, "steering_gain": 0.5}}},
    "sedan": {
        "scene": read_yaml(CONFIGS / "sedan.yaml")["scene"],
        "abstraction": {"state": ["vx", "vy", "yaw_rate", "engine_speed", "engine_torque", "gear"]},
    },
}
UNADAPTED = "--adapt.steps=1", "--adapt.effort=1e-9"  # leaves the policy as it is
MINUTES = 1500, 4000, 6500  # their first rows, all in the log's training block
ROLES = "--state=vx,vy,omega", "--action=delta,throttle_ped_cmd,brake_ped_cmd", "--pose=x,y,phi"


def nrd(*arguments: object) -> float:
    """Run a command, and give its seconds."""
    started = time.monotonic()
    command = [sys.executable, "-m", "nrd.app.cli", *map(str, arguments)]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return time.monotonic() - started


def in_chrono(car: str, out: Path) -> list[list[str]]:
    (study := out / "study.yaml").write_text(yaml.safe_dump(A_MINUTE | CARS[car]))
    runs = {name: out / name for name in ("adapted", "unadapted", "from nothing")}
    data = runs["from nothing"]
    nrd("collect", "--config", study, "--out", data)
    seconds = nrd("adapt", "--from", "hmmwv", data, "--out", runs["adapted"])
    print(f"{car}: `nrd adapt` took {seconds:.0f} s")
    nrd("adapt", "--from", "hmmwv", data, "--out", runs["unadapted"], *UNADAPTED)
    nrd("fit", "--out", data)
    nrd("train-policy", "--out", data)
    rows = []
    for name, run in runs.items():
        if name != "adapted":  # which saves recording the same ones again
            shutil.copytree(out / "adapted/references", run / "references", dirs_exist_ok=True)
        nrd("transfer", "--out", run, "--transfer.episodes=20", "--transfer.controllers=[gradient]")
        entries = json.loads((run / "report.json").read_text())["transfer"]
        entry = next(each for each in entries if each["plant"] == "simulator")
        figures = [
            with_interval(entry["metrics"][key], entry["ci95"].get(key))
            for key in ("rmse_median_m", "rmse_mean_m", "activity_steering", "activity_throttle")
        ]
        rows.append([car, name, *figures, str(entry["failures"])])
    return rows


def on_the_log(log: Path, out: Path) -> list[list[str]]:
    simulated, whole, rows = out / "simulated", out / "whole", []
    nrd("run", "--config", Path(__file__).parents[1] / "examples/race_car.yaml", "--out", simulated)
    if not whole.exists():
        nrd("import", log, "--test", f"{log}@10115:", *ROLES, "--out", whole)
    for first in MINUTES:
        minute = f"{log}@{first}:{first + 1500}"
        adapted, alone = out / f"adapted-{first}", out / f"alone-{first}"
        nrd("adapt", "--from", simulated, minute, "--out", adapted)
        if not alone.exists():
            nrd("import", minute, *ROLES, "--out", alone)
        nrd("fit", "--out", alone)
        rows += [[f"{run.name}", *errors_of(run, whole)] for run in (adapted, alone)]
    return [["simulated", *errors_of(simulated, whole)], *rows]


def errors_of(run: Path, whole: Path) -> list[str]:
    """The RMSE of each state after 1 s of the test block, and their geometric mean."""
    model = load_dynamics(run, fused=True)
    test = load_split(EpisodeStore.open(whole / "data"), model.abstraction, "test")
    with torch.no_grad():
        rmse = held_out_errors(model, test, 25).rmse()[-1, :3].tolist()
    return [f"{each:.3g}" for each in (*rmse, statistics.geometric_mean(rmse))]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("cars", nargs="*", default=[*CARS], help="heavy, sedan or av21")
    parser.add_argument("--log", type=Path, help="the av21's")
    parser.add_argument("--out", type=Path, default=Path("runs/adapt"))
    options = parser.parse_args()
    for car in options.cars:
        (out := options.out / car).mkdir(parents=True, exist_ok=True)
        if car in CARS:
            header = ["car", "policy", "median (m)", "mean (m)", "steering", "throttle", "failures"]
            print(format_table(header, in_chrono(car, out)))
        else:
            header = ["model", "vx (m/s)", "vy (m/s)", "omega (rad/s)", "geometric mean"]
            print(format_table(header, on_the_log(options.log, out)))
