"""How far from a true route a controller drives in the simulator, when it is given a noisy trace.

    python benchmarks/routes.py hmmwv truth.csv --out runs/routes

`truth.csv` has the columns time, x and y. The traces are `gps_2cm.csv` and `gps_30cm.csv` beside
it, or else are drawn. Further options go to `nrd transfer`.
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

from nrd.datamodules.paths.route import as_pairs, read_route
from nrd.datamodules.paths.waypoints import read_waypoints
from nrd.rl.references.path_geometry import cross_track_error

NOISE = {"gps_2cm": 0.02, "gps_30cm": 0.3}  # m along each axis


def drawn(truth: Path, noise: float, seed: int, file: Path) -> Path:
    exact = read_waypoints(truth)
    errors = np.random.default_rng(seed).normal(0, noise, (len(exact.points), 2))
    rows = np.column_stack([exact.times, as_pairs(exact.points) + errors])
    file.parent.mkdir(parents=True, exist_ok=True)
    np.savetxt(file, rows, "%.6f", ",", header="time,x,y", comments="")
    return file


def beside(truth: Path, positions: np.ndarray, dt: float) -> float:
    """The cross-track RMSE in m of positions (T, 2) against the true route."""
    errors = cross_track_error(positions, as_pairs(read_route(truth, dt).points), dt)
    return float(np.sqrt(np.mean(errors**2)))


def fits(truth: Path, seeds: int, folder: Path, dt: float = 0.05) -> None:
    """The fitted routes alone, with no vehicle."""
    heading = read_route(truth, dt).headings[0]
    for name, noise in NOISE.items():
        files = (drawn(truth, noise, seed, folder / "drawn.csv") for seed in range(seeds))
        routes = [read_route(file, dt) for file in files]
        errors = [beside(truth, as_pairs(route.points), dt) for route in routes]
        turned = np.angle(np.exp(1j * np.array([r.headings[0] - heading for r in routes])), True)
        print(
            f"{name}, the fit alone on {seeds} draws: median {np.median(errors):.4f} m, worst "
            f"{max(errors):.4f} m; start heading {np.sqrt(np.mean(turned**2)):.1f} degrees RMS"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", help="a run or a shipped study")
    parser.add_argument("truth", type=Path)
    parser.add_argument("--out", type=Path, default=Path("runs/routes"))
    parser.add_argument("--draws", type=int, default=20, help="of noise, for the fit alone")
    options, further = parser.parse_known_args()
    truth, run, files = options.truth, options.out / "run", [options.truth]
    for name, noise in NOISE.items():
        given = truth.with_stem(name)
        files.append(given if given.exists() else drawn(truth, noise, 0, options.out / given.name))

    references = f"--transfer.references={json.dumps([str(file.resolve()) for file in files])}"
    command = ["transfer", "--from", options.source, "--out", str(run), references, *further]
    subprocess.run([sys.executable, "-m", "nrd.app.cli", *command], check=True, stdout=sys.stderr)

    print("Cross-track RMSE against the true route")
    if options.draws:
        fits(truth, options.draws, options.out)
    for entry in json.loads((run / "report.json").read_text())["transfer"]:
        if entry["plant"] == "simulator" and "paths" in entry:
            for episode, figures in entry["per_episode"].items():
                rows = pq.read_table(run / entry["path"] / f"{episode}.parquet").to_pydict()
                error = beside(truth, np.column_stack([rows["x"], rows["y"]]), rows["time"][1])
                print(
                    f"{episode}, {entry['controller']} on {entry['condition']}: {error:.4f} m; "
                    f"steering activity {figures.get('activity_steering', np.nan):.2f}"
                )


if __name__ == "__main__":
    main()
