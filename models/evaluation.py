"""Measures the model's open-loop error on the test episodes, beside baselines."""

import math
from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from ..core.errors import require
from ..core.files import plain, write_json
from ..core.settings import Positive
from ..core.statistics import estimate
from ..datamodules.datamodule import load_split
from ..datamodules.episodes import Episodes
from ..datamodules.store import EpisodeStore, Source
from .devices import choose_device
from .dynamics import Dynamics
from .free_run import free_runs, score_free_runs
from .ridge import linear_model, start_from_ridge
from .rigid_body import RigidBody, RigidBodySettings
from .rollout import (
    LEAD_IN,
    MOST_ROLLOUTS,
    Predictor,
    RolloutErrors,
    held_out_errors,
    hold_last_value,
    horizon_steps,
    lead_in,
    openings,
    rollout_errors,
    start_points,
)

EXAMPLES = 6
MOST_SHOWN_ROWS, MOST_SHOWN_CHANNELS = 2000, 12

Predictors = dict[str, tuple[Dynamics, Predictor | None]]


@dataclass(frozen=True)
class RolloutSettings:
    """The section `rollout`.

    Args:
        horizons_s: Those that are reported. The longest also selects the checkpoint.
        validation_rollouts: For each condition.
        monitor: What selects the checkpoint; by default the rollout error.
        free_run: The first rows from which whole episodes are predicted too.
        tolerances: For each channel, the RMSE up to which the model counts as trustworthy.
        rigid_body: A further baseline.
    """

    horizons_s: Annotated[
        list[Annotated[float, Field(gt=0, le=1e6)]], Field(min_length=1, max_length=64)
    ]
    validation_rollouts: Annotated[int, Field(gt=0, le=10**6)]
    monitor: Literal["validation/rollout_error", "validation/one_step_loss", "last"] | None
    tolerances: dict[str, Positive]
    rigid_body: RigidBodySettings | None
    free_run: Annotated[int, Field(gt=0, le=10**6)] | None = None


def evaluate(
    model: Dynamics,
    store: EpisodeStore,
    horizons_s: Sequence[float],
    rigid_body: RigidBodySettings | None,
    folder: Path,
    device: str = "cpu",
    free_run: int | None = None,
) -> None:
    """Write `rollout.json`: the figures and curves of each predictor, and example paths."""
    train, validation, test = (
        load_split(store, model.abstraction, split) for split in ("train", "validation", "test")
    )
    # A baseline that sees less of the past than the model's linear path would flatter it.
    linear = linear_model(model, max(LEAD_IN + 1, model.architecture.lags))
    steps = horizon_steps(validation, max(horizons_s))
    start_from_ridge(linear, train.with_images(model.abstraction.group()), validation, steps)
    predictors: Predictors = {
        "model": (deepcopy(model).to(choose_device(device)), None),
        "linear": (linear, None),
        "hold": (model, hold_last_value(model)),
    }
    if rigid_body:
        predictors["rigid body"] = model, RigidBody(rigid_body, model)
    entries, curves, examples, conditions = [], [], [], test.by_condition()
    for condition, episodes in conditions.items():
        all_steps = sorted({horizon_steps(episodes, seconds) for seconds in horizons_s})
        for name, (owner, predict) in predictors.items():
            label = {"predictor": name, "condition": condition, "split": "test"}
            measured = [measure(owner, predict, episodes, steps) for steps in all_steps]
            entries += [label | figures for figures, _ in measured]
            curves.append(label | measured[-1][1])
        share = math.ceil(EXAMPLES / len(conditions))
        examples += example_paths(model, episodes, all_steps[-1])[:share]
    content = {"rollout": entries, "curves": curves, "examples": examples[:EXAMPLES]}
    if free_run:
        check_free_run(store, free_run)
        content |= _free_runs(predictors, validation, test, free_run)
    write_json(folder / "rollout.json", plain(content))


def check_free_run(store: EpisodeStore, known: int) -> None:
    require(
        any(episode.rows > known for episode in store.select("test")),
        f"No test episode has over {known} rows. Lower rollout.free_run.",
    )


def _free_runs(
    predictors: Predictors, validation: Episodes, test: Episodes, known: int
) -> dict[str, Any]:
    """The model's figures on validation, by which to choose settings, and everyone's on test."""
    model, entries, shown = predictors["model"][0], [], dict[str, Any]()
    for split, names in ("validation", ["model"]), ("test", list(predictors)):
        parts = (test if split == "test" else validation).by_condition().items()
        for (condition, episodes), name in product(parts, names):
            owner, predict = predictors[name]
            if not (runs := free_runs(owner, episodes, known, predict)):
                continue
            label = {"predictor": name, "condition": condition, "split": split, "known_rows": known}
            entries.append(label | score_free_runs(model, episodes, runs))
            if split == "test" and name not in shown:
                index, run = next(iter(runs.items()))
                rows = torch.arange(0, len(run), 1 + len(run) // MOST_SHOWN_ROWS)
                shown |= {"episode": episodes.entries[index].id, "time": (known + rows) * model.dt}
                for key, table in ("true", episodes.tables()[index][known:]), (name, run):
                    shown[key] = _shown(model, table[rows])
    return {"free_run": entries, "free_run_example": shown}


def _shown(model: Dynamics, table: Tensor) -> dict[str, Tensor]:
    """Some columns, the recovered ones first."""
    roles = model.abstraction
    names = [*roles.recovered_channels, *roles.state][:MOST_SHOWN_CHANNELS]
    return dict(zip(names, table[:, roles.indices(names)].T, strict=True))


def save_predictions(
    tables: Sequence[Tensor], channels: list[str], data: EpisodeStore, folder: Path, known: int = 0
) -> None:
    """Write what Lightning's `predict` gave for the test episodes as an episode store.

    Those that have only their `known` rows are left out.
    """
    units = {name: data.channels.get(name, "") for name in channels}
    store = EpisodeStore(folder, data.rate, units, Source(predicted_from="data"))
    episodes = [episode for episode in data.select("test") if episode.rows > 1]
    with store.adding() as add:
        for episode, table in zip(episodes, tables, strict=False):
            if episode.rows <= known:
                continue
            rows = table[table.isfinite().all(1).cumprod(0).bool()].cpu().numpy()
            failure = "the rollout diverged" if len(rows) < len(table) else None
            columns = dict(zip(channels, rows.T, strict=True))
            add(replace(episode, failure=failure), columns)


def by_channel(model: Dynamics, values: Any) -> dict[str, Any]:
    """Names one value for each of the state and the recovered channels."""
    names = [*model.abstraction.state, *model.abstraction.recovered_channels]
    return dict(zip(names, values, strict=True))


def measure(
    model: Dynamics, predict: Predictor | None, episodes: Episodes, steps: int
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The figures at the horizon's end, and the curves up to it."""
    errors = held_out_errors(model, episodes, steps, predict)
    figures: dict[str, Any] = {
        "horizon_s": round(steps * model.dt, 6),
        "episodes": len(episodes.episode_of(start_points(episodes, steps, MOST_ROLLOUTS)).unique()),
        "rollouts": int(errors.count.sum()),
        "rmse": by_channel(model, errors.rmse()[-1]),
        "ci95": {},
    }
    if ends := interval_of(errors, RolloutErrors.rmse):
        figures["ci95"]["rmse"] = by_channel(model, ends)
    if model.recovery.position_size:
        from_opening = rollout_errors(model, episodes, openings(episodes, steps), steps, predict)
        for suffix, each in ("", errors), ("_from_opening", from_opening):
            name = f"error_over_distance{suffix}"
            figures[name] = each.error_over_distance()[-1]
            if ends := interval_of(each, RolloutErrors.error_over_distance):
                figures["ci95"][name] = ends
    position = (errors.squared_position.sum(0) / errors.count.sum()).sqrt()
    return figures, {
        "dt": model.dt,
        "position": position,
        "rmse": by_channel(model, errors.rmse().T),
    }


def interval_of(errors: RolloutErrors, figure: Callable[[RolloutErrors], Tensor]) -> Any:
    """The 95% interval of a figure at the horizon's end, over whole blocks; none if too few."""
    errors = replace(errors, squared=errors.squared[:, -1:]).select(errors.count > 0)
    blocks = np.arange(len(errors.count))
    return estimate(lambda drawn: figure(errors.select(torch.from_numpy(drawn)))[-1], blocks).ci95


def example_paths(model: Dynamics, episodes: Episodes, steps: int) -> list[dict[str, Any]]:
    """True and predicted positions for the openings of the first test episodes, unselected."""
    if model.recovery.position_size < 2:
        return []
    first = len(model.abstraction.state)
    position = slice(first, first + 2)
    rows, past = openings(episodes, steps)[:EXAMPLES], lead_in(episodes) + 1
    windows = episodes.windows(rows, past - 1, steps)
    predicted = model.predict(windows, past, episodes.ground(rows))
    entries = [episodes.entries[index] for index in episodes.episode_of(rows)]
    return [
        {"episode": entry.id, "family": entry.family, "true": true, "predicted": path}
        for entry, true, path in zip(
            entries, windows[:, past:, position], predicted[..., position], strict=True
        )
    ]
