"""The application's end of a scene that runs in a worker process."""

import contextlib
import math
import sys
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self

from ..core.errors import UserError, check_known, require
from ..datamodules.grids import Grids, checked_grids
from . import draws
from .process import LARGEST_OUTPUT, Crash, Worker
from .scene import Description, Scene, checked_description, with_heights_read

START_TIMEOUT_S = 600.0
EPISODES_PER_PROCESS = 50  # simulators leak memory
LARGEST_FLOAT32 = 3.4e38
ROUNDING = 1e-6
"""The share by which float32 may take a command past a bound."""


class EpisodeFailed(Exception):
    """The episode cannot go on: the robot failed, or its simulator crashed or hung."""

    def __init__(self, reason: str, readings: dict[str, float] | None = None) -> None:
        super().__init__(reason)
        self.readings = readings
        """Those at which the robot failed: the episode's last row. A crash leaves none."""


class EpisodeEnded(EpisodeFailed):
    """A step was asked of a scene that had ended its episode at the last row, with no failure."""


class Simulator:
    """Runs episodes of a scene, and replaces the worker whenever it dies, hangs or grows old."""

    def __init__(self, scene: Scene) -> None:
        self.scene = scene
        self.physics_seconds = 0.0
        """Wall time spent inside the scene's `step`."""
        self.kills = 0
        """How often a worker was ended from outside."""
        self.crashed = False
        """Whether the latest episode ended by a fault of the simulator, and not of the robot."""
        self.maps: Grids = {}
        """Those of the latest episode."""
        self._drawn = draws.drawn(scene.vary, seed=0)
        self._constants: dict[str, float] = {}  # the settings that are channels
        self._worker: Worker | None = None
        self._episodes = 0
        self._cancelled = False
        self._ended: str | None = None
        self._description: Description | None = None
        self._output = b""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def describe(self) -> Description:
        """The scene's channels, actions and versions. The first call builds it."""
        if self._description is None:
            self._start()
        assert self._description is not None
        return self._description

    def check_settings(self) -> None:
        """Refuse settings that the scene does not take, without the cost of building it."""
        self._start(build=False)
        self.close()

    def reset(self, seed: int) -> dict[str, float]:
        """Begin an episode, and return its first readings."""
        if (drawn := draws.drawn(self.scene.vary, seed)) != self._drawn:
            self.describe()  # so that it is the same for every worker
            self.close()
            self._drawn = drawn
        if self._worker is not None and self._episodes:
            with contextlib.suppress(EpisodeFailed):
                self._ask(end=True)
            if self._episodes >= EPISODES_PER_PROCESS and not self.describe().forkable:
                self.close()
        if self._worker is None:
            self._start()
        self._episodes += 1
        self.crashed, self.maps = False, {}
        reply = self._ask(seed=seed)
        self.maps = checked_grids(reply["maps"], str(self.scene))
        return self._readings(reply)

    def step(self, action: Mapping[str, float], dt: float) -> dict[str, float]:
        """Hold the action for `dt` seconds. One that is left out rests as near 0 as it can."""
        if self._ended:
            raise EpisodeEnded(f"the scene ended the episode: {self._ended}")
        applied = {}
        for name, (_, low, high) in self.describe().actions.items():
            value = float(action.get(name, 0.0))
            if not math.isfinite(value):
                raise EpisodeFailed(f"the command '{name}' was not finite")
            applied[name] = min(max(value, low), high)
            slack = ROUNDING * max(abs(value), high - low if high - low < math.inf else 1)
            if name in action and abs(applied[name] - value) > slack:
                raise UserError(
                    f"{self.scene} takes '{name}' from {low:g} to {high:g}, and was sent "
                    f"{value:g}. Keep the task's controls within those bounds."
                )
        return self._readings(self._ask(action=applied, dt=dt))

    def take_output(self) -> bytes:
        """What the scene has printed since the last call."""
        printed, self._output = self._output, b""
        return printed + (self._worker.take_output() if self._worker else b"")

    def cancel(self) -> None:
        """Stop for good. Unlike `close`, this may be called from another thread."""
        self._cancelled = True
        if worker := self._worker:
            worker.kill()

    def close(self) -> None:
        """End the worker. The next `reset` starts another."""
        if self._worker is not None:
            self._output = (self._output + self._worker.close())[:LARGEST_OUTPUT]
        self._worker, self._episodes = None, 0

    def _start(self, build: bool = True) -> None:
        scene = self.scene
        settings, self._worker = scene.settings | self._drawn, Worker(scene.python)
        try:
            taken = self._ask(START_TIMEOUT_S, file=str(scene.file), name=scene.name)
            if not taken["takes_any"]:
                given = [*settings, *scene.vary]
                check_known("setting", given, taken["defaults"], f"the scene {scene.name}")
            self._constants = self._recorded(taken["defaults"] | settings)
            settings = with_heights_read(settings)
            if build:
                found = checked_description(scene, self._ask(START_TIMEOUT_S, settings=settings))
                channels = found.channels | dict.fromkeys(self._constants, "") | found.channels
                self._description = self._description or replace(found, channels=channels)
        except EpisodeFailed as failure:
            doctor = "" if scene.python == sys.executable else "; `nrd doctor` checks Chrono"
            raise UserError(
                f"{scene} did not start under {scene.python}: {str(failure).rstrip('.')}. "
                f"Check the scene and its settings{doctor}."
            ) from None

    def _recorded(self, settings: Mapping[str, Any]) -> dict[str, float]:
        for name in (names := draws.recorded(self.scene.vary)):
            require(
                isinstance(settings.get(name), int | float),
                f"A recorded condition varies '{name}', and this one has no number for it. "
                "Give it one, there or in scene.init_args.",
            )
        return {name: float(settings[name]) for name in names}

    def _ask(self, timeout_s: float | None = None, **request: Any) -> dict[str, Any]:
        assert self._worker is not None, "reset the simulator first"
        if self._cancelled:
            raise InterruptedError
        try:
            return self._worker.ask(timeout_s or self.scene.timeout_s, **request)
        except Crash as crash:
            self.kills += self._worker.was_killed
            self.crashed = True
            self.close()
            if self._cancelled:
                raise InterruptedError from None
            raise EpisodeFailed(str(crash)) from None

    def _readings(self, reply: dict[str, Any]) -> dict[str, float]:
        self.physics_seconds += reply.get("seconds", 0.0)
        readings, failure, self._ended = reply["readings"], reply["failure"], reply["ended"]
        readings = self._constants | (readings if isinstance(readings, dict) else {})
        for name in self.describe().channels:
            if not isinstance(readings.get(name), int | float):
                raise UserError(
                    f"{self.scene} lists the channel '{name}', but observe() gives no number "
                    "for it. Return it, or take it off the list."
                )
            if not abs(readings[name]) < LARGEST_FLOAT32:
                self.crashed = not failure
                raise EpisodeFailed(failure or f"the channel '{name}' was not finite")
        if failure:
            raise EpisodeFailed(failure, readings)
        return readings


def describe(scene: Scene) -> Description:
    """Build the scene once, to hear what it says about itself."""
    with Simulator(scene) as simulator:
        return simulator.describe()
