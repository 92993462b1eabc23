"""Tasks over any channels, which a study declares without code."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from ...core.settings import NotNegative, Positive
from ...models.dynamics import Dynamics
from ..protocols.channels import ChannelProtocol, SetPointProtocol
from ..references.channels import HeldChannels, TimedChannels
from ..task import terms
from ..task.controls import TRAVEL, Controls
from ..task.interface import Interface
from ..task.objective import Objective, Rewards
from ..task.protocol import Steps
from ..task.state import Observation
from ..task.task import Task

LEAST_FAILED_ERROR = 100.0  # tolerances


class ChannelTracking(Task):
    """Make some channels follow a timed reference. References are stretches of recorded episodes.

    The score is the RMS error over those channels, each in units of its tolerance. An episode
    fails where a state lies so far from the training data that the model says nothing about it.

    Args:
        controls: See `Controls`.
        tolerances: For each channel to control, an error that is small for it. The reward has
            halved where the errors are one tolerance on average.
        seconds: The length of an episode.
        preview: The steps ahead at which the policy sees the reference.
        history: Past steps of the state and the controls that it sees.
        smoothness: The weight of squared changes of the controls, as shares of their half range.
        calmness: The weight of the sizes of those changes.
        success_error: The largest score that is a success.
    """

    name = "channel tracking"
    position_is_relative = True

    def __init__(
        self,
        model: Dynamics,
        controls: Mapping[str, Any],
        tolerances: Mapping[str, Positive],
        seconds: Positive = 5.0,
        preview: Sequence[Steps] = (1, 2, 4, 8, 16),
        history: Steps = 2,
        smoothness: NotNegative = 0.05,
        calmness: NotNegative = 0.2,
        success_error: Positive = 3.0,
    ) -> None:
        reference = TimedChannels(model, tolerances, preview)
        interface, objective = _assembled(model, controls, reference, history, smoothness, calmness)
        protocol = ChannelProtocol(interface, seconds, success_error, _failed(model, reference))
        super().__init__(interface, objective, protocol)


class SetPoint(Task):
    """Bring some channels to constant values and keep them there.

    It is scored over the last quarter of an episode. See `ChannelTracking` for the rest.

    Args:
        set_points: For a channel, its value or a range `[low, high]` to draw it from. Channels
            that are left out take their values together from a random recorded moment.
    """

    name = "set point"
    position_is_relative = True

    def __init__(
        self,
        model: Dynamics,
        controls: Mapping[str, Any],
        tolerances: Mapping[str, Positive],
        set_points: Mapping[str, float | tuple[float, float]] | None = None,
        seconds: Positive = 5.0,
        history: Steps = 2,
        smoothness: NotNegative = 0.05,
        calmness: NotNegative = 0.2,
        success_error: Positive = 1.0,
    ) -> None:
        reference = HeldChannels(model, tolerances)
        interface, objective = _assembled(model, controls, reference, history, smoothness, calmness)
        protocol = SetPointProtocol(
            interface, seconds, success_error, _failed(model, reference), set_points or {}
        )
        super().__init__(interface, objective, protocol)


def _assembled(
    model: Dynamics,
    controls: Mapping[str, Any],
    reference: TimedChannels,
    history: int,
    smoothness: float,
    calmness: float,
) -> tuple[Interface, Objective]:
    roles = model.abstraction
    limits, seen = Controls(controls, roles, model.dt), list(roles.state)
    if set(reference.targets) & set(roles.recovered_channels):  # such an error needs the heading
        seen += roles.recovered_channels
    plain = terms.Scaled(model, [name for name in roles.state if name not in roles.angles])
    angles = terms.Angles(model, [name for name in seen if name in roles.angles])
    observations: dict[str, Observation] = {
        "coming_errors": reference.coming_errors,
        "present": terms.present,
        "changes": terms.squashed_changes,
    }
    recent = terms.History([plain, angles, limits.observed], history)
    rewards: Rewards = {
        "nearness": (partial(terms.nearness, reference.error), 1.0),
        "control_change": (limits.change, -smoothness),
        TRAVEL: (limits.travel, -calmness),
    }
    objective = Objective(rewards, {"left_the_data": plain.far_outside}, error=reference.error)
    return Interface(model, limits, reference, observations, recent), objective


def _failed(model: Dynamics, reference: TimedChannels) -> float:
    """A score beyond that of any episode whose state has not left the data."""
    std = terms.reading_scale(model)[1, reference.controlled].cpu()
    return max(LEAST_FAILED_ERROR, float((2 * terms.FAR_OUTSIDE * std / reference.tolerance).max()))
