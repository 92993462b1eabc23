"""Builds small C++ libraries for this processor, and keeps them in the cache."""

import ctypes
import os
import platform
import shlex
import subprocess
import tempfile
from collections.abc import Mapping
from functools import cache
from pathlib import Path

from .console import notice
from .files import digest
from .machine import cache_folder, processor

ALGEBRA = Path(__file__).with_name("algebra.h")
# Not -ffast-math: a NaN must stay one, since it marks a diverged row.
FLAGS = "-std=c++17 -O3 -march=native -fopenmp -fno-math-errno -fno-trapping-math -shared -fPIC"


def build(source: Path, constants: Mapping[str, int]) -> ctypes.CDLL | None:
    """`source` with its sizes fixed. Without a compiler, none, after one line of notice."""
    flags = [*FLAGS.split(), *(f"-D{name}={value}" for name, value in constants.items())]
    flags += ["-mprefer-vector-width=512"] * (platform.machine() == "x86_64")
    key = digest([source.read_text(), ALGEBRA.read_text(), flags, processor()])
    library = cache_folder() / "kernels" / f"{source.stem}-{key}.so"
    try:
        if not library.exists():
            library.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=library.parent) as folder:
                built, compiler = Path(folder, library.name), os.environ.get("CXX") or "c++"
                command = [*shlex.split(compiler), *flags, f"-I{ALGEBRA.parent}", "-o", str(built)]
                subprocess.run([*command, source], check=True, capture_output=True, text=True)
                built.replace(library)
        return ctypes.CDLL(str(library))
    except subprocess.CalledProcessError as error:
        _fall_back(
            next((line for line in error.stderr.splitlines() if "error" in line), "it failed")
        )
    except OSError as error:
        _fall_back(str(error))
    return None


@cache
def _fall_back(reason: str) -> None:
    notice(f"Running without fused kernels, which is slower. They need a C++ compiler: {reason}")
