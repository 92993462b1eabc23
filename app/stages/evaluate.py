"""Measures the model's open-loop error on the test episodes, beside two baselines."""

from typing import Any

import numpy as np
import torch

from ...core.files import write_json
from ...datamodules.datamodule import load_split
from ...datamodules.episodes import Episodes
from ...models.checkpoint import load_dynamics
from ...models.dynamics import Dynamics
from ...models.ridge import linear_model, start_from_ridge
from ...models.rollout import (
    LEAD_IN,
    RolloutErrors,
    hold_last_value,
    horizon_steps,
    rollout_errors,
    start_points,
)
from ..report.statistics import interval, plain, resamples
from ..run import Run

MOST_ROLLOUTS = 8192
EXAMPLES = 6


def reason(run: Run) -> str | None:
    return None if run.is_complete("evaluation") else "the model has not been tested"


def evaluate(run: Run) -> None:
    run.need("model", "nrd fit")
    model, store = load_dynamics(run.folder), run.need_dataset()
    train, validation, test = (
        load_split(store, model.abstraction, split) for split in ("train", "validation", "test")
    )
    horizons = run.study.rollout.horizons_s
    with run.working_on("evaluation"):
        linear = linear_model(model)
        steps = horizon_steps(validation, max(horizons))
        start_from_ridge(linear, train.with_mirror_images(), validation, steps)
        predictors = {
            "model": (model, None),
            "linear": (linear, None),
            "hold": (model, hold_last_value(model)),
        }
        entries, curves, examples = [], [], []
        for condition, episodes in test.by_condition().items():
            all_steps = sorted({horizon_steps(episodes, seconds) for seconds in horizons})
            for name, (owner, predict) in predictors.items():
                label = {"predictor": name, "condition": condition, "split": "test"}
                for steps in all_steps:
                    rows = start_points(episodes, steps, MOST_ROLLOUTS)
                    errors = rollout_errors(owner, episodes, rows, steps, predict)
                    entry = (
                        label | {"horizon_s": round(steps * model.dt, 6)} | summary(model, errors)
                    )
                    if model.recovery.position_size:
                        first = episodes.start_rows(LEAD_IN, steps, stride=len(episodes.table))
                        openings = rollout_errors(owner, episodes, first, steps, predict)
                        entry["error_over_distance_from_rest"] = openings.error_over_distance()[-1]
                    entries.append(entry)
                position = (errors.squared_position.sum(0) / errors.count.sum()).sqrt()
                rmse = by_channel(model, errors.rmse().T)
                curves.append(label | {"dt": model.dt, "position": position, "rmse": rmse})
            examples += example_paths(model, episodes, steps)
        content = {"rollout": entries, "curves": curves, "examples": examples[:EXAMPLES]}
        write_json(run.folder / "evaluation" / "rollout.json", plain(content))


def by_channel(model: Dynamics, values: Any) -> dict[str, Any]:
    names = [*model.abstraction.state, *model.abstraction.recovered_channels]
    return dict(zip(names, values, strict=True))


def summary(model: Dynamics, errors: RolloutErrors) -> dict[str, Any]:
    """The figures at the horizon's end, with intervals from resampling whole episodes."""
    errors = errors.select(errors.count > 0)
    at_end = RolloutErrors(
        errors.count, errors.squared[:, -1:], errors.squared_position, errors.distance
    )
    drawn = [at_end.select(torch.from_numpy(rows)) for rows in resamples(len(errors.count))]
    rmse = np.stack([sample.rmse()[-1] for sample in drawn], axis=1)
    ci95: dict[str, Any] = {"rmse": by_channel(model, [interval(values) for values in rmse])}
    figures = {"episodes": len(errors.count), "rollouts": int(errors.count.sum())}
    position = {}
    if model.recovery.position_size:
        position["error_over_distance"] = errors.error_over_distance()[-1]
        ci95["error_over_distance"] = interval([s.error_over_distance()[-1] for s in drawn])
    return figures | position | {"rmse": by_channel(model, errors.rmse()[-1]), "ci95": ci95}


def example_paths(model: Dynamics, episodes: Episodes, steps: int) -> list[dict[str, Any]]:
    """True and predicted positions for the openings of the first test episodes, unselected."""
    first = len(model.abstraction.state)
    position = slice(first, first + min(model.recovery.position_size, 2))
    rows = episodes.start_rows(LEAD_IN, steps, stride=len(episodes.table))[:EXAMPLES]
    if model.recovery.position_size < 2 or not len(rows):
        return []
    windows = episodes.windows(rows, LEAD_IN, steps)
    predicted = model.predict(windows, LEAD_IN + 1)
    entries = [episodes.entries[index] for index in episodes.episode_of_row[rows]]
    return [
        {"episode": entry.id, "family": entry.family, "true": true, "predicted": path}
        for entry, true, path in zip(
            entries, windows[:, LEAD_IN + 1 :, position], predicted[..., position], strict=True
        )
    ]
