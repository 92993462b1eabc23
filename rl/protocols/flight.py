"""Cases and scores for following timed paths in space."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from ...core.seeds import derive_seed
from ...datamodules.episodes import Episodes
from ...datamodules.paths.flight import Flight, random_flight, read_flight
from ...datamodules.paths.route import as_points
from ...datamodules.store import Columns
from ...models.kinematics import to_world
from ..references.flight import FlightPath
from ..task.interface import Interface
from ..task.protocol import TRAINING_CASES, Protocol, Score, Statistics
from ..task.state import Cases, Replay
from .path import rms, rmse_statistics
from .routes import joined, without_run_up

TRAINING_PATHS = 512
HARDER = 1.15  # than the limits, for the hardest training paths
DISTURBED = 0.3  # of the training cases
START_OFFSET = 0.3  # m, the standard deviation for those
CALMEST = 0.3  # of the recorded rows, from which those begin
CRAFT_OUTLINE = 0.75 * torch.tensor([[1.0, 0, 0], [0, 1, 0], [-1, 0, 0], [0, -1, 0], [1, 0, 0]])


class FlightProtocol(Protocol):
    """References are drawn at random, and not recorded: random commands fly nowhere.

    `FlightTracking` explains the arguments.

    Args:
        usual: The command (A,) that a craft is taken to be under at the start.
    """

    score = Score("rmse", "m")
    follows_routes = True
    reference: FlightPath

    def __init__(
        self,
        interface: Interface,
        seconds: float,
        speed: float,
        acceleration: float,
        success_error: float,
        usual: Tensor,
    ) -> None:
        super().__init__(interface, seconds)
        self.limits, self.success_error = (speed, acceleration), success_error
        self.usual = usual.cpu()

    def training_cases(self, episodes: Episodes, generator: torch.Generator) -> Cases:
        seed = int(torch.randint(2**31, (), generator=generator))
        sizes = (1.5 * torch.rand(TRAINING_PATHS, generator=generator) - 0.1).clamp(0, HARDER)
        paths = [size * self._drawn(seed, index) for index, size in enumerate(sizes)]
        cases = self._from_rest(paths, episodes)
        cases = cases.select(torch.arange(TRAINING_CASES) % len(cases))
        count, position = int(DISTURBED * len(cases)), self.reference.position
        motion = episodes.table[:, self.reference.velocity + self.reference.rates].norm(dim=-1)
        calm = (motion <= motion.quantile(CALMEST)).nonzero()[:, 0]
        rows = calm[torch.randint(len(calm), (count,), generator=generator)]
        start, cases.memory["controls"][:count] = self.starts_at(episodes, rows)
        offset = START_OFFSET * torch.randn(count, 3, generator=generator)
        start[:, position] = cases.start[:count, position] + offset
        cases.start[:count] = start
        return cases

    def evaluation_cases(self, episodes: Episodes, count: int, seed: int) -> Cases:
        return self._from_rest([self._drawn(seed, index) for index in range(count)], episodes)

    def on_routes(
        self, files: Sequence[Path], episodes: Episodes
    ) -> tuple[Cases, Sequence[Flight], list[str]]:
        flights = [read_flight(file, self.dt, *self.limits) for file in files]
        placed = [flight.from_rest() for flight in flights]
        cases = self._from_rest([torch.from_numpy(path) for path, _ in placed], episodes)
        cases.memory["run_up"] = torch.tensor([rows for _, rows in placed])
        return cases, flights, [line for each in flights for line in each.excesses(*self.limits)]

    def in_files_frame(self, columns: Columns, route: Flight) -> Columns:
        position, targets = list(self.reference.targets.values()), self.reference.columns
        replay = Replay(columns, None)
        shift = route.points[0] - replay.table(targets)[0]
        driven, wanted = (replay.table(names) + shift for names in (position, targets))
        columns = columns | dict(zip([*position, *targets], [*driven.T, *wanted.T], strict=True))
        plane = route.source.plane
        return columns | (plane.degrees(as_points(driven[:, :2])) if plane else {})

    def starts_at(self, episodes: Episodes, rows: Tensor) -> tuple[Tensor, Tensor]:
        """A craft that hovers at an episode's start is not idle."""
        start, controls = super().starts_at(episodes, rows)
        is_first = torch.isin(rows, episodes.first_rows)[:, None]
        return start, self.controls.from_command(self.usual).where(is_first, controls)

    def complete(self, replay: Replay, case: Cases) -> Replay:
        path = case.tables["paths"][case.memory["cursor"] : case.memory["end"] + 1]
        return without_run_up(self.with_reference_run_out(replay, path), case)

    def episode_score(self, replay: Replay) -> float:
        return rms(self.target_distance(replay))

    def succeeded(self, replay: Replay) -> bool:
        return replay.failure is None and self.episode_score(replay) <= self.success_error

    def statistics(self, replays: Sequence[Replay]) -> Statistics:
        return rmse_statistics([self.episode_score(replay) for replay in replays])

    def sketch(self, columns: Columns, row: int) -> np.ndarray:
        pose = Replay(columns, None).table(self.abstraction.recovered_channels)[row]
        return pose[:3] + to_world(CRAFT_OUTLINE, torch.tensor(pose[3:]).float()).numpy()

    def _drawn(self, seed: int, index: int) -> Tensor:
        rng = np.random.default_rng(derive_seed("flight", seed, index))
        return torch.from_numpy(random_flight(rng, self.steps, self.dt, *self.limits))

    def _from_rest(self, paths: Sequence[Tensor], episodes: Episodes) -> Cases:
        """A case for each path (T, 3), which is moved to begin where the craft does."""
        start, controls = self.resting_starts(episodes, len(paths))
        places = start[:, self.reference.position]
        moved = [path - path[0] + place for path, place in zip(paths, places, strict=True)]
        steps = torch.tensor([len(path) - 1 for path in paths])
        return self.reference.along(*joined(self.reference, moved), steps, start, controls)
