"""Whether `nrd abstract` finds the two of six spare channels that drive a noisy log's state.

    python benchmarks/planted.py [--out runs/planted] [--systems 0 1 2]

Each system is a mass on a hardening spring, logged for 200 s with 10% noise on every channel. One
planted channel is a force. The other is a force that saturates, a gain on the action, or a damping.
The others are a slow noise, a random walk, a poor copy of the force, and an effect of the state.
"""

import argparse
import json
import time
from pathlib import Path

import numpy as np
from logs import quietly
from scipy.signal import lfilter

from nrd.app.report.text import format_table

ROWS, DT, NOISE = 4000, 0.05, 0.1


def write_log(system: int, file: Path) -> set[str]:
    """Gives the names of the planted channels."""
    rng = np.random.default_rng(system)

    def drifting(seconds: float) -> np.ndarray:
        values = lfilter([1], [1, -np.exp(-DT / seconds)], rng.normal(size=ROWS))
        return values / values.std()

    u = rng.uniform(-1, 1, ROWS // 10).repeat(10)
    force, other, hum = (drifting(rng.uniform(0.5, 3)) for _ in range(3))
    stiffness, damping, first, second = rng.uniform([2, 1, 0.5, 0.5], [6, 3, 1.5, 1.5])
    x, v = np.zeros((2, ROWS))
    for k in range(ROWS - 1):
        effect = [np.tanh(2 * other[k]), 1.5 * other[k] * u[k], -np.tanh(other[k]) * v[k]][
            system % 3
        ]
        pull = 4 * u[k] + first * force[k] + second * effect - stiffness * (x[k] + 0.2 * x[k] ** 3)
        v[k + 1] = v[k] + DT * (pull - damping * v[k])
        x[k + 1] = x[k] + DT * v[k + 1]
    walk, copy = rng.normal(size=ROWS).cumsum(), force + drifting(0.2)
    spare = [force, other, hum, walk, copy, lfilter([0.05], [1, -0.95], v**2)]
    names = [f"spare{number}" for number in rng.permutation(6)]
    measured = {"x": x, "v": v} | dict(sorted(zip(names, spare, strict=True), key=lambda p: p[0]))
    columns = {n: c + NOISE * c.std() * rng.normal(size=ROWS) for n, c in measured.items()}
    table = np.c_[np.arange(ROWS) * DT, u, *columns.values()]
    np.savetxt(file, table, delimiter=",", header=",".join(["time", "u", *columns]), comments="")
    return set(names[:2])


def measure(system: int, out: Path) -> list[str]:
    run, log = out / f"system-{system}", out / f"system-{system}.csv"
    planted = write_log(system, log)
    quietly("import", log, "--state=x,v", "--action=u", "--out", run)
    started = time.monotonic()
    quietly("abstract", "--out", run, "--need=x,v")
    seconds = time.monotonic() - started
    state = json.loads((run / "report.json").read_text())["suggested_abstraction"]["state"]
    found = set(state) - {"x", "v"}
    listed = [", ".join(sorted(each)) for each in (planted, found)]
    return [str(system), *listed, "yes" if found == planted else "no", f"{seconds:.0f}"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--out", type=Path, default=Path("runs/planted"))
    parser.add_argument("--systems", type=int, nargs="+", default=list(range(10)))
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    rows = [measure(system, options.out) for system in options.systems]
    print(format_table(["system", "planted", "found", "exactly", "seconds"], rows))
