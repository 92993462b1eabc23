"""Whether the state's body velocities and yaw rate, integrated, give the logged pose."""

import re
from dataclasses import dataclass
from itertools import permutations
from typing import Any

import numpy as np

from ..store import EpisodeStore
from .names import key

MOST_EPISODES = 100
MOST_STARTS = 500
POSITION_TOLERANCE = 0.1
"""Of the distance covered."""
YAW_TOLERANCE = 0.3
"""Of the angle turned."""
LATERAL = re.compile(r"v_?y|lat|(vel|linear).*_y")


@dataclass(frozen=True)
class Motion:
    """Over the horizon from each start point. Planar vectors are complex numbers."""

    moved: np.ndarray  # (starts,)
    turned: np.ndarray  # (starts,)
    integral: np.ndarray  # (starts, states): of each state
    driven: np.ndarray  # (starts, states): the way covered if that state were the forward speed

    def position_misses(self, forward: int, lateral: int | None) -> np.ndarray:
        sideways = 0 if lateral is None else 1j * self.driven[:, lateral]
        return self.moved - self.driven[:, forward] - sideways

    def position_error(self, forward: int, lateral: int | None) -> float:
        return _trimmed_rms(self.position_misses(forward, lateral))

    def yaw_error(self, yaw_rate: int) -> float:
        return _trimmed_rms(self.turned - self.integral[:, yaw_rate])


def check_pose(
    store: EpisodeStore, state: list[str], pose: list[str], steps: int
) -> dict[str, Any]:
    """The inputs are chosen on training data. The floor is on test data, as the report's errors."""
    state = [name for name in state if name not in pose]
    if len(state) < 3:
        return {"recovered": False, "reason": "the state has no vx, vy and yaw rate"}
    motion = _motion(store, "train", state, pose, steps, 0)
    yaw_rate = min(range(len(state)), key=motion.yaw_error)
    motion = _motion(store, "train", state, pose, steps, yaw_rate)
    pairs = permutations(set(range(len(state))) - {yaw_rate}, 2)
    forward, lateral = min(pairs, key=lambda pair: motion.position_error(*pair))
    if motion.position_error(forward, lateral) > 0.8 * motion.position_error(forward, None):
        # Without slip, any small channel would pass for the lateral speed, so the name decides.
        named = (i for i, name in enumerate(state) if LATERAL.search(key(name)))
        lateral = next((index for index in named if index not in (forward, yaw_rate)), -1)
    frame = _other_frame(motion, state)
    if lateral < 0:
        return {"recovered": False, "reason": frame or "no state matches the body's lateral speed"}
    inputs = [state[index] for index in (forward, lateral, yaw_rate)]
    moves = motion.position_error(forward, lateral) < POSITION_TOLERANCE * _rms(motion.moved)
    turns = motion.yaw_error(yaw_rate) < max(YAW_TOLERANCE * _rms(motion.turned), 0.01)
    reason = frame or (
        f"no states, as body velocities in m/s and rad/s, give the {'path' if turns else 'yaw'}"
    )
    test = _motion(store, "test", state, pose, steps, yaw_rate)
    return {
        "recovered": moves and turns,
        **({} if moves and turns else {"reason": reason}),
        "inputs": inputs,
        "split": "test",
        "horizon_s": steps / store.rate,
        "position_rmse_m": _rms(test.position_misses(forward, lateral)),
        "yaw_rmse_rad": _rms(test.turned - test.integral[:, yaw_rate]),
        "displacement_m": _rms(test.moved),
    }


def _other_frame(motion: Motion, state: list[str]) -> str | None:
    """How the state would give the pose, if not as body velocities with x forward and z up."""
    scales = {"turns about z down": -1.0, "is in degrees": np.pi / 180}
    for name, turn in zip(state, motion.integral.T, strict=True):
        for fault, scale in scales.items():
            if _trimmed_rms(motion.turned - scale * turn) < YAW_TOLERANCE * _rms(motion.turned):
                return f"the yaw rate '{name}' {fault}, unlike the pose's frame"
    misses = [
        [_trimmed_rms(moved - way) for way in motion.integral.T]
        for moved in (motion.moved.real, motion.moved.imag)
    ]
    if np.hypot(*np.min(misses, axis=1)) < POSITION_TOLERANCE * _rms(motion.moved):
        x, y = (state[index] for index in np.argmin(misses, axis=1))
        return f"'{x}' and '{y}' are in the world's frame, not the body's"
    return None


def _motion(
    store: EpisodeStore, split: str, state: list[str], pose: list[str], steps: int, yaw_rate: int
) -> Motion:
    """By the midpoint rule, as `PlanarPose` integrates."""
    episodes = [episode for episode in store.select(split) if episode.rows > steps]
    parts = []
    for episode in episodes[:: -(-len(episodes) // MOST_EPISODES)]:
        table = store.read_array(episode, pose + state).astype(np.float64)
        position, yaw, rates = table[:, 0] + 1j * table[:, 1], table[:, 2], table[:, 3:]
        increments = (rates[:-1] + rates[1:]) / (2 * store.rate)
        integral = _running_sum(increments)
        heading = integral[:, yaw_rate]
        driven = _running_sum(increments * np.exp(0.5j * (heading[:-1] + heading[1:]))[:, None])
        starts = np.arange(0, episode.rows - steps, -(-(episode.rows - steps) // MOST_STARTS))
        *changes, way = (
            sums[starts + steps] - sums[starts] for sums in (position, yaw, integral, driven)
        )
        parts.append([*changes, way * np.exp(1j * (yaw - heading)[starts, None])])
    return Motion(*map(np.concatenate, zip(*parts, strict=True)))


def _running_sum(increments: np.ndarray) -> np.ndarray:
    return np.pad(increments.cumsum(0), [(1, 0), (0, 0)])


def _trimmed_rms(values: np.ndarray) -> float:
    """Without the worst 5%, so that a glitch in the logged pose does not decide."""
    return _rms(np.sort(abs(values))[: len(values) - len(values) // 20])


def _rms(values: np.ndarray) -> float:
    return float(np.sqrt(np.mean(abs(values) ** 2)))
