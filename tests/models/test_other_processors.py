"""The kernels under clang, and on an emulated ARM processor."""

import shutil
import subprocess

import numpy as np
import pytest
import torch

from nrd.core import native
from nrd.models import kernel, load_dynamics
from nrd.models.rowwise import program
from nrd.models.rowwise.scan import Scan, Shared

BATCH, STEPS = 19, 5
TARGETS = {  # the compiler with its flags, and the emulator
    "clang": (["clang++", "-march=native"], []),
    "neon": (["aarch64-linux-gnu-g++", "-static"], ["qemu-aarch64"]),
}
HELPERS = """
#include <stdio.h>
#include <stdlib.h>
float* floats(int count) { return (float*)aligned_alloc(64, (count / 16 + 1) * 64); }
float* given(int n) { float* x = floats(n); return fread(x, 4, n, stdin) ? x : nullptr; }
"""
NETWORK = """
int main() {
  auto network = (Network*)given(sizeof(Network) / 4);
  float *tokens = given(BATCH * STEPS * INPUTS), *outputs = floats(BATCH * STEPS * OUTPUTS);
  unroll(1, BATCH, STEPS, STEPS, network, tokens, outputs, nullptr);
  fwrite(outputs, 4, BATCH * STEPS * OUTPUTS, stdout);
}
"""
SCAN = """
int main() {
  Buffer buffers[] = {{4, TAKES}, {4, GIVES}};
  Program program{buffers, 0, 1, 1, given(CONSTANTS)};
  void *tables[] = {given(TAKES * GIVES)}, *data[] = {given(BATCH * TAKES), floats(BATCH * GIVES)};
  scan(1, 1, BATCH, 1, 0, &program, data, tables, nullptr, nullptr);
  fwrite(data[1], 4, BATCH * GIVES, stdout);
}
"""


@pytest.fixture(params=TARGETS)
def run_there(request, tmp_path):
    """Builds a source with a `main`, and runs it on some floats."""
    compiler, emulator = TARGETS[request.param]
    for tool in compiler[:1] + emulator:
        if not shutil.which(tool):
            pytest.skip(f"{tool} is not installed")

    def run(source, main, constants, inputs, options=()):
        (file := tmp_path / "main.cpp").write_text(f'#include "{source}"\n{HELPERS}{main}')
        flags = set(native.FLAGS.split()) - {"-march=native", "-shared"}
        flags = [*flags, *options, native.SERIAL, f"-I{native.ALGEBRA.parent}", f"-I{tmp_path}"]
        flags += [f"-D{name.upper()}={value}" for name, value in constants.items()]
        subprocess.run([*compiler, *flags, "-save-temps", file], cwd=tmp_path, check=True)
        (assembly,) = tmp_path.glob("*.s")
        if emulator:
            assert assembly.read_text().count("fmla\tv") >= 8, "no products of whole vectors"
        given = torch.cat([tensor.flatten() for tensor in inputs]).numpy().tobytes()
        found = subprocess.check_output([*emulator, tmp_path / "a.out"], input=given)
        return torch.tensor(np.frombuffer(found, np.float32))

    return run


def test_the_network_gives_what_pytorch_does(run_there):
    model = load_dynamics("m113", fused=True)
    tokens = torch.randn(BATCH, STEPS, model.sizes.inputs)
    wanted = model.linear(model.lagged(tokens)) + model.transformer(tokens)[0]
    constants = model.sizes._asdict() | {"batch": BATCH, "steps": STEPS}
    found = run_there(kernel.SOURCE, NETWORK, constants, [model.frozen_network, tokens])
    torch.testing.assert_close(found, wanted.flatten(), atol=2e-4, rtol=1e-4)


def test_a_compiled_step_gives_what_pytorch_does(run_there, tmp_path):
    x, weights = torch.randn(BATCH, 17), torch.randn(17, 17)

    def step(_, carry, x):
        return carry, {"y": (x @ weights).sin().clamp(max=0.5) + x.abs().sqrt() * (x.long() % 2)}

    traced = Scan(step, Shared(), {}, [x]).forward
    (tmp_path / "generated.h").write_text(traced.text)
    constants = {"carried": 0, "takes": 17, "gives": 17, "batch": BATCH}
    inputs = torch.tensor(traced.floats), weights, x
    constants["constants"] = len(traced.floats)
    found = run_there(program.SOURCE, SCAN, constants, inputs, program.OPTIMISATION)
    torch.testing.assert_close(found, step(None, {}, x)[1]["y"].flatten(), atol=1e-4, rtol=1e-4)
