"""SOAP (Vyas et al., 2024): Adam in the eigenbasis of each matrix's gradient covariance.

Channels such as wheel speed and vehicle speed are nearly collinear, and the dynamics lie in their
small differences, which a rate per weight cannot single out.
"""

from typing import Any

import torch
from torch import Tensor

MOMENTUM, MEMORY = 0.9, 0.98
STEPS_PER_BASIS = 10


class Soap(torch.optim.Optimizer):
    """The optimiser, with decoupled weight decay. A vector counts as a matrix of one column."""

    def __init__(self, params: Any, lr: float, weight_decay: float = 0.0) -> None:
        super().__init__(params, {"lr": lr, "weight_decay": weight_decay})

    def step(self, closure: Any = None) -> Any:
        loss = closure() if closure else None
        with torch.no_grad():
            for group in self.param_groups:
                for parameter in (p for p in group["params"] if p.grad is not None):
                    gradient = parameter.grad.view(len(parameter), -1)
                    direction = self._direction(gradient, self.state[parameter])
                    parameter.mul_(1 - group["lr"] * group["weight_decay"])
                    parameter.sub_(direction.view_as(parameter), alpha=group["lr"])
        return loss

    @staticmethod
    def _direction(gradient: Tensor, state: dict[str, Any]) -> Tensor:
        if not state:
            state.update(
                steps=0, mean=torch.zeros_like(gradient), square=torch.zeros_like(gradient)
            )
            state["covariances"] = [gradient.new_zeros(size, size) for size in gradient.shape]
            state["bases"] = [torch.eye(size).to(gradient) for size in gradient.shape]
        state["steps"] += 1
        left, right = state["bases"]
        state["mean"].lerp_(gradient, 1 - MOMENTUM)
        state["square"].lerp_((left.T @ gradient @ right).square(), 1 - MEMORY)
        spread = (state["square"] / (1 - MEMORY ** state["steps"])).sqrt() + 1e-8
        turned = left.T @ state["mean"] @ right / (1 - MOMENTUM ** state["steps"])
        direction = left @ (turned / spread) @ right.T

        for side, rows in enumerate((gradient, gradient.T)):
            covariance = state["covariances"][side].lerp_(rows @ rows.T, 1 - MEMORY)
            if state["steps"] % STEPS_PER_BASIS == 1:
                old, new = state["bases"][side], _eigenvectors(covariance)
                # Each new axis inherits the second moments of the old axes that it is made of.
                shares = (new.T @ old).square()
                square = state["square"]
                state["square"] = square @ shares.T if side else shares @ square
                state["bases"][side] = new
        return direction


def _eigenvectors(matrix: Tensor) -> Tensor:
    """As columns. They take float64, which Apple's GPUs lack."""
    precise = (matrix.cpu() if matrix.is_mps else matrix).double()
    return torch.linalg.eigh(precise).eigenvectors.to(matrix.dtype).to(matrix.device)
