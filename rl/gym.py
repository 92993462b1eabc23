"""A task on the learned model, behind Gymnasium's interfaces."""

from typing import Any

import numpy as np
import torch
from gymnasium import Env
from gymnasium.spaces import Box
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from tensordict import TensorDict

from .env import TaskEnv
from .task.interface import OBSERVATION_LIMIT

SIGNALS = "reward", "terminated", "truncated", "failed"


class LearnedVectorEnv(VectorEnv):
    """As in Gymnasium's own, a copy that has ended is reset in place of its next step."""

    def __init__(self, env: TaskEnv) -> None:
        self.env, self.num_envs = env, env.batch_size[0]
        self.metadata = {"autoreset_mode": AutoresetMode.NEXT_STEP, "render_modes": []}
        seen = env.observation_spec["observation"].shape[1:]
        self.single_observation_space = Box(-OBSERVATION_LIMIT, OBSERVATION_LIMIT, tuple(seen))
        self.single_action_space = Box(-1.0, 1.0, tuple(env.action_spec.shape[1:]))
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)
        self._ended = np.zeros(self.num_envs, bool)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        """All copies, or those in the `reset_mask` (B,) of the options."""
        super().reset(seed=seed)
        self.env.generator.manual_seed(int(self.np_random.integers(2**62)))
        mask = np.array((options or {}).get("reset_mask", [True] * self.num_envs))
        self._ended = self._ended & ~mask
        begun = self.env.restart(torch.from_numpy(mask).to(self.env.device))
        return begun.numpy(force=True), {}

    def step(self, actions: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, dict]:
        observation, *signals = self.advance(actions)
        if (ended := self._ended).any():
            observation, _ = self.reset(options={"reset_mask": ended})
            for signal in signals:
                signal[ended] = 0
        reward, terminated, truncated, failed = signals
        self._ended = terminated | truncated
        info = {"failed": failed, "_failed": np.ones_like(failed)}
        return observation, reward, terminated, truncated, info

    def advance(self, actions: Any) -> list[np.ndarray]:
        """The observations and then the `SIGNALS` (B,), with no reset."""
        actions = torch.tensor(np.asarray(actions, np.float32))
        if actions.shape != (shape := self.action_space.shape):
            raise ValueError(
                f"The actions must have the shape {shape}, not {tuple(actions.shape)}."
            )
        given = TensorDict({"action": actions}, self.env.batch_size, self.env.device)
        after = self.env.step(given)["next"]
        parts = [after["observation"], *(after[name][:, 0] for name in SIGNALS)]
        return [part.numpy(force=True) for part in parts]


class LearnedEnv(Env):
    """One copy. Its `info` says whether the episode has `failed`."""

    def __init__(self, env: TaskEnv) -> None:
        self.copies = LearnedVectorEnv(env)
        self.observation_space = self.copies.single_observation_space
        self.action_space = self.copies.single_action_space

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self.copies.np_random = self.np_random
        return self.copies.reset()[0][0], {}

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict]:
        observation, *signals = self.copies.advance(np.asarray(action)[None])
        reward, terminated, truncated, failed = (signal.item() for signal in signals)
        return observation[0], reward, terminated, truncated, {"failed": failed}
