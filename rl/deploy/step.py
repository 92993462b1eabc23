"""One control step on a robot, around its controller. The user's loop and all exports share it.

Readings and targets come as float64 in the user's own frame. The task gets them as float32, with a
planar position measured from the robot, so that the commands are the same anywhere on Earth.
"""

from collections.abc import Callable, Collection, Mapping
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from ...models.dynamics import Dynamics
from ...models.uncertainty import RANGE_MARGIN, Uncertainty
from ..plant import LARGEST_READING
from ..task.interface import Lookup
from ..task.state import ENDLESS, Cases, Memory, State, filled
from ..task.task import Task
from ..task.terms import FAR_OUTSIDE, reading_scale
from .start import Start, safe_controls

FAULTS = {
    "bad_reading": "A reading is not finite.",
    "far_outside_data": "A reading lies far outside the data that the model was fitted to.",
    "bad_reference": "The reference has too few rows, or a value that is not finite.",
    "reference_ended": "The reference has run out.",
    "lost": "The robot is far from its path or its goal.",
}
"""In the order of their bits in an export's status. Each sends the controls to safe values."""
OUTLASTING_A_REFERENCE = ("in_flight", "recent")
RANGES_BEYOND = 1.0  # of the data's own range; a reading that is further out is a fault
OWN = "step/"  # before what it remembers beside the task's memory

Faults = dict[str, Tensor]


class Followed(NamedTuple):
    """A reference as a robot's software holds it."""

    target_at: Lookup  # float64
    table_from: Callable[[Tensor], Any]  # the reference's table, given its targets' origin (B, K)
    rows: Tensor  # (B,)
    now: Tensor  # (B,), the present row


class ControlStep(nn.Module):
    """`sense`, the controller's action, and then `actuate`. Its memory begins as zeros.

    A reference is new, and taken up from where the robot is, if `now` does not follow on the last
    step's or, for one without time, if its values have changed.

    Args:
        origin: What the import took off a channel.
        uncertainty: It knows the data's ranges.
        used: The readings that the controller needs. No other causes a fault.
    """

    def __init__(
        self,
        model: Dynamics,
        task: Task,
        origin: Mapping[str, float],
        uncertainty: Uncertainty | None,
        used: Collection[str],
    ) -> None:
        super().__init__()
        self.task, self.interface, self.reference = task, task.interface, task.interface.reference
        roles, self.controls = model.abstraction, task.interface.controls
        self.start, self.safe = (
            Start(model, self.controls, used),
            safe_controls(model, self.controls),
        )
        self.used = roles.indices([name for name in roles.readings if name in used])
        self.aimed = roles.indices(list(self.reference.targets.values()))
        is_movable = task.position_is_relative and model.recovery.position_size == 2
        position = roles.recovered_channels[:2] if is_movable else []
        self.is_position = torch.tensor([name in position for name in roles.readings])
        self.origin = torch.tensor([origin.get(n, 0.0) for n in roles.readings], dtype=torch.double)
        self.usual, self.low, self.high = self.origin + _plausible(model, uncertainty)

        readings, targets = self.interface.example(1)
        case = self.reference.cases(targets, readings, self.controls.low[None])
        self.tables = list(case.tables)
        begun = self.interface.begin(case, readings).memory | task.imperfections.queue(
            case.memory["controls"]
        )
        flag = torch.zeros(1, dtype=torch.bool)
        own = dict.fromkeys(["has_controls", "has_begun", "is_following"], flag) | {
            "readings": readings.double(),
            "origin": readings.double(),
            "target": readings.double()[:, self.aimed],
            "next_row": flag.long(),
            "command": self.controls.to_command(begun["controls"]),
        }
        self.like = begun | {OWN + key: value for key, value in own.items()}

    def empty_memory(self) -> Memory:
        """Of one robot."""
        return {key: torch.zeros_like(value) for key, value in self.like.items()}

    def is_plausible(self, readings: Tensor) -> Tensor:
        """Whether each of some readings (B, R) is finite, and not far outside the data."""
        return (self.low < readings) & (readings < self.high)

    def take_over(self, memory: Memory, command: Tensor) -> Memory:
        """The memory of a robot whose last command (B, A) was this one, if that is finite."""
        is_sound = is_finite(command).all(-1)
        controls = self.controls.from_command(command.float()).where(
            is_sound[:, None], memory["controls"]
        )
        return memory | {
            "controls": controls,
            OWN + "has_controls": is_sound | memory[OWN + "has_controls"],
        }

    def sense(self, memory: Memory, readings: Tensor, followed: Followed) -> tuple[State, Faults]:
        """The state at some readings (B, R), with the step's whole memory, and each fault (B,)."""
        own = {key.removeprefix(OWN): value for key, value in memory.items() if OWN in key}
        is_near = self.is_plausible(readings)
        faults = {
            "bad_reading": ~is_finite(readings)[:, self.used].all(-1),
            "far_outside_data": (~is_near & is_finite(readings))[:, self.used].any(-1),
        }
        is_sound = ~(faults["bad_reading"] | faults["far_outside_data"])
        readings = readings.where(
            is_near, own["readings"].where(own["has_begun"][:, None], self.usual)
        )

        is_timed, last = self.reference.is_timed, (followed.rows - 1).clamp(min=0)
        now = followed.now.clamp(min=0).minimum(last + is_timed)
        cursor = now.minimum(last)
        target = followed.target_at(cursor)
        is_short = (followed.rows < (2 if is_timed else 1)) | (followed.now < 0)
        faults["bad_reference"] = (is_short & bool(self.aimed)) | ~is_finite(target).all(-1)
        faults["reference_ended"] = (now > last) & ~is_short
        has_changed = now != own["next_row"] if is_timed else (target != own["target"]).any(-1)
        is_new = has_changed | ~own["is_following"]

        # A goal is remembered in the frame in which it was set.
        origin = readings.where(self.is_position, self.origin)
        origin = origin if is_timed else origin.where(is_new[:, None], own["origin"])
        local, shift = (readings - origin).float(), origin[:, self.aimed]
        tables = {name: followed.table_from(shift) for name in self.tables}
        place = {"cursor": cursor, "end": last if is_timed else cursor} if tables else {}
        controls = _either(
            ~own["has_controls"], lambda: self.start(local), lambda: memory["controls"]
        )
        command = own["command"].where(
            own["has_begun"][:, None], self.controls.to_command(controls)
        )
        before = {key: value for key, value in memory.items() if OWN not in key}
        before |= (
            {"controls": controls}
            | place
            | ({"cursor": (cursor - 1).clamp(min=0)} if tables else {})
        )
        going_on = self.interface.advance(State(local, before, tables, command))

        def begun() -> Memory:
            values = (target - shift).float()
            values = values[:, None].expand(-1, 2, -1) if is_timed else values
            case = self.reference.cases(values, local, controls)
            case = Cases(local, case.memory | place, tables)
            fresh = self.interface.begin(case, local).memory | self.task.imperfections.queue(
                controls
            )
            kept = {key: going_on.memory[key] for key in fresh if key in OUTLASTING_A_REFERENCE}
            return fresh | _either(own["has_begun"], lambda: kept, lambda: fresh)

        after = _either(is_new, begun, lambda: going_on.memory)
        after["steps"] = filled(local, ENDLESS)  # a planner looks no further than that
        state = State(local, after, tables, command)
        faults["lost"] = self.reference.lost(state) & is_sound & ~faults["bad_reference"]
        own |= {"readings": readings, "origin": origin, "target": target, "next_row": now + 1}
        own["has_begun"] = own["has_begun"] | is_sound
        own["has_controls"] = own["has_controls"] | is_sound
        own["is_following"] = is_sound | ~is_new
        return state._replace(
            memory=after | {OWN + key: value for key, value in own.items()}
        ), faults

    def actuate(self, state: State, action: Tensor, faults: Faults) -> tuple[Tensor, Memory]:
        """The command (B, A) for an action or, on a fault, a safe one. Then the next memory."""
        applied, last = self.interface.actuate(state, action), state.memory["controls"]
        most = self.controls.largest_step
        safe = last + (self.safe - last).nan_to_num(0.0).clamp(-most, most)
        is_faulty = torch.stack(list(faults.values()), dim=-1).any(-1, keepdim=True)
        controls = applied["controls"] = safe.where(is_faulty, applied["controls"])
        queue, arrived = self.task.imperfections.arriving(state.memory, controls)
        memory = (
            state.memory | applied | queue | {OWN + "command": self.controls.to_command(arrived)}
        )
        memory[OWN + "is_following"] = memory[OWN + "is_following"] & ~faults["bad_reference"]
        return self.controls.to_command(controls), memory


def is_finite(values: Tensor) -> Tensor:
    """Also a number that is too large for float32 to compute with is not."""
    return values.abs() < LARGEST_READING


def _either(mask: Tensor, chosen: Callable[[], Any], other: Callable[[], Any]) -> Any:
    """Row by row, the tensor or memory of `chosen` where `mask` (B,) is true, or of `other`."""
    if type(mask) is Tensor and not torch.compiler.is_exporting() and len(mask) == 1:
        return chosen() if mask else other()

    def where(a: Tensor, b: Tensor) -> Tensor:
        rows = mask.view(-1, *[1] * (a.ndim - 1))
        # ONNX Runtime's Where takes no booleans.
        return (rows & a) | (~rows & b) if a.dtype == torch.bool else a.where(rows, b)

    a, b = chosen(), other()
    return where(a, b) if torch.is_tensor(a) else {key: where(a[key], b[key]) for key in a}


def _plausible(model: Dynamics, uncertainty: Uncertainty | None) -> Tensor:
    """(3, R): each reading's mean in the data, and the least and the most that is no fault."""
    roles, (mean, std) = model.abstraction, reading_scale(model).double()
    low, high = mean - FAR_OUTSIDE * std, mean + FAR_OUTSIDE * std
    if uncertainty:
        middle, half = uncertainty.limits
        reach = half * (0.5 + RANGES_BEYOND) / (0.5 + RANGE_MARGIN)
        ends = model.token_scale.inverse(torch.stack([middle - reach, middle + reach])).double()
        columns = [*model.others, *roles.indices(roles.context)]
        tokens = [*range(len(model.others)), *range(len(middle) - len(roles.context), len(middle))]
        low[columns] = low[columns].minimum(ends[0, tokens])
        high[columns] = high[columns].maximum(ends[1, tokens])
    unbounded = [*model.angles, *roles.indices(roles.recovered_channels)]
    low[unbounded], high[unbounded] = -LARGEST_READING, LARGEST_READING
    return torch.stack([mean, low, high])
