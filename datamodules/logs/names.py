"""Column names: their units, and what counts as the same name."""

import re
import unicodedata

SECONDS = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}
SPELLINGS = {
    **dict.fromkeys(["sec", "secs", "second", "seconds"], "s"),
    **dict.fromkeys(["msec", "millis", "milliseconds"], "ms"),
    **dict.fromkeys(["μs", "usec", "micros", "microseconds"], "us"),
    **dict.fromkeys(["nsec", "nanos", "nanoseconds"], "ns"),
    **dict.fromkeys(["°", "degree", "degrees"], "deg"),
}
SUFFIXES = {
    **{unit: unit for unit in [*SECONDS, "m", "rad", "deg"]},
    "mps": "m/s",
    "mps2": "m/s^2",
    "radps": "rad/s",
}
BRACKETED = re.compile(r"(.+?)\s*[(\[{]([^()\[\]{}]*)[)\]}]")


def words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", unicodedata.normalize("NFKC", name).casefold())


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
