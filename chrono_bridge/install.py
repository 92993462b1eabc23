"""Finds Chrono's interpreter, and installs it from conda-forge on first need."""

import asyncio
import os
import platform
import shutil
from pathlib import Path
from typing import Any

import yaml
from filelock import FileLock

from ..core.console import console, notice
from ..core.errors import UserError, require
from ..core.files import decode, write_text
from ..core.machine import cache_folder

VERSION = "7.0.0"
"""The one build on conda-forge that has the vehicle module."""
PACKAGES = [f"pychrono={VERSION}", "python=3.10", "numpy"]
PYTHON_VARIABLE = "NRD_CHRONO_PYTHON"
CHANNEL = "conda-forge"
CONDA_SETTINGS = (
    *("/etc/conda/.condarc", "$CONDA_ROOT/.condarc", "~/.config/conda/.condarc"),
    *("~/.conda/.condarc", "~/.condarc", "~/.mambarc", "$CONDA_PREFIX/.condarc", "$CONDARC"),
)
"""In conda's order: the last one wins."""


def prefix() -> Path:
    return cache_folder() / f"chrono-{VERSION}"


def installed_python() -> str | None:
    if named := os.environ.get(PYTHON_VARIABLE):
        return named
    return str(prefix() / "bin" / "python") if (prefix() / "nrd-installed").exists() else None


def python_command(python: str) -> list[str]:
    """Starts an interpreter. Only the one that nrd installed is deaf to PYTHONPATH and its kin."""
    return [python, "-I"] if Path(python).is_relative_to(prefix()) else [python]


def why_unavailable() -> str | None:
    system = platform.system(), platform.machine()
    if os.environ.get(PYTHON_VARIABLE) or system == ("Linux", "x86_64"):
        return None
    return (
        f"Chrono {VERSION} has no build for {' '.join(system)}, only for Linux x86-64. "
        f"Set {PYTHON_VARIABLE} to a Python that has it, if you have built one."
    )


def chrono_python() -> str:
    """The interpreter that has PyChrono, installed now if need be."""
    if reason := why_unavailable():
        raise UserError(reason)
    if installed_python() is None:
        cache_folder().mkdir(parents=True, exist_ok=True)
        with FileLock(cache_folder() / "chrono.lock"):
            if installed_python() is None:  # another process may have held the lock
                install()
    python = installed_python()
    assert python is not None
    require(
        shutil.which(python),
        f"{python} is not a program. Correct or unset {PYTHON_VARIABLE}, or delete {prefix()}.",
    )
    return python


def channel() -> str:
    """conda-forge, or the mirror of it that the user's conda or mamba settings name."""
    settings: dict[str, Any] = {}
    for name in CONDA_SETTINGS:
        if (file := Path(os.path.expandvars(name)).expanduser()).is_file():
            settings |= yaml.safe_load(decode(file.read_bytes(), file)) or {}
    mirrors = (settings.get("mirrored_channels") or {}).get(CHANNEL) or []
    listed = [
        url for url in settings.get("channels") or [] if url.rstrip("/").endswith(f"/{CHANNEL}")
    ]
    if urls := [*mirrors, *listed]:
        return urls[0]
    alias = os.environ.get("CONDA_CHANNEL_ALIAS") or settings.get("channel_alias")
    base = (settings.get("custom_channels") or {}).get(CHANNEL) or alias
    return f"{base.rstrip('/')}/{CHANNEL}" if base else CHANNEL


def install() -> None:
    import rattler

    async def solve_and_link() -> None:
        config = rattler.Config.load_from_default_locations("pixi")  # its mirrors and proxies
        downloads = cache_folder() / "conda"
        gateway = rattler.Gateway.from_config(config, downloads / "repodata")
        virtual = rattler.VirtualPackage.detect()
        records = await rattler.solve([channel()], PACKAGES, gateway, virtual_packages=virtual)
        await rattler.install(
            records, prefix(), downloads / "pkgs", show_progress=console.is_terminal, config=config
        )

    notice(f"Installing PyChrono {VERSION} into {prefix()} (a download of 360 MB, 1.1 GB on disk).")
    shutil.rmtree(prefix(), ignore_errors=True)  # what an interrupted attempt left
    try:
        asyncio.run(solve_and_link())
    except Exception as error:
        raise UserError(
            f"Could not install Chrono: {' '.join(str(error).split())}. Check the network and the "
            f"free disk space, then run `nrd doctor --install-chrono`; or set {PYTHON_VARIABLE}."
        ) from None
    write_text(prefix() / "nrd-installed", "\n".join(PACKAGES) + "\n")
