"""A recovery rule that is learned: flags that the state decides, such as whether a robot fell."""

import torch
from torch import Tensor
from torch.nn import functional as F

from .kinematics import Recovery
from .normaliser import Normaliser

HIDDEN = 80  # enough for `rowwise` to read the weights from memory, so a new fit compiles nothing
STEPS, RATE, DECAY = 300, 0.02, 0.1
RAISED_ROWS, OTHER_ROWS = 64, 384  # in a batch
FEWEST_BEYOND = 2  # raised rows that make a threshold
STEEP = 1e5


class Flags(Recovery):
    """Channels of 0 or 1, which thresholds on single inputs raise, or else a small network.

    As part of the state, a rare flag would be smeared into a small number that never comes up. A
    network alone leaves gaps in a threshold, and a policy finds them.

    Attributes:
        hidden: The weights of the network's units, and then of a unit for each possible threshold.
    """

    hidden: Tensor
    output: Tensor

    def prepare(self, inputs: int, channels: int) -> None:
        self.scale, units = Normaliser(inputs), HIDDEN + 2 * inputs * channels
        self.register_buffer("hidden", torch.zeros(inputs + 1, units))  # the last row is the bias
        self.register_buffer("output", torch.zeros(units + 1, channels))

    def forward(self, start: Tensor, inputs: Tensor, dt: float) -> Tensor:
        logits = _logits(self.scale(inputs[:, 1:]), self.hidden, self.output)
        return (logits > 0).to(inputs.dtype)

    def fit(self, inputs: Tensor, channels: Tensor) -> None:
        if not self.output.any():
            self.scale.fit(inputs)
        inputs = self.scale(inputs)
        signs = torch.cat([torch.eye(inputs.shape[1]), -torch.eye(inputs.shape[1])], dim=1)
        found = [_thresholds(inputs @ signs, raised > 0.5) for raised in channels.T]
        limits, unexplained = (torch.stack(parts, dim=1) for parts in zip(*found, strict=True))
        is_open = ((channels > 0.5) == unexplained).all(1)
        hidden, output = _network(inputs[is_open], unexplained[is_open].float())
        beyond = [torch.cat([signs, -limit.nan_to_num(0.0)[None]]) for limit in limits.T]
        steep = torch.block_diag(*(STEEP * ~limits.T.isnan())).T
        self.hidden = torch.cat([hidden, *beyond], dim=1)
        self.output = torch.cat([output[:-1], steep, output[-1:]])


def _logits(inputs: Tensor, hidden: Tensor, output: Tensor) -> Tensor:
    features = (F.pad(inputs, (0, 1), value=1.0) @ hidden).relu()
    return F.pad(features, (0, 1), value=1.0) @ output


def _thresholds(values: Tensor, raised: Tensor) -> tuple[Tensor, Tensor]:
    """For each column of `values` (N, K), a limit that only raised rows exceed, or NaN.

    It takes the fewest that will do. Also returns the raised rows (N,) that exceed none.
    """
    highest = values.masked_fill(raised[:, None], -torch.inf).amax(0)
    limits, left = torch.full_like(highest, torch.nan), raised.clone()
    while (counts := (values[left] > highest).sum(0)).max() >= FEWEST_BEYOND:
        column = int(counts.argmax())
        beyond = values[:, column] > highest[column]
        limits[column] = (highest[column] + values[beyond, column].min()) / 2
        left &= ~beyond
    return limits, left


@torch.enable_grad()
def _network(inputs: Tensor, flags: Tensor) -> tuple[Tensor, Tensor]:
    """The weights for `_logits`. Raised rows are rare, so each batch is given its share of them."""
    generator, raised = torch.Generator().manual_seed(0), flags.any(1).nonzero()[:, 0]
    size = inputs.shape[1] + 1
    hidden = torch.randn(size, HIDDEN, generator=generator) / size**0.5
    output = F.pad(torch.zeros(HIDDEN, flags.shape[1]), (0, 0, 0, 1), value=-1.0)
    if len(raised) < FEWEST_BEYOND:
        return hidden, output
    weights = [hidden.requires_grad_(), output.requires_grad_()]
    optimiser = torch.optim.AdamW(weights, weight_decay=DECAY, fused=True)
    for step in range(STEPS):
        edge = raised[torch.randint(len(raised), (RAISED_ROWS,), generator=generator)]
        others = torch.randint(len(inputs), (OTHER_ROWS,), generator=generator)
        rows = torch.cat([edge, edge - 1, others])  # the rows just before mark the edge
        optimiser.param_groups[0]["lr"] = RATE * (1 - step / STEPS)
        optimiser.zero_grad()
        F.binary_cross_entropy_with_logits(_logits(inputs[rows], *weights), flags[rows]).backward()
        optimiser.step()
    return hidden.detach(), output.detach()
