"""`nrd doctor`: what is installed, what is missing, and the fix."""

import os
import platform
import re
import shlex
import shutil
import subprocess
from importlib import metadata

from ..chrono_bridge import install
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
"""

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
        "W&B": (
            "ok",
            "offline by default; " + ("an" if has_api_key() else "no") + " API key is set",
        ),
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
    fault = chrono_fault(python)
    if fault is None:
        return "ok", f"with the vehicle module, under {python}"
    named = os.environ.get(install.PYTHON_VARIABLE)
    undo = f"Unset {install.PYTHON_VARIABLE}" if named else f"Delete {install.prefix()}"
    return "problem", f"{python}: {fault}. {undo}, and run `nrd doctor --install-chrono`."


def chrono_fault(python: str) -> str | None:
    try:
        probe = subprocess.run(
            [python, "-I", "-c", CHRONO_PROBE], capture_output=True, text=True, timeout=120
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        return f"it does not run ({error})"
    last_line = probe.stderr.strip().rpartition("\n")[2]
    return (last_line or f"it ended with status {probe.returncode}") if probe.returncode else None


def check_compiler() -> Finding:
    """Without `CXX`, torch.compile and the fused kernels look for it under different names."""
    for_torch = "clang++" if platform.system() == "Darwin" else "g++"
    names = shlex.split(os.environ.get("CXX", ""))[:1] or [for_torch, "c++"]
    if missing := [name for name in names if not shutil.which(name)]:
        slower = "so training runs uncompiled and slower"
        return "note", f"{missing[0]} is missing, {slower}. Install it."
    return "ok", str(shutil.which(names[0]))
