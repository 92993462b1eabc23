"""Estimates the model's uncertainty, and checks its bands on the test episodes."""

from typing import Any

import numpy as np

from ...core.files import plain, write_json
from ...core.statistics import interval, resamples
from ...datamodules.datamodule import ENOUGH_ROWS, load_split
from ...datamodules.episodes import Episodes
from ...models.checkpoint import load_dynamics, save_checkpoint
from ...models.dynamics import Dynamics
from ...models.rollout import blocks, horizon_steps, start_points
from ...models.uncertainty import FILE, ROLLOUTS, Uncertainty, load_uncertainty
from ...rl.caution import Caution, load_caution
from ..run import Run
from .evaluate import openings

EXAMPLES = 2
EXAMPLE_CHANNELS = 4


def estimated(run: Run, model: Dynamics) -> Uncertainty | None:
    """Made on first need. None if it is turned off, or if the data was left behind."""
    if not run.study.uncertainty.enabled:
        return None
    if not run.is_complete("uncertainty"):
        if not run.dataset():
            return None
        estimate(run)
    return load_uncertainty(run.folder, model)


def caution_of(run: Run, model: Dynamics) -> Caution | None:
    if run.study.uncertainty.cautious:
        estimated(run, model)
    return load_caution(run.folder, model, run.study.uncertainty)


def estimate(run: Run) -> None:
    model, store = load_dynamics(run.folder, run.study.compile), run.learning_dataset()
    train, validation, test = (
        load_split(store, model.abstraction, split, ENOUGH_ROWS)
        for split in ("train", "validation", "test")
    )
    horizons = run.study.rollout.horizons_s
    parts = [train, *validation.by_condition().values()]
    longest = min(horizon_steps(episodes, max(horizons)) for episodes in parts)
    with run.working_on("uncertainty"):
        uncertainty = Uncertainty.fit(
            model, train.with_mirror_images(), validation.with_mirror_images(), longest
        )
        save_checkpoint(run.folder / FILE, {"tensors": uncertainty.tensors})
        entries, examples = [], []
        for condition, episodes in test.by_condition().items():
            all_steps = sorted({min(horizon_steps(episodes, s), longest) for s in horizons})
            label = {"condition": condition}
            entries += [label | coverage(uncertainty, episodes, steps) for steps in all_steps]
            examples += example_bands(uncertainty, episodes, all_steps[-1])
        content = {"coverage": entries, "examples": examples}
        write_json(run.folder / "uncertainty" / "bands.json", plain(content))


def coverage(uncertainty: Uncertainty, episodes: Episodes, steps: int) -> dict[str, Any]:
    """How many rollouts end inside their bands: over all channels, and for each."""
    errors, bands = uncertainty.errors_and_bands(episodes, steps)
    inside = (errors[:, -1] <= bands[:, -1]).float().numpy()
    labels = blocks(episodes, steps)[start_points(episodes, steps, ROLLOUTS)]
    _, block, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    sums, drawn = np.bincount(block, inside.mean(1)), resamples(len(sizes))
    return {
        "horizon_s": round(steps * uncertainty.model.dt, 6),
        "rollouts": len(inside),
        "coverage": inside.mean(),
        "ci95": {"coverage": interval(sums[drawn].sum(1) / sizes[drawn].sum(1))},
        "coverage_of": dict(zip(uncertainty.names, inside.mean(0), strict=True)),
        "half_width": dict(zip(uncertainty.names, bands[:, -1].nanmedian(0).values, strict=True)),
    }


def example_bands(uncertainty: Uncertainty, episodes: Episodes, steps: int) -> list[dict[str, Any]]:
    """The state in the openings of the first test episodes, unselected."""
    model = uncertainty.model
    rows, past = openings(episodes, steps)[:EXAMPLES], model.architecture.history
    windows = episodes.windows(rows, past - 1, steps)
    predicted, bands = uncertainty.predict(windows, past)
    parts = {"true": windows[:, past:], "predicted": predicted, "half_width": bands}
    roles = model.abstraction
    shown = (roles.recovered.inputs if roles.recovered else roles.state)[:EXAMPLE_CHANNELS]
    return [
        {"episode": episodes.entries[episode].id, "dt": model.dt}
        | {
            key: dict(zip(shown, values[row].T[roles.indices(shown)], strict=True))
            for key, values in parts.items()
        }
        for row, episode in enumerate(episodes.episode_of(rows))
    ]
