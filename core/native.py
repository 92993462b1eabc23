"""Builds small C++ libraries for this processor, and keeps them in the cache."""

import ctypes
import os
import platform
import shlex
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path

from .console import notice
from .files import digest
from .machine import cache_folder, processor

ALGEBRA = Path(__file__).with_name("algebra.h")
# Not -ffast-math: a NaN must stay one, since it marks a diverged row.
FLAGS = "-std=c++17 -O3 -march=native -fno-math-errno -fno-trapping-math -shared -fPIC"
THREADED, SERIAL = "-fopenmp", "-fopenmp-simd"


class CompileError(Exception):
    """There is no compiler, or it fails. The message is its first error."""


def build(source: Path, constants: Mapping[str, int]) -> ctypes.CDLL | None:
    """The library of `source` with its sizes fixed. Without a compiler, none, after one notice."""
    try:
        return compiled(source, constants)[0]
    except CompileError as error:
        fall_back(str(error))
        return None


def compiler() -> list[str]:
    """The command that compiles C++."""
    return shlex.split(os.environ.get("CXX") or "c++")


def compiled(
    source: Path, constants: Mapping[str, int], generated: str = "", options: Sequence[str] = ()
) -> tuple[ctypes.CDLL, bool]:
    """The library, and whether it can use several threads. `generated` is its `generated.h`."""
    flags = [*FLAGS.split(), *options, *(f"-D{name}={value}" for name, value in constants.items())]
    if platform.machine() == "x86_64":
        flags.append("-mprefer-vector-width=512")
    try:
        return _load(source, generated, [*flags, THREADED]), True
    except CompileError:  # Apple's clang has no OpenMP, nor has another without libomp
        return _load(source, generated, [*flags, SERIAL]), False


def _load(source: Path, generated: str, flags: list[str]) -> ctypes.CDLL:
    command = [*compiler(), *flags]
    files = source, ALGEBRA, *sorted(source.parent.glob("*.h"))
    key = digest([*(file.read_text() for file in files), generated, command, processor()])
    library = cache_folder() / "kernels" / f"{source.stem}-{key}.so"
    try:
        if not library.exists():
            library.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=library.parent) as folder:
                built = Path(folder, library.name)
                Path(folder, "generated.h").write_text(generated)
                command += [f"-I{ALGEBRA.parent}", f"-I{folder}", "-o", str(built), str(source)]
                subprocess.run(command, check=True, capture_output=True, text=True)
                built.replace(library)
        return ctypes.CDLL(str(library))
    except subprocess.CalledProcessError as error:
        errors = (line for line in error.stderr.splitlines() if "error" in line)
        raise CompileError(next(errors, "it failed")) from None
    except OSError as error:
        raise CompileError(str(error)) from None


@cache
def fall_back(reason: str) -> None:
    notice(f"Running without fused kernels, which is slower. They need a C++ compiler: {reason}")
