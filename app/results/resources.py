"""Where results are computed. None of it decides what they are, so none of it is stamped."""

from dataclasses import dataclass
from pathlib import Path

from ...chrono_bridge.pool import Pool
from ...chrono_bridge.scene import Scene, SceneSettings
from ...core.files import Config
from ...core.tracking import Tracker
from ...models.devices import choose_device
from ...models.dynamics import Dynamics
from ...models.loading import open_model


@dataclass(frozen=True)
class Resources:
    device: str
    compiled: bool
    workers: int
    pool: Pool
    timeout_s: float
    tracker: Tracker

    def scene(self, recording: Config, condition: str) -> Scene:
        """The scene that `Study.recording` describes, under one of its conditions."""
        settings = SceneSettings(**recording["scene"], init_args={}, timeout_s=self.timeout_s)
        return settings.scene(recording["conditions"][condition])

    def model(self, folder: Path, device: str | None = None) -> Dynamics:
        """The frozen model in a folder, by default on the study's device."""
        return open_model(folder, self.compiled).to(choose_device(device or self.device))
