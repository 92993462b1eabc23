"""The dynamics model: paths that each add to the state's increment.

Every model has a linear path and a transformer. It may have a gated path and a physical prior.
Shapes: B batch, T past steps, H future steps, S state, A action and C context channels.
"""

import math
from collections.abc import Callable
from copy import deepcopy
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.utils._pytree import tree_map

from ..core.classes import instantiate
from ..core.errors import require
from ..datamodules.abstraction import Abstraction
from ..datamodules.episodes import Ground, Rows
from . import kernel
from .gated import Gated, folds_of
from .kinematics import Recovery, replaced
from .normaliser import Normaliser
from .prior import Prior
from .transformer import CausalTransformer, pad_with_first, push, slots_by_age, to_ring

MOST_SCORES = 1 << 26  # of attention, at once
PACKED_ROWS = 32
HIDDEN_HISTORY = 64  # steps in which hidden states find their values, before a rollout


@dataclass(frozen=True)
class Architecture:
    """The model's sizes, as in `ModelSettings`. With no layers, the model is linear (ARX)."""

    width: int
    layers: int
    heads: int
    window: int
    lags: int
    gates: int | None = None
    hidden: int | None = None
    linear_actions: bool | None = None
    prior: dict[str, Any] | None = None

    def __post_init__(self) -> None:
        require(
            self.width % self.heads == 0,
            f"model.width is {self.width}. Make it a multiple of model.heads, {self.heads}.",
        )
        for name in "hidden", "linear_actions":
            require(
                self.gates or not getattr(self, name), f"model.{name} needs model.gates. Set it."
            )

    @property
    def history(self) -> int:
        """The steps that one prediction depends on, or should be given for its hidden states."""
        attended = self.layers * (self.window - 1) + 1
        return max(attended, self.lags, HIDDEN_HISTORY if self.hidden else 0)


class Cache(NamedTuple):
    """All that the model remembers. Every tensor is batch first, so rows can be copied freely."""

    clock: Tensor  # (B,) steps since the row's reset
    tokens: Tensor  # (B, lags, token size)
    rings: list[Tensor]  # per layer (B, window, 2 width)
    memory: Tensor  # (B, size) of the gated path

    def reset(self, mask: Tensor) -> "Cache":
        """The cache in which the rows of `mask` (B,) have forgotten their past."""
        return self._replace(clock=self.clock.masked_fill(mask, 0))

    def select(self, rows: Tensor) -> "Cache":
        """A copy of the given rows, which may repeat."""
        return tree_map(lambda part: part[rows], self)


Unrolled = Callable[[Tensor, Tensor, Tensor], Tensor]
"""A quicker way to what `Dynamics.rollout` gives, with gradients for the weights alone."""


class Dynamics(nn.Module):
    """Predicts a robot's next state from its past states and actions, in physical units.

    One step lasts `dt` seconds, and `abstraction` names the channels.
    """

    def __init__(self, abstraction: Abstraction, rate: float, architecture: Architecture) -> None:
        super().__init__()
        self.abstraction, self.architecture, self.dt = abstraction, architecture, 1 / rate
        self.recovery, self.recovery_inputs, self.implied = Recovery(), [], []
        if recovered := abstraction.recovered:
            self.recovery = instantiate(asdict(recovered), "abstraction.recovered", kind=Recovery)
            self.recovery_inputs = abstraction.indices(recovered.inputs)
            self.implied = abstraction.indices(recovered.implies)
            self.recovery.prepare(len(recovered.inputs), len(recovered.channels))
        states = len(abstraction.state)
        self.angles = [i for i, name in enumerate(abstraction.state) if name in abstraction.angles]
        self.others = [i for i in range(states) if i not in self.angles]
        self.outputs = abstraction.indices(abstraction.outputs)
        size = states + len(self.angles) + len(abstraction.action) + len(abstraction.context)
        self.token_scale, self.increment_scale = Normaliser(size), Normaliser(states)
        self.linear = nn.Linear(architecture.lags * size, states)
        shape = architecture.width, architecture.layers, architecture.heads, architecture.window
        self.transformer = CausalTransformer(size, states, *shape)
        self.sizes, self.fused = kernel.Sizes(size, states, *shape, architecture.lags), False
        gates, hidden, robot = architecture.gates, architecture.hidden or 0, architecture.prior
        self.gated: Gated | None = None
        if gates:
            seen = [True] * (size - len(abstraction.action) - len(abstraction.context))
            seen += [not architecture.linear_actions] * len(abstraction.action)
            seen += [True] * len(abstraction.context)
            self.gated = Gated(
                seen, architecture.lags, states, gates, hidden, folds_of(abstraction)
            )
        self.prior = Prior(robot, abstraction, self.dt) if robot else None
        self.unrolled: Unrolled | None = None
        self.frozen_network: Tensor | None
        self.register_buffer("frozen_network", None, persistent=False)
        self.register_load_state_dict_post_hook(Dynamics._repack)

    @property
    def device(self) -> torch.device:
        return self.token_scale.mean.device

    def fuse(self, wanted: bool = True) -> Self:
        """Use the fused kernel wherever it applies. Call it again after editing frozen weights."""
        self.fused = wanted and kernel.library(self.sizes) is not None
        frozen = not any(parameter.requires_grad for parameter in self.parameters())
        self.frozen_network = self._network() if self.fused and frozen else None
        return self

    @property
    def is_plain(self) -> bool:
        """Whether a step is the linear path and the transformer, and nothing else."""
        return not (self.gated or self.prior or self.implied or self.recovery.coasts)

    def told(self, state: Tensor) -> Tensor:
        """The state, with 0 for each of the `outputs`."""
        return replaced(state, self.outputs, torch.zeros_like(state[..., : len(self.outputs)]))

    def carried(self, state: Tensor, action: Tensor) -> Tensor:
        """What the networks' increment is added to: the state, as known physics moves it."""
        state, inputs = self.told(state), self.recovery_inputs
        if self.recovery.coasts:
            state = replaced(state, inputs, self.recovery.coasted(state[..., inputs], self.dt))
        return self.prior(state, action) if self.prior else state

    def features(self, state: Tensor, action: Tensor, context: Tensor) -> Tensor:
        """The inputs side by side and not yet standardised, each angle as its sine and cosine."""
        state = self.told(state)
        if self.angles:
            angles = state[..., self.angles]
            state = torch.cat([state[..., self.others], angles.sin(), angles.cos()], dim=-1)
        return torch.cat([state, action, context], dim=-1)

    def tokens_of(self, rows: Tensor) -> Tensor:
        """The standardised tokens of table rows (..., abstraction.channels)."""
        parts = Rows.split(rows, self.abstraction)
        return self._tokens(parts.state, parts.action, parts.context)

    def state_scale(self) -> Tensor:
        """The training mean and standard deviation (2, S) of the state; 0 and 1 for angles."""
        known = torch.stack([self.token_scale.mean, self.token_scale.std])
        scale = known.new_tensor([[0.0], [1.0]]).repeat(1, len(self.abstraction.state))
        scale[:, self.others] = known[:, : len(self.others)]
        increments = torch.stack([self.increment_scale.mean, self.increment_scale.std])
        scale[:, self.outputs] = increments[:, self.outputs]
        return scale

    def action_scale(self) -> Tensor:
        """The training mean and standard deviation (2, A) of the actions."""
        known = torch.stack([self.token_scale.mean, self.token_scale.std])
        end = known.shape[1] - len(self.abstraction.context)
        return known[:, end - len(self.abstraction.action) : end]

    def lagged(self, tokens: Tensor) -> Tensor:
        """For each token (B, T, size), the linear path's input: it and those before it."""
        lags = self.architecture.lags
        return pad_with_first(tokens, lags - 1).unfold(1, lags, 1).flip(-1).mT.flatten(2)

    def forward(self, states: Tensor, actions: Tensor, context: Tensor) -> tuple[Tensor, Cache]:
        """The state after each of T steps (B, T, S), and the cache to go on from."""
        tokens = self._tokens(states, actions, context)
        residual, key_values = self.transformer(tokens)
        lagged = self.lagged(tokens)
        output, memory = self._with_gated(self.linear(lagged) + residual, lagged)
        cache = Cache(
            torch.full(states.shape[:1], states.shape[1], device=states.device),
            to_ring(tokens, self.architecture.lags),
            [to_ring(key_value, self.architecture.window) for key_value in key_values],
            memory,
        )
        return self._following(states, actions, output), cache

    def empty_cache(self, batch: int) -> Cache:
        """The cache for the first `step` of `batch` rows."""
        zeros = self.token_scale.mean.new_zeros
        return Cache(
            zeros(batch, dtype=torch.long),
            zeros(batch, self.architecture.lags, len(self.token_scale.mean)),
            [zeros(batch, *shape) for shape in self.transformer.ring_shapes],
            zeros(batch, self.gated.memory_size if self.gated else 0),
        )

    def step(
        self, state: Tensor, action: Tensor, context: Tensor, cache: Cache
    ) -> tuple[Tensor, Cache]:
        """The next state (B, S), equal to what `forward` gives. The old cache is used up."""
        token = self._tokens(state, action, context)
        clock, tokens, rings, memory = cache
        network, held = self.frozen_network, [tokens, *rings]
        if network is not None and self._fusable(token, self.linear.weight, *held):
            output = kernel.step(list(self.sizes), network, token, clock, held)
        else:
            tokens, slots = push(tokens, token, clock), slots_by_age(clock, self.architecture.lags)
            recent = tokens.gather(1, slots[..., None].expand(-1, -1, tokens.shape[2]))
            residual, rings = self.transformer.step(token, rings, clock)
            output = self.linear(recent.flatten(1)) + residual
        if self.gated:
            added, memory = self.gated.step(token, memory, clock, self._pace())
            output = output + added
        return self._following(state, action, output), Cache(clock + 1, tokens, rings, memory)

    def one_step(self, states: Tensor, actions: Tensor, context: Tensor) -> Tensor:
        """The state after each of T steps (B, T, S): `forward` without its cache."""
        if not self._fusable(states, actions, context):
            return self(states, actions, context)[0]
        tokens = self._tokens(states, actions, context)
        batch, steps, _ = states.shape
        if self.architecture.history == 1:  # no step sees another, and long rows are quicker
            rows = math.gcd(batch, PACKED_ROWS)
            batch, steps = rows, batch // rows * steps
        output = self._fused(tokens.reshape(batch, steps, -1), steps).view(states.shape)
        if self.gated:
            output, _ = self._with_gated(output, self.lagged(tokens))
        return self._following(states, actions, output)

    def rollout(self, states: Tensor, actions: Tensor, context: Tensor | None = None) -> Tensor:
        """The next H states (B, H, S), from states (B, T, S) and actions (B, T - 1 + H, A).

        `context` is needed only if the abstraction has context channels. It is (B, C) or, if it
        changes, (B, T - 1 + H, C).
        """
        states, actions, context = self._checked(states, actions, context)
        past = states.shape[1]
        unseen = 0 if self.architecture.hidden else max(0, past - self.architecture.history)
        states, actions, past = states[:, unseen:], actions[:, unseen:], past - unseen
        context = context[:, unseen:]
        if self.unrolled and not self.is_plain and self._is_plain_data(states, actions, context):
            return self.unrolled(states, actions, context)
        adds_up = self.is_plain and not (self.angles or self.outputs)
        if adds_up and self._fusable(states, actions, context):
            padded = F.pad(states, (0, 0, 0, actions.shape[1] - past))
            output = self._fused(self._tokens(padded, actions, context), past)
            return states[:, -1:] + self.increment_scale.inverse(output)[:, past - 1 :].cumsum(1)
        state, cache = self._primed(states, actions[:, :past], context[:, :past])
        future = [state]
        for row in range(past, actions.shape[1]):
            state, cache = self.step(future[-1], actions[:, row], context[:, row], cache)
            future.append(state)
        return torch.stack(future, dim=1)

    @torch.inference_mode(False)
    def linearise(
        self, state: Tensor, action: Tensor, context: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """A (S, S) and B (S, A) of the next state, for a robot that has held a state and an action.

        They are the derivatives by those held values, so the robot's whole past changes with them.
        """
        roles, like = self.abstraction, self.token_scale.mean
        given = state, action, () if context is None else context
        state, action, held = (torch.as_tensor(values).to(like, copy=True) for values in given)
        sizes = len(roles.state), len(roles.action), len(roles.context)
        if (shapes := [tuple(x.shape) for x in (state, action, held)]) != [(n,) for n in sizes]:
            raise ValueError(
                f"linearise takes a state, an action and a context of {sizes} numbers. "
                f"It got the shapes {shapes}."
            )

        model = deepcopy(self)  # weights that were loaded in inference mode allow no gradient

        def following(state: Tensor, action: Tensor) -> Tensor:
            rows = model.architecture.history if model.architecture.hidden else 1
            past = (values.expand(1, rows, -1) for values in (state, action, held))
            return model(*past)[0][0, -1]

        return torch.autograd.functional.jacobian(following, (state, action))

    def recover(self, start: Tensor, states: Tensor) -> Tensor:
        """Recovered channels (B, H, R) from theirs now and the states from now on (B, 1 + H, S)."""
        return self.recovery(start, states[..., self.recovery_inputs], self.dt)

    def predict(self, windows: Tensor, past: int, ground: Ground | None = None) -> Tensor:
        """State and recovered channels for the rows of `windows` after the first `past`.

        The context is held, but for what is looked up. That comes from the `ground` under the
        predicted pose or, without one, from the windows: a fit cannot afford to go step by step.
        """
        roles, now = self.abstraction, past - 1
        rows = Rows.split(windows, roles)
        changes = windows.new_tensor([name in roles.looked_up for name in roles.context]).bool()
        rows = rows._replace(context=rows.context.where(changes, rows.context[:, now:past]))
        if ground:
            return self._predict_by_steps(rows, past, ground)
        states = self.rollout(rows.state[:, :past], rows.action[:, :-1], rows.context[:, :-1])
        path = self.recover(rows.recovered[:, now], torch.cat([rows.state[:, now:past], states], 1))
        return torch.cat([states, path], dim=-1)

    def _predict_by_steps(self, rows: Rows, past: int, ground: Ground) -> Tensor:
        state, recovered = rows.state[:, past - 1], rows.recovered[:, past - 1]
        following, cache = self._primed(
            *(x[:, :past] for x in (rows.state, rows.action, rows.context))
        )
        future = []
        for row in range(past, rows.action.shape[1]):
            recovered = self.recover(recovered, torch.stack([state, following], dim=1))[:, 0]
            future.append(torch.cat([state := following, recovered], dim=-1))
            readings = ground(torch.cat([future[-1], rows.context[:, row]], dim=-1))
            context = Rows.split(readings, self.abstraction).context
            following, cache = self.step(state, rows.action[:, row], context, cache)
        return torch.stack(future, dim=1)

    def _primed(self, states: Tensor, actions: Tensor, context: Tensor) -> tuple[Tensor, Cache]:
        """The next state and the cache. Attention's memory grows with the square of the past, so
        a long one is read a few rows at a time."""
        past, size = states.shape[1], self.architecture
        rows, parts = max(1, MOST_SCORES // (size.heads * past * (past + size.window))), []
        for inputs in zip(*(x.split(rows) for x in (states, actions, context)), strict=True):
            predicted, cache = self(*inputs)
            parts.append((predicted[:, -1], cache))
        return tree_map(lambda *pieces: torch.cat(pieces), *parts) if parts[1:] else parts[0]

    def _tokens(self, state: Tensor, action: Tensor, context: Tensor) -> Tensor:
        return self.token_scale(self.features(state, action, context))

    def _following(self, state: Tensor, action: Tensor, output: Tensor) -> Tensor:
        """The next state (..., S), from the networks' standardised output."""
        following = self.carried(state, action) + self.increment_scale.inverse(output)
        if not self.implied:
            return following
        both = torch.stack([state, following], dim=-2).flatten(0, -3)
        before, inputs = both[:, 0][:, self.implied], both[..., self.recovery_inputs]
        implied = self.recovery.implied(before, inputs, action.flatten(0, -2), self.dt)
        return replaced(following, self.implied, implied.view(*state.shape[:-1], len(self.implied)))

    def _with_gated(self, output: Tensor, lagged: Tensor) -> tuple[Tensor, Tensor]:
        """An output (B, T, S) with the gated path's added, and that path's last memory."""
        if not self.gated:
            return output, output[:, 0, :0]
        added, memory = self.gated.over(lagged, self._pace())
        return output + added, memory

    def _pace(self) -> Tensor:
        """A typical step of the state, in standard deviations. Hidden states move likewise."""
        return (self.increment_scale.std / self.state_scale()[1]).mean().clamp(max=0.5)

    def _is_plain_data(self, *inputs: Tensor) -> bool:
        """Whether native code can take these inputs. It has no gradient for them."""
        return all(
            x.is_cpu and x.dtype == torch.float32 and not x.requires_grad
            for x in (*inputs, self.token_scale.mean)
        )

    def _fusable(self, *inputs: Tensor) -> bool:
        """Whether the kernel can. It has no noise."""
        return self.fused and not self.transformer.regularised and self._is_plain_data(*inputs)

    def _repack(self, _: object) -> None:
        self.fuse(self.fused)

    def _network(self) -> Tensor:
        increment = torch.stack([self.increment_scale.std, self.increment_scale.mean])
        feedback = increment / self.state_scale()[1]
        return kernel.Pack.apply(*kernel.matrices(self.linear, self.transformer, feedback))

    def _fused(self, tokens: Tensor, known: int) -> Tensor:
        return kernel.Unroll.apply(self._network(), tokens, known, self.sizes)

    def _checked(
        self, states: Tensor, actions: Tensor, context: Tensor | None
    ) -> tuple[Tensor, Tensor, Tensor]:
        like, roles = self.token_scale.mean, self.abstraction
        states, actions = torch.as_tensor(states).to(like), torch.as_tensor(actions).to(like)
        context = like.new_zeros(len(states), 0) if context is None else torch.as_tensor(context)
        if (
            states.shape[2:] != (len(roles.state),)
            or actions.shape[2:] != (len(roles.action),)
            or context.shape[:-1] not in (actions.shape[:1], actions.shape[:2])
            or context.shape[-1] != len(roles.context)
            or not 0 < states.shape[1] <= actions.shape[1]
        ):
            raise ValueError(
                f"rollout takes states (B, T, {len(roles.state)}), actions (B, T - 1 + H, "
                f"{len(roles.action)}) and context (B, {len(roles.context)}), with T, H >= 1. "
                f"It got {tuple(states.shape)}, {tuple(actions.shape)} and {tuple(context.shape)}."
            )
        context = context[:, None] if context.ndim == 2 else context
        return states, actions, context.to(like).expand(-1, actions.shape[1], -1)
