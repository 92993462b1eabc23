"""Drive to a point in the plane, as fast as possible."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ...core.errors import require, require_positive
from ...datamodules.episodes import Episodes
from ...models.dynamics import Dynamics
from ...models.kinematics import rotate
from ..classical import Classical
from ..env import Arena
from ..task import (
    ENDLESS,
    TRAINING_CASES,
    Cases,
    Memory,
    Outcome,
    Replay,
    Task,
    path_length,
    squash,
)

GOALS_PER_DRAW = 100  # the paper draws 100 radii, then 100 bearings
TURN_COST = 4.0  # m of progress that a radian of bearing is worth
ARRIVAL_REWARD = 30.0


class GoalReaching(Task):
    """Come within `tolerance` of a goal at any bearing, from rest.

    One policy learns both to pass through goals and to stop at them, and sees which is asked.

    Args:
        controls: See `Controls`.
        stop: The vehicle must also be slower than `stop_speed`, in m/s, inside the circle.
        distance: The range of the goals' distance, in m.
        tolerance: In m.
        seconds: The time limit.
        max_distance: From the goal, in m. Beyond it the episode has failed.
        smoothness: The weight of squared changes of the controls.
    """

    name = "goal"
    channels = {"target_x": "m", "target_y": "m"}  # noqa: RUF012
    score = "time", "s"
    time_out_fails = True
    scale: Tensor

    def __init__(
        self,
        model: Dynamics,
        controls: Mapping[str, Any],
        stop: bool = False,
        stop_speed: float = 0.2,
        distance: Sequence[float] = (20.0, 40.0),
        tolerance: float = 0.75,
        seconds: float = 80.0,
        max_distance: float = 70.0,
        smoothness: float = 0.3,
    ) -> None:
        super().__init__(model, controls)
        require_positive("task.init_args", seconds=seconds, tolerance=tolerance)
        require(len(distance) == 2, "task.init_args.distance must be [nearest, farthest].")
        self.pose, self.velocity = self.planar_channels()
        self.stop, self.stop_speed, self.distance = stop, stop_speed, tuple(distance)
        self.tolerance, self.seconds, self.max_distance = tolerance, seconds, max_distance
        self.smoothness = smoothness
        self.register_buffer("scale", model.state_scale()[:, self.velocity], persistent=False)

    def training_cases(self, episodes: Episodes, generator: torch.Generator) -> Cases:
        """Half by the protocol, and half nearby and on the move, as near an episode's end."""
        start, setting, rows = self.recorded_starts(episodes, 0.5, generator)
        from_rest = torch.isin(rows, episodes.first_rows)
        share, turn, coin = torch.rand(3, TRAINING_CASES, generator=generator)
        nearest, farthest = self.distance
        radius = torch.where(from_rest, nearest + share * (farthest - nearest), 2 + share * nearest)
        bearing = (2 * turn - 1) * torch.pi
        bearing = torch.where(from_rest, bearing, bearing * (2 * turn - 1) ** 4)  # mostly ahead
        return self._cases(start, setting, radius, bearing, coin < 0.5, min(self.seconds, 30.0))

    def evaluation_cases(self, episodes: Episodes, count: int, seed: int) -> Cases:
        rng = np.random.default_rng(seed)
        draws = [
            [rng.uniform(a, b, GOALS_PER_DRAW) for a, b in (self.distance, (-np.pi, np.pi))]
            for _ in range(0, count, GOALS_PER_DRAW)
        ]
        radius, bearing = torch.tensor(np.concatenate(draws, axis=1)[:, :count]).float()
        start, setting = self.resting_starts(episodes, count)
        stop = torch.full((count,), self.stop)
        return self._cases(start, setting, radius, bearing, stop, self.seconds)

    def cases_for(self, reference: Tensor, start: Tensor, setting: Tensor) -> Cases:
        steps = torch.zeros_like(start[:, 0], dtype=torch.long) + ENDLESS
        offset = self.relative_goal({"goal": reference}, start)
        stop = steps > 0 if self.stop else steps < 0
        return Cases(
            start, {"offset": offset, "stop": stop, "steps": steps, "setting": setting}, {}
        )

    def begin(self, memory: Memory, readings: Tensor) -> Memory:
        pose = readings[:, self.pose]
        goal = pose[:, :2] + rotate(memory["offset"], pose[:, 2])
        return memory | {"goal": goal, "to_go": self._to_go(*self.polar(memory["offset"]))}

    def relative_goal(self, memory: Memory, readings: Tensor) -> Tensor:
        """(B, 2) in the body frame."""
        pose = readings[:, self.pose]
        return rotate(memory["goal"] - pose[:, :2], -pose[:, 2])

    @staticmethod
    def polar(goal: Tensor) -> tuple[Tensor, Tensor]:
        return goal.norm(dim=-1), torch.atan2(goal[:, 1], goal[:, 0])

    def advance(self, memory: Memory, shared: Memory, readings: Tensor, setting: Tensor) -> Outcome:
        goal = self.relative_goal(memory, readings)
        distance, bearing = self.polar(goal)
        speed = readings[:, self.velocity[:2]].norm(dim=-1)
        arrived = (distance < self.tolerance) & ((speed < self.stop_speed) | ~memory["stop"])
        # Aiming at the centre leaves the whole circle as a margin for the model's error.
        miss = torch.where(memory["stop"], distance, goal[:, 1].abs()) / self.tolerance
        to_go = self._to_go(distance, bearing)
        change = (setting - memory["setting"]).square().sum(-1)
        reward = (memory["to_go"] - to_go) - 1 - self.smoothness * change
        reward = reward + arrived * ARRIVAL_REWARD * (1 - 0.6 * miss**2)
        return Outcome(memory | {"to_go": to_go}, reward, arrived, distance > self.max_distance)

    def observe(self, memory: Memory, shared: Memory, readings: Tensor) -> Tensor:
        goal = self.relative_goal(memory, readings)
        distance, bearing = self.polar(goal)
        stop = memory["stop"].float()
        speed = readings[:, self.velocity[0]]
        braking_needed = stop * (speed.square() / (2 * distance + 0.5)).clamp(max=10) / 2
        scalars = distance / 15, 3 / (1 + distance), squash(5 * bearing), stop, braking_needed
        parts = (
            torch.stack(scalars, dim=-1),
            squash(goal / (1 + 0.2 * distance[:, None])),
            (readings[:, self.velocity] - self.scale[0]) / self.scale[1].clamp(min=0.15),
            self.controls.scaled(memory["setting"]),
        )
        return torch.cat(parts, dim=-1)

    def record(self, memory: Memory, shared: Memory, readings: Tensor) -> Tensor:
        return memory["goal"]

    def episode_score(self, replay: Replay) -> float:
        """The time taken. A failure counts as the time limit."""
        return self.seconds if replay.failure else (len(replay.columns["target_x"]) - 1) * self.dt

    def statistics(self, replays: Sequence[Replay]) -> dict[str, tuple[str, Sequence[float]]]:
        times = [self.episode_score(replay) for replay in replays]
        distances = [self.target_distance(replay) for replay in replays]
        driven = [path_length(replay.columns, self.position_names) for replay in replays]
        efficiency = [
            0.0 if replay.failure else distance[0] / max(length, 1e-6)
            for replay, distance, length in zip(replays, distances, driven, strict=True)
        ]
        return {
            "time_median_s": ("median", times),
            "time_max_s": ("max", times),
            "path_efficiency_median": ("median", efficiency),
            "final_distance_median_m": ("median", [distance[-1] for distance in distances]),
        }

    def _to_go(self, distance: Tensor, bearing: Tensor) -> Tensor:
        """A rough count of the steps left, whose fall is rewarded."""
        metres = distance + TURN_COST * bearing.abs() * (distance / 3).clamp(max=1)
        return metres * 0.25 / self.dt

    def _cases(
        self,
        start: Tensor,
        setting: Tensor,
        radius: Tensor,
        bearing: Tensor,
        stop: Tensor,
        seconds: float,
    ) -> Cases:
        offset = radius[:, None] * torch.stack([bearing.cos(), bearing.sin()], dim=-1)
        steps = torch.full((len(start),), round(seconds / self.dt))
        return Cases(
            start, {"offset": offset, "stop": stop, "steps": steps, "setting": setting}, {}
        )


class GoalSeeker(Classical):
    """Steers by bearing with yaw damping. It keeps full throttle unless it has to stop or to turn
    tightly, and then follows a braking curve. The controls are the steering, then the pedals."""

    gains = {  # noqa: RUF012
        "bearing": 3.0,
        "yaw_damping": 0.8,  # s
        "most_steering": 0.7,
        "deceleration": 1.5,  # m/s^2
        "speed": 0.8,  # s/m
        "stop_short": 0.3,  # m
        "turn_rate": 0.8,  # rad/s
    }

    def setting(self, arena: Arena, gain: dict[str, Tensor]) -> Tensor:
        task = arena.task
        assert isinstance(task, GoalReaching)
        distance, bearing = task.polar(task.relative_goal(arena.memory, arena.readings))
        vx, _, yaw_rate = arena.readings[:, task.velocity].unbind(-1)
        steering = gain["bearing"] * bearing - gain["yaw_damping"] * yaw_rate
        steering = steering.clamp(-gain["most_steering"], gain["most_steering"])
        on_the_arc = 1 + gain["turn_rate"] * distance / (2 * bearing.sin().abs() + 1e-3)
        room = (distance - gain["stop_short"]).clamp(min=0)
        to_stop = torch.where(arena.memory["stop"], (2 * gain["deceleration"] * room).sqrt(), 1e3)
        pedal = gain["speed"] * (on_the_arc.minimum(to_stop) - vx)
        arrived = arena.memory["stop"] & (room == 0)
        return torch.stack([steering, pedal.masked_fill(arrived, -1.0)], dim=-1)
