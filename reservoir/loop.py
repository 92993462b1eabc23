"""Robots under their controllers, seen through the state map: all that one would build.

Shapes: B states, n coordinates of all robots, U inputs. Every tensor of a loop may also have a
leading dimension of starts.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import torch
from torch import Tensor

from .bodies import PARAMETERS, Layout, as_is_body, robots_of
from .oscillators import uniform
from .pcs import PlanarPCS

AS_IS_ACTUATION = (0.001, 0.1, 0.01)
CANCELLED = 0.75
LINEAR_RANGE = 1e-3  # within it, tanh(x) is x to 3 parts in 10 million

Layers = list[tuple[Tensor, Tensor]]
"""An MLP's weights (in, out) and biases (out,), with tanh between its layers."""


def mlp(layers: Layers, x: Tensor) -> Tensor:
    for depth, (weight, bias) in enumerate(layers):
        x = (x.tanh() if depth else x) @ weight + bias[..., None, :]
    return x


def times(vector: Tensor, matrix: Tensor) -> Tensor:
    return (vector[..., None, :] @ matrix)[..., 0, :]


@dataclass(frozen=True)
class ClosedLoop:
    """q = rest + y state_map, under the actuation feedback(q, q') + feedforward(u)."""

    body: Tensor  # (R, S, 8)
    state_map: Tensor  # (n, n)
    rest: Tensor  # (n,)
    feedforward: Layers
    feedback: Layers  # empty if there is none

    @classmethod
    def as_is(cls, layout: Layout, inputs: int, seed: int) -> Self:
        """The paper's baseline: equal random robots under tanh(u B + d), with no map."""
        generator, size = torch.Generator().manual_seed(seed), layout.size
        body, identity = as_is_body(layout, generator), torch.eye(size, dtype=torch.double)
        scale, zeros = body.new_tensor(AS_IS_ACTUATION).repeat(size // 3), body.new_zeros(size)
        gain, bias = uniform((0, 1), generator, inputs, size), uniform((-1, 1), generator, size)
        return cls(body, identity, zeros, [(scale * gain, scale * bias), (identity, zeros)], [])

    @cached_property
    def robots(self) -> PlanarPCS:
        """For states (B, R, 3 S)."""
        return robots_of(self.body.unsqueeze(-4))

    def by_robot(self, q: Tensor) -> Tensor:
        return q.unflatten(-1, (self.body.shape[-3], -1))

    def actuation(self, q: Tensor, qd: Tensor, u: Tensor) -> Tensor:
        tau = mlp(self.feedforward, u)
        return tau + mlp(self.feedback, torch.cat([q, qd], dim=-1)) if self.feedback else tau

    def response(self, q: Tensor, qd: Tensor, tau: Tensor) -> Tensor:
        """The robots' q'' (B, n) under that actuation."""
        return self.robots.forward_dynamics(*map(self.by_robot, (q, qd, tau))).flatten(-2)

    def acceleration(self, q: Tensor, qd: Tensor, u: Tensor) -> Tensor:
        return self.response(q, qd, self.actuation(q, qd, u))

    @property
    def feedback_at_rest(self) -> Tensor:
        return mlp(self.feedback, self._at_rest)[0] if self.feedback else 0 * self.rest

    @cached_property
    def cancels_body(self) -> bool:
        """Whether the feedback takes most of the stiffness from most of the coordinates."""
        if not self.feedback:
            return False
        slopes = torch.func.jacrev(lambda state: mlp(self.feedback, state)[0])(self._at_rest)
        return bool(
            (slopes[:, 0].diagonal() / self.robots.stiffness.flatten()).median() > CANCELLED
        )

    @property
    def _at_rest(self) -> Tensor:
        return torch.cat([self.rest, torch.zeros_like(self.rest)])[None]

    def mapped_acceleration(self, y: Tensor, yd: Tensor, u: Tensor) -> Tensor:
        """y'' (B, n)."""
        q = self.rest[..., None, :] + y @ self.state_map
        return self.acceleration(q, yd @ self.state_map, u) @ self._inverse_map

    def features(self, q: Tensor) -> Tensor:
        """y (B, n), which the readout sees."""
        return (q - self.rest[..., None, :]) @ self._inverse_map

    @cached_property
    def _inverse_map(self) -> Tensor:
        return torch.linalg.inv_ex(self.state_map).inverse

    def trimmed(self, force: Tensor) -> Self:
        """With that constant force (n,) added to the feedforward's."""
        *hidden, (weight, bias) = self.feedforward
        return replace(self, feedforward=[*hidden, (weight, bias + force)])

    def start(self, index: int) -> "ClosedLoop":
        """One of a batch of starts, on the CPU."""

        def one(tensor: Tensor) -> Tensor:
            return tensor[index].detach().cpu()

        controllers = ([(one(w), one(b)) for w, b in c] for c in (self.feedforward, self.feedback))
        return ClosedLoop(one(self.body), one(self.state_map), one(self.rest), *controllers)

    def to_dict(self) -> dict[str, Any]:
        def listed(layers: Layers) -> list[dict[str, Any]]:
            return [{"weight": weight.tolist(), "bias": bias.tolist()} for weight, bias in layers]

        return {
            "robots": [
                [dict(zip(PARAMETERS, segment, strict=True)) for segment in robot]
                for robot in self.body.tolist()
            ],
            "base_angle": float(self.robots.base_angle),
            "gravity": torch.view_as_real(self.robots.gravity).flatten().tolist(),
            "rest": self.rest.tolist(),
            "state_map": self.state_map.tolist(),
            "feedforward": listed(self.feedforward),
            "feedback": listed(self.feedback),
        }

    @classmethod
    def from_dict(cls, design: Mapping[str, Any]) -> Self:
        """From the content of a design file."""

        def tensor(values: Any) -> Tensor:
            return torch.tensor(values, dtype=torch.double)

        body = [
            [[part[name] for name in PARAMETERS] for part in robot] for robot in design["robots"]
        ]
        controllers = (
            [(tensor(layer["weight"]), tensor(layer["bias"])) for layer in design[name]]
            for name in ("feedforward", "feedback")
        )
        return cls(tensor(body), tensor(design["state_map"]), tensor(design["rest"]), *controllers)
