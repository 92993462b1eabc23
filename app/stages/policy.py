"""Trains the policy in the frozen model, keeping the one that does best on validation cases."""

import math
import time
from collections.abc import Callable
from dataclasses import replace
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ...chrono_bridge.replay import simulator_speed
from ...chrono_bridge.simulator import EpisodeFailed, Simulator
from ...core.console import notice, progress
from ...core.files import plain, write_json
from ...core.machine import hardware
from ...core.seeds import derive_seed
from ...datamodules.datamodule import ENOUGH_ROWS, load_split
from ...datamodules.episodes import Episodes
from ...models.checkpoint import load_checkpoint, load_dynamics, save_checkpoint
from ...models.devices import choose_device
from ...models.dynamics import Dynamics
from ...rl.caution import Caution, share_outside
from ...rl.env import TaskEnv
from ...rl.evaluation import run_in_model
from ...rl.ppo import PPO
from ...rl.surrogate import training_env
from ...rl.task import Cases, Task, build_task
from ..run import Run
from .selection import validation_cases
from .uncertainty import caution_of

TIMING_SECONDS = 3.0
TIMED_CONDITIONS = 3


def reason(run: Run) -> str | None:
    if not run.study.task.class_path or run.is_complete("policy"):
        return None
    return "it was interrupted" if "policy" in run.current else run.stale.get("policy", "none yet")


def train_policy(run: Run, episodes: Episodes | None = None) -> None:
    """Its cases come from `episodes`, by default the dataset's training split."""
    run.need("model", "nrd fit")
    study, folder = run.study, run.folder / "policy"
    model = load_dynamics(run.folder, study.compile)
    settings, device = study.ppo, choose_device(study.device)
    if run.parent:
        effort = study.refine.effort
        iterations, rate = math.ceil(effort * settings.iterations), effort * settings.learning_rate
        settings = replace(settings, iterations=iterations, learning_rate=rate)
    validation = validation_cases(run, model, settings.validation_cases)
    validation = [(task.to(device), cases.to(device)) for task, cases in validation]
    task = build_task(study.task_spec(), model)
    if episodes is None:
        episodes = load_split(run.learning_dataset(), model.abstraction, "train", ENOUGH_ROWS)

    with run.working_on("policy"):
        saved = load_checkpoint(folder / "last.pt") if (folder / "last.pt").exists() else {}
        torch.manual_seed(derive_seed("ppo", study.seed, saved.get("iteration", 0)))
        if study.compile:
            notice("Compiling the environment, which takes up to a minute the first time.")
        caution = caution_of(run, model.to(device))
        env = training_env(model, task, episodes, settings.num_envs, device, study.compile, caution)
        ppo = PPO(env, settings)
        if saved:
            ppo.load_state_dict(saved)
        elif run.parent:
            warm_start(ppo, run.parent / "policy")
        history: list[dict[str, float]] = saved.get("history", [])
        best = saved.get("best")
        note = ""
        with progress("Training the policy", settings.iterations, ppo.iteration) as advance:
            while ppo.iteration < settings.iterations:
                metrics = ppo.iterate()
                history.append(metrics)
                if (
                    ppo.iteration % settings.validate_every == 0
                    or ppo.iteration == settings.iterations
                ):
                    score = metrics["validation"] = validate(ppo, model, validation, caution)
                    note = f"validation {task.score[0]} {score:.3f} {task.score[1]}"
                    if best is None or score <= best:
                        best = score
                        actor = {"sizes": ppo.actor.sizes, "actor": ppo.actor.state_dict()}
                        save_checkpoint(folder / "best.pt", actor)
                    state = ppo.state_dict() | {"history": history, "best": best}
                    save_checkpoint(folder / "last.pt", state)
                run.tracker.log("ppo", ppo.iteration, metrics)
                advance(note)
        frames = settings.num_envs * settings.steps
        write_json(folder / "history.json", plain({"frames": frames, "history": history}))
        write_json(folder / "throughput.json", throughput(run, ppo))
    run.tracker.log_artifact("policy", folder / "best.pt")


def warm_start(ppo: PPO, folder: Path) -> None:
    """From the best actor and, where it was kept, the last critic."""
    ppo.actor.load_state_dict(load_checkpoint(folder / "best.pt")["actor"])
    if (folder / "last.pt").exists():
        ppo.critic.load_state_dict(load_checkpoint(folder / "last.pt")["critic"])


def validate(
    ppo: PPO, model: Dynamics, validation: list[tuple[Task, Cases]], caution: Caution | None = None
) -> float:
    """With caution, an episode's score counts up to double, by its time outside the data."""
    actor = ppo.actor.deterministic()
    scores = [
        task.episode_score(replay)
        * (1 + (share_outside(caution.uncertainty, replay) if caution else 0))
        for task, cases in validation
        for replay in run_in_model(model, task, cases, lambda _, observation: actor(observation))
    ]
    return float(np.mean(scores))


def throughput(run: Run, ppo: PPO) -> dict[str, Any]:
    """Simulated seconds per second, all taken now so that their ratios mean something."""
    study = run.study
    speeds = {"training": training_speed(ppo), "surrogate": surrogate_speed(ppo.env)}
    entries: list[dict[str, Any]] = []
    for condition in dict.fromkeys(
        [*study.transfer.conditions[:TIMED_CONDITIONS], *study.collect.conditions]
    ):
        entries.append({"condition": condition, **speeds, "hardware": hardware()})
        if run.has_simulator:
            with Simulator(run.scene(condition)) as simulator:
                try:
                    speed = simulator_speed(simulator, run.recorder(), TIMING_SECONDS)
                    entries[-1]["simulator"] = speed
                except EpisodeFailed as failure:
                    notice(f"The simulator's speed on {condition} is not measured: {failure}")
    return {"throughput": entries}


def calls_per_second(function: Callable[[], object]) -> float:
    function()  # warm-up
    calls, started = 0, time.perf_counter()
    while time.perf_counter() - started < TIMING_SECONDS:
        function()
        calls += 1
    return calls / (time.perf_counter() - started)


def training_speed(ppo: PPO) -> float:
    """Of further iterations, whose result is not kept."""
    return calls_per_second(ppo.iterate) * ppo.settings.num_envs * ppo.settings.steps * ppo.env.dt


def surrogate_speed(env: TaskEnv) -> float:
    return calls_per_second(random_steps(env)) * env.batch_size.numel() * env.dt


def random_steps(env: TaskEnv) -> Callable[[], None]:
    """Each call takes a step. Random actions end episodes early, so there are many resets."""
    actions, state = cycle([env.action_spec.rand() for _ in range(16)]), env.reset()

    def step() -> None:
        nonlocal state
        _, state = env.step_and_maybe_reset(state.set("action", next(actions)))

    return step
