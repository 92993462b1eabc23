"""Any Gymnasium environment as a scene: nrd run --config examples/reacher.yaml"""

import math

import gymnasium
import numpy as np


class GymScene:
    """Observations and actions must be flat boxes. The environment's own reward is not used.

    Args:
        env: Its id.
        channels: For each name, its index in the observation or, for an angle, those of its cosine
            and sine. By default all of them, as `obs0`, `obs1` and so on.
        actions: Their names, in order. By default `action0`, `action1` and so on.
        options: For `gymnasium.make`.
    """

    def __init__(
        self,
        env: str,
        channels: dict[str, int | list[int]] | None = None,
        actions: list[str] | None = None,
        options: dict | None = None,
    ) -> None:
        self.env = gymnasium.make(env, **(options or {}))
        self.simulator = f"{env} in Gymnasium {gymnasium.__version__}"
        seen, moves = self.env.observation_space, self.env.action_space
        self.places = channels or {f"obs{i}": i for i in range(seen.shape[0])}
        self.channels = {n: "rad" if isinstance(p, list) else "1" for n, p in self.places.items()}
        names = actions or [f"action{i}" for i in range(moves.shape[0])]
        bounds = zip(names, moves.low.tolist(), moves.high.tolist(), strict=True)
        self.actions = {name: ("1", low, high) for name, low, high in bounds}

    def reset(self, seed: int) -> None:
        self.observation, _ = self.env.reset(seed=seed)
        self.terminated = False

    def step(self, action: dict[str, float], dt: float) -> None:
        own_dt = getattr(self.env.unwrapped, "dt", dt)
        if not math.isclose(dt / own_dt, round(dt / own_dt), rel_tol=1e-6):
            raise ValueError(f"Set `rate` to {1 / own_dt:g} Hz, divided by a whole number")
        command = np.array([action[name] for name in self.actions], self.env.action_space.dtype)
        for _ in range(round(dt / own_dt)):
            if not self.terminated:  # a time limit is ignored: the study sets the length
                self.observation, _, self.terminated, *_ = self.env.step(command)

    def observe(self) -> dict[str, float]:
        def read(place: int | list[int]) -> float:
            values = self.observation[place]
            return math.atan2(values[1], values[0]) if isinstance(place, list) else float(values)

        return {name: read(place) for name, place in self.places.items()}

    def failure(self) -> str | None:
        return "the environment terminated" if self.terminated else None
