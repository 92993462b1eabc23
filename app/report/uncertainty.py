"""For `stages/transfer.py`, until it calls `rl.scores.outside_warning`."""

from typing import Any

import numpy as np

from ...rl.caution import share_outside
from ...rl.scores import outside_warning


def time_outside(uncertainty: Any, controller: str, cases: str, plant: str, replays: Any) -> tuple:
    return controller, cases, np.mean([share_outside(uncertainty, replay) for replay in replays])


def warnings_of(entries: list[tuple]) -> list[str]:
    return [line for entry in entries if (line := outside_warning(*entry))]
