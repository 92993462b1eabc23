"""Compiled row-wise code against PyTorch's own operations and autograd."""

import random
from functools import partial

import pytest
import torch
from torch.nn import functional as F

from nrd.models.rowwise.loss import Loss
from nrd.models.rowwise.operations import FUNCTIONS
from nrd.models.rowwise.scalars import Untraceable
from nrd.models.rowwise.scan import Scan, Shared

BATCH = 37  # no multiple of a vector
GENERATOR = torch.Generator().manual_seed(0)
TABLE, WEIGHTS, FEW = (torch.randn(s, generator=GENERATOR) for s in [(9, 3), (4, 35), (4, 2)])
FLAGS = TABLE > 0


def written_into(x, n):
    y = torch.zeros_like(x)
    y[:, 1:3] += x[:, :2]
    y[:, 0] = 2
    return y.mul_(x)


def of_math(name, x, n):
    return getattr(torch, name)(
        *(x.abs() / 6 + 0.01).chunk(2 if name in ("atan2", "hypot") else 1, 1)
    )


SMOOTH = {
    **{name: partial(of_math, name) for name in FUNCTIONS},
    "far angles": lambda x, n: (300 * x).sin() + (30_000 * x.detach()).cos(),
    "arithmetic": lambda x, n: (2 - x) * x / (3 + x**2) - 1 / (x - 9) + (-x) ** 3 + n[:, None] / 4,
    "powers": lambda x, n: x.abs() ** 1.7 + 2**x + (1 + x * x).rsqrt() + x.abs() ** 0.5,
    "limits": lambda x, n: x.clamp(-0.5, 1) + x.clamp(max=x[:, :1] + 1) + x.minimum(x.flip(1) / 2),
    "layers": lambda x, n: F.silu(x) + F.softplus(x) + x.sigmoid() + x.relu() + x.softmax(1),
    "far out": lambda x, n: F.softplus(x, beta=90) + F.elu(90 * x) + (9 * x).sigmoid().log(),
    "at zero": lambda x, n: (0 * x).atan2(0 * x) + x.relu() ** torch.arange(4),
    "losses": lambda x, n: F.huber_loss(x, x.roll(1, 1), reduction="none") + F.elu(x),
    "reductions": lambda x, n: x.norm(dim=1) + x.mean(-1) + x.amax(1) + x.min(1).values + x.prod(1),
    "soft maximum": lambda x, n: x.logsumexp(1),
    "moves": lambda x, n: torch.cat([x.diff(), x[:, [3, 0]], F.pad(x, (1, 0)), x.cumsum(1)], 1),
    "views": lambda x, n: x.view(-1, 2, 2).mT.reshape(-1, 4).repeat(1, 2)[:, ::3],
    "products": lambda x, n: torch.cat([x @ WEIGHTS, x @ FEW, (x @ FEW[:, 0])[:, None]], 1),
    "batched products": lambda x, n: x.view(-1, 2, 2) @ x.view(-1, 2, 2),
    "choices": lambda x, n: x.where(x > 0, x.lerp(x.flip(1), 0.3)).masked_fill(n[:, None] < 0, 1),
    "steps": lambda x, n: x * (x.floor() + x.round() + x.sign() + x.long()) + x % 0.7,
    "tables": lambda x, n: x[:, :3] * TABLE[n] + TABLE[n.abs(), 1:].sum(1, keepdim=True),
    "in place": written_into,
}
EXACT = {
    "integers": lambda x, n: torch.stack([n % 3, n // 2, n.div(-2, rounding_mode="trunc"), -n], 1),
    "whole multiples": lambda x, n: (41.0 * n) % 41,
    "logic": lambda x, n: ((x > 0) & ~(x >= 1) | (x == x[:, :1])) ^ (n != 2)[:, None],
    "any and all": lambda x, n: (x > 0).any(1).logical_or((x < 1).all(1)) * FLAGS[n, 0],
    "counts": lambda x, n: (x > 0).sum(1) + (n > 0),
    "not finite": lambda x, n: torch.cat([x.isnan(), x.isinf(), x.isfinite()], 1),
    "made finite": lambda x, n: torch.cat([x.nan_to_num(), x.nan_to_num(1.0, 0.0, -2.0)], 1),
    "spreading": lambda x, n: torch.stack([x.amin(1), x[:, 0].clamp(0, 1), x[:, 0].relu()], 1),
}


def stepping(functions):
    return lambda _, carry, *given: (carry, {name: f(*given) for name, f in functions.items()})


def inputs():
    return torch.randn(BATCH, 4), torch.randint(-8, 9, [BATCH])


def test_values_and_gradients_are_pytorchs():
    (x, n), carry = inputs(), {"unused": torch.zeros(BATCH)}
    scan = Scan(stepping(SMOOTH), Shared(), carry, [x, n], differentiable=True)
    found = scan.differentiable(Shared(), carry, [x.requires_grad_(), n])[1]
    for name, function in SMOOTH.items():
        ours, theirs = found[name], function(x, n)
        torch.testing.assert_close(ours, theirs, atol=1e-4, rtol=1e-4, msg=name)
        seed = torch.randn_like(theirs)
        slopes = (torch.autograd.grad(y, x, seed, retain_graph=True) for y in (ours, theirs))
        torch.testing.assert_close(
            *slopes, atol=1e-2 if "far" in name else 1e-4, rtol=1e-3, msg=name
        )


def test_integers_logic_and_nan_are_exact():
    x, n = inputs()
    x[:3, 0] = torch.tensor([torch.nan, torch.inf, -torch.inf])
    found = Scan(stepping(EXACT), Shared(), {}, [x, n])(Shared(), {}, [x, n])[1]
    wanted = {name: function(x, n) for name, function in EXACT.items()}
    torch.testing.assert_close(found, wanted, atol=0, rtol=0, equal_nan=True)


def test_a_carry_goes_through_the_steps_and_a_shared_table_may_change():
    def step(shared, carry, growth):
        value = carry["value"] * growth + shared.tables["table"][carry["time"]]
        return {"value": value, "time": carry["time"] + 1}, {"value": value}

    carry = {"value": torch.zeros(BATCH), "time": torch.zeros(BATCH, dtype=torch.long)}
    scan = Scan(step, Shared(tables={"table": torch.ones(3)}), carry, [torch.ones(BATCH)])
    longer = Shared(tables={"table": torch.tensor([1.0, 0.0, 0.0, 0.0, 5.0])})
    last, results = scan(longer, carry, [torch.full((6, BATCH), 2.0)], steps=6)
    assert results["value"].T.tolist() == [[1, 2, 4, 8, 21, 47]] * BATCH  # it stays on the last row
    assert last["time"].tolist() == [6] * BATCH and not carry["time"].any()


class Straight(torch.autograd.Function):
    forward = staticmethod(lambda ctx, x: x.round())
    backward = staticmethod(lambda ctx, gradient: gradient)


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (lambda x, n: x - x.mean(0), "other rows"),
        (lambda x, n: x.flip(0), "other rows"),
        (lambda x, n: x - x[0], "other rows"),
        (lambda x, n: x / len(x), "length"),
        (lambda x, n: n + torch.arange(len(n)), "row's number"),
        (lambda x, n: x * random.random(), "chance"),
        (lambda x, n: x + torch.randn(4), "random"),
        (lambda x, n: x if x[0, 0] > 0 else -x, "value in Python"),
        (lambda x, n: x.sort().values, "aten.sort"),
        (lambda x, n: x.max(1).indices, "place of"),
        (lambda x, n: x.double(), "float64"),
        (lambda x, n: x[n > 0], "index"),
        (lambda x, n: Straight.apply(x), "gradient of its own"),
    ],
)
def test_what_it_would_get_wrong_is_refused(function, reason):
    with pytest.raises(Untraceable, match=reason):
        Scan(stepping({"result": function}), Shared(), {}, inputs(), differentiable=True)


@pytest.mark.parametrize("sizes", [(5, 3, 1), (19, 33, 20)])
def test_a_losss_gradient_is_autograds(sizes):
    first, second = torch.nn.Linear(*sizes[:2]), torch.nn.Linear(*sizes[1:])
    network = torch.nn.Sequential(first, torch.nn.Tanh(), second)
    x, y = torch.randn(BATCH, sizes[0]), torch.randn(BATCH, sizes[2])

    def squares(x, y):
        return (network(x) - y).square().sum(1) + second.bias.abs().sum()

    wanted = torch.autograd.grad(2 * squares(x, y).mean(), network.parameters())
    loss = Loss(squares, [*network.parameters()], compiled=True)
    loss(x, y)
    loss(x, y)
    assert loss.program
    torch.testing.assert_close([p.grad for p in network.parameters()], list(wanted))
