"""A task whose reward and end the scene itself reports, as a Gymnasium environment does."""

import math
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from ...core.errors import check_known
from ...core.settings import NotNegative, Positive
from ...models.dynamics import Dynamics
from ..protocols.branches import BranchProtocol, beyond_the_data
from ..task import terms
from ..task.controls import Controls
from ..task.interface import Interface, Reference
from ..task.objective import Objective, Rewards, lost_steps
from ..task.protocol import Steps
from ..task.state import Observation, State, Term
from ..task.task import Task


class SceneReward(Task):
    """Maximise the sum of one channel over an episode. The model learns it like any other.

    Args:
        controls: See `Controls`.
        seconds: The length of an episode.
        reward: The state channel that holds the reward of the last step.
        failure: A channel that is 1 where an episode has failed.
        success: One that is 1 where it has ended well.
        observe: The channels that a policy sees; by default the rest of the state.
        branch: The most steps of a training episode, which sets out from any recorded row.
        foresight: In training, a failure costs so many steps of what the data's mean reward has
            gained over the first dataset's. A beginner then dares to move, and a runner does not
            sprint into a fall that lies beyond the learner's horizon.
    """

    name = "reward"

    def __init__(
        self,
        model: Dynamics,
        controls: Mapping[str, Any],
        seconds: Positive,
        reward: str = "reward",
        failure: str | None = None,
        success: str | None = None,
        observe: Sequence[str] | None = None,
        branch: Steps = 128,
        foresight: NotNegative = 400,
    ) -> None:
        roles = model.abstraction
        check_known("state channel", [reward, *(observe or ())], roles.state, "task.init_args")
        seen = observe or [name for name in roles.state if name != reward]
        scaled = terms.Scaled(model, [name for name in seen if name not in roles.angles])
        observations: dict[str, Observation] = {
            "state": terms.Squashed(scaled),
            "angles": terms.Angles(model, [name for name in seen if name in roles.angles]),
        }
        limits = Controls(controls, roles, model.dt)
        interface = Interface(model, limits, Reference(), observations)

        def raised(name: str | None) -> dict[str, Term]:
            return {name: partial(_is_raised, roles.indices([name])[0])} if name else {}

        (column,) = roles.indices([reward])
        earned = partial(_reading, column)
        protocol = BranchProtocol(interface, Objective({reward: (earned, 1.0)}), seconds, branch)
        mean, std = model.state_scale()[:, column].tolist()
        usual = math.hypot(mean, std)  # so that values stay near 1
        rewards: Rewards = {reward: (earned, 1 / usual)}
        unknown: dict[str, Term] = {"beyond_the_data": partial(beyond_the_data, model.others)}
        rewards["lost_steps"] = partial(lost_steps, Objective(rewards, unknown), branch), 1.0
        first = max(mean + std, 0.0)  # where rewards are costs, to end may well be to arrive
        for name, failed in raised(failure).items():
            rewards[name] = partial(_gain_lost, failed, column, first), -foresight / usual
        objective = Objective(rewards, raised(failure) | unknown, raised(success))
        super().__init__(interface, objective, protocol)


def _reading(column: int, state: State) -> Tensor:
    return state.readings[:, column]


def _gain_lost(failed: Term, column: int, first: float, state: State) -> Tensor:
    gain = state.tables["means"][column] - first if state.tables else torch.tensor(0.0)
    return failed(state) * gain.clamp(min=0)


def _is_raised(column: int, state: State) -> Tensor:
    return state.readings[:, column] > 0.5
