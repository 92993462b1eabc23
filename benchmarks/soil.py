"""How much the soil matters: the same commands in Chrono on flat ground and on soil."""

import numpy as np

from nrd.app.report.text import format_table, number
from nrd.app.request import Request, resolve_request
from nrd.app.study import Study, parse_study
from nrd.chrono_bridge.collect import Recorder
from nrd.chrono_bridge.pool import run_jobs
from nrd.core.machine import usable_cores
from nrd.datamodules.store import Columns
from nrd.rl.task.protocol import path_length

EPISODES = 14  # two of each family
WHEELS = "fl", "fr", "rl", "rr"
ROLLING = 1.0  # m/s; slip is a ratio to the speed


def figures(columns: Columns) -> dict[str, float]:
    slip, sinkage = (np.stack([columns[f"{k}_{w}"] for w in WHEELS]) for k in ("slip", "sinkage"))
    driven = (columns["vx"] > ROLLING) & (columns["throttle"] > 0)
    return {
        "distance (m)": path_length(np.stack([columns["x"], columns["y"]], axis=1)),
        "top speed (m/s)": columns["vx"].max(),
        "slip under throttle": np.median(slip[:, driven]) if driven.any() else np.nan,
        "rut depth (m)": np.median(sinkage),
    }


def measure(study: Study, condition: str) -> dict[str, str]:
    recordings: list = []
    scene, collect = study.scene.scene(study.scene_settings(condition)), study.collect
    record = Recorder(collect.manoeuvres, collect.seconds, study.rate)
    run_jobs(scene, collect.planned()[:EPISODES], record, recordings.append, usable_cores())
    found = [figures(columns) for _, columns in recordings]
    spreads = {key: np.nanquantile([f[key] for f in found], [0.5, 0, 1]) for key in found[0]}
    return {key: "{} ({} to {})".format(*map(number, q.tolist())) for key, q in spreads.items()}


if __name__ == "__main__":
    study = parse_study(resolve_request(Request(["hmmwv-terrain"])).config)
    flat, soil = (measure(study, condition) for condition in ("flat", "soil"))
    rows = [[name, flat[name], soil[name]] for name in flat]
    print(format_table(["median (range) over episodes", "flat", "soil"], rows))
