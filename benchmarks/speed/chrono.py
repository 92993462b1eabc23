"""The environment and the PPO loop against Chrono, and two Chrono workers against one."""

from collections.abc import Iterator
from functools import partial

from nrd.app.request import Request, resolve_request
from nrd.app.study import Study, parse_study
from nrd.chrono_bridge.collect import Recorder
from nrd.chrono_bridge.pool import run_jobs
from nrd.chrono_bridge.scene import Scene
from nrd.chrono_bridge.simulator import Simulator
from nrd.chrono_bridge.throughput import random_steps, simulator_speed
from nrd.rl import make_env
from nrd.rl.learners.ppo import PPO
from nrd.rl.loading import load_training

from .timing import Figure, figure, in_turns, peak_memory, rate, seconds_of

SCENES = {  # study, condition, and the targets of the environment and of PPO
    "flat": ("hmmwv", "flat", 2000, 1500),
    "soil": ("hmmwv-terrain", "soil", 5000, 2500),
    "m113": ("m113", "flat", 120_000, 60_000),
    "arm": ("arm", "vehicle", 12_000, 12_000),
}
CHRONO_SECONDS, PPO_SECONDS, EPISODES = 4.0, 2.0, 14


def shipped(name: str) -> Study:
    return parse_study(resolve_request(Request(source=name)).config)


def scene_of(study: Study, condition: str) -> Scene:
    return study.scene.scene(study.scene_settings(condition))


def recorder_of(study: Study) -> Recorder:
    return Recorder(study.collect.manoeuvres, study.collect.seconds, study.rate)


def ppo_settings(name: str) -> dict:
    return shipped(name).config["ppo"]


def against_chrono(scene: str) -> Iterator[Figure]:
    name, condition, env_target, ppo_target = SCENES[scene]
    study = shipped(name)
    settings, ppo = study.ppo, PPO(load_training(name, compiled=True), **ppo_settings(name))
    env = make_env(name, settings.num_envs)
    step_s = settings.num_envs * env.dt
    with Simulator(scene_of(study, condition)) as simulator:
        speeds = in_turns(
            {
                "Chrono": partial(simulator_speed, simulator, recorder_of(study), CHRONO_SECONDS),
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
    study = shipped("hmmwv")
    record = partial(
        run_jobs,
        scene_of(study, "flat"),
        study.collect.planned()[:EPISODES],
        recorder_of(study),
        len,
    )
    seconds = in_turns({str(n): partial(seconds_of, partial(record, n)) for n in (1, 2)}, 3)
    yield figure(f"{EPISODES} episodes on one worker", seconds["1"], "s")
    yield figure("two workers against one", seconds["1"] / seconds["2"], "x", 1.8)
