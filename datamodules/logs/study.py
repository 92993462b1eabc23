"""The study file for an imported dataset."""

import json
from collections.abc import Sequence
from typing import Any

from ...core.errors import require
from ...core.files import FORMAT
from ..store import SPLITS, EpisodeStore
from .roles import Roles

HEADER = "# Written by `nrd import`."
LAGS = 8
USUAL_HORIZON_S = 1.0
USUAL_STEPS = (5, 100)


def horizon_steps(store: EpisodeStore, asked: Sequence[float]) -> list[int]:
    """The horizons, shortest first. A single one is joined by a fifth of it."""
    rows, split = min((max(e.rows for e in store.select(split)), split) for split in SPLITS)
    room = rows - LAGS
    usual = min(max(round(USUAL_HORIZON_S * store.rate), USUAL_STEPS[0]), USUAL_STEPS[1])
    steps = [round(seconds * store.rate) for seconds in asked] or [min(usual, max(room // 2, 1))]
    require(
        min(steps) >= 1 and max(steps) <= room,
        f"--horizon must lie between one step, {1 / store.rate:.3g} s, and "
        f"{room / store.rate:.3g} s, which the longest {split} episode allows.",
    )
    return sorted({*steps, max(steps[0] // 5, 1)} if len(steps) == 1 else {*steps})


def study_text(name: str, store: EpisodeStore, roles: Roles, steps: list[int]) -> str:
    check = store.source.get("pose_check", {})
    recovered = check.get("recovered")
    lines = [
        f"{HEADER} Edit it freely; `nrd run --help` lists every setting.",
        f"format: {FORMAT}",
        f"study: {_flow(name)}",
        f"rate: {store.rate!r}  # Hz, as in data/; import again to change it",
        "",
        "abstraction:  # any channel that `nrd inspect` lists can take a role",
        f"  state: {_flow(roles.state if recovered else roles.measured)}",
        f"  action: {_flow(roles.action)}",
    ]
    if recovered:
        lines += [
            f"  recovered:  # integrated, not learned: off by {check['position_rmse_m']:.2g} m "
            f"after {check['horizon_s']:g} s even with the logged velocities",
            "    class_path: nrd.models.kinematics.PlanarPose",
            f"    channels: {_flow(roles.pose)}",
            f"    inputs: {_flow(check['inputs'])}",
        ]
    elif check:
        lines.append(f"  # The pose is learned: {check['reason']}.")
    if roles.angles:
        lines.append(f"  angles: {_flow(roles.angles)}")
    if roles.mirror:
        lines += [
            "  mirror:  # doubles the training data",
            f"    negate: {_flow(roles.mirror.negate)}",
            f"    swap: {_flow(roles.mirror.swap)}",
        ]
    lines += [
        "",
        "model:",
        f"  lags: {LAGS}  # real robots have delays and states that no log shows",
        "",
        "rollout:",
        f"  horizons_s: {_flow([round(n / store.rate, 6) for n in steps])}"
        "  # the last one selects the checkpoint",
    ]
    return "\n".join(lines) + "\n"


def _flow(value: Any) -> str:
    """With every name quoted, since YAML reads `on` and `1e3` as other things."""
    return json.dumps(value, ensure_ascii=False)
