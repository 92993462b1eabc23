"""A path of the model that is silent until something happens: a contact, a stop, an overflow."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ..core.errors import check_known, require
from ..datamodules.abstraction import Abstraction, Image

FARTHEST = 10.0  # standard deviations; beyond them a product would soon overflow


class Fold(NamedTuple):
    """A mirror, for tokens and for outputs, and the token's column that decides on it."""

    tokens: Image
    outputs: Image
    column: int


def folds_of(roles: Abstraction) -> list[Fold]:
    """Those of the mirrors that have a `fold_by`."""
    names, folds = [*roles.state, *roles.action, *roles.context], []
    for mirror in (mirror for mirror in roles.mirrors if mirror.fold_by):
        check_known("channel", [mirror.fold_by], names, "a mirror's fold_by")
        require(not set(roles.angles) & set(roles.state), "fold_by needs a state without angles.")
        if (tokens := mirror.image(names)) and (outputs := mirror.image(roles.state)):
            folds.append(Fold(tokens, outputs, names.index(str(mirror.fold_by))))
    return folds * len(folds)  # as when sorting, one pass is not enough


class Gated(nn.Module):
    """Each unit is a gate, which is exactly 0 while it is shut, times a response.

    A gate sees the inputs themselves, as a gap to a surface does, and both see a small network. The
    product also grows faster than its inputs, as a hardening spring does. Nothing labels the gates.

    Args:
        seen: For each column of a token, whether its gates and responses see it.
        lags: The tokens that it sees.
        hidden: States of its own, which no channel records. They begin at 0.
        folds: With them, all its units serve one corner of a symmetric body, and so every corner.
    """

    def __init__(
        self,
        seen: list[bool],
        lags: int,
        outputs: int,
        gates: int,
        hidden: int,
        folds: Sequence[Fold],
    ) -> None:
        super().__init__()
        require(not (hidden and folds), "Hidden states have no mirror image. Leave fold_by out.")
        self.folds, size = folds, len(seen)
        self.size, self.lagged, self.outputs, self.hidden = size, lags * size, outputs, hidden
        self.seen = [
            column for column, is_seen in enumerate(seen * lags + [True] * hidden) if is_seen
        ]
        inputs = len(self.seen)
        self.embed, self.deepen = nn.Linear(inputs, gates), nn.Linear(gates, gates)
        self.gate, self.response = (nn.Linear(inputs + gates, gates) for _ in range(2))
        self.head = nn.Linear(gates, outputs + hidden, bias=False)
        nn.init.zeros_(self.head.weight)
        if hidden:  # each starts as a filter of the tokens, with a time constant of its own
            leaks = F.pad(-(0.5 ** torch.arange(hidden)).diag(), (0, 0, outputs, 0))
            drives = 0.2 * torch.randn(outputs + hidden, self.lagged) / self.lagged**0.5
            drives[:outputs] = 0.0
            self.filters = nn.Parameter(torch.cat([drives, leaks], dim=1))

    @property
    def memory_size(self) -> int:
        """The earlier tokens, newest first, and then the hidden states."""
        return self.lagged - self.size + self.hidden

    def forward(self, inputs: Tensor) -> Tensor:
        """From the lagged tokens and the hidden states, to the outputs and those states' rates."""
        inputs, flips = inputs.clamp(-FARTHEST, FARTHEST), []
        for fold in self.folds:
            image = _mirrored(inputs.unflatten(-1, (-1, self.size)), fold.tokens).flatten(-2)
            flips.append((image > inputs)[..., fold.column, None])
            inputs = image.where(flips[-1], inputs)
        features = F.silu(self.embed(seen := inputs[..., self.seen]))
        features = torch.cat([seen, features + F.silu(self.deepen(features))], dim=-1)
        found = self.head(self.gate(features).relu() * self.response(features))
        for fold in reversed(self.folds):
            found = _mirrored(found, fold.outputs).where(flips.pop(), found)
        return found + inputs @ self.filters.T if self.hidden else found

    def step(
        self, token: Tensor, memory: Tensor, clock: Tensor, pace: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The outputs (B, outputs) and the next memory. A hidden state moves `pace` times its rate.

        Where the `clock` (B,) is 0, the row has no past.
        """
        earlier = self.lagged - self.size
        first = F.pad(token.repeat(1, earlier // self.size), (0, self.hidden))
        inputs = torch.cat([token, memory.where(clock[:, None] > 0, first)], dim=1)
        outputs, rates = self(inputs).split([self.outputs, self.hidden], dim=1)
        hidden = inputs[:, self.lagged :] + pace * rates
        return outputs, torch.cat([inputs[:, :earlier], hidden], dim=1)

    def over(self, lagged: Tensor, pace: Tensor) -> tuple[Tensor, Tensor]:
        """What `step` gives for lagged tokens (B, T, lags size), and its last memory."""
        if not self.hidden:
            return self(lagged), lagged[:, -1, : self.memory_size]
        memory, found = lagged.new_zeros(len(lagged), self.memory_size), []
        for time, token in enumerate(lagged[..., : self.size].unbind(1)):
            outputs, memory = self.step(token, memory, token.new_full([len(token)], time), pace)
            found.append(outputs)
        return torch.stack(found, dim=1), memory


def _mirrored(rows: Tensor, image: Image) -> Tensor:
    return rows[..., image[0]] * rows.new_tensor(image[1])
