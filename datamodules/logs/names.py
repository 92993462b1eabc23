"""Column names: their units, and what counts as the same name."""

import re
import unicodedata
from functools import lru_cache

SECONDS = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}
SPELLINGS = {
    **dict.fromkeys(["sec", "secs", "second", "seconds"], "s"),
    **dict.fromkeys(["msec", "msecs", "millis", "milliseconds"], "ms"),
    **dict.fromkeys(["μs", "usec", "usecs", "micros", "microseconds"], "us"),
    **dict.fromkeys(["nsec", "nsecs", "nanos", "nanosec", "nanoseconds"], "ns"),
    **dict.fromkeys(["°", "degree", "degrees"], "deg"),
}
SUFFIXES = {
    **{unit: unit for unit in [*SECONDS, "m", "rad", "deg"]},
    "mps": "m/s",
    "mps2": "m/s^2",
    "radps": "rad/s",
}
TIME_WORDS = {"time", "timestamp", "stamp", "datetime", "timeus", "timems"}
INSTANCE_WORDS = {"instance", "id", "sensor", "device", "source", "robot"}
"""The last word in the name of a column that tells whose sample a row is."""
BRACKETED = re.compile(r"(.+?)\s*[(\[{]([^()\[\]{}]*)[)\]}]")


def words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", unicodedata.normalize("NFKC", name).casefold())


@lru_cache(maxsize=1 << 16)
def key(name: str) -> str:
    """The same for `Yaw Rate`, `yaw_rate` and `/yaw/rate`."""
    return "_".join(words(name))


def standard_unit(unit: str) -> str:
    return SPELLINGS.get(unit.casefold(), SUFFIXES.get(unit.casefold(), unit))


def split_unit(heading: str) -> tuple[str, str]:
    """A name fit for YAML and the command line, and the unit that the heading gives."""
    name, unit = unicodedata.normalize("NFKC", heading).strip(), ""
    if (match := BRACKETED.fullmatch(name)) and not match[2].isdigit():  # q[0] is an index
        name, unit = match[1], standard_unit(match[2].strip())
    name = re.sub(r"[^\w.]+", "_", name.replace("/", ".")).strip("_.")
    stem, _, suffix = key(name).rpartition("_")
    return name, unit or (SUFFIXES.get(suffix, "") if stem else "")
