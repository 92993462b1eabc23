"""`nrd doctor`: what is installed, what is missing, and the fix."""

import os
import platform
import re
import shutil
import subprocess
from importlib import metadata
from pathlib import Path

from ..chrono_bridge import install
from ..chrono_bridge.scenes.data_folder import vehicle_data
from ..core import native
from ..core.code import ROOT
from ..core.machine import cache_folder, hardware
from ..core.tracking import has_api_key

CHRONO_PROBE = """
try:
    import pychrono
except ImportError as error:
    if error.name == "pychrono":
        raise SystemExit("it has no pychrono")
    raise SystemExit(f"its pychrono does not load, and may be built for another Python ({error})")
if not hasattr(pychrono, "ChSystemSMC"):
    raise SystemExit("its pychrono is PyPI's package, which is unrelated to Project Chrono")
unsupported = "and the shipped scenes need 7. A scene of your own can use it, through scene.python"
if not hasattr(pychrono, "ChVectorD"):
    import glob, os, sys
    records = glob.glob(os.path.join(sys.prefix, "conda-meta", "pychrono-*.json"))
    version = os.path.basename(records[0]).split("-")[1] if records else "9 or later"
    raise SystemExit(f"its Chrono is version {version}, {unsupported}")
try:
    import pychrono.vehicle
except ImportError:
    raise SystemExit("its Chrono has no vehicle module")
if not hasattr(pychrono.vehicle, "Inputs"):
    raise SystemExit(f"its Chrono is version 8, {unsupported}")
print(pychrono.__file__)
"""
KERNEL = ROOT / "models" / "kernel.cpp"
SMALL_MODEL = {
    "INPUTS": 2,
    "OUTPUTS": 1,
    "WIDTH": 8,
    "LAYERS": 1,
    "HEADS": 1,
    "WINDOW": 1,
    "LAGS": 1,
}

Finding = tuple[str, str]
"""A level (`ok`, `note` or `problem`) and its text."""


def doctor(install_chrono: bool) -> int:
    """Print the findings. The exit status is 1 if one is a problem."""
    if install_chrono:
        install.chrono_python()
    findings = {
        "machine": ("ok", f"{hardware()}, Python {platform.python_version()}"),
        "packages": check_packages(),
        "Chrono": check_chrono(),
        "compiler": check_compiler(),
        "W&B": ("ok", f"offline by default; {'an' if has_api_key() else 'no'} API key is set"),
        "cache": ("ok", str(cache_folder())),
    }
    for name, (level, text) in findings.items():
        print(f"{level:<8}{name:<10}{text}")
    return int(any(level == "problem" for level, _ in findings.values()))


def check_packages() -> Finding:
    needed = [r for r in metadata.requires("neural-reduced-dynamics") or [] if "extra" not in r]
    try:
        versions = {n: metadata.version(n) for n in (re.split(r"[^\w-]", r)[0] for r in needed)}
    except metadata.PackageNotFoundError as error:
        return "problem", f"{error.name} is missing. Install nrd again."
    main = "torch", "torchrl", "tensordict", "pytorch-lightning", "wandb"
    return "ok", ", ".join(f"{name} {versions[name]}" for name in main)


def check_chrono() -> Finding:
    if reason := install.why_unavailable():
        return "note", f"{reason} The other stages run on the shipped data."
    python = install.installed_python()
    if python is None:
        return (
            "note",
            "not installed. It is on first need, or now by `nrd doctor --install-chrono`.",
        )
    try:
        data = vehicle_data(find_pychrono(python))
    except FileNotFoundError as error:
        return "problem", f"{error}."
    except ImportError as error:
        named = os.environ.get(install.PYTHON_VARIABLE)
        undo = f"Unset {install.PYTHON_VARIABLE}" if named else f"Delete {install.prefix()}"
        return "problem", f"{python}: {error}. {undo}, and run `nrd doctor --install-chrono`."
    return "ok", f"with the vehicle module, under {python}; its vehicles are in {data}"


def find_pychrono(python: str) -> Path:
    """The file of an interpreter's PyChrono, if the shipped scenes can use it."""
    command = [*install.python_command(python), "-B", "-c", CHRONO_PROBE]
    try:
        probe = subprocess.run(command, capture_output=True, text=True, timeout=120)
    except (OSError, subprocess.TimeoutExpired) as error:
        raise ImportError(f"it does not run ({error})") from None
    if probe.returncode:
        last_line = probe.stderr.strip().rpartition("\n")[2]
        raise ImportError(last_line or f"it ended with status {probe.returncode}")
    return Path(probe.stdout.strip().rpartition("\n")[2])


def check_compiler() -> Finding:
    """Build the fused kernel."""
    ours = native.compiler()[0]
    if not shutil.which(ours):
        return "note", f"{ours} is missing, so training runs uncompiled and slower. Install it."
    try:
        _, threaded = native.compiled(KERNEL, SMALL_MODEL)
    except native.CompileError as error:
        return "note", f"{ours} cannot build the fused kernel, so training is slower: {error}"
    if not threaded:
        return (
            "note",
            f"{ours} has no OpenMP, so the fused kernels use one core. Set CXX to one that has.",
        )
    return "ok", f"{shutil.which(ours)} builds the fused kernel"
