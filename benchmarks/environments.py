"""The test returns of `--config gym` on Gymnasium's tasks. It resumes.

Each run has one core, and as many run at once as there are cores.
"""

import argparse
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median

from nrd.app.report.text import format_table, number
from nrd.core.files import read_json
from nrd.core.machine import usable_cores

TASKS = {  # real steps and seeds
    "Pendulum-v1": (3_000, 3),
    "InvertedPendulum-v4": (5_000, 3),
    "Hopper-v4": (100_000, 3),
    "HalfCheetah-v4": (100_000, 3),
    "Walker2d-v4": (100_000, 1),
    "Swimmer-v4": (100_000, 1),
}


def tested(out: Path, env: str, seed: int) -> dict:
    """The transfer entry of a run's policy in the environment."""
    run, nrd = out / f"{env}-{seed}", Path(sys.executable).with_name("nrd")
    options = f"--scene.init_args.env={env}", f"--refine.steps={TASKS[env][0]}", f"--out={run}"
    seeds = f"--seed={seed}", f"--collect.seed={seed}"
    command = [nrd, "run", "--config=gym", *options, *seeds, "--workers=1"]
    subprocess.run(command, check=True, env=os.environ | {"OMP_NUM_THREADS": "1"})
    return next(e for e in read_json(run / "report.json")["transfer"] if e["plant"] == "simulator")


def main(out: Path, envs: list[str]) -> None:
    with ThreadPoolExecutor(usable_cores()) as pool:
        runs = {e: [pool.submit(tested, out, e, seed) for seed in range(TASKS[e][1])] for e in envs}
    rows = []
    for env, seeds in runs.items():
        returns = [each.result()["metrics"]["return_mean"] for each in seeds]
        rows.append([env, number(TASKS[env][0]), number(median(returns)), *map(number, returns)])
    header = ["environment", "real steps", "median", "seed 0", "seed 1", "seed 2"]
    print(format_table(header, [row + [""] * (len(header) - len(row)) for row in rows]))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("runs/gym-benchmark"))
    parser.add_argument("--envs", nargs="+", choices=TASKS, default=list(TASKS))
    main(**vars(parser.parse_args()))
