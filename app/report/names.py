"""Plain names and units for the keys of `report.json`."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from .text import number, quantity, with_interval, with_unit

PLANTS = {"simulator": "the simulator", "surrogate": "the model"}
SHARE = "%"
METRICS = {
    "successes": ("successes", "episodes"),
    "chattering_episodes": ("chatter", "episodes"),
    "rmse_median_m": ("median position RMSE", "m"),
    "rmse_mean_m": ("mean position RMSE", "m"),
    "rmse_max_m": ("worst position RMSE", "m"),
    "cross_track_rmse_median_m": ("median RMSE across the path", "m"),
    "cross_track_rmse_max_m": ("worst RMSE across the path", "m"),
    "return_time_median_s": ("median time to come back", "s"),
    "overshoot_median_m": ("median overshoot of the line", "m"),
    "overshoot_max_m": ("worst overshoot of the line", "m"),
    "error_median": ("median RMS error", "tolerances"),
    "error_mean": ("mean RMS error", "tolerances"),
    "return_mean": ("mean return", "summed reward"),
    "return_median": ("median return", "summed reward"),
    "time_median_s": ("median time to the goal", "s"),
    "time_max_s": ("longest time to the goal", "s"),
    "path_efficiency_median": ("median straight over driven distance", SHARE),
    "final_distance_median_m": ("median distance left at the end", "m"),
    "final_angle_median_deg": ("median turn left at the end", "°"),
    "error_median_m": ("median distance left at the end", "m"),
    "world_error_median_m": ("median distance left, in the world's frame", "m"),
    "shielded_episodes": ("overruled by the shield", "episodes"),
    "shielded_step_share": ("steps overruled by the shield", SHARE),
    "contacts": ("contact", "episodes"),
    "limit_violations": ("joint beyond its limit", "episodes"),
    "step_median_ms": ("median time to plan a step", "ms"),
    "step_p99_ms": ("99th percentile of the time to plan", "ms"),
    "step_max_ms": ("longest time to plan a step", "ms"),
    "control_period_ms": ("control period", "ms"),
    "outside_data_share": ("time outside the data", SHARE),
    "failed_plans": ("failed plans", "steps"),
}
PREFIXES = {
    "activity_": ("activity of {}", "ranges/s"),
    "rate_limit_share_": ("steps with {} at its rate limit", SHARE),
    "return_mean_": ("mean return from {}", "summed reward"),
    "rmse_median_": ("median RMSE of {}", None),
}
"""For keys that end in a user's own name. A unit of none is that channel's."""


def spelled(score: str) -> str:
    """A score's name as a sentence has it."""
    return score.replace("rmse", "RMSE")


class Metric(NamedTuple):
    """How a figure of a transfer entry is shown."""

    name: str
    unit: str

    @classmethod
    def of(cls, key: str, units: Mapping[str, str]) -> "Metric":
        """For a key, given the channels' units. A user's own metric may end in its unit."""
        if key in METRICS:
            return cls(*METRICS[key])
        for prefix, (name, unit) in PREFIXES.items():
            if (own := key.removeprefix(prefix)) != key:
                return cls(name.format(own), unit or units.get(own, ""))
        *words, last = key.split("_")
        if words and last in ("m", "s", "ms", "rad"):
            return cls(" ".join(words), last)
        return cls(" ".join([*words, last]), "")

    @property
    def label(self) -> str:
        return with_unit(self.name, self.unit)

    def cell(self, value: float | None, ci95: Sequence[float] | None = None) -> str:
        """To stand beside its `label`."""
        if self.unit == SHARE and value is not None:
            value, ci95 = 100.0 * value, ci95 and [100.0 * end for end in ci95]
        return with_interval(value, ci95)

    def text(self, value: float) -> str:
        """With its unit, for a sentence."""
        return number(value, percent=True) if self.unit == SHARE else quantity(value, self.unit)
