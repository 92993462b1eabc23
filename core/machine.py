"""What this computer offers."""

import ctypes
import gc
import os
import platform
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from platformdirs import user_cache_path


def cache_folder() -> Path:
    """Where Chrono, built kernels and large tables go."""
    return Path(os.environ.get("NRD_CACHE") or user_cache_path("nrd"))


def usable_cores() -> int:
    """Cores that this process may use, under its affinity mask and its container's quota."""
    import joblib  # slow to import, and --help needs none of it

    return joblib.cpu_count()


def usable_memory() -> int:
    """In bytes, under the container's limit and this process's own."""
    if sys.platform == "win32":
        kilobytes = ctypes.c_ulonglong()
        ctypes.windll.kernel32.GetPhysicallyInstalledSystemMemory(ctypes.byref(kilobytes))
        return kilobytes.value * 1024
    limits = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
    with suppress(ImportError):
        import resource

        limits.append(resource.getrlimit(resource.RLIMIT_DATA)[0])
    with suppress(OSError):
        group = Path("/proc/self/cgroup").read_text().rpartition("::/")[2].strip()
        for folder in [Path(group), *Path(group).parents]:
            with suppress(OSError, ValueError):  # no such file, or a limit of "max"
                limits.append(int(Path("/sys/fs/cgroup", folder, "memory.max").read_text()))
    return min(limit for limit in limits if limit > 0)


def processor() -> dict[str, str]:
    """Its name and, on Linux, its instruction sets."""
    info, found = Path("/proc/cpuinfo"), {"model name": platform.processor() or platform.machine()}
    for line in info.read_text().partition("\n\n")[0].splitlines() if info.exists() else []:
        key, _, value = map(str.strip, line.partition(":"))
        if key in ("model name", "flags", "Features"):
            found[key] = value
    return found


def hardware() -> str:
    """The processor and its usable cores, in words."""
    return f"{processor()['model name']}, {usable_cores()} cores"


def keep_freed_memory() -> None:
    """Stop glibc from handing each large tensor back to the kernel: the page faults of taking it
    again cost a third of a training step."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        ctypes.CDLL(None).mallopt(mmap_threshold, 32 << 20)
        ctypes.CDLL(None).mallopt(trim_threshold, 512 << 20)


@contextmanager
def lasting_objects() -> Iterator[None]:
    """For importing PyTorch: searching its objects for garbage would take a fifth of that time."""
    is_first = "torch" not in sys.modules
    gc.disable()
    try:
        yield
    finally:
        if is_first:
            gc.freeze()
        gc.enable()
