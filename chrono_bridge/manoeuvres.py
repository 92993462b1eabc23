"""Seeded open-loop commands, declared in YAML for any robot."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from inspect import signature
from typing import Any

import numpy as np
from numpy.random import Generator

from ..core.errors import UserError, check_known, require
from ..core.settings import Positive

Range = float | list[float]
"""A number, or `[low, high]` to draw one from."""
Families = dict[str, dict[str, dict[str, Any]]]


def draw(rng: Generator, values: Range) -> float:
    if not isinstance(values, list):
        return float(values)
    low, high = values
    return float(rng.uniform(low, high))


def steps(
    rng: Generator, time: np.ndarray, hold: Range, level: Range = 1.0, cycle: list | None = None
) -> np.ndarray:
    """Levels held for `hold` seconds each. `cycle` lists more `{level, hold}` to take in turn."""
    phases = [{"level": level, "hold": hold}, *(cycle or [])]
    signal, start, count = np.zeros_like(time), 0.0, 0
    while start <= time[-1]:
        phase = phases[count % len(phases)]
        value, end = draw(rng, phase["level"]), start + max(draw(rng, phase["hold"]), time[1])
        signal[time.searchsorted(start) : time.searchsorted(end)] = value
        start = end
        count += 1
    return signal


def sine(
    rng: Generator,
    time: np.ndarray,
    frequency: Range,
    end_frequency: Range | None = None,
    amplitude: Range = 1.0,
) -> np.ndarray:
    """A sine in Hz, or a chirp if `end_frequency` is given."""
    first = draw(rng, frequency)
    last = first if end_frequency is None else draw(rng, end_frequency)
    cycles = first * time + (last - first) * time**2 / (2 * time[-1])
    return draw(rng, amplitude) * np.sin(2 * np.pi * cycles)


def noise(rng: Generator, time: np.ndarray, std: Range, memory: Range) -> np.ndarray:
    """An Ornstein-Uhlenbeck process from zero, with a time constant of `memory` seconds."""
    decay = np.exp(-time[1] / draw(rng, memory))
    kicks = rng.normal(size=len(time)) * draw(rng, std) * np.sqrt(1 - decay**2)
    signal = np.zeros_like(time)
    for row in range(1, len(time)):
        signal[row] = decay * signal[row - 1] + kicks[row]
    return signal


SIGNALS: dict[str, Callable[..., np.ndarray]] = {"steps": steps, "sine": sine, "noise": noise}


@dataclass(frozen=True)
class Manoeuvres:
    """Families of commands. `docs/configuration.md` shows how they are written."""

    families: Families
    """Per family and action, the signals to add up. `a/b` sends the positive part to `a` and the
    negative part to `b`."""
    bands: dict[str, dict[str, Range]]
    """An episode draws one band, and from it a scale for each action."""
    rate_limits: dict[str, Positive]
    """The fastest change of an action, per second."""
    either_sign: list[str]
    """Actions whose sign is drawn anew for each episode."""

    def family(self, index: int) -> str:
        """That of a dataset's episode: the families take turns."""
        return sorted(self.families)[index % len(self.families)]

    def commands(
        self, family: str, seed: int, rows: int, rate: float, bounds: Mapping[str, tuple]
    ) -> dict[str, np.ndarray]:
        """`rows` values for each action. `bounds` gives each one's unit, lowest and highest."""
        rng = np.random.default_rng(seed)
        time = np.arange(rows) / rate
        band = self.bands[rng.choice(sorted(self.bands))] if self.bands else {}
        commands = {name: np.zeros(rows) for name in bounds}
        for key, terms in sorted(self.families[family].items()):
            scales = {name: terms.get("scale", band.get(name, 1.0)) for name in key.split("/")}
            signal = np.zeros(rows)
            for kind in sorted(terms.keys() & SIGNALS):
                signal += SIGNALS[kind](rng, time, **terms[kind])
            signal[time < draw(rng, terms.get("after", 0.0))] = 0.0
            if key in self.either_sign:
                signal *= rng.choice([-1, 1])
            parts = [signal.clip(min=0), (-signal).clip(min=0)] if "/" in key else [signal]
            for (name, scale), part in zip(scales.items(), parts, strict=True):
                command = (draw(rng, scale) * part).clip(*bounds[name][1:])
                commands[name] = limit_rate(command, self.rate_limits.get(name, np.inf) / rate)
        # Rounded as the store will round them, so that the record is exactly what was applied.
        return {name: commands[name].clip(*bounds[name][1:]).astype(np.float32) for name in bounds}

    def check(self, bounds: Mapping[str, tuple]) -> None:
        """Refuse manoeuvres that a scene with these actions cannot follow."""
        require(self.families, "collect.manoeuvres.families is empty. Declare at least one family.")
        banded = [name for band in self.bands.values() for name in band]
        names = [*banded, *self.rate_limits, *self.either_sign]
        check_known("action", names, bounds, "collect.manoeuvres")
        self.check_families(bounds, "collect.manoeuvres.families")

    def check_families(self, bounds: Mapping[str, tuple], setting: str) -> None:
        """The part of `check` that concerns the families, which `setting` declares."""
        for family, actions in self.families.items():
            where = f"{setting}.{family}"
            try:
                for key, terms in actions.items():
                    check_known("action", key.split("/"), bounds, where)
                    check_known("key", terms, [*SIGNALS, "scale", "after"], f"{where}.{key}")
                    for kind in terms.keys() & SIGNALS:
                        accepted = list(signature(SIGNALS[kind]).parameters)[2:]
                        check_known("key", terms[kind], accepted, f"{where}.{key}.{kind}")
                with np.errstate(all="ignore"):
                    drawn = self.commands(family, seed=0, rows=100, rate=1.0, bounds=bounds)
                if not np.isfinite(list(drawn.values())).all():
                    raise ValueError("its commands are not finite")
            except (TypeError, ValueError, KeyError, ArithmeticError) as error:
                raise UserError(
                    f"{where} is not valid: {error}. See docs/configuration.md."
                ) from None


def limit_rate(signal: np.ndarray, largest_step: float) -> np.ndarray:
    limited, last = np.empty_like(signal), 0.0
    for row, value in enumerate(signal):
        limited[row] = last = min(max(value, last - largest_step), last + largest_step)
    return limited
