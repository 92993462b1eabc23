"""Measures the model's open-loop error on the test episodes, beside baselines."""

from copy import deepcopy
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from ...core.files import plain, write_json
from ...core.statistics import interval, resamples
from ...datamodules.datamodule import load_split
from ...datamodules.episodes import Episodes
from ...models.checkpoint import load_dynamics
from ...models.devices import choose_device
from ...models.dynamics import Dynamics
from ...models.ridge import linear_model, start_from_ridge
from ...models.rigid_body import RigidBody
from ...models.rollout import (
    LEAD_IN,
    Predictor,
    RolloutErrors,
    hold_last_value,
    horizon_steps,
    rollout_errors,
    start_points,
)
from ..run import Run

MOST_ROLLOUTS = 8192
EXAMPLES = 6


def reason(run: Run) -> str | None:
    return None if run.is_complete("evaluation") else "the model has not been tested"


def evaluate(run: Run) -> None:
    run.need("model", "nrd fit")
    model, store = load_dynamics(run.folder, run.study.compile), run.need_dataset()
    train, validation, test = (
        load_split(store, model.abstraction, split) for split in ("train", "validation", "test")
    )
    horizons = run.study.rollout.horizons_s
    with run.working_on("evaluation"):
        linear = linear_model(model)
        steps = horizon_steps(validation, max(horizons))
        start_from_ridge(linear, train.with_mirror_images(), validation, steps)
        predictors: dict[str, tuple[Dynamics, Predictor | None]] = {
            "model": (deepcopy(model).to(choose_device(run.study.device)), None),
            "linear": (linear, None),
            "hold": (model, hold_last_value(model)),
        }
        if rigid_body := run.study.rollout.rigid_body:
            predictors["rigid body"] = model, RigidBody(rigid_body, model)
        entries, curves, examples = [], [], []
        for condition, episodes in test.by_condition().items():
            all_steps = sorted({horizon_steps(episodes, seconds) for seconds in horizons})
            for name, (owner, predict) in predictors.items():
                label = {"predictor": name, "condition": condition, "split": "test"}
                measured = [measure(owner, predict, episodes, steps) for steps in all_steps]
                entries += [label | figures for figures, _ in measured]
                curves.append(label | measured[-1][1])
            share = -(-EXAMPLES // len(test.by_condition()))
            examples += example_paths(model, episodes, all_steps[-1])[:share]
        content = {"rollout": entries, "curves": curves, "examples": examples[:EXAMPLES]}
        write_json(run.folder / "evaluation" / "rollout.json", plain(content))


def by_channel(model: Dynamics, values: Any) -> dict[str, Any]:
    names = [*model.abstraction.state, *model.abstraction.recovered_channels]
    return dict(zip(names, values, strict=True))


def openings(episodes: Episodes, steps: int) -> Tensor:
    """The first start point of each episode."""
    rows = start_points(episodes, steps)
    return rows[~torch.isin(rows - 1, rows)]


def measure(
    model: Dynamics, predict: Predictor | None, episodes: Episodes, steps: int
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The figures at the horizon's end, and the curves up to it."""
    rows = start_points(episodes, steps, MOST_ROLLOUTS)
    errors = rollout_errors(model, episodes, rows, steps, predict)
    rmse = [sample.rmse()[-1] for sample in resampled(errors)]
    ci95: dict[str, Any] = {"rmse": by_channel(model, map(interval, torch.stack(rmse, dim=1)))}
    figures = {
        "horizon_s": round(steps * model.dt, 6),
        "episodes": len(episodes.episode_of_row[rows].unique()),
        "rollouts": len(rows),
        "rmse": by_channel(model, errors.rmse()[-1]),
        "ci95": ci95,
    }
    if model.recovery.position_size:
        from_opening = rollout_errors(model, episodes, openings(episodes, steps), steps, predict)
        for suffix, each in ("", errors), ("_from_opening", from_opening):
            name = f"error_over_distance{suffix}"
            figures[name] = each.error_over_distance()[-1]
            ci95[name] = interval([sample.error_over_distance()[-1] for sample in resampled(each)])
    position = (errors.squared_position.sum(0) / errors.count.sum()).sqrt()
    return figures, {
        "dt": model.dt,
        "position": position,
        "rmse": by_channel(model, errors.rmse().T),
    }


def resampled(errors: RolloutErrors) -> list[RolloutErrors]:
    """Bootstrap samples of whole blocks."""
    errors = replace(errors, squared=errors.squared[:, -1:]).select(errors.count > 0)
    return [errors.select(torch.from_numpy(rows)) for rows in resamples(len(errors.count))]


def example_paths(model: Dynamics, episodes: Episodes, steps: int) -> list[dict[str, Any]]:
    """True and predicted positions for the openings of the first test episodes, unselected."""
    first = len(model.abstraction.state)
    position = slice(first, first + min(model.recovery.position_size, 2))
    if model.recovery.position_size < 2:
        return []
    rows = openings(episodes, steps)[:EXAMPLES]
    windows = episodes.windows(rows, LEAD_IN, steps)
    predicted = model.predict(windows, LEAD_IN + 1)
    entries = [episodes.entries[index] for index in episodes.episode_of_row[rows]]
    return [
        {"episode": entry.id, "family": entry.family, "true": true, "predicted": path}
        for entry, true, path in zip(
            entries, windows[:, LEAD_IN + 1 :, position], predicted[..., position], strict=True
        )
    ]
