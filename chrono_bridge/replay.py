"""Closed-loop episodes in a simulator, through the same task and the same step as training."""

import threading
from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import torch
from torch import Tensor

from ..core.errors import require
from ..datamodules.abstraction import Abstraction
from ..datamodules.maps import Maps
from ..datamodules.store import Episode, EpisodeStore
from ..models.devices import one_torch_thread
from ..rl.controllers.base import Controller
from ..rl.controllers.policy import Exploring
from ..rl.evaluation import TIMED_OUT, added_channels, run_episodes
from ..rl.protocols.routes import doubles_of
from ..rl.rollout import Rollout
from ..rl.task.state import Cases, Replay
from ..rl.task.task import Task
from .collect import Recording, as_columns, keeping, record_missing, run_episode
from .pool import Pool
from .scene import Description, Scene
from .simulator import EpisodeEnded, EpisodeFailed, Simulator, describe

# Each of PyTorch's small operations hands the GIL over, so threads are quicker if they take turns.
TURN = threading.Lock()


class SimulatorPlant:
    """One episode of a simulator, as a plant with a batch of 1. It keeps all that is reported.

    Whoever steps it holds the `TURN`, which it gives up while the simulator works.

    Args:
        planned: The readings (1, R) that stand for its start, should the scene fail to begin.
    """

    def __init__(
        self, simulator: Simulator, abstraction: Abstraction, dt: float, seed: int, planned: Tensor
    ) -> None:
        self.simulator, self.abstraction, self.dt = simulator, abstraction, dt
        self.device, self.has_ended = planned.device, False
        self.failure: str | None = None
        try:
            self.rows = [simulator.reset(seed)]
        except EpisodeFailed as failure:
            start = dict(zip(abstraction.readings, planned[0].tolist(), strict=True))
            self.rows = [dict.fromkeys(simulator.describe().channels, 0.0) | start]
            self.failure = str(failure)

    @property
    def readings(self) -> Tensor:
        """What is looked up is 0, and a rollout fills it in."""
        values = [self.rows[-1].get(name, 0.0) for name in self.abstraction.readings]
        return torch.tensor([values], dtype=torch.float32, device=self.device)

    def reset(self, mask: Tensor, start: Tensor) -> Tensor:
        """Give the first readings. A scene cannot be placed: it begins where it always does."""
        return self.readings

    def step(self, command: Tensor) -> tuple[Tensor, Tensor]:
        action = dict(zip(self.abstraction.action, command[0].tolist(), strict=True))
        row = self.rows[-1]
        TURN.release()
        try:
            row = row if self.failure else self.simulator.step(action, self.dt)
        except EpisodeEnded:
            self.has_ended = True
        except EpisodeFailed as failure:
            row, self.failure = failure.readings or row, str(failure)
        finally:
            TURN.acquire()
        self.rows.append(row)
        is_over = self.has_ended or self.failure is not None
        return self.readings, torch.tensor([is_over], device=self.device)


@dataclass(frozen=True)
class Replayer:
    """Runs a controller on the case that belongs to an episode."""

    task: Task
    controller: Controller
    cases: dict[str, Cases]
    routes: Mapping[str, object]
    noise: float | None = None
    """On the actions, as a share of their half range."""

    def __call__(self, simulator: Simulator, episode: Episode) -> Recording:
        task, case = self.task, self.cases[episode.id]
        plant = SimulatorPlant(simulator, task.abstraction, task.dt, episode.seed, case.start)
        case = task.interface.reference.placed(case, plant.readings)
        if (layers := task.abstraction.layers) and not plant.failure:
            maps = Maps.of(simulator.maps, layers, simulator.scene)
            case = task.interface.reference.on_maps(case, maps).to(plant.device)
        # Episodes run side by side, and a controller may remember things.
        controller = self.controller if self.controller.is_timed else deepcopy(self.controller)
        if self.noise:
            controller = Exploring(controller, self.noise, episode.seed)
        with TURN:
            (replay,) = run_episodes(Rollout(task, plant, case, 1), controller)
        columns = replay.columns | as_columns(plant.rows, list(simulator.describe().channels))
        failure = plant.failure or replay.failure
        if plant.has_ended:  # by the scene's own time limit, so the last step never took place
            columns = {name: values[: max(2, len(values) - 1)] for name, values in columns.items()}
            failure = TIMED_OUT if task.protocol.time_out_fails else None
        replay = task.protocol.complete(Replay(columns, failure), case)
        route = self.routes.get(episode.id)
        columns = task.protocol.in_files_frame(replay.columns, route) if route else replay.columns
        return replace(episode, failure=replay.failure), columns


def replay_in_simulator(
    folder: Path,
    scene: Scene,
    pool: Pool,
    task: Task,
    controller: Controller,
    episodes: Sequence[Episode],
    cases: Cases,
    routes: Mapping[str, object] = {},
    noise: float | None = None,
) -> EpisodeStore:
    """Complete the store in `folder` with a replay of each episode, on the case in its place.

    An episode whose id is in `routes` is stored in that route's frame.
    """
    store = _store_for(folder, task, controller, partial(describe, scene))
    store.source.doubles = doubles_of(task.protocol) if routes else []
    cases = task.prepared(cases)
    by_id = {episode.id: cases.select([row]) for row, episode in enumerate(episodes)}
    replayer, label = Replayer(task, controller, by_id, routes, noise), f"Replaying {folder.name}"
    with one_torch_thread():
        record_missing(store, scene, episodes, replayer, 1 if controller.is_timed else pool, label)
    return store


def replay_for_steps(
    folder: Path,
    scene: Scene,
    task: Task,
    controller: Controller,
    episodes: Sequence[Episode],
    cases: Cases,
    steps: int,
    noise: float | None,
) -> EpisodeStore:
    """Replay the episodes in turn until they have taken so many `steps`. The last is cut short."""
    cases = task.prepared(cases)
    with Simulator(scene) as simulator, one_torch_thread():
        store = _store_for(folder, task, controller, simulator.describe)
        with keeping(store) as keep:
            for row, episode in enumerate(episodes):
                if episode.id not in store.episodes:
                    case = cases.select([row]).lasting(steps)
                    replayer = Replayer(task, controller, {episode.id: case}, {}, noise)
                    keep(run_episode(replayer, simulator, episode))
                steps -= steps_taken(store, store.episodes[episode.id], task.abstraction)
                if steps <= 0:
                    break
    return store


def steps_taken(store: EpisodeStore, episode: Episode, abstraction: Abstraction) -> int:
    """By a replay, which after a failure may be filled up with copies of its last row."""
    if not episode.failure:
        return episode.rows - 1
    return max(Replay(store.read(episode), episode.failure).rows_lived(abstraction.channels) - 1, 0)


def _store_for(
    folder: Path, task: Task, controller: Controller, described: Callable[[], Description]
) -> EpisodeStore:
    if EpisodeStore.exists(folder):
        return EpisodeStore.open(folder)
    description = described()
    idle = description.actions.keys() - set(task.abstraction.action)
    units = {name: unit for name, unit in description.units.items() if name not in idle}
    units = replay_units(units, task, controller)
    return EpisodeStore(folder, round(1 / task.dt, 9), units, description.source())


def replay_units(units: dict[str, str], task: Task, controller: Controller) -> dict[str, str]:
    """The channels of a replay, given the plant's. A target has the unit of its channel."""
    reference = task.interface.reference
    pairs = zip(reference.columns, reference.targets.values(), strict=True)
    units = dict.fromkeys(task.abstraction.looked_up, "") | units
    return units | added_channels(task, controller) | {name: units[of] for name, of in pairs}


def check_controls(task: Task, scene: Description) -> None:
    """Refuse controls that reach beyond what the scene takes."""
    controls = task.interface.controls
    ends = controls.to_command(torch.stack([controls.low, controls.high])).T.tolist()
    for name, commands in zip(task.abstraction.action, ends, strict=True):
        _, low, high = scene.actions[name]
        slack = 1e-6 * max(map(abs, commands))
        require(
            low - slack <= min(commands) and max(commands) <= high + slack,
            f"task.init_args.controls takes '{name}' from {min(commands):g} to {max(commands):g}, "
            f"but the scene's bounds are {low:g} to {high:g}. Keep the control within them.",
        )
