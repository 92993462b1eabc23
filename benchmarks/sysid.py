"""Free runs on three public benchmarks of system identification.

    python benchmarks/sysid.py FOLDER_WITH_THE_FILES [--out runs/sysid] [--peer PYTHON]

One search serves all three: it fits each of the `CANDIDATES` with seed 0, and takes the one whose
free run on the last 15% of the training record is best. That one is fitted again with each seed, on
all but the record's last 64 rows. `--peer` names a Python that has jax-sysid, which then gets the
time of that search and one fit. docs/contact.md says where the data comes from. It resumes.
"""

import argparse
import json
import statistics
import subprocess
from pathlib import Path
from typing import NamedTuple

import numpy as np
from logs import quietly

from nrd.app.report.text import format_table
from nrd.core.stamps import Stamp
from nrd.datamodules.datamodule import load_split
from nrd.datamodules.store import EpisodeStore
from nrd.models import load_dynamics
from nrd.models.free_run import free_runs, score_free_runs

HERE = Path(__file__).parent
STUDY = HERE.parent / "examples" / "free_run.yaml"
LEFT_OUT = 64


class Benchmark(NamedTuple):
    """As its authors set it out. The output is called y, and the input u."""

    file: str
    rows: range
    tests: list[str]
    window: int
    options: str


SILVERBOX, TANKS = "SNLS80mV.mat", "dataBenchmark.csv"
BENCHMARKS = {
    "silverbox": Benchmark(
        SILVERBOX,
        range(40650, 105712),
        [f"{SILVERBOX}@100:40575", f"{SILVERBOX}@105712:127400"],
        50,
        "--state y=V2 --action u=V1 --rate 610.35",
    ),
    "tanks": Benchmark(
        TANKS,
        range(1024),
        [TANKS],
        50,
        "--state y=yEst --action u=uEst --test-columns y=yVal,u=uVal --rate 0.25",
    ),
    "emps": Benchmark(
        "DATA_EMPS.mat", range(24841), ["DATA_EMPS_PULSES.mat"], 20, "--state y=qm --action u=vir"
    ),
}
CANDIDATES = {  # whether to learn the output by its differences, and the options of the fit
    "hidden states": (False, ""),
    "differences": (True, "--model.hidden=null --model.unroll=2048 --data.crop=2098"),
}


def imported(task: Benchmark, data: Path, out: Path, differences: bool, final: bool) -> Path:
    out = out / f"{'all' if final else 'most'}-{'differences' if differences else 'levels'}"
    if not (out / "config.yaml").exists():
        file, rows = data / task.file, task.rows
        logs = [f"{file}@{rows.start}:{rows.stop}", "--test", *(data / t for t in task.tests)]
        logs += [f"--validation={file}@{rows.stop - LEFT_OUT}:{rows.stop}"] * final
        options = [*task.options.split(), "--feedthrough", *["--differences=y"] * differences]
        quietly("import", *logs, *options, "--out", out)
    return out


def fit(
    task: Benchmark, data: Path, out: Path, candidate: str, seed: int | None
) -> tuple[list[float], float]:
    """The output's RMSE in each episode, and the fit's seconds. Without a seed, of the search."""
    differences, options = CANDIDATES[candidate]
    source = imported(task, data, out, differences, seed is not None)
    run = out / (f"search-{candidate.replace(' ', '-')}" if seed is None else f"seed-{seed}")
    quietly(
        "fit",
        "--from",
        source,
        "--config",
        STUDY,
        "--out",
        run,
        f"--seed={seed or 0}",
        *options.split(),
    )
    model, split = load_dynamics(run), "validation" if seed is None else "test"
    episodes = load_split(EpisodeStore.open(source / "data"), model.abstraction, split)
    runs = free_runs(model, episodes, task.window - differences)  # which cost the first row
    errors = [each["y"] for each in score_free_runs(model, episodes, runs)["each"].values()]
    return np.nan_to_num(errors, nan=np.inf).tolist(), Stamp.read(run / "model").seconds


def measure(
    name: str, data: Path, out: Path, seeds: list[int], peer: str | None
) -> list[list[str]]:
    task = BENCHMARKS[name]
    tried = {candidate: fit(task, data, out, candidate, None) for candidate in CANDIDATES}
    best = min(tried, key=tried.__getitem__)
    print(f"{name}, on validation:", ", ".join(f"{k} {v[0][0]:.3g}" for k, v in tried.items()))
    errors, times = zip(*(fit(task, data, out, best, seed) for seed in seeds), strict=True)
    seconds = sum(each for _, each in tried.values()) + statistics.median(times)
    found = {f"nrd: {best}": errors}
    if peer:
        source = imported(task, data, out, False, False) / "data"
        command = [peer, HERE / "sysid_peer.py", source, str(task.window), str(seconds)]
        found["jax-sysid"] = [
            json.loads(subprocess.check_output([*command, str(s)]).splitlines()[-1]) for s in seeds
        ]
    return [
        [
            test,
            model,
            f"{statistics.median(rmse):.3g}",
            ", ".join(f"{e:.3g}" for e in rmse),
            f"{seconds:.0f}",
        ]
        for model, by_seed in found.items()
        for test, rmse in zip(task.tests, zip(*by_seed, strict=True), strict=True)
    ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--out", type=Path, default=Path("runs/sysid"))
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--sets", nargs="+", choices=BENCHMARKS, default=list(BENCHMARKS))
    parser.add_argument("--peer", metavar="PYTHON", help="it needs jax-sysid and pyarrow")
    given = parser.parse_args()
    rows = [
        row
        for name in given.sets
        for row in measure(name, given.data, given.out / name, given.seeds, given.peer)
    ]
    print(format_table(["test record", "model", "median RMSE", "each seed", "seconds"], rows))
