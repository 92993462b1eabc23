"""A step of the exported HMMWV policy, in C and in ONNX Runtime, both on one thread."""

import contextlib
import ctypes
import json
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import onnxruntime

from nrd.app.cli import main as nrd

from .timing import Figure, figure, in_turns, rate

ROUTES = {"9 s": 181, "an hour": 72_000}  # rows
SPEED, STEPS = 6.0, 180
LOOP = """
#include "policy.h"
int loop(const double *readings, const double *reference, int rows, int steps) {
    nrd_policy policy;
    double command[NRD_COMMANDS];
    int status = 0;
    nrd_policy_reset(&policy);
    for (int i = 0; i < steps; i++, readings += NRD_READINGS)
        status |= nrd_policy_step(&policy, readings, reference, rows, rows - steps + i, command);
    return status;
}
"""


def straight(rows: int, names: list[str]) -> tuple[np.ndarray, np.ndarray]:
    """A route, and the readings of a vehicle beside its last rows."""
    x = SPEED * 0.05 * np.arange(rows)
    known = {"x": x[-STEPS:], "y": 0.1, "vx": SPEED}
    readings = np.stack([np.broadcast_to(known.get(name, 0.0), STEPS) for name in names], axis=1)
    return np.stack([x, 0 * x], axis=1), readings


def in_c(folder: Path, rows: int) -> Callable[[], float]:
    route, readings = straight(rows, json.loads((folder / "policy.json").read_text())["readings"])
    loop = partial(ctypes.CDLL(folder / "loop.so").loop, readings.ctypes, route.ctypes, rows, STEPS)
    assert loop() == 0
    return rate(loop, STEPS)


def in_onnx(file: Path, rows: int) -> Callable[[], float]:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(file, options)
    sizes = {"batch": 1, "steps": rows}
    inputs = {
        entry.name: np.zeros([sizes.get(size, size) for size in entry.shape], np.float32)
        for entry in session.get_inputs()
    }
    return rate(lambda: session.run(None, inputs))


def exported_policy() -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as run, contextlib.redirect_stdout(None):
        nrd(["export", "--from=hmmwv", f"--out={run}", "--format=onnx,c", "--wandb.mode=disabled"])
        (folder := Path(run, "export/c")).joinpath("loop.c").write_text(LOOP)
        build = "cc", "-O2", "-shared", "-fPIC", "loop.c", "policy.c", "-o", "loop.so", "-lm"
        subprocess.run(build, cwd=folder, check=True)
        for route, rows in ROUTES.items():
            sides = {
                "C": in_c(folder, rows),
                "ONNX Runtime": in_onnx(folder.parent / "policy.onnx", rows),
            }
            rates = in_turns(sides)
            for name, each in rates.items():
                yield figure(f"a step on a route of {route}, {name}", 1e6 / each, "us")
            yield figure("C is faster by", rates["C"] / rates["ONNX Runtime"], "x", 20)
