"""Tries a design as a lab would build it, and with a part of it taken away.

Only the readout is fitted again. Shapes: B series, T samples, n coordinates.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from .bodies import as_built
from .evaluation import simulate_stably
from .loop import ClosedLoop, mlp
from .settings import BuildSettings
from .simulation import Sampling
from .tasks import Task

MOST_TICKS = 10  # of the controllers in one input sample, which bounds a trial's cost
SWING_SERIES = 256
NOISE_ROWS = 65_521  # a prime, so that the table comes round at another point of each series


@dataclass(frozen=True)
class Trials:
    """`step` is the length in s at which the exact design's simulation has converged."""

    loop: ClosedLoop
    task: Task
    dt: float
    step: float
    fused: bool = True

    def built(self, build: BuildSettings, seeds: Sequence[int]) -> dict[str, Any]:
        """The score on one drawn body for each seed, and what its controllers were given."""
        ticks = min(max(math.floor(self.dt * build.control_rate + 1e-6), 1), MOST_TICKS)
        states = self._states(self.loop, self.task.training_inputs[:SWING_SERIES], 0)
        assert states is not None
        noise = build.sensor_noise * (states.amax((0, 1)) - states.amin((0, 1)))
        size, results = len(self.loop.rest), []
        for seed in seeds:
            generator = torch.Generator().manual_seed(seed)
            loop = replace(self.loop, body=as_built(self.loop.body, build.tolerances, generator))
            errors = noise * torch.randn(NOISE_ROWS, 2 * size, generator=generator)
            states = self._states(loop, self.task.inputs, self.task.first, Sampling(ticks, errors))
            if states is not None:
                q = states[..., :size]
                states = loop.features(q + noise[:size] * torch.randn(q.shape, generator=generator))
            results.append(self._scored(states))
        return {"bodies": results, "control_rate": ticks / self.dt, "sensor_noise": noise}

    def without_feedback(self, readout: dict[str, Any]) -> dict[str, Any]:
        """Its force at rest stays. `same_readout` is the score if that is not fitted again."""
        loop = replace(self.loop.trimmed(self.loop.feedback_at_rest), feedback=[])
        states = self._states(loop, self.task.inputs, self.task.first)
        if states is None:
            return self._scored(None)
        features = loop.features(states[..., : len(loop.rest)])
        return self._scored(features) | {"same_readout": self.task.score_of(readout, features)}

    def without_body(self) -> dict[str, Any]:
        """The readout sees the feedforward's output, which has no memory."""
        return self._scored(mlp(self.loop.feedforward, self.task.inputs[:, self.task.first :]))

    def _states(
        self, loop: ClosedLoop, inputs: Tensor, first: int, sampling: Sampling | None = None
    ) -> Tensor | None:
        period = self.dt / sampling.ticks if sampling else self.dt
        substeps = torch.full([len(inputs)], math.ceil(period / self.step - 1e-3))
        return simulate_stably(loop, inputs, self.dt, substeps, first, self.fused, sampling)

    def _scored(self, features: Tensor | None) -> dict[str, Any]:
        if features is None:
            return {"score": self.task.trivial_score(), "diverged": True}
        return {"score": self.task.score(features), "diverged": False}
