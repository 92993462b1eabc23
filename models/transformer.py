"""A causal transformer with sliding-window attention, which also runs one token at a time.

Shapes: B batch, T time, W window, D width, H heads. Before the first token, every layer sees that
token repeated. A streaming row is therefore reset by zeroing its clock.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F


def pad_with_first(sequence: Tensor, count: int) -> Tensor:
    """Repeat the first token of (B, T, D), which gives (B, count + T, D)."""
    return torch.cat([sequence[:, :1].expand(-1, count, -1), sequence], dim=1)


def to_ring(sequence: Tensor, size: int) -> Tensor:
    """The ring (B, size, D) that streaming a sequence (B, T, D) would have left."""
    last = pad_with_first(sequence, size - 1)[:, -size:]
    return last.roll(sequence.shape[1] % size, dims=1)


def push(ring: Tensor, entry: Tensor, clock: Tensor) -> Tensor:
    """Store `entry` (B, D) for the time `clock` (B,): in place, except under autograd."""
    rows = torch.arange(ring.shape[0], device=ring.device)
    ring = ring.clone() if torch.is_grad_enabled() else ring
    return ring.index_put_((rows, clock % ring.shape[1]), entry)


def slots_by_age(clock: Tensor, size: int) -> Tensor:
    """Where in a ring (..., size) the newest entry lies, then the one before it, and so on."""
    return (clock[..., None] - torch.arange(size, device=clock.device)).clamp(min=0) % size


class Block(nn.Module):
    """Pre-norm attention and feed-forward. Position is a learned bias per head and age."""

    slot_of_age: Tensor

    def __init__(self, width: int, heads: int, window: int) -> None:
        super().__init__()
        self.heads, self.window = heads, window
        self.query = nn.Linear(width, width, bias=False)
        self.key_value = nn.Linear(width, 2 * width, bias=False)
        self.mix = nn.Linear(width, width, bias=False)
        self.expand = nn.Linear(width, 2 * width)
        self.contract = nn.Linear(2 * width, width, bias=False)
        self.dropout = nn.Dropout(0.0)
        # Each head starts out looking at a different age.
        favourite = torch.logspace(0, 1, heads, base=max(window - 1, 1))[:, None]
        self.age_bias = nn.Parameter(-2 * (torch.arange(window) - favourite).abs() / favourite)
        slots = slots_by_age(torch.arange(2 * window), window)  # the pattern repeats from then on
        self.register_buffer("slot_of_age", F.one_hot(slots, window).float(), persistent=False)

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """(B, T, D) to the same, and the keys and values (B, T, 2 D)."""
        normed = normalise(x)
        key_value = self.key_value(normed)
        query, key, value = (
            part.unflatten(-1, (self.heads, -1)).transpose(1, 2)
            for part in (
                self.query(normed),
                *pad_with_first(key_value, self.window - 1).chunk(2, -1),
            )
        )
        time = torch.arange(1 - self.window, x.shape[1], device=x.device)
        age = time[self.window - 1 :, None] - time
        bias = self.age_bias[:, age.clamp(0, self.window - 1)]
        bias = bias.masked_fill((age < 0) | (age >= self.window), -torch.inf)
        attended = F.scaled_dot_product_attention(query, key, value, attn_mask=bias)
        return self._finish(x, attended.transpose(1, 2).flatten(2)), key_value

    def step(self, x: Tensor, ring: Tensor, clock: Tensor) -> tuple[Tensor, Tensor]:
        """One token (B, D), with the ring of keys and values (B, W, 2 D)."""
        normed = normalise(x)
        # A slot outlives a reset with a weight of 0, which would not silence a NaN.
        ring = push(ring, self.key_value(normed).nan_to_num(0.0, 0.0, 0.0), clock)
        key, value = ring.unflatten(-1, (2, self.heads, -1)).permute(2, 0, 3, 1, 4)  # (B, H, W, _)
        query = self.query(normed).unflatten(-1, (self.heads, 1, -1))
        score = (query * key).sum(-1) * key.shape[-1] ** -0.5 + self._slot_bias(clock)
        attended = (score.softmax(-1)[..., None] * value).sum(2)
        return self._finish(x, attended.flatten(1)), ring

    def _slot_bias(self, clock: Tensor) -> Tensor:
        """(B, H, W). The ring is read as it lies, which is far cheaper than sorting it by age.

        Soon after a reset, slot 0 stands for all the padding and the unwritten slots for nothing.
        """
        weight = self.age_bias.exp() @ self.slot_of_age
        bias = weight.clamp(min=1e-30).log().masked_fill(weight == 0, -torch.inf)
        return bias.index_select(0, clock.minimum(self.window + clock % self.window))

    def _finish(self, x: Tensor, attended: Tensor) -> Tensor:
        x = x + self.mix(self.dropout(attended))
        return x + self.contract(self.dropout(F.silu(self.expand(normalise(x)))))


def normalise(x: Tensor) -> Tensor:
    return x * (x.square().mean(-1, keepdim=True) + 1e-5).rsqrt()


class CausalTransformer(nn.Module):
    """Maps each token, and the `layers * (window - 1)` before it, to an output that starts at 0."""

    def __init__(
        self, inputs: int, outputs: int, width: int, layers: int, heads: int, window: int
    ) -> None:
        super().__init__()
        self.embed = nn.Linear(inputs, width)
        self.blocks = [Block(width, heads, window) for _ in range(layers)]
        self.layers = nn.ModuleList(self.blocks)
        self.head = nn.Linear(width, outputs, bias=False)
        nn.init.zeros_(self.head.weight)
        self.ring_shapes = [(window, 2 * width)] * layers
        self.jitter: Tensor | None = None

    def regularise(self, jitter: Tensor | None, dropout: float) -> None:
        """Set the standard deviation (inputs,) of training noise on the tokens, and the dropout."""
        self.jitter = jitter
        for block in self.blocks:
            block.dropout.p = dropout

    @property
    def regularised(self) -> bool:
        return self.training and (self.jitter is not None or any(b.dropout.p for b in self.blocks))

    def forward(self, tokens: Tensor) -> tuple[Tensor, list[Tensor]]:
        """Tokens (B, T, inputs) to outputs (B, T, outputs), and each layer's keys and values."""
        x, key_values = self._embedded(tokens), []
        for block in self.blocks:
            x, key_value = block(x)
            key_values.append(key_value)
        return self.head(x), key_values

    def step(
        self, token: Tensor, rings: list[Tensor], clock: Tensor
    ) -> tuple[Tensor, list[Tensor]]:
        x, rings = self._embedded(token), list(rings)
        for layer, block in enumerate(self.blocks):
            x, rings[layer] = block.step(x, rings[layer], clock)
        return self.head(x), rings

    def _embedded(self, tokens: Tensor) -> Tensor:
        if self.training and self.jitter is not None:
            tokens = tokens + self.jitter * torch.randn_like(tokens)
        return self.embed(tokens)
