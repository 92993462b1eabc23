"""A batch of trainable bodies, each with the oscillator network that it can imitate.

Near rest, straight hanging robots are linear oscillators. A network with just those oscillators
needs no force that cancels the body: its two tanh layers become the two controllers.

y is strain about rest, on a scale that keeps it near 1. A layer's output is the y at which the
body's elastic force would balance it. Shapes: Z candidates, n coordinates, U inputs.
"""

import math
from dataclasses import replace

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .bodies import (
    NOMINAL,
    Layout,
    as_built,
    castable,
    coordinates_per_strain,
    hanging,
    linearised,
    log_limits,
    nominal_body,
    robots_of,
    unbounded,
)
from .loop import LINEAR_RANGE, ClosedLoop, Layers, mlp, times
from .networks import Networks
from .settings import MatchedCell
from .simulation import RUNAWAY

KINDS = ("partial", "full", "filter-bank")
"""With a nominal body; with a free one; and with a free one, a linear drive and no coupling."""
PACE = (0.7, 2.8)  # the first turn of the starts' modes in a sample, over the drawn oscillators'
LARGEST_TURN = 2.0  # rad, of the fastest mode in a sample; beyond it, robots and network part
FIRST_DRIVE, FIRST_COUPLING = 1.5, 0.2


class Layer(nn.Module):
    """n tanh units and their mixing, for inputs near 1. All `KINDS` begin alike."""

    def __init__(self, starts: int, inputs: int, size: int, gain: float, strength: float) -> None:
        super().__init__()

        def drawn(scale: float, *shape: int) -> nn.Parameter:
            return nn.Parameter(torch.cat([scale * torch.randn(starts, *shape)] * len(KINDS)))

        self.weight, self.bias = drawn(gain / inputs**0.5, inputs, size), drawn(0.6, size)
        self.mixing = drawn(strength / size**0.5, size, size)


class Candidates(nn.Module):
    """`cell.starts` of each of the `KINDS`, for inputs like these (..., U)."""

    limits: Tensor
    is_free: Tensor
    is_linear: Tensor
    input_mean: Tensor
    input_std: Tensor
    spread: Tensor  # (Z, n), of y when the tuning began
    peak: Tensor  # (Z, n): the y that stands for the largest strain

    def __init__(self, cell: MatchedCell, inputs: Tensor) -> None:
        super().__init__()
        assert cell.tuning and cell.build
        self.strain, self.rest_strain = cell.tuning.strain, cell.body.rest_strain
        self.shortest_period = 1 / cell.build.control_rate
        layout = Layout.of(cell.size, cell.body.segments)
        limits = log_limits(cell.body.castable_bounds)
        kinds, inputs = [kind for kind in KINDS for _ in range(cell.starts)], inputs.flatten(0, -2)
        varies = inputs.amax(0) > inputs.amin(0)
        for name, values in {
            "limits": limits,
            "is_free": torch.tensor([kind != "partial" for kind in kinds]),
            "is_linear": torch.tensor([kind == "filter-bank" for kind in kinds]),
            "input_mean": inputs.mean(0),
            "input_std": inputs.std(0).where(varies, math.inf),  # nothing is known of a constant
            "spread": torch.ones(len(kinds), cell.size),
            "peak": torch.ones(len(kinds), cell.size),
        }.items():
            self.register_buffer(name, values)
        nominal = unbounded(nominal_body(layout), limits)
        self.body = nn.Parameter(nominal.repeat(len(kinds), 1, 1, 1))
        turn = cell.reference.dt * math.sqrt(max(sum(cell.reference.stiffness) / 2, 1e-6))
        places = (torch.arange(len(kinds)) % cell.starts + 0.5) / cell.starts
        paces = PACE[0] * (PACE[1] / PACE[0]) ** places
        self.log_dt = nn.Parameter((turn * paces / self._mean_frequency().detach()).log())
        self.drive = Layer(cell.starts, inputs.shape[-1], cell.size, FIRST_DRIVE, 1.0)
        self.offset = nn.Parameter(torch.zeros(len(kinds), cell.size))
        self.coupling = Layer(cell.starts, cell.size, cell.size, 1.0, FIRST_COUPLING)
        self.double()

    def bodies(self) -> Tensor:
        body = castable(self.body, self.limits, self.rest_strain)
        return body.where(self.is_free[:, None, None, None], body.new_tensor(NOMINAL))

    def _mean_frequency(self) -> Tensor:
        """(Z,), in rad/s: the geometric mean of the robots' modes."""
        body = self.bodies()
        mass, stiffness, _ = linearised(body, hanging(body, self.rest_strain))
        squares = stiffness.slogdet().logabsdet - mass.logdet()
        return (squares.mean(-1) / (2 * mass.shape[-1])).exp()

    def layers(self) -> tuple[Layers, Layers]:
        """The drive, and the coupling, which is 0 at rest."""
        nonlinear = ~self.is_linear[:, None, None]
        slope = self.peak.new_tensor(1.0).where(nonlinear, LINEAR_RANGE)
        weight = self.drive.weight * slope / self.input_std[:, None]
        bias = self.drive.bias * nonlinear[:, 0] - self.input_mean @ weight
        drive = [(weight, bias), (self.drive.mixing / slope, self.offset)]
        sensing = self.coupling.weight / self.spread[..., None], self.coupling.bias
        mixing = self.coupling.mixing * self.spread[:, None] * nonlinear
        return drive, [sensing, (mixing, -times(self.coupling.bias.tanh(), mixing))]

    def networks(
        self, tolerances: dict[str, float] | None = None, generator: torch.Generator | None = None
    ) -> Networks:
        """As designed, or as bodies that are drawn within the tolerances would make them."""
        body = self.bodies()
        built = as_built(body, tolerances, generator) if tolerances else body
        rest = hanging(body, self.rest_strain)
        mass, stiffness, holding = linearised(torch.stack([body, built]), rest)
        units = coordinates_per_strain(body).view_as(rest)

        def seen_in_y(force: Tensor) -> Tensor:
            return units[..., None] * force @ mass[1].inverse() / units[..., None, :]

        # A body that is off sags to another rest, and the coupling's sensors read that.
        sag = torch.linalg.solve(stiffness[1], holding[0] - holding[1]) / units
        drive, ((weight, bias), mixing) = self.layers()
        bias = bias + times(sag.flatten(1) * self.peak / self.strain, weight)
        squares = torch.linalg.solve(mass[0], stiffness[0]).diagonal(dim1=-2, dim2=-1)
        fastest = squares.sum(-1).amax(-1).sqrt()  # rad/s, at most
        return Networks(
            gain=seen_in_y(robots_of(body).stiffness.diag_embed()),
            stiffness=seen_in_y(stiffness[1]),
            damping=seen_in_y(robots_of(built).damping.diag_embed()),
            drive=drive,
            coupling=[(weight, bias), mixing],
            dt=self.log_dt.exp().minimum(LARGEST_TURN / fastest).clamp(min=self.shortest_period),
        )

    def feedback_share(self, states: Tensor) -> Tensor:
        """(Z, n), over y and y' (Z, B, 2 n). A steady offset does not count for the body."""
        robots, (y, yd) = robots_of(self.bodies()), states.chunk(2, dim=-1)
        own = y + yd * (robots.damping / robots.stiffness).flatten(1)[:, None].to(y)
        feedback = mlp([(w.to(y), b.to(y)) for w, b in self.layers()[1]], y)
        return (feedback.square().mean(1) / (own.var(1) + 1e-12) + 1e-12).sqrt()

    @torch.no_grad()
    def follow(self, y: Tensor, is_early: bool) -> None:
        """Keep the scales up with the motion (Z, B, n)."""
        y = y.nan_to_num(0.0).clamp(-RUNAWAY, RUNAWAY)  # a body that buckles must not end the fit
        # A straight robot's stretching is apart from its bending and shear, so each has its scale.
        peaks = y.abs().amax(1).view(*self.body.shape[:3], 3).amax(2, keepdim=True)
        peaks[..., ::2] = peaks[..., ::2].amax(-1, keepdim=True)
        self.peak.lerp_(peaks.expand(*self.body.shape[:3], 3).flatten(1).double(), 0.2)
        if is_early:
            self.spread.lerp_(y.std(1).double().clamp(min=1e-6), 0.5)

    def closed_loop(self) -> ClosedLoop:
        """The robots that move as the networks do."""
        body, (drive, coupling) = self.bodies(), self.layers()
        rest = hanging(body, self.rest_strain)
        scale = coordinates_per_strain(body) * self.strain / self.peak.clamp(min=1e-6)
        force = robots_of(body).stiffness.flatten(1) * scale
        holding = linearised(body, rest)[2].flatten(1)
        loop = ClosedLoop(body, scale.diag_embed(), rest.flatten(1), [], [])

        def as_force(mixing: Tensor, offset: Tensor, constant: Tensor | float) -> Layers:
            return [(mixing * force[:, None], offset * force + constant)]

        weight = coupling[0][0] / scale[..., None]
        sensing = (
            F.pad(weight, (0, 0, 0, scale.shape[1])),
            coupling[0][1] - times(loop.rest, weight),
        )
        return replace(
            loop,
            feedforward=[drive[0], *as_force(*drive[1], holding)],
            feedback=[sensing, *as_force(*coupling[1], 0.0)],
        )
