"""The HMMWV model's step: against other ways to take it, and against the processor's limit."""

from collections.abc import Callable, Iterator
from functools import partial

import torch
from torch import Tensor

from nrd.datamodules.episodes import Rows
from nrd.models import load_dynamics
from nrd.models.dynamics import Architecture, Dynamics
from nrd.rl.loading import load_training

from .timing import Figure, figure, in_turns, rate

BATCH, MATRIX = 2048, 2048
PAPER, PAPER_RATE = Architecture(width=256, layers=8, heads=8, window=16, lags=1), 100.0
PAPER_BATCH = 64  # larger ones leave the processor's cache, and are no faster


def windows(model: Dynamics, batch: int, steps: int) -> tuple[Tensor, Tensor, Tensor]:
    """Recorded states, actions and context, each (batch, steps, channels)."""
    episodes = load_training("hmmwv").episodes
    rows = episodes.windows(episodes.starts(0, steps).spread(batch), 0, steps - 1)
    parts = Rows.split(rows, model.abstraction)
    return parts.state, parts.action, parts.context


def streaming(model: Dynamics, batch: int) -> Callable[[], None]:
    now, cache = [part[:, 0] for part in windows(model, batch, 1)], model.empty_cache(batch)

    def step() -> None:
        nonlocal cache
        _, cache = model.step(*now, cache)

    return step


def useful_flops(model: Dynamics) -> int:
    """Of one step of one row: the products with the weights, and those of attention."""
    size = model.architecture
    weights = sum(p.numel() for name, p in model.named_parameters() if name.endswith("weight"))
    return 2 * (weights + 2 * size.layers * size.window * size.width)


@torch.no_grad()
def model_step() -> Iterator[Figure]:
    model, eager = load_dynamics("hmmwv", fused=True), load_dynamics("hmmwv", fused=False)
    paper = Dynamics(model.abstraction, PAPER_RATE, PAPER).eval()
    history, step_s = windows(model, BATCH, model.architecture.history), BATCH * model.dt
    square = torch.rand(MATRIX, MATRIX)
    speeds = in_turns(
        {
            "streaming": rate(streaming(model, BATCH), step_s),
            "streaming without the kernel": rate(streaming(eager, BATCH), step_s),
            "recomputing its window": rate(partial(model.one_step, *history), step_s),
            "the paper's recipe": rate(
                partial(paper, *windows(model, PAPER_BATCH, PAPER.window)), PAPER_BATCH * paper.dt
            ),
            "product": rate(partial(torch.mm, square, square), 2e-9 * MATRIX**3),
        }
    )
    product, ours = speeds.pop("product"), speeds["streaming"]
    for name, values in speeds.items():
        yield figure(name, values, "simulated s per s")
    for name, target in ("recomputing its window", 5), ("the paper's recipe", 3000):
        yield figure(f"streaming against {name}", ours / speeds[name], "x", target)
    useful = 1e-9 * useful_flops(model) * ours / model.dt
    yield figure("useful work of the step", useful, "GFLOP/s")
    yield figure("a large fp32 product", product, "GFLOP/s")
    yield figure("the step's share of that", 100 * useful / product, "%")
