"""Tasks over any channels, which a study declares without code."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ...core.errors import check_known, require, require_positive
from ...datamodules.episodes import Episodes
from ...models.dynamics import Dynamics
from ...models.kinematics import wrap
from ..task import ENDLESS, Cases, Memory, Outcome, Replay, Task, squash

FROM_REST = 0.3
FAR_OUTSIDE = 8.0  # standard deviations of the training data
SETTLED_SHARE = 0.25


def unused(name: str, taken: list[str]) -> str:
    """A log's command may well be called `target_speed`."""
    return unused(f"{name}_", taken) if name in taken else name


class ChannelTracking(Task):
    """Make some channels follow a timed reference. References are stretches of recorded episodes.

    The score is the RMS error over those channels, each in units of its tolerance. An episode
    fails where a state lies so far from the training data that the model says nothing about it.

    Args:
        controls: See `Controls`.
        tolerances: For each channel to control, an error that is small for it. The reward has
            halved where the errors are one tolerance on average.
        seconds: The length of an episode.
        preview: The steps ahead at which the policy sees the reference.
        history: Past steps of the state and the controls that it sees.
        smoothness: The weight of squared changes of the controls, as shares of their half range.
    """

    name = "channel tracking"
    score = "error", "tolerances"
    reference_is_timed = True
    tolerance: Tensor
    wraps: Tensor
    preview: Tensor
    scale: Tensor

    def __init__(
        self,
        model: Dynamics,
        controls: Mapping[str, Any],
        tolerances: Mapping[str, float],
        seconds: float = 5.0,
        preview: Sequence[int] = (1, 2, 4, 8, 16),
        history: int = 2,
        smoothness: float = 0.05,
    ) -> None:
        super().__init__(model, controls)
        roles = self.abstraction
        require(tolerances, "task.init_args.tolerances is empty. Name a channel to control.")
        learned = [*roles.state, *roles.recovered_channels]
        check_known("channel", tolerances, learned, "task.init_args.tolerances")
        require_positive("task.init_args.tolerances", **tolerances)
        require_positive("task.init_args", seconds=seconds, history=history)
        require(min(preview, default=1) > 0, "task.init_args.preview must list steps above 0.")
        self.names = sorted(tolerances, key=learned.index)
        self.targets, self.position_names = roles.indices(self.names), []
        self.channels = {unused(f"target_{name}", roles.channels): "" for name in self.names}
        self.steps, self.history = max(1, round(seconds / self.dt)), history
        self.reference_seconds = seconds if self.reference_is_timed else None
        self.smoothness, self.angles, self.others = smoothness, model.angles, model.others
        if set(self.names) & set(roles.recovered_channels):  # such an error depends on the heading
            self.angles = roles.indices([name for name in learned if name in roles.angles])
        self.context = roles.indices(roles.context)
        for name, values in {
            "tolerance": [float(tolerances[name]) for name in self.names],
            "wraps": [name in roles.angles for name in self.names],
            "preview": [0, *preview],
            "scale": model.state_scale()[:, self.others],
        }.items():
            self.register_buffer(name, torch.as_tensor(values), persistent=False)

    @property
    def targeted(self) -> list[str]:
        return self.names

    def training_cases(self, episodes: Episodes, generator: torch.Generator) -> Cases:
        start, setting, rows = self.recorded_starts(episodes, FROM_REST, generator, self.steps // 3)
        left = episodes.rows_after(rows)
        table = episodes.table[:, self.targets]
        return self._cases(table, rows, left, left.clamp(max=self.steps), start, setting)

    def evaluation_cases(self, episodes: Episodes, count: int, seed: int) -> Cases:
        rows, steps = (values[:count] for values in episodes.stretches(self.steps))
        table = episodes.table[:, self.targets]
        return self._cases(table, rows, steps, steps, *self.starts_at(episodes, rows))

    def cases_for(self, reference: Tensor, start: Tensor, setting: Tensor) -> Cases:
        cursor = torch.arange(start.shape[0]) * reference.shape[1]
        steps = torch.zeros_like(cursor) + (reference.shape[1] - 1)
        return self._cases(reference.flatten(0, 1), cursor, steps, steps, start, setting)

    def begin(self, memory: Memory, readings: Tensor) -> Memory:
        now = self._snapshot(readings, memory["setting"])
        return memory | {"recent": now[:, None].repeat(1, self.history + 1, 1)}

    def advance(self, memory: Memory, shared: Memory, readings: Tensor, setting: Tensor) -> Outcome:
        cursor = (memory["cursor"] + 1).minimum(memory["end"])
        error = self._error(shared["targets"][cursor], readings[:, self.targets])
        now = self._snapshot(readings, setting)
        change = self.controls.change(setting, memory["setting"])
        # One reward for all channels, or a policy would settle for the easy ones.
        miss = error.abs().mean(-1)
        reward = 1 / (1 + miss) - self.smoothness * change
        recent = torch.cat([now[:, None], memory["recent"][:, :-1]], dim=1)
        lost = (now.abs() > FAR_OUTSIDE).any(-1)
        memory = memory | {"cursor": cursor, "recent": recent}
        return Outcome(memory, reward, lost & False, lost, miss)

    def observe(self, memory: Memory, shared: Memory, readings: Tensor) -> Tensor:
        rows = (memory["cursor"][:, None] + self.preview).minimum(memory["end"][:, None])
        error = self._error(shared["targets"][rows], readings[:, None, self.targets])
        recent = memory["recent"]
        parts = squash(error), recent[:, 0], squash(5 * recent.diff(dim=1))
        return torch.cat([*(part.flatten(1) for part in parts), readings[:, self.context]], dim=-1)

    def record(self, memory: Memory, shared: Memory, readings: Tensor) -> Tensor:
        return shared["targets"][memory["cursor"]]

    def complete(self, replay: Replay, case: Cases) -> Replay:
        rows = case.memory["cursor"].cpu() + torch.arange(int(case.memory["steps"]) + 1)
        rows = rows.minimum(case.memory["end"].cpu())
        return self.run_to_the_end(replay, case.shared["targets"][rows])

    def episode_score(self, replay: Replay) -> float:
        return float(self._scored_errors(replay).square().mean().sqrt())

    def statistics(self, replays: Sequence[Replay]) -> dict[str, tuple[str, Sequence[float]]]:
        scores = [self.episode_score(replay) for replay in replays]
        rms = torch.stack([self._scored_errors(r).square().mean(0).sqrt() for r in replays])
        return {f"error_{kind}": (kind, scores) for kind in ("median", "mean")} | {
            f"rmse_median_{name}": ("median", values.tolist())
            for name, values in zip(self.names, (rms * self.tolerance).T, strict=True)
        }

    def _scored_errors(self, replay: Replay) -> Tensor:
        """(rows, targets), in tolerances."""
        wanted, actual = (
            torch.from_numpy(np.stack([replay.columns[name] for name in names], axis=1))
            for names in (self.target_names, self.names)
        )
        return self._error(wanted.to(self.tolerance), actual.to(self.tolerance)).cpu()

    def _error(self, wanted: Tensor, actual: Tensor) -> Tensor:
        return torch.where(self.wraps, wrap(wanted - actual), wanted - actual) / self.tolerance

    def _snapshot(self, readings: Tensor, setting: Tensor) -> Tensor:
        parts = [(readings[:, self.others] - self.scale[0]) / self.scale[1]]
        if self.angles:
            parts += [readings[:, self.angles].sin(), readings[:, self.angles].cos()]
        return torch.cat([*parts, self.controls.scaled(setting)], dim=-1)

    def _cases(
        self,
        table: Tensor,
        cursor: Tensor,
        rows_ahead: Tensor,
        steps: Tensor,
        start: Tensor,
        setting: Tensor,
    ) -> Cases:
        memory = {"cursor": cursor, "end": cursor + rows_ahead, "steps": steps, "setting": setting}
        return Cases(start, memory, {"targets": table})


class SetPoint(ChannelTracking):
    """Bring some channels to constant values and keep them there.

    It is scored over the last quarter of an episode. See `ChannelTracking` for the rest.

    Args:
        set_points: For a channel, its value or a range `[low, high]` to draw it from. Channels
            that are left out take their values together from a random recorded moment.
    """

    name = "set point"
    reference_is_timed = False

    def __init__(
        self,
        model: Dynamics,
        controls: Mapping[str, Any],
        tolerances: Mapping[str, float],
        set_points: Mapping[str, float | tuple[float, float]] | None = None,
        seconds: float = 5.0,
        history: int = 2,
        smoothness: float = 0.05,
    ) -> None:
        super().__init__(model, controls, tolerances, seconds, (), history, smoothness)
        self.set_points = set_points or {}
        check_known("controlled channel", self.set_points, self.names, "task.init_args.set_points")

    def training_cases(self, episodes: Episodes, generator: torch.Generator) -> Cases:
        start, setting, _ = self.recorded_starts(episodes, FROM_REST, generator)
        return self._held(self._draw(episodes, len(start), generator), start, setting, self.steps)

    def evaluation_cases(self, episodes: Episodes, count: int, seed: int) -> Cases:
        rows, _ = episodes.stretches(self.steps)
        start, setting = self.starts_at(episodes, rows[torch.arange(count) % len(rows)])
        values = self._draw(episodes, count, torch.Generator().manual_seed(seed))
        return self._held(values, start, setting, self.steps)

    def cases_for(self, reference: Tensor, start: Tensor, setting: Tensor) -> Cases:
        return self._held(reference, start, setting, ENDLESS)

    def _scored_errors(self, replay: Replay) -> Tensor:
        errors = super()._scored_errors(replay)
        return errors[-max(1, round(SETTLED_SHARE * len(errors))) :]

    def _draw(self, episodes: Episodes, count: int, generator: torch.Generator) -> Tensor:
        """(count, targets). More cases keep the first ones."""
        rng = np.random.default_rng(int(torch.randint(2**62, (), generator=generator)))
        moment, *shares = torch.from_numpy(rng.random((count, 1 + len(self.names)))).T
        values = episodes.table[(moment * len(episodes.table)).long()][:, self.targets]
        for name, wanted in self.set_points.items():
            low, high = wanted if isinstance(wanted, tuple | list) else (wanted, wanted)
            column = self.names.index(name)
            values[:, column] = low + shares[column] * (high - low)
        return values

    def _held(self, values: Tensor, start: Tensor, setting: Tensor, steps: int) -> Cases:
        cursor = torch.arange(start.shape[0])
        return self._cases(values, cursor, 0 * cursor, 0 * cursor + steps, start, setting)
