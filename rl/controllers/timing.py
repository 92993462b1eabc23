"""The time that a planner's steps take."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

PLANNING = ("plan_ms", "plan_failed")
"""The diagnostics that mark a controller as a planner."""


def planning_statistics(steps: Mapping[str, ArrayLike], dt: float) -> dict[str, float]:
    """From each of the `PLANNING` diagnostics at every step."""
    median, rare, worst = np.quantile(np.asarray(steps["plan_ms"]), [0.5, 0.99, 1.0]).tolist()
    return {
        "step_median_ms": median,
        "step_p99_ms": rare,
        "step_max_ms": worst,
        "control_period_ms": 1000 * dt,
        "failed_plans": int(np.sum(steps["plan_failed"])),
    }
