"""The first run's error bands, against bands from the spread of all the given runs' models.

Both are calibrated on the validation episodes. The loss is the quantile loss at the bands' level.
"""

import argparse
from pathlib import Path

import torch
from torch import Tensor

from nrd.app.report.text import format_table
from nrd.datamodules.datamodule import load_split
from nrd.datamodules.episodes import Episodes
from nrd.datamodules.store import EpisodeStore
from nrd.models import Dynamics, load_dynamics, load_uncertainty
from nrd.models.rollout import start_points
from nrd.models.uncertainty import LEVEL, ROLLOUTS, conformal

FLOORS = (0.1, 0.3, 1.0, 3.0)  # added to the spread, in units of its mean


def spread(models: list[Dynamics], episodes: Episodes, steps: int) -> Tensor:
    """How far the models disagree: (rollouts, steps, state channels and any position)."""
    past, states = models[0].architecture.history, len(episodes.abstraction.state)
    windows = episodes.windows(start_points(episodes, steps, ROLLOUTS), past - 1, steps)
    std = torch.stack([model.predict(windows, past) for model in models]).std(0)
    size = models[0].recovery.position_size
    position = [std[..., states : states + size].norm(dim=-1, keepdim=True)] if size else []
    std = torch.cat([std[..., :states], *position], -1)
    return (std + std.cumsum(1) / torch.arange(1, steps + 1)[:, None]) / 2  # few members are noisy


def loss(errors: Tensor, bands: Tensor) -> Tensor:
    return torch.maximum(LEVEL * (errors - bands), (1 - LEVEL) * (bands - errors)).mean((0, 1))


def main(runs: list[Path]) -> None:
    models, rows = [load_dynamics(run, fused=True) for run in runs], []
    ours, store = load_uncertainty(runs[0], models[0]), EpisodeStore.open(runs[0] / "data")
    validation, test = (load_split(store, models[0].abstraction, s) for s in ("validation", "test"))
    steps, held_out = ours.factors.shape[1], validation.with_mirror_images().by_condition()
    for condition, episodes in test.by_condition().items():
        known, _ = ours.errors_and_bands(held_out[condition], steps)
        errors, bands = ours.errors_and_bands(episodes, steps)
        seen, unseen = spread(models, held_out[condition], steps), spread(models, episodes, steps)
        # The ensemble gets the floor that suits the validation episodes best.
        floors = [share * seen.mean(0) for share in FLOORS]
        options = [(floor, conformal(known / (seen + floor))) for floor in floors]
        floor, factors = min(options, key=lambda o: loss(known, (seen + o[0]) * o[1]).log().mean())
        theirs = (unseen + floor) * factors
        ratio = (loss(errors, bands) / loss(errors, theirs)).log().mean().exp()
        shares = (f"{(errors <= each).float().mean():.1%}" for each in (bands, theirs))
        rows.append([condition, *shares, f"{ratio:.2f}"])
    print(format_table(["condition", "our coverage", "the ensemble's", "our loss over its"], rows))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="+", type=Path, help="of one study, with different seeds")
    main(parser.parse_args().runs)
