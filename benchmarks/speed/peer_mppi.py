"""MPPI's control step against pytorch-mppi's: the same model, reward, samples and horizon."""

from collections.abc import Callable, Iterator
from functools import partial

import pytorch_mppi
import torch
from torch import Tensor

from nrd.rl.controllers.mppi import MPPI, imagine
from nrd.rl.loading import load_training
from nrd.rl.plant import LearnedPlant
from nrd.rl.rollout import Rollout
from nrd.rl.stepper import Stepper
from nrd.rl.task.state import State

from .chrono import shipped
from .timing import Figure, figure, in_turns, rate

LEAD_IN = 20


def peer(ours: MPPI, state: State, compiled: bool) -> Callable:
    """It plans from `state`. The model's cache lives beside the peer's state."""
    settings, controls, found = ours.settings, len(ours.interface.controls), {}
    step = Stepper(imagine, compiled).once

    def dynamics(_: Tensor, action: Tensor, time: int) -> Tensor:
        if time == 0:
            found["samples"] = ours.samples_at(state)
        results = step(found["samples"], action)
        found["reward"] = results["reward"] - results["charge"]
        return found["samples"].readings

    planner = pytorch_mppi.MPPI(
        dynamics,
        lambda *_: -found["reward"],
        state.readings.shape[1],
        settings.std**2 * torch.eye(controls),
        settings.samples,
        settings.steps,
        u_min=-torch.ones(controls),
        u_max=torch.ones(controls),
        step_dependent_dynamics=True,
    )
    return partial(planner.command, state.readings[0])


@torch.no_grad()
def against_pytorch_mppi() -> Iterator[Figure]:
    training = load_training("hmmwv", compiled=True)
    setup, ours = training.setup, MPPI(training.setup, **shipped("hmmwv").config["mppi"])
    case = setup.task.protocol.evaluation_cases(training.episodes, 1, 0)
    rollout = Rollout(setup.task, LearnedPlant(setup.model, 1), case, 1)
    for _ in range(LEAD_IN):
        rollout.step(ours.act(rollout.state))
    state = rollout.state
    steps = in_turns(
        {
            "ours": rate(partial(ours.act, state)),
            "pytorch-mppi": rate(peer(ours, state, False)),
            "pytorch-mppi with our compiled task": rate(peer(ours, state, True)),
        }
    )
    for name, values in steps.items():
        yield figure(name, 1000 / values, "ms")
    own, plain, compiled = steps.values()
    yield figure("ours against pytorch-mppi", own / plain, "x")
    yield figure("the same with our compiled task", own / compiled, "x", 2)
