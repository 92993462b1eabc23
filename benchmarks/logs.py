"""Accuracy on four public sets of real logs, with the study that `nrd import` writes.

    python benchmarks/logs.py FOLDER_WITH_THE_SETS [--out runs/logs] [--seeds 0 1 2] [--prior]

The figure is the geometric mean over channels of the model's test RMSE over that of a ridge ARX
model with 8 lags. docs/logs.md says where the sets come from. The benchmark resumes.
"""

import argparse
import contextlib
import io
import json
import statistics
from pathlib import Path
from typing import NamedTuple

from nrd.app.cli import main as nrd
from nrd.app.report.text import format_table


class LogSet(NamedTuple):
    horizon_s: float
    arx: dict[str, float]
    """The reference model's test RMSE, with its penalty chosen for the set's longer horizon."""
    logs: dict[str, list[str]]
    options: str
    prior: str = ""


AV21 = "Putnam_park2023_run4_2.csv"
SETS = {
    "av21": LogSet(
        1.0,
        {"vx": 0.400, "vy": 0.0322, "omega": 0.0229},
        {"train": [AV21], "validation": [f"{AV21}@8330:10115"], "test": [f"{AV21}@10115:"]},
        "--state vx,vy,omega --action delta,throttle_ped_cmd,brake_ped_cmd --pose x,y,phi",
    ),
    "two-link": LogSet(
        0.5,
        {"pos1": 0.111, "pos2": 0.289, "vel1": 0.467, "vel2": 1.42},
        {"train": ["*.csv"], "validation": ["*060329*"], "test": ["*055640*", "*060440*"]},
        "--rate 100 --interpolate-actions --state pos1,pos2,vel1,vel2 --action tau1,tau2 "
        "--mirror pos1,pos2,vel1,vel2,tau1,tau2",
        f"{{urdf: {Path(__file__).with_name('two_link.urdf')}, positions: [pos1, pos2], "
        "velocities: [vel1, vel2], torques: [tau1, tau2]}",
    ),
    "crazyflie": LogSet(
        0.1,
        {"vx": 0.0215, "vy": 0.0179, "vz": 0.0192, "roll": 0.0178, "pitch": 0.0227, "yaw": 0.0065}
        | {"wx_vicon": 0.279, "wy_vicon": 0.357, "wz_vicon": 0.0996},
        {"train": ["*.csv"], "validation": ["B3*medium*"], "test": ["B2*medium*"]},
        "--rate 50 --interpolate-actions --keep pz>0.3 "
        "--state vx,vy,vz,roll,pitch,yaw,wx_vicon,wy_vicon,wz_vicon "
        "--action motor_motor_m1,motor_motor_m2,motor_motor_m3,motor_motor_m4 "
        "--mirror vy,roll,yaw,wx_vicon,wz_vicon,"
        "motor_motor_m1:motor_motor_m4,motor_motor_m2:motor_motor_m3",
    ),
    "f1tenth": LogSet(
        1.0,
        {"x": 0.0140, "y": 0.0137, "orientation": 0.0180, "velocity": 0.00372},
        {"train": ["measurement_*"], "validation": ["*[49]"], "test": ["*[05]"]},
        "--columns time.csv=time --columns trajectory.csv=x,y,orientation,velocity "
        "--columns input.csv=steering,speed "
        "--state velocity --pose x,y,orientation --action steering,speed",
    ),
}


def quietly(*arguments: object) -> None:
    with contextlib.redirect_stdout(io.StringIO()):
        if status := nrd([str(argument) for argument in arguments]):
            raise SystemExit(status)


def import_set(logs: LogSet, folder: Path, out: Path) -> None:
    arguments: list[object] = []
    for split, patterns in logs.logs.items():
        arguments += [] if split == "train" else [f"--{split}"]
        for pattern in patterns:
            arguments += sorted(folder.glob(pattern)) or [folder / pattern]
    quietly("import", *arguments, *logs.options.split(), "--horizon", logs.horizon_s, "--out", out)


def ratio(logs: LogSet, report: dict, predictor: str) -> float:
    key = predictor, logs.horizon_s
    rmse = next(e["rmse"] for e in report["rollout"] if (e["predictor"], e["horizon_s"]) == key)
    return statistics.geometric_mean(rmse[name] / arx for name, arx in logs.arx.items())


def measure(name: str, data: Path, out: Path, seeds: list[int], prior: bool) -> list[str]:
    logs, imported, reports = SETS[name], out / name / "imported", []
    if not (imported / "config.yaml").exists():
        import_set(logs, data / name, imported)
    for seed in seeds:
        run = out / name / f"{'prior-' * prior}seed-{seed}"
        options = ["--task.class_path=null", *[f"--model.prior={logs.prior}"] * prior]
        quietly("run", "--from", imported, "--out", run, "--seed", seed, *options)
        reports.append(json.loads((run / "report.json").read_text()))
    ratios = [ratio(logs, report, "model") for report in reports]
    return [
        name,
        f"{logs.horizon_s:g} s",
        f"{statistics.median(ratios):.3f}",
        ", ".join(f"{each:.3f}" for each in ratios),
        f"{ratio(logs, reports[0], 'linear'):.3f}",
        f"{max(report['provenance']['seconds']['fit'] for report in reports):.0f} s",
    ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("data", type=Path, help=f"holds the folders {', '.join(SETS)}")
    parser.add_argument("--out", type=Path, default=Path("runs/logs"))
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--sets", nargs="+", choices=SETS, default=list(SETS))
    parser.add_argument("--prior", action="store_true", help="with a URDF, for the sets with one")
    given = parser.parse_args()
    names = [name for name in given.sets if SETS[name].prior or not given.prior]
    rows = [measure(name, given.data, given.out, given.seeds, given.prior) for name in names]
    header = ["set", "horizon", "model / ARX", "each seed", "our ARX / ARX", "longest fit"]
    print(format_table(header, rows))
