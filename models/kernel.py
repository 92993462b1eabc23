"""The fused CPU kernel of `kernel.cpp`, as PyTorch operations on standardised tokens."""

import ctypes
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable
from torch.nn import functional as F

from ..core.native import build
from .transformer import CausalTransformer

SOURCE = Path(__file__).with_suffix(".cpp")
TILE = 8
WIDEST = 512  # beyond it a tile outgrows the stack and the cache, and PyTorch is as fast


class Sizes(NamedTuple):
    """The sizes that a kernel is compiled for."""

    inputs: int
    outputs: int
    width: int
    layers: int
    heads: int
    window: int
    lags: int


@cache
def library(sizes: Sizes) -> Any:
    """The compiled kernel for these sizes; none where it cannot be had."""
    if not sizes.layers or max(sizes.width, sizes.window, sizes.inputs) > WIDEST:
        return None
    return build(SOURCE, {name.upper(): size for name, size in sizes._asdict().items()})


def pack(linear: nn.Linear, transformer: CausalTransformer, feedback: Tensor) -> Tensor:
    """The kernel's `Network`. Gradients flow back through this to the parameters."""

    def layer(module: nn.Linear, scale: float = 1.0) -> list[Tensor]:
        weight = module.weight * scale
        bias = weight.new_zeros(len(weight)) if module.bias is None else module.bias
        return [weight.T, weight.detach(), bias[None]]

    matrices = [*layer(linear), *layer(transformer.embed), *layer(transformer.head), feedback]
    for block in transformer.blocks:
        matrices += layer(block.query, (block.query.in_features / block.heads) ** -0.5)
        for module in (block.key_value, block.mix, block.expand, block.contract):
            matrices += layer(module)
        matrices.append(block.age_bias)
    return torch.cat([F.pad(m, (0, -m.shape[1] % 16, 0, -len(m) % 8)).flatten() for m in matrices])


def _call(function: Any, batch: int, *arguments: Any) -> None:
    """Call a function of the kernel. Tensors go as pointers, so they must be contiguous."""

    def plain(value: Any) -> Any:
        if isinstance(value, list):
            return (ctypes.c_void_p * len(value))(*map(plain, value))
        return ctypes.c_void_p(value.data_ptr()) if torch.is_tensor(value) else value

    threads = min(torch.get_num_threads(), -(-batch // TILE))
    function(max(threads, 1), batch, *map(plain, arguments))


@torch.library.custom_op("nrd::step", mutates_args=["rings"], device_types="cpu")
def step(
    sizes: list[int], network: Tensor, tokens: Tensor, clock: Tensor, rings: list[Tensor]
) -> Tensor:
    """Tokens (B, inputs) to outputs (B, outputs). `rings` holds the tokens', then each layer's."""
    size, batch = Sizes(*sizes), len(tokens)
    shapes = [
        (batch, size.lags, size.inputs),
        *[(batch, size.window, 2 * size.width)] * size.layers,
    ]
    kinds = [(ring.shape, ring.dtype, ring.is_contiguous()) for ring in rings]
    if kinds != [(shape, torch.float32, True) for shape in shapes] or clock.shape != (batch,):
        raise ValueError(f"The cache is not one of this model for {batch} rows. Use empty_cache.")
    outputs = tokens.new_empty(batch, size.outputs)
    inputs = tokens.contiguous(), clock.long().contiguous()
    _call(library(size).step, batch, network, *inputs, outputs, rings)
    return outputs


@step.register_fake
def _(sizes: list[int], network: Tensor, tokens: Tensor, *_: Any) -> Tensor:
    return tokens.new_empty(tokens.shape[0], Sizes(*sizes).outputs)


@torch.library.custom_op("nrd::differentiable_step", mutates_args=[], device_types="cpu")
def differentiable_step(
    sizes: list[int], network: Tensor, tokens: Tensor, clock: Tensor, rings: list[Tensor]
) -> list[Tensor]:
    """The outputs of `step`, and then new rings. The network is frozen, and gets no gradient."""
    rings = [ring.clone(memory_format=torch.contiguous_format) for ring in rings]
    return [step(sizes, network, tokens, clock, rings), *rings]


@differentiable_step.register_fake
def _(
    sizes: list[int], network: Tensor, tokens: Tensor, clock: Tensor, rings: list[Tensor]
) -> list[Tensor]:
    shapes = [(tokens.shape[0], Sizes(*sizes).outputs), *(ring.shape for ring in rings)]
    return [tokens.new_empty(shape) for shape in shapes]


@torch.library.custom_op("nrd::step_backward", mutates_args=[], device_types="cpu")
def _step_backward(
    sizes: list[int], network: Tensor, clock: Tensor, rings: list[Tensor], gradients: list[Tensor]
) -> list[Tensor]:
    """From the gradients for a step's outputs and new rings, those for its tokens and old rings."""
    size, batch = Sizes(*sizes), len(clock)
    d_outputs, *d_rings = (each.clone(memory_format=torch.contiguous_format) for each in gradients)
    d_tokens, clock = network.new_empty(batch, size.inputs), clock.long().contiguous()
    _call(library(size).step_backward, batch, network, clock, rings, d_outputs, d_tokens, d_rings)
    return [d_tokens, *d_rings]


@_step_backward.register_fake
def _(
    sizes: list[int], network: Tensor, clock: Tensor, rings: list[Tensor], gradients: list[Tensor]
) -> list[Tensor]:
    shapes = [(clock.shape[0], Sizes(*sizes).inputs), *(ring.shape for ring in rings)]
    return [network.new_empty(shape) for shape in shapes]


def _remember(ctx: Any, inputs: tuple, output: list[Tensor]) -> None:
    ctx.sizes, network, _, clock, _ = inputs
    ctx.save_for_backward(network, clock, *output[1:])


def _gradients(ctx: Any, gradients: list[Tensor]) -> tuple:
    network, clock, *rings = ctx.saved_tensors
    d_tokens, *d_rings = _step_backward(ctx.sizes, network, clock, rings, gradients)
    return None, None, d_tokens, None, d_rings


differentiable_step.register_autograd(_gradients, setup_context=_remember)


class Unroll(torch.autograd.Function):
    """Tokens (B, T, inputs) to outputs (B, T, outputs), differentiable in the network alone.

    After the first `known` tokens, their state is the network's own prediction.
    """

    @staticmethod
    def forward(ctx: Any, network: Tensor, tokens: Tensor, known: int, sizes: Sizes) -> Tensor:
        kernel, (batch, steps, _), tape = library(sizes), tokens.shape, None
        if ctx.needs_input_grad[0]:
            tape = tokens.new_empty(-(-batch // TILE), steps, kernel.frame_floats())
        outputs = tokens.new_empty(batch, steps, sizes.outputs)
        _call(kernel.unroll, batch, steps, known, network, tokens.contiguous(), outputs, tape)
        ctx.save_for_backward(network, tape)
        ctx.kernel, ctx.sizes = kernel, (batch, steps, known)
        return outputs

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        network, tape = ctx.saved_tensors
        per_tile = network.new_zeros(len(tape), len(network))
        _call(
            ctx.kernel.unroll_backward, *ctx.sizes, network, tape, gradient.contiguous(), per_tile
        )
        return per_tile.sum(0), None, None, None
