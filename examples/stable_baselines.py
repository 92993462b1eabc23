"""Trains Stable-Baselines3's PPO in the arm's learned model. To prove its policy in Chrono:

python examples/stable_baselines.py
nrd transfer --from arm --out runs/sb3 --config examples/stable_baselines.yaml
"""

import argparse

import torch
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import VecEnv, VecNormalize

from nrd.rl import Controller, make_gym_env


class Copies(VecEnv):
    """Stable-Baselines3 has its own interface for a batch, which resets within a step."""

    def __init__(self, env):
        self.env = env
        super().__init__(env.num_envs, env.single_observation_space, env.single_action_space)

    def reset(self):
        return self.env.reset(seed=self._seeds[0])[0]

    def step_async(self, actions):
        self.actions = actions

    def step_wait(self):
        observations, rewards, terminated, truncated, _ = self.env.step(self.actions)
        infos, done = [{} for _ in rewards], terminated | truncated
        for row in done.nonzero()[0]:
            last = {"terminal_observation": observations[row]}
            infos[row] = last | {"TimeLimit.truncated": not terminated[row]}
        if done.any():
            observations, _ = self.env.reset(options={"reset_mask": done})
        return observations, rewards, done, infos

    def get_attr(self, name, indices=None):
        return [getattr(self.env, name)] * self.num_envs

    def close(self):
        self.env.close()

    set_attr = env_method = env_is_wrapped = None  # training needs none of these


class Trained(Controller):
    """The saved policy, for `nrd transfer`."""

    def __init__(self, setup, file):
        super().__init__(setup)
        self.agent = PPO.load(file, device="cpu")

    def act(self, state):
        observation = self.interface.observe(state).numpy(force=True)
        return torch.from_numpy(self.agent.predict(observation, deterministic=True)[0])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition(".")[0])
    parser.add_argument("--steps", type=int, default=8_000_000)
    env = VecNormalize(Copies(make_gym_env("arm", num_envs=1024)), norm_obs=False, gamma=0.98)
    settings = {"n_steps": 16, "batch_size": 4096, "n_epochs": 4, "gamma": 0.98, "gae_lambda": 0.92}
    network = {"log_std_init": -1.0, "activation_fn": torch.nn.ReLU}
    agent = PPO(
        "MlpPolicy",
        env,
        lambda left: 0.002 * max(left, 0),
        policy_kwargs=network,
        seed=0,
        device="cpu",
        **settings,
    )
    agent.learn(parser.parse_args().steps).save("runs/sb3.zip")
