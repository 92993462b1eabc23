"""Any Gymnasium environment as a scene: nrd run --config examples/reacher.yaml"""

import math

import gymnasium
import numpy as np


class GymScene:
    """Observations and actions must be flat boxes. The study's task gives the reward.

    An episode ends where the environment terminates or truncates it. Truncation is no failure.

    Args:
        env: Its id.
        channels: For each name, its index in the observation or, for an angle, those of its cosine
            and sine. By default all of them, as `obs0`, `obs1` and so on.
        actions: Their names, in order. By default `action0`, `action1` and so on.
        options: For `gymnasium.make`, such as a `max_episode_steps` that covers the study's.
        dt: The seconds of one step. By default its own `dt`, or else one frame at `render_fps`.
        termination: `failure` or `goal`. By default `reached_goal` judges each one.
    """

    def __init__(
        self,
        env: str,
        channels: dict[str, int | list[int]] | None = None,
        actions: list[str] | None = None,
        options: dict | None = None,
        dt: float | None = None,
        termination: str | None = None,
    ) -> None:
        self.env = gymnasium.make(env, **(options or {}))
        frames = self.env.metadata.get("render_fps")
        self.dt = dt or getattr(self.env.unwrapped, "dt", None) or (1 / frames if frames else None)
        if self.dt is None:
            raise ValueError(f"{env} does not say how long a step is. Set scene.init_args.dt")
        if termination not in (None, "failure", "goal"):
            raise ValueError("scene.init_args.termination must be failure or goal")
        self.termination = termination
        self.simulator = f"{env} in Gymnasium {gymnasium.__version__}"
        seen, moves = self.env.observation_space, self.env.action_space
        self.places = channels or {f"obs{i}": i for i in range(seen.shape[0])}
        self.channels = {n: "rad" if isinstance(p, list) else "1" for n, p in self.places.items()}
        names = actions or [f"action{i}" for i in range(moves.shape[0])]
        bounds = zip(names, moves.low.tolist(), moves.high.tolist(), strict=True)
        self.actions = {name: ("1", low, high) for name, low, high in bounds}

    def reset(self, seed: int) -> None:
        self.observation, self.info = self.env.reset(seed=seed)
        self.terminated = self.truncated = False
        self.rewards: list[float] = []

    def step(self, action: dict[str, float], dt: float) -> None:
        count = round(dt / self.dt)
        if not math.isclose(dt / self.dt, count, rel_tol=1e-6):
            raise ValueError(f"Set `rate` to {1 / self.dt:g} Hz, divided by a whole number")
        command = np.array([action[name] for name in self.actions], self.env.action_space.dtype)
        for _ in range(count):
            outcome = self.env.step(command)
            self.observation, reward, self.terminated, self.truncated, self.info = outcome
            self.rewards.append(float(reward))
            if self.terminated or self.truncated:
                break

    def observe(self) -> dict[str, float]:
        def read(place: int | list[int]) -> float:
            values = self.observation[place]
            return math.atan2(values[1], values[0]) if isinstance(place, list) else float(values)

        return {name: read(place) for name, place in self.places.items()}

    def failure(self) -> str | None:
        return "the environment terminated" if self.terminated and not self.reached_goal() else None

    def ended(self) -> str | None:
        if self.terminated:
            return "the environment reached its goal"
        return "the environment truncated it; see max_episode_steps" if self.truncated else None

    def reached_goal(self) -> bool:
        """Whether a terminal state is good: by the environment's word, or else by its reward."""
        if self.termination:
            return self.termination == "goal"
        for key in ("is_success", "success"):
            if key in self.info:
                return bool(self.info[key])
        *earlier, last = self.rewards
        is_healthy = getattr(self.env.unwrapped, "is_healthy", True)  # as MuJoCo's walkers have
        return is_healthy and last >= 0 and last > max(earlier, default=math.inf)
