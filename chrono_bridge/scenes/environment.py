"""Any Gymnasium environment with box spaces, as a scene."""

import importlib
import math
import sys
from pathlib import Path
from typing import Any

import numpy as np

from .user_files import import_file

try:
    import gymnasium
except ImportError:
    raise ImportError('It needs Gymnasium: pip install "neural-reduced-dynamics[gym]"') from None

USUAL_DT = 0.05  # s, for an environment that does not say
USUAL_STEPS = 1000  # of an episode, for one that has no time limit
RANDOM_STEPS = 25  # of a recorded episode: random commands seldom lead further
FEWEST_EPISODES, EPISODES_PER_INPUT = 16, 3  # a policy of a poor first model keeps its habits
MOST_OBSERVATIONS = 480
ENDINGS = ["failed", "reached_goal"]


class GymScene:
    """Beside the observations, its channels are the last step's `reward`, and the two `ENDINGS`.

    An episode ends where the environment terminates or truncates it. Truncation is no failure.

    Args:
        env: Its id, `module:id`, or `file.py:Name` for a class, a function or an id in that file.
        channels: For each name, its index in the observation or, for an angle, those of its cosine
            and sine. By default all of them, as `obs0`, `obs1` and so on.
        actions: Their names, in order. By default `action0`, `action1` and so on.
        options: For `gymnasium.make`, such as `max_episode_steps`.
        dt: The seconds of one step. By default its own `dt`, or else one frame at `render_fps`.
        termination: `failure` or `goal`. By default `reached_goal` judges each one.
    """

    def __init__(
        self,
        env: str,
        channels: dict[str, int | list[int]] | None = None,
        actions: list[str] | None = None,
        options: dict[str, Any] | None = None,
        dt: float | None = None,
        termination: str | None = None,
    ) -> None:
        if not isinstance(env, str):
            raise ValueError("Name an environment, as in --scene.init_args.env=Pendulum-v1")
        if termination not in (None, "failure", "goal"):
            raise ValueError("scene.init_args.termination must be failure or goal")
        self.env, self.termination = _made(env, options or {}), termination
        name = env.rpartition(":")[2]
        self.simulator = f"{name} in Gymnasium {gymnasium.__version__}"
        seen, moves = self.env.observation_space, self.env.action_space
        _check_spaces(name, seen, moves)
        frames = self.env.metadata.get("render_fps") or 1 / USUAL_DT
        self.dt = float(dt or getattr(self.env.unwrapped, "dt", None) or 1 / frames)
        self.places = channels or {f"obs{i}": i for i in range(math.prod(seen.shape))}
        self.channels = {n: "rad" if isinstance(p, list) else "1" for n, p in self.places.items()}
        self.channels |= dict.fromkeys(["reward", *ENDINGS], "1")
        names = actions or [f"action{i}" for i in range(moves.low.size)]
        bounds = zip(names, moves.low.ravel().tolist(), moves.high.ravel().tolist(), strict=True)
        self.actions = {name: ("1", low, high) for name, low, high in bounds}

    @property
    def study(self) -> dict[str, Any]:
        """The settings that follow from the environment, for a study that leaves them empty."""
        steps = getattr(self.env.spec, "max_episode_steps", None) or USUAL_STEPS
        ranges = {name: bounds for name, (_, *bounds) in self.actions.items()}
        observed = list(self.places)
        random = {name: {"steps": {"level": level, "hold": 0}} for name, level in ranges.items()}
        controls = {name: {"low": low, "high": high} for name, (low, high) in ranges.items()}
        return {
            "rate": round(1 / self.dt, 6),
            "collect": {
                "episodes": max(FEWEST_EPISODES, EPISODES_PER_INPUT * len([*observed, *ranges])),
                "seconds": round(min(steps, RANDOM_STEPS) * self.dt, 9),
                "manoeuvres": {"families": {"random": random}},
            },
            "abstraction": {
                "state": [*observed, "reward"],
                "outputs": ["reward"],
                "action": list(self.actions),
                "angles": [name for name in observed if self.channels[name] == "rad"],
                "recovered": {"channels": ENDINGS, "inputs": observed},
            },
            "rollout": {"horizons_s": [round(n * self.dt, 9) for n in (1, 10)]},
            "task": {"init_args": {"controls": controls, "seconds": round(steps * self.dt, 9)}},
        }

    def reset(self, seed: int) -> None:
        self.observation, self.info = self.env.reset(seed=seed)
        self.terminated = self.truncated = False
        self.reward, self.rewards = 0.0, list[float]()

    def step(self, action: dict[str, float], dt: float) -> None:
        count, space = round(dt / self.dt), self.env.action_space
        if not math.isclose(dt / self.dt, count, rel_tol=1e-5):
            raise ValueError(f"Set `rate` to {1 / self.dt:g} Hz, divided by a whole number")
        command = np.array([action[name] for name in self.actions], space.dtype)
        self.reward = 0.0
        for _ in range(count):
            outcome = self.env.step(command.reshape(space.shape))
            self.observation, reward, self.terminated, self.truncated, self.info = outcome
            self.rewards.append(np.asarray(reward, float).item())
            self.reward += self.rewards[-1]
            if self.terminated or self.truncated:
                break

    def observe(self) -> dict[str, float]:
        def read(place: int | list[int]) -> float:
            values = np.ravel(self.observation)[place]
            return math.atan2(values[1], values[0]) if isinstance(place, list) else float(values)

        endings = float(bool(self.failure())), float(self.reached_goal())
        readings = {name: read(place) for name, place in self.places.items()}
        return readings | {"reward": self.reward} | dict(zip(ENDINGS, endings, strict=True))

    def failure(self) -> str | None:
        return "the environment terminated" if self.terminated and not self.reached_goal() else None

    def ended(self) -> str | None:
        if self.terminated:
            return "the environment reached its goal"
        return "the environment truncated it; see max_episode_steps" if self.truncated else None

    def reached_goal(self) -> bool:
        """Whether it has terminated well: by the environment's word, or else by its reward."""
        if not self.terminated:
            return False
        if self.termination:
            return self.termination == "goal"
        for key in ("is_success", "success"):
            if key in self.info:
                return bool(self.info[key])
        *earlier, last = self.rewards
        is_healthy = getattr(self.env.unwrapped, "is_healthy", True)  # as MuJoCo's walkers have
        return bool(is_healthy and last >= 0 and last > max(earlier, default=math.inf))


def _made(env: str, options: dict[str, Any]) -> Any:
    place, _, name = env.rpartition(":")
    if place:
        if not (place.endswith(".py") or place.replace(".", "_").isidentifier()):
            raise ValueError(f"Cannot read {env}. Write id, module:id or file.py:Name")
        sys.path.append(str(Path.cwd()))
        is_file = place.endswith(".py")
        module = import_file(Path(place)) if is_file else importlib.import_module(place)
        if callable(maker := getattr(module, name, None)):
            gymnasium.register(name := "Own-v0", lambda **given: maker(**given))
    return gymnasium.make(name, **options)


def _check_spaces(name: str, seen: Any, moves: Any) -> None:
    if not isinstance(moves, gymnasium.spaces.Box) or moves.dtype.kind != "f":
        raise ValueError(
            f"{name} has discrete or structured actions, {moves}. nrd needs a Box of continuous "
            "ones. Use a continuous version of it"
        )
    if not moves.is_bounded():
        raise ValueError(f"The actions of {name} have no bounds. Give its action_space finite ones")
    if not isinstance(seen, gymnasium.spaces.Box):
        raise ValueError(
            f"{name} observes a {type(seen).__name__}, and nrd needs a Box. "
            "Wrap it in gymnasium.wrappers.FlattenObservation"
        )
    is_picture = len(seen.shape) > 2 or (len(seen.shape) == 2 and seen.dtype == np.uint8)
    if is_picture or math.prod(seen.shape) > MOST_OBSERVATIONS:
        raise ValueError(
            f"{name} observes {'images' if is_picture else 'too much'}, of the shape {seen.shape}. "
            f"nrd learns from a state of up to {MOST_OBSERVATIONS} numbers. Have it observe that"
        )
