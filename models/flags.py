"""A recovery rule that is learned: flags that the state decides, such as whether a robot fell."""

import torch
from torch import Tensor
from torch.nn import functional as F

from .kinematics import Recovery
from .normaliser import Normaliser

HIDDEN = 80  # enough for `rowwise` to read the weights from memory, so a new fit compiles nothing
STEPS, RATE, DECAY = 200, 0.02, 0.1
RAISED_ROWS, OTHER_ROWS = 64, 384  # in a batch


class Flags(Recovery):
    """Channels of 0 or 1, each of which a small network tells from the inputs.

    As part of the state, a rare flag would be smeared into a small number that never comes up.
    """

    hidden: Tensor
    output: Tensor

    def prepare(self, inputs: int, channels: int) -> None:
        self.scale = Normaliser(inputs)
        self.register_buffer("hidden", torch.zeros(inputs + 1, HIDDEN))  # the last row is the bias
        self.register_buffer("output", torch.zeros(HIDDEN + 1, channels))

    def forward(self, start: Tensor, inputs: Tensor, dt: float) -> Tensor:
        return (self._logits(inputs[:, 1:], self.hidden, self.output) > 0).to(inputs.dtype)

    @torch.enable_grad()
    def fit(self, inputs: Tensor, channels: Tensor) -> None:
        """A batch has its share of raised rows, and of those just before, which mark the edge."""
        generator, raised = torch.Generator().manual_seed(0), channels.any(1).nonzero()[:, 0]
        if not self.hidden.any():
            self.scale.fit(inputs)
            self.hidden.normal_(0, len(self.hidden) ** -0.5, generator=generator)
            self.output[-1] = -1.0
        if not len(raised):
            return
        weights = [each.clone().requires_grad_() for each in (self.hidden, self.output)]
        optimiser = torch.optim.AdamW(weights, weight_decay=DECAY, fused=True)
        for step in range(STEPS):
            edge = raised[torch.randint(len(raised), (RAISED_ROWS,), generator=generator)]
            others = torch.randint(len(inputs), (OTHER_ROWS,), generator=generator)
            rows = torch.cat([edge, edge - 1, others])
            logits = self._logits(inputs[rows], *weights)
            optimiser.param_groups[0]["lr"] = RATE * (1 - step / STEPS)
            optimiser.zero_grad()
            F.binary_cross_entropy_with_logits(logits, channels[rows]).backward()
            optimiser.step()
        self.hidden, self.output = (each.detach() for each in weights)

    def _logits(self, inputs: Tensor, hidden: Tensor, output: Tensor) -> Tensor:
        features = (F.pad(self.scale(inputs), (0, 1), value=1.0) @ hidden).relu()
        return F.pad(features, (0, 1), value=1.0) @ output
