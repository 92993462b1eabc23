"""Settings of a scene that are drawn anew for each episode."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..core.seeds import derive_seed

Vary = Mapping[str, list[Any] | None]
"""Per setting, two numbers for a range, or any other list of choices. One that is None is not
drawn, but is recorded like those that are."""


def is_range(values: list[Any]) -> bool:
    return len(values) == 2 and are_numbers(values)


def are_numbers(values: list[Any]) -> bool:
    return all(type(value) in (int, float) for value in values)


def drawn(vary: Vary, seed: int) -> dict[str, Any]:
    """Those of an episode. Each follows from the seed and its own name alone."""
    settings = {}
    for name, values in vary.items():
        rng = np.random.default_rng(derive_seed(seed, name))
        if values and is_range(values):
            settings[name] = float(rng.uniform(*sorted(values)))
        elif values:
            settings[name] = values[rng.integers(len(values))]
    return settings


def recorded(vary: Vary) -> list[str]:
    """The settings that become channels: all that are numbers."""
    return [name for name, values in vary.items() if are_numbers(values or [])]
