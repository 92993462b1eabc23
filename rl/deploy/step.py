"""One control step on a robot, around its controller. The user's loop and all exports share it.

Readings and targets come as float64 in the user's own frame. The task gets them as float32, with a
vehicle's position measured from the robot, so that the commands are the same anywhere on Earth.
"""

from collections.abc import Callable, Collection, Mapping
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ...core.errors import require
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
OUTLASTING_A_REFERENCE = ("in_flight", "recent", "averages", "roughness")
RANGES_BEYOND = 1.0  # of the data's own range; a reading that is further out is a fault
OWN = "step/"  # before what it remembers beside the task's memory

Faults = dict[str, Tensor]


class Followed(NamedTuple):
    """A reference as a robot's software holds it."""

    target_at: Lookup  # float64
    rows_at: Lookup  # of the reference's table, if it keeps one
    rows: Tensor  # (B,)
    now: Tensor  # (B,), the present row


class LazyTable:
    """Stands for a reference's table, as seen from an `origin` (B, targets), and looks rows up.

    Attributes:
        is_sound: (B,), whether all the rows that it gave were finite.
    """

    def __init__(self, rows_at: Lookup, origin: Tensor) -> None:
        self.rows_at, self.origin, self.is_sound = rows_at, origin, torch.tensor(True)

    def __getitem__(self, key: Any) -> Tensor:
        index, columns = key if isinstance(key, tuple) else (key, slice(None))
        rows = self.rows_at(index.clamp(min=0))
        self.is_sound = self.is_sound & is_finite(rows).flatten(1).all(-1)
        origin = F.pad(self.origin, (0, rows.shape[-1] - self.origin.shape[1]))
        rows = rows - origin.view(-1, *[1] * (index.ndim - 1), rows.shape[-1])
        return rows.float()[..., columns]


class ControlStep(nn.Module):
    """`sense`, the controller's action, and then `actuate`. Its memory begins as zeros.

    A reference is new, and taken up from where the robot is, if `now` has not gone on or, for one
    without time, if its values have changed.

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
        require(
            not task.imperfections.told,
            "This controller is told its delay and noise, which no robot reports. Use one that "
            "was trained without plant.told.",
        )
        self.start = Start(model, self.controls, used)
        self.safe = safe_controls(model, self.controls)
        self.used = roles.indices([name for name in roles.readings if name in used])
        self.aimed = roles.indices(list(self.reference.targets.values()))
        movable = model.recovery.summed_size if task.position_is_relative else 0
        position = roles.recovered_channels[:movable]
        self.is_position = torch.tensor([name in position for name in roles.readings])
        self.origin = torch.tensor([origin.get(n, 0.0) for n in roles.readings], dtype=torch.double)
        self.usual, self.low, self.high = self.origin + _plausible(model, uncertainty)

        readings, targets = self.interface.example(1)
        case = self.reference.cases(targets, readings, self.controls.low[None])
        self.tables = list(case.tables)
        begun = self.interface.begin(case, readings).memory
        begun |= task.imperfections.queue(begun["controls"])
        flag = torch.zeros(1, dtype=torch.bool)
        own = dict.fromkeys(["has_controls", "has_begun", "is_following"], flag) | {
            "readings": readings.double(),
            "origin": readings.double(),
            "target": readings.double()[:, self.aimed],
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
        is_sound, controls = is_finite(command).all(-1), self.controls.from_command(command.float())
        taken = {"controls": controls, OWN + "has_controls": torch.ones_like(is_sound)}
        if not self.task.imperfections.delay:
            taken[OWN + "command"] = self.controls.to_command(controls)
        return memory | _either(is_sound, lambda: taken, lambda: memory)

    def sense(self, memory: Memory, readings: Tensor, followed: Followed) -> tuple[State, Faults]:
        """The state at some readings (B, R), with the step's whole memory, and each fault (B,)."""
        own = {key.removeprefix(OWN): value for key, value in memory.items() if OWN in key}
        memory = {key: value for key, value in memory.items() if OWN not in key}
        is_near, has_begun = self.is_plausible(readings), own["has_begun"]
        faults = {
            "bad_reading": ~is_finite(readings)[:, self.used].all(-1),
            "far_outside_data": (~is_near & is_finite(readings))[:, self.used].any(-1),
        }
        is_sound = ~(faults["bad_reading"] | faults["far_outside_data"])
        readings = readings.where(is_near, own["readings"].where(has_begun[:, None], self.usual))

        is_timed, last = self.reference.is_timed, (followed.rows - 1).clamp(min=0)
        is_short = (followed.rows < (2 if is_timed else 1)) | (followed.now < 0)
        cursor = followed.now.clamp(min=0).minimum(last)
        target = followed.target_at(cursor)
        faults["bad_reference"] = (is_short & bool(self.aimed)) | ~is_finite(target).all(-1)
        target = target[:, : len(self.aimed)]
        faults["reference_ended"] = (followed.now > last) & ~is_short & is_timed
        # A goal is remembered in the frame in which it was set, and a path is seen from the robot.
        origin = readings.where(self.is_position, self.origin)
        if is_timed:
            is_new = ~own["is_following"] | (cursor < (memory["cursor"] + 1).minimum(last))
            is_following = ~is_short
        else:
            is_new = ~own["is_following"] | (target != own["target"]).any(-1)
            is_following = (is_sound | ~is_new) & ~faults["bad_reference"]
            origin = origin.where(is_new[:, None], own["origin"])

        local, shift = (readings - origin).float(), origin[:, self.aimed]
        start = partial(self.start, local, is_sound)
        memory["controls"] = _either(~own["has_controls"], start, lambda: memory["controls"])
        first = self.controls.to_command(memory["controls"])
        command = own["command"].where(has_begun[:, None], first)
        before = State(local, memory, self._tables(followed, shift), command)
        place = {"cursor": cursor, "end": last if is_timed else cursor} if self.tables else {}
        going_on = self._going_on(before, place, is_sound)
        kept = {key: value for key, value in memory.items() if key in OUTLASTING_A_REFERENCE}
        begun = partial(self._begun, before, (target - shift).float(), place)
        after = _either(is_new, lambda: begun() | kept, lambda: going_on) | kept
        # With tables of its own, since only the rows that are read from here on must be finite.
        state = State(local, after, self._tables(followed, shift), command)
        history = self.interface.history
        later = partial(history.advance, state) if history else dict
        after |= _either(~has_begun, partial(self._first_history, state), lambda: kept | later())
        after["steps"] = filled(local, ENDLESS)  # a planner looks no further than that

        faults["lost"] = self.reference.lost(state) & is_sound & ~faults["bad_reference"]
        own |= {
            "has_controls": own["has_controls"] | is_near[:, self.start.known_joints].all(-1),
            "has_begun": has_begun | is_sound,
            "is_following": is_following,
        }
        own |= {"readings": readings, "origin": origin, "target": target}
        return state._replace(memory=after | {OWN + k: value for k, value in own.items()}), faults

    def actuate(self, state: State, action: Tensor, faults: Faults) -> tuple[Tensor, Memory]:
        """The command (B, A) for an action or, on a fault, a safe one. Then the next memory.

        It adds to the `faults` where the controller has met a row that is not finite.
        """
        applied, last = self.interface.actuate(state, action), state.memory["controls"]
        most = self.controls.largest_step
        safe = last + (self.safe - last).nan_to_num(0.0).clamp(-most, most)
        tables: list[Any] = list(state.tables.values())
        for table in tables:
            faults["bad_reference"] = faults["bad_reference"] | ~table.is_sound
        is_faulty = torch.stack(list(faults.values()), dim=-1).any(-1, keepdim=True)
        controls = applied["controls"] = safe.where(is_faulty, applied["controls"])
        queue, arrived = self.task.imperfections.arriving(state.memory, controls)
        applied[OWN + "command"] = self.controls.to_command(arrived)
        return self.controls.to_command(controls), state.memory | applied | queue

    def _tables(self, followed: Followed, origin: Tensor) -> dict[str, Any]:
        return {name: LazyTable(followed.rows_at, origin) for name in self.tables}

    def _going_on(self, state: State, place: Memory, is_sound: Tensor) -> Memory:
        """The task's memory a step on. Rows that pass unseen, or with bad readings, are skipped."""
        if not self.reference.is_timed:
            return self.interface.advance(state._replace(memory=state.memory | place)).memory
        unseen = (place["cursor"] - state.memory["cursor"] - is_sound.long()).clamp(min=0)
        skipped = self.reference.skipped(state._replace(memory=state.memory | place), unseen)
        previous = state.memory["cursor"].clamp(place["cursor"] - 1, place["cursor"])
        before = state.memory | place | skipped | {"cursor": previous}
        after = self.interface.advance(state._replace(memory=before)).memory
        return after | _either(~is_sound, lambda: skipped, lambda: after)

    def _begun(self, state: State, target: Tensor, place: Memory) -> Memory:
        """The task's memory for a reference that begins at `target` (B, targets)."""
        values = target[:, None].expand(-1, 2, -1) if self.reference.is_timed else target
        case = self.reference.cases(values, state.readings, state.memory["controls"])
        case = Cases(state.readings, case.memory | place, state.tables)
        return self.interface.begin(case, state.readings).memory

    def _first_history(self, state: State) -> Memory:
        """What outlasts a reference, for a robot that has always been as it is."""
        history = self.interface.history
        queue = self.task.imperfections.queue(state.memory["controls"])
        return queue | (history.begin(state) if history else {})


def is_finite(values: Tensor) -> Tensor:
    """Also a number that is too large for float32 to compute with is not."""
    return values.abs() < LARGEST_READING


def _either(mask: Tensor, chosen: Callable[[], Any], other: Callable[[], Any]) -> Any:
    """Row by row, the tensor or memory of `chosen` where `mask` (B,) is true, or of `other`."""
    if type(mask) is Tensor and not torch.compiler.is_exporting() and len(mask) == 1:
        return chosen() if mask else other()  # which saves solving for a goal at every step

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
