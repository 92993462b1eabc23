"""The fused CPU kernel of `kernel.cpp`, as PyTorch operations on standardised tokens."""

import ctypes
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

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


def matrices(linear: nn.Linear, transformer: CausalTransformer, feedback: Tensor) -> list[Tensor]:
    """Those of the kernel's `Network`, in order. Gradients flow back through them."""

    def layer(module: nn.Linear, scale: float | None = None) -> list[Tensor]:
        weight = module.weight if scale is None else module.weight * scale
        bias = weight.new_zeros(1, len(weight)) if module.bias is None else module.bias[None]
        return [weight.T, weight.detach(), bias]

    found = [*layer(linear), *layer(transformer.embed), *layer(transformer.head), feedback]
    for block in transformer.blocks:
        found += layer(block.query, (block.query.in_features / block.heads) ** -0.5)
        for module in (block.key_value, block.mix, block.expand, block.contract):
            found += layer(module)
        found.append(block.age_bias.T.repeat(1, TILE))
    return found


class Pack(torch.autograd.Function):
    """Matrices to one `Network`, in which each is padded as `Matrix` has it."""

    @staticmethod
    def forward(ctx: Any, *matrices: Tensor) -> Tensor:
        ctx.places, size = [], 0
        for rows, columns in (matrix.shape for matrix in matrices):
            stride = columns + -columns % 16
            ctx.places.append(((rows, columns), (stride, 1), size))
            size += (rows + -rows % 8) * stride
        network = matrices[0].new_zeros(size)
        torch._foreach_copy_([network.as_strided(*place) for place in ctx.places], matrices)
        return network

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, ...]:
        gradient = gradient.contiguous()
        return tuple(gradient.as_strided(*place) for place in ctx.places)


def _call(function: Any, batch: int, *arguments: Any) -> None:
    """Call a function of the kernel. Tensors go as pointers, so they must be contiguous."""

    def plain(value: Any) -> Any:
        if isinstance(value, list):
            return (ctypes.c_void_p * len(value))(*map(plain, value))
        return ctypes.c_void_p(value.data_ptr()) if torch.is_tensor(value) else value

    threads = min(torch.get_num_threads(), -(-batch // TILE))
    function(max(threads, 1), batch, *map(plain, arguments))


def check_cache(size: Sizes, batch: int, clock: Tensor, rings: list[Tensor]) -> None:
    """Refuse one that the kernel would write past the end of."""
    shapes = [
        (batch, size.lags, size.inputs),
        *[(batch, size.window, 2 * size.width)] * size.layers,
    ]
    kinds = [(ring.shape, ring.dtype, ring.is_contiguous()) for ring in rings]
    if kinds != [(shape, torch.float32, True) for shape in shapes] or clock.shape != (batch,):
        raise ValueError(f"The cache is not one of this model for {batch} rows. Use empty_cache.")


@torch.library.custom_op("nrd::step", mutates_args=["rings"], device_types="cpu")
def step(
    sizes: list[int], network: Tensor, tokens: Tensor, clock: Tensor, rings: list[Tensor]
) -> Tensor:
    """Tokens (B, inputs) to outputs (B, outputs). `rings` holds the tokens', then each layer's."""
    size, batch = Sizes(*sizes), len(tokens)
    check_cache(size, batch, clock, rings)
    outputs = tokens.new_empty(batch, size.outputs)
    inputs = tokens.contiguous(), clock.long().contiguous()
    _call(library(size).step, batch, network, *inputs, outputs, rings)
    return outputs


@step.register_fake
def _(sizes: list[int], network: Tensor, tokens: Tensor, *_: Any) -> Tensor:
    return tokens.new_empty(tokens.shape[0], Sizes(*sizes).outputs)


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
