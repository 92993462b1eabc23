"""PPO against rsl-rl-lib, on the HMMWV environment with the same networks and batch."""

from collections.abc import Callable, Iterator
from contextlib import redirect_stdout
from dataclasses import asdict, replace
from functools import partial

import numpy as np
import torch
from rsl_rl.env import VecEnv
from rsl_rl.runners import OnPolicyRunner
from tensordict import TensorDict
from torch import Tensor

from nrd.core.runs import find_run
from nrd.core.seeds import derive_seed
from nrd.datamodules.datamodule import load_split
from nrd.datamodules.store import EpisodeStore
from nrd.rl import LearnedPlant, TaskEnv, Training
from nrd.rl.learners.ppo import PPO, PPOSettings
from nrd.rl.loading import load_training

from .chrono import shipped
from .timing import Figure, figure, seconds_of

SEEDS, ITERATIONS, VALIDATE_EVERY = 3, 40, 4

Learner = tuple[Callable[[], object], Callable[[Tensor], Tensor]]
"""One iteration, and the policy without its noise."""


class Adapter(VecEnv):
    def __init__(self, env: TaskEnv, gamma: float) -> None:
        self.env, self.gamma, self.cfg, self.device = env, gamma, {}, "cpu"
        self.num_envs, self.num_actions = env.action_spec.shape
        self.observation = env.reset()["observation"]

    def get_observations(self) -> TensorDict:
        return TensorDict({"policy": self.observation}, [self.num_envs])

    def step(self, actions: Tensor) -> tuple[TensorDict, Tensor, Tensor, dict]:
        step = TensorDict({"action": actions.clone()}, [self.num_envs], self.env.device)
        step, following = self.env.step_and_maybe_reset(step)
        self.observation, after = following["observation"], step["next"]
        reward, done, late = (after[key][:, 0] for key in ("reward", "done", "truncated"))
        reward = reward * (1 - self.gamma)  # as ours scales it
        return self.get_observations(), reward, done, {"time_outs": late}


def ours(training: Training, settings: PPOSettings) -> Learner:
    ppo = PPO(training, **asdict(settings))
    return ppo.iterate, ppo.actor.deterministic()


def theirs(training: Training, settings: PPOSettings, schedule: str) -> Learner:
    network = {"class_name": "MLPModel", "hidden_dims": settings.hidden, "activation": "relu"}
    noise = {"class_name": "GaussianDistribution", "init_std": settings.initial_std}
    algorithm = {
        "class_name": "PPO",
        "num_learning_epochs": settings.epochs,
        "num_mini_batches": settings.minibatches,
        "clip_param": settings.clip,
        "gamma": settings.gamma,
        "lam": settings.gae_lambda,
        "entropy_coef": settings.entropy,
        "learning_rate": settings.learning_rate,
        "schedule": schedule,
    }
    config = {
        "algorithm": algorithm,
        "actor": network | {"distribution_cfg": noise},
        "critic": network,
        "obs_groups": {"actor": ["policy"], "critic": ["policy"]},
        "num_steps_per_env": settings.steps,
        "check_for_nan": False,
    }
    with redirect_stdout(None):
        runner = OnPolicyRunner(Adapter(training.env(settings.num_envs), settings.gamma), config)

    def policy(observation: Tensor) -> Tensor:
        return runner.alg.actor(TensorDict({"policy": observation}, len(observation))).clamp(-1, 1)

    return partial(runner.learn, 1), policy


@torch.no_grad()
def validation_reward(env: TaskEnv, policy: Callable[[Tensor], Tensor]) -> float:
    """Per episode. Its rows take the validation cases in order."""
    rollout, total, running = env.running, 0.0, torch.ones(*env.batch_size, 1, dtype=torch.bool)
    results = {"observation": env.reset()["observation"]}
    while running.any():
        results = rollout.advance(policy(results["observation"]))
        total += results["reward"][running].sum().item()
        running &= ~results["done"]
    return total / len(running)


def learning_curve(learner: Learner, validation: TaskEnv) -> np.ndarray:
    """Rows of the seconds spent learning, and the best validation reward so far."""
    (iterate, policy), seconds, rewards = learner, [], []
    for _ in range(ITERATIONS // VALIDATE_EVERY):
        seconds.append(sum(seconds_of(iterate) for _ in range(VALIDATE_EVERY)))
        rewards.append(validation_reward(validation, policy))
    return np.stack([np.cumsum(seconds), np.maximum.accumulate(rewards)])


def against_rsl_rl() -> Iterator[Figure]:
    """The level is the best that the weaker side reaches. The peer gets its better schedule."""
    training, settings = load_training("hmmwv", compiled=True), shipped("hmmwv").ppo
    model, task = training.setup.model, training.setup.task
    held_out = load_split(
        EpisodeStore.open(find_run("hmmwv") / "data"), model.abstraction, "validation"
    )
    count, seed = settings.validation_cases, derive_seed("selection")
    cases = task.protocol.evaluation_cases(held_out.with_mirror_images(), count, seed)
    validation = TaskEnv(task, LearnedPlant(model, len(cases)), cases, len(cases), in_order=True)
    settings = replace(settings, iterations=ITERATIONS)
    makers = [ours, partial(theirs, schedule="adaptive"), partial(theirs, schedule="fixed")]
    for make in makers:  # compiling is not timed
        make(training, settings)[0]()
    rounds = []
    for seed in range(SEEDS):
        torch.manual_seed(seed)
        own, *peers = (learning_curve(make(training, settings), validation) for make in makers)
        level = min(own[1, -1], max(peer[1, -1] for peer in peers))
        own_s, *peers_s = (
            seconds[rewards >= level].min(initial=np.inf) for seconds, rewards in (own, *peers)
        )
        iteration_s = [curve[0, -1] / ITERATIONS for curve in (own, peers[0])]
        rounds.append([level, own_s, min(peers_s), *iteration_s])
    level, own_s, peer_s, own_iteration, peer_iteration = np.transpose(rounds)
    yield figure("the level", level, "reward per episode")
    yield figure("our time to it", own_s, "s")
    yield figure("rsl-rl's time to it", peer_s, "s")
    yield figure("our iteration", own_iteration, "s")
    yield figure("rsl-rl's iteration", peer_iteration, "s")
    yield figure("ours against rsl-rl", peer_s / own_s, "x", 2)
