"""Time and memory of `nrd import` at a usual size and at ten times that, which should be linear.

    python benchmarks/imports.py

Each import runs in a process of its own. The exit status is 1 if any grows faster than its input.
"""

import os
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

from nrd.app.report.text import format_table

USUAL = {
    "rows": {"rows": 200_000, "columns": 20, "runs": 1, "files": 1},
    "columns": {"rows": 2000, "columns": 500, "runs": 1, "files": 1},
    "runs": {"rows": 200, "columns": 20, "runs": 100, "files": 1},
    "files": {"rows": 500, "columns": 20, "runs": 1, "files": 40},
}
MOST_GROWTH = 12.0


def write_logs(folder: Path, rows: int, columns: int, runs: int, files: int) -> list[Path]:
    """Files of random numbers, each with `runs` runs of `rows` rows."""
    rng, paths = np.random.default_rng(0), [folder / f"{n}.csv" for n in range(files)]
    for path in paths:
        table = {f"c{n}": rng.normal(size=runs * rows).round(5) for n in range(columns)}
        pyarrow.csv.write_csv(
            pa.table({"time": np.tile(np.arange(rows) / 50, runs), **table}), path
        )
    return paths


def measure(sizes: dict[str, int]) -> tuple[float, float, float]:
    """The MB of the logs, and the import's processor seconds and peak MB."""
    with tempfile.TemporaryDirectory() as folder:
        with ProcessPoolExecutor(1) as pool:  # or the import's peak would include the writing's
            logs = pool.submit(write_logs, Path(folder), **sizes).result()
        roles = ["--state", "c0,c1,c2", "--action", "c3", "--out", f"{folder}/run"]
        command = [sys.executable, "-m", "nrd.app.cli", "import"]
        process = subprocess.Popen([*command, *logs, *roles], stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            raise SystemExit(f"The import of {sizes} failed.")
        size = sum(log.stat().st_size for log in logs) / 1e6
    return size, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1e3


if __name__ == "__main__":
    lines, worst = [], 0.0
    for name, sizes in USUAL.items():
        usual, large = measure(sizes), measure(sizes | {name: 10 * sizes[name]})
        worst = max(worst, large[1] / usual[1], large[2] / usual[2])
        figures = [f"{a:.3g} to {b:.3g}" for a, b in zip(usual, large, strict=True)]
        lines.append([f"{sizes[name]:,} to {10 * sizes[name]:,} {name}", *figures])
    print(format_table(["input", "MB of CSV", "processor s", "peak MB"], lines))
    sys.exit(worst > MOST_GROWTH)
