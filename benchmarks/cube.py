"""Real impacts: tosses of a cube, each predicted from its first sample alone.

    python benchmarks/cube.py --test FILE --out DIR [--data FOLDER] [--baselines]

It leaves the free runs of FILE's tosses in DIR/predictions/. Nothing of FILE goes into a fit.
docs/contact.md says where the data comes from. The benchmark resumes.
"""

import argparse
import json
import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import torch
from logs import quietly
from scipy.optimize import minimize
from scipy.spatial.transform import Rotation

from nrd.app.report.text import format_table, with_interval
from nrd.chrono_bridge.install import chrono_python
from nrd.core.statistics import estimate
from nrd.datamodules.store import Episode, EpisodeStore
from nrd.models import load_dynamics
from nrd.models.kinematics import SpatialPose

HERE = Path(__file__).parent
POSE, MOTION = ["x", "y", "z", "qw", "qx", "qy", "qz"], ["vx", "vy", "vz", "wx", "wy", "wz"]
RATE = 148.0
PLAIN = "--model.gates=null", "--model.width=64", "--model.layers=2"  # with more weights

Tosses = list[np.ndarray]
"""Each is (rows, POSE + MOTION)."""


def read(file: Path) -> Tosses:
    table = pq.read_table(file)
    rows = np.stack([table[name].to_numpy() for name in POSE + MOTION], axis=1).astype(float)
    episodes = np.array(table["episode"].to_pylist())
    return np.split(rows, 1 + np.flatnonzero(episodes[1:] != episodes[:-1]))


def imported(data: Path, out: Path) -> Path:
    """The last ten tosses for validation are the test split that an import must have."""
    if not (out / "config.yaml").exists():
        held_out = data / "validation.parquet"
        cut = sum(map(len, read(held_out)[:-10]))
        logs = (
            data / "train.parquet",
            f"--validation={held_out}@:{cut}",
            f"--test={held_out}@{cut}:",
        )
        roles = f"--state={','.join(MOTION)}", f"--pose={','.join(POSE)}"
        quietly("import", *logs, *roles, "--horizon=0.5", "--out", out)
    return out


def learned(source: Path, run: Path, tosses: Tosses, *options: str) -> Tosses:
    study = HERE.parent / "examples" / "cube.yaml"
    quietly("run", "--from", source, "--config", study, "--out", run, *options)
    model, first = load_dynamics(run), np.stack([toss[0] for toss in tosses])
    to_body = Rotation.from_quat(first[:, 3:7], scalar_first=True).inv()
    state = to_body.apply(first[:, 7:10]), first[:, 10:], to_body.apply([0, 0, 1]), first[:, 2]
    start = torch.tensor(np.c_[*state, first[:, :7]]).float()[:, None]
    runs = model.predict(start.expand(-1, max(map(len, tosses)), -1), 1).double().numpy()
    found = []
    for toss, rows in zip(tosses, runs, strict=True):
        velocity = Rotation.from_quat(rows[:, -4:], scalar_first=True).apply(rows[:, :3])
        found.append(np.r_[toss[:1], np.c_[rows[:, -7:], velocity, rows[:, 3:6]]][: len(toss)])
    return found


def simulated(tosses: Tosses, settings: np.ndarray, scratch: Path) -> Tosses:
    scratch.write_text(json.dumps([(toss[0].tolist(), len(toss)) for toss in tosses]))
    command = [chrono_python(), HERE / "cube_scene.py", scratch, *map(str, settings)]
    return list(map(np.array, json.loads(subprocess.check_output(command))))


def errors(predicted: Tosses, true: Tosses) -> np.ndarray:
    """(tosses, 2): each one's mean distance in m, and its mean angle in degrees."""
    pairs = (
        [torch.tensor(rows[:, :7]) for rows in pair] for pair in zip(predicted, true, strict=True)
    )
    return np.array(
        [[e.mean() for e in SpatialPose().pose_errors(*pair).values()] for pair in pairs]
    )


def fitted_in_chrono(train: Tosses, scratch: Path) -> np.ndarray:
    """The friction and the restitution with the least product of the two errors."""

    def cost(settings: np.ndarray) -> float:
        return errors(simulated(train, settings, scratch), train).mean(0).prod()

    options = {"maxfev": 24, "initial_simplex": [[0.18, 0.125], [0.22, 0.125], [0.18, 0.3]]}
    return minimize(
        cost, [0.18, 0.125], method="Nelder-Mead", bounds=[(0, 1)] * 2, options=options
    ).x


def write(tosses: Tosses, folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    store = EpisodeStore(folder, RATE, dict.fromkeys(POSE + MOTION, ""))
    with store.adding() as add:
        for index, toss in enumerate(tosses):
            add(Episode(f"{index:05d}", "test"), dict(zip(POSE + MOTION, toss.T, strict=True)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--test", type=Path, required=True, metavar="FILE")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR")
    parser.add_argument("--data", type=Path, help="holds train.parquet and validation.parquet")
    parser.add_argument("--baselines", action="store_true", help="the plain model, and Chrono")
    options = parser.parse_args()
    shared = os.environ.get("NRD_REFERENCE_DATA")
    data = options.data or (Path(shared, "cube") if shared else options.test.parent)
    out, test = options.out, read(options.test)
    source = imported(data, out / "imported")
    runs = {"gated path": learned(source, out / "gated", test)}
    write(runs["gated path"], out / "predictions")
    if options.baselines:
        runs["plain transformer"] = learned(source, out / "plain", test, *PLAIN)
        best = fitted_in_chrono(read(data / "train.parquet"), scratch := out / "tosses.json")
        name = "Chrono, friction {:.3f} and restitution {:.3f}".format(*best)
        runs[name] = simulated(test, best, scratch)
    rows = [
        [name, *(with_interval(*estimate("mean", each)) for each in errors(found, test).T)]
        for name, found in runs.items()
    ]
    print(format_table([f"{len(test)} tosses", "position (m)", "attitude (°)"], rows))
