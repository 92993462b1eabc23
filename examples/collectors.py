"""Drive the shipped HMMWV environment with TorchRL's own collectors.

Run it with `python examples/collectors.py`.
"""

from functools import partial

from torchrl.collectors import Collector, MultiSyncCollector

from nrd.rl import load_policy, make_env


def main(num_envs: int = 64, steps: int = 200) -> dict[str, float]:
    policy = load_policy("hmmwv")
    create_env = partial(make_env, "hmmwv", num_envs=num_envs)
    rewards = {}
    for kind, envs, copies in (Collector, create_env, 1), (MultiSyncCollector, [create_env] * 2, 2):
        frames = copies * num_envs * steps
        collector = kind(envs, policy, frames_per_batch=frames, total_frames=frames)
        for batch in collector:
            rewards[kind.__name__] = batch["next", "reward"].mean().item()
            print(
                f"{kind.__name__}: {tuple(batch.shape)}, mean reward {rewards[kind.__name__]:.2f}"
            )
        collector.shutdown()
    return rewards


if __name__ == "__main__":  # the worker processes import this file
    main()
