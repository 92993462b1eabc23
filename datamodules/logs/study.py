"""The study file for an imported dataset."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from ...core.errors import require
from ...core.studies import STUDY_FORMAT
from ..store import SPLITS, EpisodeStore
from .derived import Derived
from .roles import Roles

HEADER = "# Written by `nrd import`."
LAGS = 8
MODEL_LAGS = 12  # as in parts/logs.yaml
PLAN_STEPS = 16
LONGEST_UNROLL = 32
CROP_HISTORY = 18
USUAL_HORIZON_S = 1.0
USUAL_STEPS = (5, 100)
EPISODE_STEPS = 100
PATH_TOLERANCE_S = 0.02  # of travel at the usual speed
STATE_TOLERANCE = 0.1  # standard deviations
MOST_EPISODES = 20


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


def study_text(
    name: str,
    store: EpisodeStore,
    roles: Roles,
    steps: list[int],
    tolerances: dict[str, float],
    delay: int,
    derived: Derived | None,
) -> str:
    """The commented study file. `steps` are its horizons, and `delay` the steps of dead time."""
    check = store.source.pose_check
    recovered = check.get("recovered")
    state = derived.state if derived else roles.state if recovered else roles.measured
    lines = [
        f"{HEADER} Edit it freely; `nrd run --help` lists every setting.",
        f"format: {STUDY_FORMAT}",
        "extends: parts/logs.yaml  # a model and a fit that suit minutes of real data",
        f"study: {_flow(name)}",
        f"rate: {store.rate!r}  # Hz, as in data/; import again to change it",
        "",
        "abstraction:  # any channel that `nrd inspect` lists can take a role",
        f"  state: {_flow(state)}",
        f"  action: {_flow(roles.action)}",
    ]
    if derived:
        lines.append("  recovered:  # summed, not learned")
        lines += [f"    {key}: {_flow(v)}" for key, v in asdict(derived.recovered).items() if v]
    elif recovered:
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
    unroll = min(steps[-1], LONGEST_UNROLL)
    lines += ["", "model:", f"  unroll: {unroll}  # steps that it learns to predict on its own"]
    if delay:
        lines += [
            f"  lags: {delay + MODEL_LAGS}  # an action takes {delay} steps to act",
            f"mppi: {{steps: {delay + PLAN_STEPS}}}  # so a plan must reach beyond them",
        ]
    lines += [
        f"data: {{crop: {unroll + CROP_HISTORY + delay}}}  # the unrolled steps, and some history",
        "",
        "rollout:",
        f"  horizons_s: {_flow([round(n / store.rate, 6) for n in steps])}"
        "  # the last one selects the checkpoint",
        f"  tolerances: {_flow(tolerances)}"
        "  # per channel; the report then says how far ahead to trust the model",
        "",
        *_task_lines(store, roles, tolerances),
    ]
    return "\n".join(lines) + "\n"


def _task_lines(store: EpisodeStore, roles: Roles, tolerances: dict[str, float]) -> Iterator[str]:
    """Follow the logged paths if there is a pose, and otherwise the logged states."""
    if not roles.action or roles.is_spatial:
        yield "task: {class_path: null}  # it stops after the model"
        return
    check = store.source.pose_check
    shortest = min(max(episode.rows for episode in store.select(split)) for split in SPLITS)
    yield "task:  # `class_path: null` stops after the model"
    if check.get("recovered"):
        tolerance = PATH_TOLERANCE_S * check["displacement_m"] / check["horizon_s"]
        yield "  class_path: nrd.rl.tasks.tracking.PathTracking"
        yield "  init_args:"
        yield "    min_distance: 0.0"
        yield f"    tolerance: {_short(tolerance)}  # m; the error at which the reward has halved"
        yield f"    training_max_error: {_short(10 * tolerance)}"
        yield f"    max_error: {_short(60 * tolerance)}  # beyond it, an episode has failed"
    else:
        names = list(tolerances) or roles.pose[:2] or roles.state
        spread = {name: STATE_TOLERANCE * _deviation(store, name) for name in names}
        yield "  class_path: nrd.rl.tasks.channels.ChannelTracking  # or SetPoint"
        yield "  init_args:"
        yield "    tolerances:  # the channels to control, with errors that are small for them"
        yield from (f"      {_flow(n)}: {_short(tolerances.get(n, spread[n]))}" for n in names)
    yield f"    seconds: {round(min(EPISODE_STEPS, shortest - 1) / store.rate, 6)}"
    yield "    controls:  # the range and the fastest change a second in the training data"
    for name, limits in (store.source.controls or {}).items():
        low, high, rate = (float(f"{limits[key]:.6g}") for key in ("low", "high", "rate"))
        if low == high:  # the model knows nothing of other values
            high, rate = low + 1e-5 * max(abs(low), 1.0), 1.0
        yield f"      {_flow(name)}: {{low: {low}, high: {high}, rate: {rate or 1.0}}}"


def _deviation(store: EpisodeStore, name: str) -> float:
    episodes = store.select("train")
    some = episodes[:: -(-len(episodes) // MOST_EPISODES)]
    values = np.concatenate([store.read(episode, [name])[name] for episode in some])
    return float(values.std(dtype=float))


def _short(value: float) -> float:
    return float(f"{value:.2g}") or 1.0


def _flow(value: Any) -> str:
    """With every name quoted, since YAML reads `on` and `1e3` as other things."""
    return json.dumps(value, ensure_ascii=False)
