"""Rollouts for the fit of a model with more in its step than the fused kernel has."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from .dynamics import Cache, Dynamics
from .rowwise.recurrence import Recurrence


class CompiledRollouts:
    """A model's `unrolled`. It takes the model's scales as they are at its first call."""

    def __init__(self, model: Dynamics) -> None:
        self.model = model
        self.by_noise: dict[bool, Recurrence] = {}

    def __call__(self, states: Tensor, actions: Tensor, context: Tensor) -> Tensor:
        model, (batch, past, _), steps = self.model, states.shape, actions.shape[1]
        recurrence = self.by_noise.setdefault(
            model.transformer.regularised, Recurrence(self._step, list(model.parameters()))
        )
        _, tokens, rings, memory = model.empty_cache(batch)
        clock = torch.arange(steps)[:, None].expand(-1, batch)
        given = (
            x.transpose(0, 1) for x in (F.pad(states, (0, 0, 0, steps - past)), actions, context)
        )
        found = recurrence([states[:, 0], memory, tokens, *rings], clock, clock < past, *given)
        return found[past - 1 :].transpose(0, 1)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"by_noise": {}}

    def _step(
        self, carry: list[Tensor], clock: Tensor, is_known: Tensor, true: Tensor, *given: Tensor
    ) -> tuple[list[Tensor], Tensor]:
        (own, memory, tokens, *rings), (action, context) = carry, given
        state = true.where(is_known[:, None], own)
        state, cache = self.model.step(state, action, context, Cache(clock, tokens, rings, memory))
        return [state, cache.memory, cache.tokens, *cache.rings], state
