"""Times a learner and its environment beside the simulator, in simulated seconds per second."""

import time
from collections.abc import Callable, Mapping
from itertools import cycle
from typing import Any

from ..core.console import notice
from ..core.machine import hardware
from ..rl.env import TaskEnv
from ..rl.learners.base import Learner
from .collect import Recorder
from .scene import Scene
from .simulator import EpisodeFailed, Simulator

TIMING_SECONDS = 1.0


def throughput(
    learner: Learner, env: TaskEnv, scenes: Mapping[str, Scene | None], record: Recorder
) -> list[dict[str, Any]]:
    """An entry for each condition. All speeds are taken now, so that their ratios mean something.

    The learner's iterations must report their `frames`.
    """
    frames = learner.iterate()["frames"]
    speeds = {
        "training": calls_per_second(learner.iterate) * frames * env.dt,
        "surrogate": calls_per_second(random_steps(env)) * env.batch_size.numel() * env.dt,
    }
    entries: list[dict[str, Any]] = []
    for condition, scene in scenes.items():
        entries.append({"condition": condition, **speeds, "hardware": hardware()})
        if scene:
            with Simulator(scene) as simulator:
                try:
                    entries[-1]["simulator"] = simulator_speed(simulator, record, TIMING_SECONDS)
                except EpisodeFailed as failure:
                    notice(f"The simulator's speed on {condition} is not measured: {failure}")
    return entries


def calls_per_second(function: Callable[[], object]) -> float:
    """Its rate once it is warm."""
    function()
    calls, started = 0, time.perf_counter()
    while time.perf_counter() - started < TIMING_SECONDS:
        function()
        calls += 1
    return calls / (time.perf_counter() - started)


def random_steps(env: TaskEnv) -> Callable[[], None]:
    """A function that takes one step. Random actions end episodes early, so it has many resets."""
    actions, state = cycle([env.action_spec.rand() for _ in range(16)]), env.reset()

    def step() -> None:
        nonlocal state
        _, state = env.step_and_maybe_reset(state.set("action", next(actions)))

    return step


def simulator_speed(simulator: Simulator, record: Recorder, wall_seconds: float) -> float:
    """Simulated seconds per second of one process's physics, without start-up or read-out."""
    actions = simulator.describe().actions
    rows, dt, steps, episode = round(record.seconds * record.rate) + 1, 1 / record.rate, 0, 0
    deadline, simulator.physics_seconds = time.monotonic() + wall_seconds, 0.0
    while not steps or time.monotonic() < deadline:
        family = record.manoeuvres.family(episode)
        commands = record.manoeuvres.commands(family, episode, rows, record.rate, actions)
        try:
            simulator.reset(episode)
            for row in range(rows):
                simulator.step({name: values[row] for name, values in commands.items()}, dt)
                steps += 1
                if time.monotonic() > deadline:
                    break
        except EpisodeFailed:  # as a rollover on bumps is; the steps before it count
            if not steps:
                raise
        episode += 1
    return steps * dt / simulator.physics_seconds
