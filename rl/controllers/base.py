"""What every controller is, and what it is built from."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass

from torch import Tensor

from ...models.dynamics import Dynamics
from ..novelty import Novelty
from ..task.state import State
from ..task.task import Task


@dataclass(frozen=True)
class Setup:
    """A task joined to a model.

    Args:
        novelty: Set if learners and planners are to keep inside the model's data.
        compiled: Whether to use `torch.compile`.
    """

    model: Dynamics
    task: Task
    novelty: Novelty | None = None
    compiled: bool = False

    @property
    def optimised_task(self) -> Task:
        """The task as a learner or a planner sees it."""
        return self.novelty.added_to(self.task) if self.novelty else self.task


class Controller(ABC):
    """Chooses the actions of a batch of episodes. A study gives its further `init_args`.

    Attributes:
        interface: The task's. Its limits and its shield act on whatever the controller chooses.
        channels: The unit of each of its `diagnostics`, which replays and `status` then hold.
        is_timed: Whether it runs one episode at a time, alone, since its steps' time matters.
            With the diagnostics `plan_ms` and `plan_failed`, the report judges that time.
    """

    channels: Mapping[str, str] = {}
    is_timed = False

    def __init__(self, setup: Setup) -> None:
        self.interface = setup.task.interface

    def reset(self, mask: Tensor) -> None:  # noqa: B027
        """Forget the episodes in the rows where `mask` (B,) is true."""

    def recall(self, history: Tensor) -> None:  # noqa: B027
        """After `reset`, take in a robot's rows (T, abstraction.channels) before the first step."""

    @abstractmethod
    def act(self, state: State) -> Tensor:
        """The actions (B, controls), in [-1, 1]. `interface.action_for` takes physical units."""

    def diagnostics(self) -> Mapping[str, Tensor | float]:
        """Each of the `channels` at the last step, as (B,) or as one number."""
        return {}
