"""Cases and scores for tasks over any channels."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch import Tensor

from ...core.errors import check_known
from ...datamodules.episodes import Episodes
from ..references.channels import TimedChannels
from ..task.interface import Interface
from ..task.protocol import Protocol, Score, Statistics
from ..task.state import Cases, Replay, filled

FROM_REST = 0.3
SETTLED_SHARE = 0.25


class ChannelProtocol(Protocol):
    """References are stretches of recorded episodes.

    Args:
        success_error: The largest score of a success.
        failed_error: The least score of a failure, which no other episode can reach.
    """

    score = Score("error", "tolerances")
    reference: TimedChannels

    def __init__(
        self, interface: Interface, seconds: float, success_error: float, failed_error: float
    ) -> None:
        super().__init__(interface, seconds)
        self.reference_seconds = seconds if self.reference.is_timed else None
        self.success_error, self.failed_error = success_error, failed_error

    def training_cases(self, episodes: Episodes, generator: torch.Generator) -> Cases:
        rows = self.random_rows(episodes, FROM_REST, generator, self.steps // 3)
        cases = self._recorded(episodes, rows, episodes.rows_after(rows))
        cases.memory["steps"] = cases.memory["steps"].clamp(max=self.steps)
        return cases

    def evaluation_cases(self, episodes: Episodes, count: int, seed: int) -> Cases:
        rows, steps = episodes.stretches(self.steps)
        return self._recorded(episodes, rows[:count], steps[:count])

    def complete(self, replay: Replay, case: Cases) -> Replay:
        rows = case.memory["cursor"].cpu() + torch.arange(int(case.memory["steps"]) + 1)
        rows = rows.minimum(case.memory["end"].cpu())
        return self.with_reference_run_out(replay, case.tables["targets"][rows])

    def episode_score(self, replay: Replay) -> float:
        """A robot that has fallen may well lie near its targets, so a failure has a fixed cost."""
        error = float(self._scored_errors(replay).square().mean().sqrt())
        return max(error, self.failed_error * self.failure_cost(replay))

    def succeeded(self, replay: Replay) -> bool:
        return replay.failure is None and self.episode_score(replay) <= self.success_error

    def statistics(self, replays: Sequence[Replay]) -> Statistics:
        scores = [self.episode_score(replay) for replay in replays]
        rms = torch.stack([self._scored_errors(r).square().mean(0).sqrt() for r in replays])
        in_units = (rms * self.reference.tolerance.cpu()).T.tolist()
        return {f"error_{kind}": (kind, scores) for kind in ("median", "mean")} | {
            f"rmse_median_{name}": ("median", values)
            for name, values in zip(self.reference.targets, in_units, strict=True)
        }

    def _recorded(self, episodes: Episodes, rows: Tensor, steps: Tensor) -> Cases:
        table = episodes.table[:, self.reference.controlled]
        cases = self.reference.along(table, rows, steps, *self.starts_at(episodes, rows))
        return cases.on(episodes.maps, episodes.episode_of(rows))

    def _scored_errors(self, replay: Replay) -> Tensor:
        """The errors (rows, targets) that count, in tolerances."""
        like = self.reference.tolerance
        actual, wanted = (torch.tensor(table).to(like) for table in self.actual_and_target(replay))
        return self.reference.difference(wanted, actual).cpu()


class SetPointProtocol(ChannelProtocol):
    """Targets are drawn, and only the last quarter of an episode is scored."""

    def __init__(
        self,
        interface: Interface,
        seconds: float,
        success_error: float,
        failed_error: float,
        set_points: Mapping[str, float | tuple[float, float]],
    ) -> None:
        super().__init__(interface, seconds, success_error, failed_error)
        self.names, self.set_points = list(self.reference.targets), set_points
        check_known("controlled channel", set_points, self.names, "task.init_args.set_points")

    def training_cases(self, episodes: Episodes, generator: torch.Generator) -> Cases:
        return self._drawn(episodes, self.random_rows(episodes, FROM_REST, generator), generator)

    def evaluation_cases(self, episodes: Episodes, count: int, seed: int) -> Cases:
        rows, _ = episodes.stretches(self.steps)
        generator = torch.Generator().manual_seed(seed)
        return self._drawn(episodes, rows[torch.arange(count) % len(rows)], generator)

    def _scored_errors(self, replay: Replay) -> Tensor:
        errors = super()._scored_errors(replay)
        return errors[-max(1, round(SETTLED_SHARE * len(errors))) :]

    def _drawn(self, episodes: Episodes, rows: Tensor, generator: torch.Generator) -> Cases:
        """Cases from recorded rows, each with targets of its own."""
        rng = np.random.default_rng(int(torch.randint(2**62, (), generator=generator)))
        moment, *shares = torch.from_numpy(rng.random((len(rows), 1 + len(self.names)))).T
        values = episodes.table[(moment * len(episodes.table)).long()][:, self.reference.controlled]
        for name, wanted in self.set_points.items():
            low, high = wanted if isinstance(wanted, tuple | list) else (wanted, wanted)
            column = self.names.index(name)
            values[:, column] = low + shares[column] * (high - low)
        cases = self.reference.cases(values, *self.starts_at(episodes, rows))
        cases.memory["steps"] = filled(cases.start, self.steps)
        return cases.on(episodes.maps, episodes.episode_of(rows))
