"""MPPI's control step against pytorch-mppi's: the same model, reward, samples and horizon."""

from collections.abc import Callable, Iterator
from functools import partial

import pytorch_mppi
import torch
from torch import Tensor

from nrd.models import load_dynamics
from nrd.rl.env import Arena
from nrd.rl.mppi import MPPI, imagine
from nrd.rl.plant import LearnedPlant
from nrd.rl.surrogate import training_episodes
from nrd.rl.task import build_task

from .chrono import shipped
from .timing import Figure, figure, in_turns, rate

LEAD_IN = 20


def peer(ours: MPPI, arena: Arena, step: Callable[..., tuple[Tensor, Tensor]]) -> Callable:
    """It plans from where `arena` stands. The model's cache lives beside the peer's state."""
    settings, controls, found = ours.settings, len(ours.task.controls), {}
    nothing, alive = torch.zeros(settings.samples), torch.ones(settings.samples, dtype=torch.bool)

    def dynamics(_: Tensor, action: Tensor, time: int) -> Tensor:
        if time == 0:
            found["samples"] = ours.samples_at(arena)
        found["reward"], _ = step(found["samples"], action.contiguous(), nothing, alive)
        return found["samples"].readings

    planner = pytorch_mppi.MPPI(
        dynamics,
        lambda *_: -found["reward"],
        arena.readings.shape[1],
        settings.std**2 * torch.eye(controls),
        settings.samples,
        settings.steps,
        u_min=-torch.ones(controls),
        u_max=torch.ones(controls),
        step_dependent_dynamics=True,
    )
    return partial(planner.command, arena.readings[0])


@torch.no_grad()
def against_pytorch_mppi() -> Iterator[Figure]:
    study, model = shipped("hmmwv").study, load_dynamics("hmmwv", fused=True)
    task, episodes = build_task(study.task_spec(), model), training_episodes("hmmwv", model)
    ours = MPPI(model, task, study.mppi, episodes, compiled=True)
    arena = Arena(task, LearnedPlant(model, 1), task.evaluation_cases(episodes, 1, 0), 1)
    for _ in range(LEAD_IN):
        arena.step(ours(arena, arena.observe()))
    steps = in_turns(
        {
            "ours": rate(partial(ours, arena, arena.observe())),
            "pytorch-mppi": rate(peer(ours, arena, imagine)),
            "pytorch-mppi with our compiled task": rate(peer(ours, arena, ours.imagine)),
        }
    )
    for name, values in steps.items():
        yield figure(name, 1000 / values, "ms")
    own, plain, compiled = steps.values()
    yield figure("ours against pytorch-mppi", own / plain, "x", 1.5)
    yield figure("the same with our compiled task", own / compiled, "x")
