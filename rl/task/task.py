"""A task: written once, and run unchanged in the model, in a simulator and on the robot."""

from collections.abc import Mapping
from typing import Any

from torch import Tensor, nn

from ...core.classes import instantiate, load_class
from ...core.errors import check_known, require
from ...models.dynamics import Dynamics
from .imperfections import DELAY, Imperfections
from .interface import Interface
from .objective import Objective, Rewards
from .protocol import Protocol
from .state import EPISODE, Cases, Memory, State, Term
from .terms import context_terms, usual_readings

HOOKS = ("observe", "advance", "shape", "begin", "episode_score", "statistics", "training_cases")


class Task(nn.Module):
    """Holds the three parts of a task. A subclass assembles them from its `init_args`.

    Args:
        interface: What goes on the robot.
        objective: What a learner or a planner optimises.
        protocol: How a controller is evaluated.
    """

    name = "task"
    position_is_relative = False
    """Whether a position counts only against its target, so that its origin may be moved."""

    def __init__(self, interface: Interface, objective: Objective, protocol: Protocol) -> None:
        super().__init__()
        self.interface, self.objective, self.protocol = interface, objective, protocol
        self.abstraction, self.dt = interface.abstraction, interface.dt
        self.imperfections = Imperfections(self.abstraction.readings, self.dt)

    def judged_by(self, rewards: Rewards, failures: Mapping[str, Term] | None = None) -> "Task":
        """The same task with these rewards in place of its own, and with further failures."""
        own = self.objective
        objective = Objective(
            rewards, {**own.failures, **(failures or {})}, own.successes, own.error
        )
        amended = Task(self.interface, objective, self.protocol)
        amended.imperfections = self.imperfections
        return amended

    def prepared(self, cases: Cases) -> Cases:
        """The cases, each with its own stretch of noise and its queue of delayed commands."""
        memory = {key: value for key, value in cases.memory.items() if key != EPISODE}
        return Cases(cases.start, self.imperfections.prepare(memory), cases.tables)

    def believed(self, memory: Memory, command: Tensor) -> Tensor:
        """The `command` that has arrived, as one would think who does not know a drawn delay."""
        if DELAY not in memory or self.imperfections.told:
            return command
        controls = memory["in_flight"][:, self.imperfections.middle - 1]
        return self.interface.controls.to_command(controls)

    def send(self, state: State, action: Tensor) -> tuple[Memory, Tensor]:
        """What an action changes in the memory, and the command (B, A) that now reaches a plant."""
        applied = self.interface.actuate(state, action)
        queue, arrived = self.imperfections.arriving(state.memory, applied["controls"])
        return applied | queue, self.interface.controls.to_command(arrived)


def build_task(spec: Mapping[str, Any], model: Dynamics) -> Task:
    """Build a task from its `class_path`, `init_args` and, optionally, the section `plant`."""
    require(spec["class_path"], "This study has no task. Give it one under `task`.")
    unused = [name for name in HOOKS if hasattr(load_class(spec["class_path"], Task), name)]
    require(
        not unused,
        f"{spec['class_path']} defines {', '.join(unused)}, which nrd would never call. Assemble "
        "the task from terms, as docs/tasks.md shows.",
    )
    task: Task = instantiate(spec, "task", model)
    roles, plant = task.abstraction, dict(spec.get("plant") or {})
    check_known("context channel", plant.get("hidden") or (), roles.context, "plant.hidden")
    hidden = [] if plant.get("told") else plant.get("hidden") or []
    plant["hidden"] = dict(zip(hidden, usual_readings(model, hidden), strict=True))
    task.imperfections = imperfections = Imperfections(roles.readings, task.dt, **plant)
    told = {"imperfections": imperfections.observed} if imperfections.told else {}
    task.interface.tell({**context_terms(model, hidden), **told})
    return task
