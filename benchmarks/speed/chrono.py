"""The environment and the PPO loop against Chrono, and two Chrono workers against one."""

from collections.abc import Iterator
from functools import partial

from nrd.app.request import Request, resolve_request
from nrd.app.run import Run
from nrd.app.stages.policy import random_steps
from nrd.chrono_bridge.pool import run_jobs
from nrd.chrono_bridge.replay import simulator_speed
from nrd.chrono_bridge.simulator import Simulator
from nrd.rl import make_env
from nrd.rl.ppo import PPO

from .timing import Figure, figure, in_turns, peak_memory, rate, seconds_of

SCENES = {  # study, condition, and the targets of the environment and of PPO
    "flat": ("hmmwv", "flat", 2000, 400),
    "soil": ("hmmwv-terrain", "soil", 5000, 1000),
    "m113": ("m113", "flat", 120_000, 25_000),
    "arm": ("arm", "vehicle", 12_000, 4000),
}
CHRONO_SECONDS, PPO_SECONDS, EPISODES = 4.0, 2.0, 14


def shipped(study: str) -> Run:
    return Run(resolve_request(Request(source=study)))


def against_chrono(scene: str) -> Iterator[Figure]:
    study, condition, env_target, ppo_target = SCENES[scene]
    run = shipped(study)
    settings = run.study.ppo
    env, ppo = make_env(study, settings.num_envs), PPO(make_env(study, settings.num_envs), settings)
    step_s = settings.num_envs * env.dt
    with Simulator(run.scene(condition)) as simulator:
        speeds = in_turns(
            {
                "Chrono": partial(simulator_speed, simulator, run.recorder(), CHRONO_SECONDS),
                "environment": rate(random_steps(env), step_s),
                "PPO": rate(ppo.iterate, step_s * settings.steps, PPO_SECONDS),
            }
        )
    for name, values in speeds.items():
        yield figure(name, values, "simulated s per s")
    for name, target in ("environment", env_target), ("PPO", ppo_target):
        yield figure(f"{name} against Chrono", speeds[name] / speeds["Chrono"], "x", target)
    yield figure("peak memory", peak_memory(), "MB")


def collection() -> Iterator[Figure]:
    """Of whole episodes, with the workers' start-up."""
    run = shipped("hmmwv")
    record = partial(run_jobs, run.scene("flat"), run.planned()[:EPISODES], run.recorder(), len)
    seconds = in_turns({str(n): partial(seconds_of, partial(record, n)) for n in (1, 2)}, 3)
    yield figure(f"{EPISODES} episodes on one worker", seconds["1"], "s")
    yield figure("two workers against one", seconds["1"] / seconds["2"], "x", 1.8)
