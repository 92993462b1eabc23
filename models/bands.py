"""Estimates the model's uncertainty, and checks its bands on the test episodes."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..core.files import plain, write_json
from ..core.statistics import estimate
from ..datamodules.datamodule import ENOUGH_ROWS, load_joined
from ..datamodules.episodes import Episodes
from ..datamodules.store import EpisodeStore
from .checkpoint import save_checkpoint
from .dynamics import Dynamics
from .rollout import blocks, horizon_steps, openings, start_points
from .uncertainty import ESTIMATE, ROLLOUTS, Uncertainty

EXAMPLES = 2
EXAMPLE_CHANNELS = 4


def estimate_bands(
    model: Dynamics, stores: Sequence[EpisodeStore], horizons_s: Sequence[float], folder: Path
) -> None:
    """Write the estimate that `load_uncertainty` reads, and its test figures as `bands.json`."""
    train, validation, test = (
        load_joined(stores, model.abstraction, split, ENOUGH_ROWS)
        for split in ("train", "validation", "test")
    )
    parts = [train, *validation.by_condition().values()]
    longest = min(horizon_steps(episodes, max(horizons_s)) for episodes in parts)
    uncertainty = Uncertainty.fit(
        model, train.with_mirror_images(), validation.with_mirror_images(), longest
    )
    save_checkpoint(folder / ESTIMATE, {"tensors": uncertainty.tensors})
    entries, examples = [], []
    for condition, episodes in test.by_condition().items():
        all_steps = sorted({min(horizon_steps(episodes, s), longest) for s in horizons_s})
        label = {"condition": condition}
        entries += [label | coverage(uncertainty, episodes, steps) for steps in all_steps]
        examples += example_bands(uncertainty, episodes, all_steps[-1])
    write_json(folder / "bands.json", plain({"coverage": entries, "examples": examples}))


def coverage(uncertainty: Uncertainty, episodes: Episodes, steps: int) -> dict[str, Any]:
    """How many rollouts end inside their bands: over all channels, and for each."""
    errors, bands = uncertainty.errors_and_bands(episodes, steps)
    inside = (errors[:, -1] <= bands[:, -1]).float().numpy()
    labels = blocks(episodes, start_points(episodes, steps, ROLLOUTS), steps)
    _, block, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    sums = np.bincount(block, inside.mean(1))
    share = estimate(lambda drawn: sums[drawn].sum() / sizes[drawn].sum(), np.arange(len(sizes)))
    return {
        "horizon_s": round(steps * uncertainty.model.dt, 6),
        "rollouts": len(inside),
        "coverage": inside.mean(),
        "ci95": {"coverage": share.ci95} if share.ci95 else {},
        "coverage_of": dict(zip(uncertainty.names, inside.mean(0), strict=True)),
        "half_width": dict(zip(uncertainty.names, bands[:, -1].nanmedian(0).values, strict=True)),
    }


def example_bands(uncertainty: Uncertainty, episodes: Episodes, steps: int) -> list[dict[str, Any]]:
    """The state in the openings of the first test episodes, unselected."""
    model = uncertainty.model
    rows, past = openings(episodes, steps)[:EXAMPLES], model.architecture.history
    windows = episodes.windows(rows, past - 1, steps)
    predicted, bands = uncertainty.predict(windows, past, episodes.ground(rows))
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
